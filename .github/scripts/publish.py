"""Publishing to GitHub, in steps that can be repeated after a failure at any point.

Wheels are release assets, since Pages holds only 1 GB. The site's listing lives on a branch, since a published
release may be immutable. Pushing the listing is what publishes a wheel: before that it is in a private draft, and
can be replaced; after that its bytes are fixed, and any later run makes the draft public and deploys the pages.

Needs GH_TOKEN and GH_REPO. Reads wheels from dist/ and writes the site to site/. Wheels that have no CUDA label in
their names come in folders such as dist/cu128/, and each such folder gets a release of its own.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import msgspec
from listing_branch import SITE, fetch_listing, push_listing
from packaging.utils import canonicalize_name
from packaging.version import Version
from pages import await_deployment, start_deployment
from pypi_simple import ProjectPage
from releases import fill_draft, find_release
from step import Failure, annotate, api, get, run, set_output, tries

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.documents import dump_json
from tritonpack._catalog.site_listing import LISTING_FILE, Published, SiteListing, newest_first, read_listing
from tritonpack._errors import UsageError
from tritonpack._release.diff.regressions import Policy, regression_ids
from tritonpack._release.index.site import write_site
from tritonpack._system.folders import sha256_file
from tritonpack._triton.versions import Python
from tritonpack._wheels.tags import WheelTarget

DIST, PREVIOUS = Path("dist"), Path("previous")


def tag_of(wheel: Published) -> str:
    """The release that holds a wheel; empty if the site itself does."""
    if not wheel.url:
        return ""
    return unquote(wheel.url.split("/")[-2])


def tags_in(listing: SiteListing) -> set[str]:
    """The releases that a listing links to."""
    return {tag_of(wheel) for wheel in listing.wheels if wheel.url}


def folders_by_tag(tag: str) -> dict[str, Path]:
    """Each folder that has wheels to publish, by its release. Two files of one release cannot share a name."""
    folders = sorted({wheel.parent for wheel in DIST.rglob("*.whl")})
    return {"-".join([tag, *folder.relative_to(DIST).parts]): folder for folder in folders}


def hashes_ever_listed(listing: SiteListing) -> dict[str, str]:
    """The hash of each wheel that the site has or once had, by its path."""
    return listing.removed | {wheel.path: wheel.sha256 for wheel in listing.wheels}


def require_live(listing: SiteListing, site_url: str) -> None:
    """Fail unless the pages that an installer reads have exactly the listed wheels, hashes and yanks."""
    for folder in sorted({path.rpartition("/")[0] for path in hashes_ever_listed(listing)}):
        url = f"{site_url.rstrip('/')}/{folder}/"
        links = ProjectPage.from_html("", get(url)).packages
        live = {(link.filename, link.digests.get("sha256"), link.is_yanked) for link in links}
        listed = {(w.filename, w.sha256, w.yanked is not None) for w in listing.wheels if w.folder == folder}
        if wrong := {filename for filename, _, _ in live ^ listed}:
            raise Failure(f"{url} and the listing differ about {min(wrong)} ({len(wrong)} such wheels).")


def has_commit(listing: SiteListing, commit: str) -> bool:
    """Whether a ref's nightly was published, even if it has since been removed."""
    is_removed = any(f".git{commit[:8]}-" in path for path in listing.removed)
    tags = {tag_of(wheel) for wheel in listing.wheels if Version(wheel.version).is_devrelease}
    return is_removed or any(tag.startswith(f"nightly-{commit}") for tag in tags)


def has_pinned(listing: SiteListing, pin: str, job: dict[str, str]) -> bool:
    """Whether the wheel of one gate's job was published, even if it has since been removed."""
    name, _, version = pin.partition("==")
    for path in hashes_ever_listed(listing):
        label, project, filename = path.split("/")
        target = WheelTarget.of(filename)
        is_pinned = project == canonicalize_name(name) and f"-{version}-" in filename
        is_for_job = target.platform.arch == job["arch"] and target.supports(Python.parse(job["python"]))
        if is_pinned and is_for_job and label == job["label"]:
            return True
    return False


def state(commit: str, pin: str, gates: str, build_number: str) -> None:
    """Say how far a nightly has got: `new`, `listed`, or `live`."""
    site_url = api("pages")["html_url"]  # If Pages is off, this fails before the compile and not after it.
    listing = fetch_listing()
    if gates:  # torch keeps a pin for weeks, and may gain a CUDA version or a Python meanwhile.
        is_listed = all(has_pinned(listing, pin, job) for job in json.loads(gates)["include"])
    else:
        is_listed = has_commit(listing, commit)
    if build_number or not is_listed:
        set_output("state", "new")
        return
    try:
        require_live(listing, site_url)
    except Failure as failure:
        annotate("warning", failure)
        set_output("state", "listed")
    else:
        set_output("state", "live")


def check_accept(ids: str) -> None:
    """Refuse a mistyped regression's id now, and not after the compile."""
    try:
        Policy("regression", accepted=regression_ids([ids]))
    except UsageError as error:
        raise Failure(f"{error.message} {error.hint}") from None


def public_nightlies(listing: SiteListing) -> list[Published]:
    """The nightlies' wheels, newest first. Those of a run that broke off are in a draft, which nobody can fetch."""
    public = set()
    for tag in tags_in(listing):
        if tag.startswith("nightly-"):
            found = find_release(tag)
            if found and not found["isDraft"]:
                public.add(tag)
    return newest_first(wheel for wheel in listing.wheels if tag_of(wheel) in public)


def previous(ref: str) -> None:
    """Make previous/ a site of the public nightlies: those of a ref if there is one, and else those for torch."""
    listing = fetch_listing()
    nightlies = [wheel for wheel in public_nightlies(listing) if Version(wheel.version).is_devrelease == bool(ref)]
    last = next((tag_of(wheel) for wheel in nightlies if wheel.yanked is None), "")
    set_output("tag", last)
    if not last:
        annotate("notice", "No nightly is published yet, so there is nothing to compare with.")
        return
    PREVIOUS.mkdir()
    (PREVIOUS / LISTING_FILE).write_bytes(dump_json(msgspec.structs.replace(listing, wheels=tuple(nightlies))))


def prepare(state: str, verified: str) -> None:
    """Fetch the listing, and take the wheels whose names it already has out of dist/."""
    wheels = sorted(DIST.rglob("*.whl"))
    if state == "new" and str(len(wheels)) != verified:
        raise Failure(
            f"{len(wheels)} of {verified} verified wheels are here: artifacts may have expired. Re-run all jobs."
        )
    listing = fetch_listing()
    published = {DIST / name: sha256 for name, sha256 in listing.removed_names.items()}
    for path, sha256 in hashes_ever_listed(listing).items():
        label, _, filename = path.split("/")
        published[DIST / filename] = published[DIST / label / filename] = sha256
    for wheel in wheels:
        if wheel in published:
            if sha256_file(wheel) != published[wheel]:
                annotate("warning", f"{wheel} is already published with other bytes, which stay.")
            wheel.unlink()
    set_output("wheels", sum(wheel.exists() for wheel in wheels))


def index(tag: str, keep: str | None) -> None:
    """Add the new wheels to the site, with links to the releases that will hold them."""
    releases = f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GH_REPO']}/releases/download"
    pruning = ("--keep", keep) if keep else ()
    for own_tag, folder in folders_by_tag(tag).items():
        flags = ("--out", str(SITE), "--sidecars", "--base-url", f"{releases}/{own_tag}", *pruning)
        if subprocess.run(["tritonpack", "index", str(folder), *flags]).returncode != 0:
            raise Failure(f"The wheels of {folder} were refused, and nothing was published.")


def release(tag: str, prerelease: bool) -> None:
    """Upload the new wheels, push the listing, and make public every draft that it links to."""
    listing = read_listing(SITE)
    filled = folders_by_tag(tag)
    new = {(own_tag, wheel.name) for own_tag, folder in filled.items() for wheel in folder.glob("*.whl")}
    if unlisted := new - {(tag_of(wheel), wheel.filename) for wheel in listing.wheels}:
        _, name = min(unlisted)
        raise Failure(f"{name} is older than the nightlies that are kept. Build a newer ref, or raise --keep.")
    write_site(SITE, listing, {}, Catalog())  # With no new wheel, `index` has not run.
    linked = tags_in(listing)
    for own_tag, folder in filled.items():
        fill_draft(own_tag, folder, prerelease)
    commit = push_listing(tag)
    recent = json.loads(run("gh", "release", "list", "--limit", "1000", "--json", "tagName,isDraft"))
    for draft in sorted(set(filled) | (linked & {found["tagName"] for found in recent if found["isDraft"]})):
        run("gh", "release", "edit", draft, "--draft=false")
    set_output("commit", commit)


def deploy(artifact: int, commit: str) -> None:
    """Deploy the site, and wait until it is what visitors get. Pages' cache keeps a page for ten minutes."""
    listing, site_url = read_listing(SITE), api("pages")["html_url"]
    await_deployment(start_deployment(artifact, commit))
    for _ in tries(25, 30):
        try:
            require_live(listing, site_url)
        except Failure as failure:
            reason = str(failure)
            print(reason, flush=True)
        else:
            print(f"{site_url} lists all {len(listing.wheels)} wheels.")
            return
    raise Failure(f"Pages reported success, but the site is not live: {reason} Re-run this job.")


def main() -> int:
    """Run one step."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="step", required=True)
    functions = (state, check_accept, previous, prepare, index, release, deploy)
    steps: dict[str, Callable[..., None]] = {step.__name__.replace("_", "-"): step for step in functions}
    parsers = {name: commands.add_parser(name, help=step.__doc__) for name, step in steps.items()}
    parsers["state"].add_argument("commit")
    for flag in ("--pin", "--gates", "--build-number"):
        parsers["state"].add_argument(flag, default="")
    parsers["previous"].add_argument("--ref", required=True)
    parsers["check-accept"].add_argument("ids")
    parsers["prepare"].add_argument("--state", choices=("new", "listed"), default="new")
    parsers["prepare"].add_argument("--verified", help="how many wheels passed as a set")
    parsers["index"].add_argument("tag")
    parsers["index"].add_argument("--keep")
    parsers["release"].add_argument("tag")
    parsers["release"].add_argument("--prerelease", action="store_true")
    parsers["deploy"].add_argument("artifact", type=int)
    parsers["deploy"].add_argument("commit")
    arguments = vars(parser.parse_args())
    try:
        steps[arguments.pop("step")](**arguments)
    except Failure as failure:
        annotate("error", failure)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

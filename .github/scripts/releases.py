"""GitHub's releases, whose assets are the wheels."""

import json
from pathlib import Path
from typing import Any

from step import Failure, annotate, pause, run, tries

from tritonpack._system.folders import sha256_file

MAX_ASSETS, MAX_ASSET_BYTES = 1000, 2 * 2**30
# GitHub allows 80 requests a minute that create something.
UPLOADS_AT_ONCE, SECONDS_BETWEEN_UPLOADS = 20, 15


def find_release(tag: str) -> Any:
    """A release, or None. Any answer but "not found" fails: taking an outage for an empty site would erase it."""
    try:
        return json.loads(run("gh", "release", "view", tag, "--json", "isDraft,assets"))
    except Failure as failure:
        if "release not found" in str(failure):
            return None
        raise


def fill_draft(tag: str, folder: Path, prerelease: bool) -> None:
    """Make a draft hold exactly a folder's wheels, by GitHub's own hashes. What it already holds is not sent again."""
    files = sorted([*folder.glob("*.whl"), *folder.glob("*.metadata")])
    if len(files) > MAX_ASSETS or any(file.stat().st_size >= MAX_ASSET_BYTES for file in files):
        raise Failure(f"A release holds {MAX_ASSETS} files, each under 2 GiB. Publish fewer or smaller wheels.")
    wanted = {file.name: f"sha256:{sha256_file(file)}" for file in files}
    if find_release(tag) is None:
        # No --target: a workflow's token may be refused a release of any commit but the branch's newest.
        kind = ("--prerelease",) if prerelease else ()
        run("gh", "release", "create", tag, "--draft", *kind, "--title", tag, "--notes", "Verified by tritonpack.")
    for _ in tries(5, 60):
        try:
            send_missing(tag, folder, wanted)
            if assets_of(tag) == wanted:
                return
            annotate("warning", f"The names or hashes in {tag} are not those that were sent.")
        except Failure as failure:
            annotate("warning", failure)
    raise Failure(f"The draft {tag} is not complete, and nothing was published. Re-run this job.")


def assets_of(tag: str) -> dict[str, str | None]:
    """The hash of each asset of a draft; None for one whose upload broke off."""
    found = find_release(tag)
    if not found or not found["isDraft"]:
        raise Failure(f"There is no draft {tag}.")
    return {asset["name"]: asset.get("digest") if asset["state"] == "uploaded" else None for asset in found["assets"]}


def send_missing(tag: str, folder: Path, wanted: dict[str, str]) -> None:
    """Delete a draft's wrong assets, and upload those that it then lacks."""
    held = assets_of(tag)
    for name in held:
        if name not in wanted or held[name] != wanted[name]:
            run("gh", "release", "delete-asset", tag, name, "--yes")
    missing = [folder / name for name in wanted if held.get(name) != wanted[name]]
    for start in range(0, len(missing), UPLOADS_AT_ONCE):
        if start:
            pause(SECONDS_BETWEEN_UPLOADS)
        print(f"Uploading {len(missing) - start} more files", flush=True)
        run("gh", "release", "upload", tag, *missing[start : start + UPLOADS_AT_ONCE])

"""`index`: verify wheels and, only if all pass, add them to a site. Withdraw others in the same change."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._catalog.pack_record import PackRecord, requirement_of
from ..._catalog.site_listing import LISTING_FILE, Published, PublishedPack, SiteListing, newest_first, read_listing
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import TargetChoice, split
from ..._options.values import out_folder
from ..._scan.shared import SharedScans
from ..._system.folders import held, storage_errors, write_atomically
from ..._system.store import Store
from ..._text import count, listing, redact
from ..._verify.checks.criteria import Criteria
from ..._verify.description import filed_under
from ..._verify.named_wheels import Finder, is_url
from ..._verify.results import Verified, WheelReport
from ..._verify.run import verify_all
from ..._verify.wheel import require_programs
from ..._wheels.dist_info import MetadataFields
from . import nightlies
from .consequences import what_users_get
from .options import IndexOptions
from .site import missing_wheels, write_site
from .sources import Candidate, Sources, of_version, why_yanked
from .withdrawal import Withdrawal


class SiteChange(msgspec.Struct):
    """The action taken on a `wheel`, which is written `cu128/FILENAME` if another index has that name too."""

    action: str
    wheel: str


class IndexReport(msgspec.Struct, kw_only=True):
    """The result of `index`. If any wheel is `rejected`, the site was left as it was.

    The site links to the `missing` wheels, and its folder lacks them.
    `wheels` are the site's, newest first, and are given only when there was nothing to change.
    """

    schema: Literal[1] = 1
    ok: bool
    site: str
    missing: list[str] = []
    changes: list[SiteChange] = []
    indexes: list[str] = []
    rejected: list[WheelReport] = []
    wheels: list[Published] = []


class _Upload(NamedTuple):
    """A wheel that has passed, with its entry for the listing."""

    entry: Published
    file: Path
    metadata: bytes


def index(options: IndexOptions, listener: Listener) -> IndexReport:
    """Verify the wheels that are named, add them to a site, and withdraw others. Or only list the site."""
    targets = TargetChoice(cuda=options.cuda, python=options.python, arch=options.arch)
    withdrawal = Withdrawal(
        yank=split(options.yank), reason=options.reason, unyank=split(options.unyank), remove=split(options.remove)
    )
    catalog = Catalog()
    store = Store()
    with ExitStack() as stack:
        finder = Finder(targets, catalog.system, Fetcher(store, listener), store, stack)
        if not (options.wheels or withdrawal or options.keep or options.site_url):
            return _listed(finder, options, listener)
        site = out_folder(options.out)
        _require_usable_arguments(site, options)
        candidates = Sources(finder, options.wheel_version, site, listener).candidates(options.wheels)
        verified = _verified(candidates, catalog, options, listener)
        if rejected := [wheel.report for wheel in verified if not wheel.report.ok]:
            return IndexReport(ok=False, site=str(site), rejected=rejected)
        _require_cuda_versions(verified)

        hint = "Free some space there, or choose another folder with --out."
        with storage_errors(f"write to {site}", hint):
            site.mkdir(parents=True, exist_ok=True)
            with held(site):
                before = read_listing(site)
                uploads = _uploads(candidates, verified, options)
                if not options.restore:
                    uploads = _without_removed(uploads, before, listener)
                new = [upload.entry for upload in uploads]
                offered = before.with_wheels(new)
                withdrawn = withdrawal.applied_to(offered, new, site)
                after = _finished(withdrawn, options)
                _write(site, after, uploads, options, catalog)
                missing = missing_wheels(site, after.wheels)

    for warning in _warnings(before, after, new, options):
        listener.warn(warning)
    for warning in what_users_get(offered, withdrawn, catalog):
        listener.warn(warning)
    _warn_of_missing(site, missing, listener)
    return _report(site, before, after, missing)


def _listed(finder: Finder, options: IndexOptions, listener: Listener) -> IndexReport:
    """The wheels of a site, which is only read."""
    if not is_url(options.out):
        folder = out_folder(options.out)
        _require_site(folder)
        if not read_listing(folder).wheels:
            return IndexReport(ok=True, site=str(folder))
    site = finder.site(options.out)
    if site is None:
        raise UsageError(f"{redact(options.out)} is a wheel.", "Give --out the top of a site.")
    wheels = of_version(site.wheels, options.wheel_version, site.name)
    missing = []
    if site.folder is not None:
        missing = missing_wheels(site.folder, wheels)
        _warn_of_missing(site.folder, missing, listener)
    return IndexReport(
        ok=True,
        site=site.name,
        missing=sorted(wheel.filename for wheel in missing),
        indexes=list(dict.fromkeys(wheel.index for wheel in site.wheels)),
        wheels=newest_first(wheels),
    )


def _warn_of_missing(site: Path, missing: Sequence[Published], listener: Listener) -> None:
    if missing:
        listener.warn(
            f"{site} links to {count(len(missing), 'wheel')} that its folder lacks: "
            f"{listing((wheel.path for wheel in missing), 3)}. Add each again, or name it with --remove."
        )


def _require_usable_arguments(site: Path, options: IndexOptions) -> None:
    if options.sidecars and any(is_url(name) or Path(name, LISTING_FILE).is_file() for name in options.wheels):
        raise UsageError(
            "--sidecars writes beside the wheels that you will upload, so it takes no site or URL.",
            "Name the wheels' own files or folder.",
        )
    if not options.wheels:
        _require_site(site)


def _require_site(site: Path) -> None:
    if not (site / LISTING_FILE).is_file():
        raise UsageError(f"{site} is not a site: it has no {LISTING_FILE}.", "Check --out, or name wheels to add.")


def _verified(
    candidates: Sequence[Candidate],
    catalog: Catalog,
    options: IndexOptions,
    listener: Listener,
) -> list[Verified]:
    if not candidates:
        return []
    criteria = Criteria(catalog=catalog, level=options.check, shared=SharedScans())
    require_programs(criteria)
    return verify_all([candidate.file for candidate in candidates], criteria, listener)


def _require_cuda_versions(wheels: Sequence[Verified]) -> None:
    tritons = [wheel.report for wheel in wheels if not wheel.is_pack]
    without_ptxas = [report.file for report in tritons if "ptxas" not in report.tools]
    if without_ptxas:
        raise UsageError(
            f"A site has an index for each CUDA version, and {listing(without_ptxas)} has none.",
            "Publish wheels for AMD alone elsewhere.",
        )


def _uploads(candidates: Sequence[Candidate], verified: Sequence[Verified], options: IndexOptions) -> list[_Upload]:
    """Each wheel once, uploaded now. Two different files may not claim one path."""
    uploads: dict[str, _Upload] = {}
    for candidate, wheel, time in zip(candidates, verified, _upload_times(candidates), strict=True):
        entry = _published(wheel, time, options)
        first = uploads.setdefault(entry.path, _Upload(entry, candidate.file, wheel.metadata))
        if first.entry.sha256 != entry.sha256:
            raise UsageError(
                f"Two different wheels for {entry.index} are named {entry.filename}.",
                "Leave one out.",
            )
    return list(uploads.values())


def _without_removed(uploads: Sequence[_Upload], before: SiteListing, listener: Listener) -> list[_Upload]:
    """Leave out the wheels that were removed, which a job that is run again would otherwise publish."""
    removed = [upload for upload in uploads if before.has_removed(upload.entry)]
    if removed:
        paths = listing((upload.entry.path for upload in removed), 3)
        listener.warn(f"not added, having been removed from this site: {paths}. To bring them back, add --restore.")
    return [upload for upload in uploads if upload not in removed]


def _upload_times(candidates: Sequence[Candidate]) -> Iterator[datetime]:
    """The current time. Another site's wheels are a microsecond apart, to keep the order that they had there."""
    now = datetime.now(UTC)
    earlier = sorted({candidate.entry.upload_time for candidate in candidates if candidate.entry})
    for candidate in candidates:
        turn = len(earlier)
        if candidate.entry is not None:
            turn = earlier.index(candidate.entry.upload_time)
        yield now + timedelta(microseconds=turn)


def _finished(after: SiteListing, options: IndexOptions) -> SiteListing:
    """A listing less the nightlies that are too old, and with its address."""
    if options.keep:
        after = after.without(nightlies.too_old(after.wheels, options.keep))
    if options.site_url:
        after = msgspec.structs.replace(after, url=options.site_url.rstrip("/"))
    return after


def _write(
    site: Path,
    after: SiteListing,
    uploads: Sequence[_Upload],
    options: IndexOptions,
    catalog: Catalog,
) -> None:
    if options.sidecars:
        for upload in uploads:
            write_atomically(Path(f"{upload.file}.metadata"), upload.metadata)
    files = {upload.entry.path: (upload.file, upload.metadata) for upload in uploads}
    write_site(site, after, files, catalog)


def _warnings(
    before: SiteListing,
    after: SiteListing,
    new: Sequence[Published],
    options: IndexOptions,
) -> Iterator[str]:
    """Warnings for whatever did not go as the user may have expected."""
    new_paths = {wheel.path for wheel in new}
    every_wheel = [*after.wheels, *new]
    pruned = [wheel for wheel in new if wheel.path in after.removed]
    if too_old := [wheel.name_among(every_wheel) for wheel in pruned if wheel.path not in before.removed]:
        yield f"not added, being older than the nightlies that are kept: {listing(too_old, 3)}"
    if again := [wheel.name_among(every_wheel) for wheel in pruned if wheel.path in before.removed]:
        yield (
            f"not added again: {listing(again, 3)}. A wheel that returns keeps its first upload time, "
            "and --keep prunes it at once. Leave out --keep, or raise it."
        )
    if options.keep and not any(wheel.is_nightly for wheel in after.wheels):
        yield "--keep has nothing to prune: a nightly's version has .dev or +git<hash>, and none here does"
    for wheel in after.wheels:
        if wheel.path in new_paths and wheel.yanked is not None:
            yield f"{why_yanked(wheel)}, and stays so until --unyank"
    for equals in nightlies.of_unknown_order(after.wheels):
        if options.keep or any(wheel.path in new_paths for wheel in equals):
            versions = listing(dict.fromkeys(wheel.version for wheel in equals))
            yield (
                f"in {equals[0].index}, no upload time says which is the newest of {versions}, "
                "so --keep prunes all of them or none"
            )


def _report(site: Path, before: SiteListing, after: SiteListing, missing: Sequence[Published]) -> IndexReport:
    reasons_before = {wheel.path: wheel.yanked for wheel in before.wheels}
    marked = [wheel for wheel in after.wheels if wheel.yanked != reasons_before.get(wheel.path)]
    changed = {
        "added": [wheel for wheel in after.wheels if wheel.path not in reasons_before],
        "removed": [wheel for wheel in before.wheels if wheel.path in after.removed],
        "yanked": [wheel for wheel in marked if wheel.yanked is not None],
        "unyanked": [wheel for wheel in marked if wheel.yanked is None],
    }
    every_wheel = [*before.wheels, *after.wheels]
    changes = []
    for action, wheels in changed.items():
        names = sorted(wheel.name_among(every_wheel) for wheel in wheels)
        changes += [SiteChange(action, name) for name in names]
    return IndexReport(
        ok=True,
        site=str(site),
        changes=changes,
        missing=sorted(wheel.filename for wheel in missing),
        indexes=list(dict.fromkeys(wheel.index for wheel in after.wheels)),
    )


def _published(wheel: Verified, uploaded: datetime, options: IndexOptions) -> Published:
    """What the site's listing keeps of a wheel."""
    report = wheel.report
    url = None
    if options.base_url is not None:
        url = f"{options.base_url.rstrip('/')}/{quote(report.file)}"
    # A wheel that is hosted elsewhere has its metadata beside it only with --sidecars.
    metadata_sha256 = None
    if url is None or options.sidecars:
        metadata_sha256 = hashlib.sha256(wheel.metadata).hexdigest()
    return Published(
        filename=report.file,
        project=canonicalize_name(str(report.name)),
        version=str(report.version),
        cuda=str(filed_under(wheel.report, wheel.record) or ""),
        sha256=str(report.sha256),
        metadata_sha256=metadata_sha256,
        requires_python=MetadataFields(wheel.metadata).get("Requires-Python") or None,
        url=url,
        gpus=tuple(report.gpus),
        oldest_driver=report.oldest_driver,
        amd_gpus=tuple(report.amd_gpus),
        losses={name: tuple(gpus) for name, gpus in report.losses.items()},
        measured=not report.estimated,
        pack=_published_pack(report.pack),
        size=report.size,
        standalone=report.standalone,
        minimal=wheel.record is not None and wheel.record.trimming == "minimal",
        uploaded=uploaded.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    )


def _published_pack(record: PackRecord | None) -> PublishedPack | None:
    if record is None:
        return None
    return PublishedPack(
        requires=requirement_of(record),
        products=tuple(gpu.product for gpu in record.gpus),
        variants=record.variants,
        measured_on=record.measured_on,
    )

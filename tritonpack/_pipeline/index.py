"""`index`: verify a folder of wheels and, only if all pass, add them to a site."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from packaging.utils import canonicalize_name

from .._errors import UsageError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.options import parse_level
from .._model.report import WheelReport
from .._stages.index.listing import Published
from .._stages.index.site import read_listing, write_site
from .._stages.verify.criteria import Criteria
from .._stages.verify.scans import SharedScans
from .._stages.verify.wheel import Verified, require_programs
from .._system.folders import held, storage_errors, write_atomically
from .._text import listing, redact
from .._triton.nvidia.versions import Cuda
from .._wheels.dist_info import MetadataFields
from .named_wheels import wheels_in
from .verify import verify_all


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """What `index` was asked."""

    check: str = "static"
    keep: int | None = None
    site_url: str | None = None
    base_url: str | None = None
    sidecars: bool = False

    def __post_init__(self) -> None:
        for url in filter(None, (self.site_url, self.base_url)):
            if not url.startswith(("https://", "http://")) or redact(url) != url:
                raise UsageError(
                    f"{redact(url)} will be published, so it must be a plain http(s) URL.",
                    "Start it with https://, and drop any password or query.",
                )
        if self.sidecars and self.base_url is None:
            raise UsageError("--sidecars is for wheels that are hosted elsewhere.", "Add --base-url.")


class IndexReport(msgspec.Struct, kw_only=True):
    """The result of `index`. If any wheel is `rejected`, the site was left as it was."""

    schema: Literal[1] = 1
    ok: bool
    site: str
    added: list[str] = []
    removed: list[str] = []
    indexes: list[str] = []
    rejected: list[WheelReport] = []


def index(folder: Path, site: Path, options: IndexOptions, listener: Listener) -> IndexReport:
    """Verify a folder's wheels, and add them to a site."""
    catalog, files = Catalog(), wheels_in(folder)
    criteria = Criteria(catalog=catalog, level=parse_level(options.check), shared=SharedScans())
    require_programs(criteria)
    verified = verify_all(files, criteria, listener)
    if rejected := [wheel.report for wheel in verified if not wheel.report.ok]:
        return IndexReport(ok=False, site=str(site), rejected=rejected)
    if others := [wheel.report.file for wheel in verified if "ptxas" not in wheel.report.tools]:
        raise UsageError(
            f"A site has an index for each CUDA line, and {listing(others)} has none.",
            "Publish wheels for AMD alone elsewhere.",
        )
    new = {file.name: (file, wheel.metadata) for file, wheel in zip(files, verified, strict=True)}
    with storage_errors(f"write to {site}", "Free some space there, or choose another folder with --out."):
        site.mkdir(parents=True, exist_ok=True)
        with held(site):
            before = read_listing(site)
            after = before.with_wheels([_entry(wheel, options) for wheel in verified])
            after = after.keeping_nightlies(options.keep) if options.keep else after
            after = msgspec.structs.replace(after, url=(options.site_url or "").rstrip("/") or before.url)
            for name, (_, metadata) in new.items() if options.sidecars else ():
                write_atomically(folder / f"{name}.metadata", metadata)
            write_site(site, after, new, catalog)
    old_names, new_names = ({wheel.filename for wheel in each.wheels} for each in (before, after))
    if too_old := sorted(new.keys() - new_names):
        listener.warn(f"not added, being older than the nightlies that are kept: {listing(too_old, 3)}")
    return IndexReport(
        ok=True,
        site=str(site),
        added=sorted(new_names - old_names),
        removed=sorted(old_names - new_names),
        indexes=list(dict.fromkeys(wheel.line.label for wheel in after.wheels)),
    )


def _entry(wheel: Verified, options: IndexOptions) -> Published:
    """What the site's listing keeps of a wheel."""
    report = wheel.report
    hosted_here = options.base_url is None
    return Published(
        filename=report.file,
        project=canonicalize_name(str(report.name)),
        version=str(report.version),
        cuda=str(Cuda.of_wheel(str(report.version)) or Cuda.parse(report.tools["ptxas"])),
        sha256=str(report.sha256),
        metadata_sha256=hashlib.sha256(wheel.metadata).hexdigest() if hosted_here or options.sidecars else None,
        requires_python=MetadataFields(wheel.metadata).get("Requires-Python") or None,
        url=None if hosted_here else f"{str(options.base_url).rstrip('/')}/{quote(report.file)}",
        gpus=tuple(report.gpus),
        oldest_driver=report.oldest_driver,
        amd_gpus=tuple(report.amd_gpus),
        losses={name: tuple(gpus) for name, gpus in report.losses.items()},
        measured=not report.estimated,
    )

"""`index`: verify a folder of wheels and, only if all pass, add them to a site."""

import hashlib
from collections.abc import Sequence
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
from .._model.pack import PackRecord
from .._model.pack_reading import requirement_of
from .._model.report import WheelReport
from .._stages.index.listing import Published, PublishedPack, SiteListing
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
        for url in (self.site_url, self.base_url):
            if url and not _is_plain_url(url):
                raise UsageError(
                    f"{redact(url)} will be published, so it must be a plain http(s) URL.",
                    "Start it with https://, and drop any password or query.",
                )
        if self.sidecars and self.base_url is None:
            raise UsageError("--sidecars is for wheels that are hosted elsewhere.", "Add --base-url.")


def _is_plain_url(url: str) -> bool:
    """Whether it is an http(s) URL with nothing in it that may be a secret."""
    return url.startswith(("https://", "http://")) and redact(url) == url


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
    catalog = Catalog()
    files = wheels_in(folder)
    criteria = Criteria(catalog=catalog, level=parse_level(options.check), shared=SharedScans())
    require_programs(criteria)
    verified = verify_all(files, criteria, listener)
    if rejected := [wheel.report for wheel in verified if not wheel.report.ok]:
        return IndexReport(ok=False, site=str(site), rejected=rejected)
    _require_cuda_lines(verified)

    new = {file.name: (file, wheel.metadata) for file, wheel in zip(files, verified, strict=True)}
    hint = "Free some space there, or choose another folder with --out."
    with storage_errors(f"write to {site}", hint):
        site.mkdir(parents=True, exist_ok=True)
        with held(site):
            before = read_listing(site)
            after = _extended(before, verified, options)
            if options.sidecars:
                for name, (_, metadata) in new.items():
                    write_atomically(folder / f"{name}.metadata", metadata)
            write_site(site, after, new, catalog)

    names_before = {wheel.filename for wheel in before.wheels}
    names_after = {wheel.filename for wheel in after.wheels}
    if too_old := sorted(new.keys() - names_after):
        names = listing(too_old, 3)
        listener.warn(f"not added, being older than the nightlies that are kept: {names}")
    distinct_labels = list(dict.fromkeys(wheel.index for wheel in after.wheels))
    return IndexReport(
        ok=True,
        site=str(site),
        added=sorted(names_after - names_before),
        removed=sorted(names_before - names_after),
        indexes=distinct_labels,
    )


def _require_cuda_lines(wheels: Sequence[Verified]) -> None:
    tritons = [wheel.report for wheel in wheels if not wheel.is_pack]
    without_ptxas = [report.file for report in tritons if "ptxas" not in report.tools]
    if without_ptxas:
        raise UsageError(
            f"A site has an index for each CUDA line, and {listing(without_ptxas)} has none.",
            "Publish wheels for AMD alone elsewhere.",
        )


def _extended(before: SiteListing, wheels: Sequence[Verified], options: IndexOptions) -> SiteListing:
    """A site's listing with these wheels added, and without the nightlies that are too old."""
    after = before.with_wheels([_published(wheel, options) for wheel in wheels])
    if options.keep:
        after = after.keeping_nightlies(options.keep)
    url = before.url
    if options.site_url:
        url = options.site_url.rstrip("/")
    return msgspec.structs.replace(after, url=url)


def _published(wheel: Verified, options: IndexOptions) -> Published:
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
        cuda=_line_of(report),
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
    )


def _line_of(report: WheelReport) -> str:
    """The CUDA line in whose index a wheel goes. A pack follows its Triton's label, if that has one."""
    if report.pack is not None:
        return str(Cuda.of_wheel(report.pack.triton.version) or "")
    return str(Cuda.of_wheel(str(report.version)) or Cuda.parse(report.tools["ptxas"]))


def _published_pack(record: PackRecord | None) -> PublishedPack | None:
    if record is None:
        return None
    return PublishedPack(
        requires=requirement_of(record),
        products=tuple(gpu.product for gpu in record.gpus),
        variants=record.variants,
        measured_on=record.measured_on,
    )

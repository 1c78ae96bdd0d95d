"""Reading one side of a comparison, and finding the new wheel that replaces each old one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._catalog.catalog import Catalog
from ..._catalog.pack_record import is_pack
from ..._catalog.site_listing import Published, newest_first
from ..._errors import BadWheelError, UsageError
from ..._scan.contents import Contents, scan
from ..._scan.shared import SharedScans
from ..._triton.platform import LINUX
from ..._triton.versions import Cuda, numbers
from ..._verify.checks.fit import wheel_compatibility
from ..._verify.checks.pack import PackFiles
from ..._verify.checks.payload import check_provenance
from ..._verify.description import describe, describe_pack, filed_under
from ..._verify.results import WheelReport
from ..._wheels.tags import WheelTarget
from ..._wheels.zip_reader import ZipReader, installs_executable
from ..._wheels.zip_rules import require_safe

_GLIBC_OF_OLD_TAGS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


class File(NamedTuple):
    """One member of a wheel."""

    sha256: str
    size: int
    mode: str


class Purpose(NamedTuple):
    """A wheel's project, CUDA version, Python and platform: its identity apart from its version."""

    project: str
    cuda_version: Cuda | None
    target: WheelTarget

    def __str__(self) -> str:
        parts = [self.project]
        if self.cuda_version is not None:
            parts.append(f"CUDA {self.cuda_version}")
        if self.target.python is not None and self.target.stable_abi:
            parts.append(f"Python {self.target.python} and later")
        elif self.target.python is not None:
            parts.append(f"Python {self.target.python}")
        return ", ".join([*parts, str(self.target.platform)])


class Side(NamedTuple):
    """One wheel of a comparison. Its CUDA version was chosen deliberately only if `is_cuda_recorded`."""

    report: WheelReport
    files: dict[str, File]
    requires_dist: list[str]
    requires_python: list[str]
    glibc: tuple[int, ...] | None
    purpose: Purpose
    is_cuda_recorded: bool


def read_side(path: Path, filename: str, catalog: Catalog, shared: SharedScans) -> Side:
    """Read a wheel whole. A cached file's `path` need not end in its `filename`."""
    try:
        with ZipReader(path) as archive:
            require_safe(archive)
            wheel = scan(archive, filename, None, shared)
            return _side_of(wheel, catalog)
    except BadWheelError as error:
        message = f"Cannot compare {path.with_name(filename)}: {error.message}."
        raise BadWheelError(message, error.hint) from None


def purpose_in_site(wheel: Published) -> Purpose:
    """A site wheel's purpose, as far as is known without fetching it."""
    cuda_version = wheel.cuda_version if wheel.has_cuda else None
    return Purpose(wheel.project, cuda_version, WheelTarget.of(wheel.filename))


def current_wheels(listed: Sequence[Published]) -> list[Published]:
    """A site's newest wheel for each purpose, among those that are not yanked."""
    newest: dict[Purpose, Published] = {}
    for wheel in newest_first(listed):
        if wheel.yanked is None:
            newest.setdefault(purpose_in_site(wheel), wheel)
    return [wheel for wheel in listed if wheel in newest.values()]


def is_retired(wheel: Published, listed: Sequence[Published]) -> bool:
    """Whether a site has since published a later version with no wheel for this one's purpose."""
    later = {(other.project, other.release) for other in listed if other.yanked is None and _follows(other, wheel)}
    continued = {(other.project, other.release) for other in listed if purpose_in_site(other) == purpose_in_site(wheel)}
    return bool(later - continued)


def _follows(later: Published, earlier: Published) -> bool:
    """A Triton may change its name, and a nightly its numbering. A release's backport follows no later release."""
    if (later.pack or earlier.pack) and later.project != earlier.project:
        return False
    is_newer = (later.is_nightly and earlier.is_nightly) or later.release > earlier.release
    return is_newer and later.upload_time > earlier.upload_time


def highest_versions(wheels: Sequence[Side], folder: str) -> list[Side]:
    """A folder's highest version for each purpose."""
    by_purpose: dict[Purpose, list[Side]] = defaultdict(list)
    for wheel in wheels:
        by_purpose[wheel.purpose].append(wheel)
    return [_highest(rivals, folder) for rivals in by_purpose.values()]


def covers(new: WheelTarget, old: WheelTarget) -> bool:
    """Whether a wheel is for every Python, and the platform, that another is for."""
    if new.platform != old.platform:
        return False
    if new.python is None or old.python is None:
        return new.python is None
    return new.supports(old.python) and (new.stable_abi or not old.stable_abi)


def successor_of(wheel: Side, old: Sequence[Side], new: Sequence[Side]) -> Side | None:
    """The new wheel that users of this old one will get."""
    candidates = [other for other in new if _could_replace(other, wheel)]
    candidates.sort(key=lambda other: other.purpose != wheel.purpose)
    for candidate in candidates:
        if candidate.purpose.cuda_version == wheel.purpose.cuda_version:
            return candidate

    # A pack or an upstream wheel was not made for a CUDA version, so its successor may have another.
    peers = [other for other in old if _could_replace(other, wheel)]
    cuda_versions_lost = _cuda_versions(peers) - _cuda_versions(candidates)
    arrivals = [other for other in candidates if other.purpose.cuda_version not in _cuda_versions(peers)]
    if len(cuda_versions_lost) != 1 or len(arrivals) != 1:
        return None
    if wheel.is_cuda_recorded and arrivals[0].is_cuda_recorded:
        return None
    return arrivals[0]


def _side_of(wheel: Contents, catalog: Catalog) -> Side:
    if damage := list(wheel.damage.values()):
        raise BadWheelError(damage[0], "Download or build the file again.")
    record = None
    if is_pack(wheel.files):
        report = describe_pack(wheel, PackFiles(wheel).record())
    else:
        _, record = check_provenance(wheel)
        report = describe(wheel, wheel_compatibility(wheel, record, catalog), catalog, record)
    project = canonicalize_name(report.name or wheel.filename.partition("-")[0])
    return Side(
        report=report,
        files=_files(wheel),
        requires_dist=wheel.metadata.all("Requires-Dist"),
        requires_python=wheel.metadata.all("Requires-Python"),
        glibc=_oldest_glibc(wheel),
        purpose=Purpose(project, filed_under(report, record), wheel.target),
        is_cuda_recorded=record is not None,
    )


def _files(wheel: Contents) -> dict[str, File]:
    files = {}
    for name, facts in wheel.files.items():
        mode = "plain"
        if installs_executable(wheel.archive.files[name]):
            mode = "executable"
        # The folder's name holds the version, which would make every metadata file look new.
        unversioned = re.sub(r"^[^/]+\.(dist-info|data)/", r"*.\1/", name)
        files[unversioned] = File(facts.sha256, facts.size, mode)
    return files


def _oldest_glibc(wheel: Contents) -> tuple[int, ...] | None:
    """The oldest glibc on which an installer takes the wheel and its binaries load."""
    if wheel.target.platform.system != LINUX:
        return None
    needs = []
    if tagged := _glibcs_in_tags(wheel.filename):
        needs.append(min(tagged))
    for binary in wheel.binaries.values():
        for _, symbol in binary.symbol_versions:
            if symbol.startswith("GLIBC_2."):
                needs.append(numbers(symbol.removeprefix("GLIBC_"))[:2])
    return max(needs, default=None)


def _glibcs_in_tags(filename: str) -> list[tuple[int, ...]]:
    tags = filename.rpartition("-")[2]
    found = re.findall(r"manylinux_(\d{1,3})_(\d{1,3})_", tags, re.ASCII)
    glibcs: list[tuple[int, ...]] = [(int(major), int(minor)) for major, minor in found]
    glibcs += [glibc for name, glibc in _GLIBC_OF_OLD_TAGS.items() if f"{name}_" in tags]
    return glibcs


def _highest(rivals: list[Side], folder: str) -> Side:
    if len(rivals) == 1:
        return rivals[0]
    first, second, *_ = sorted(rivals, key=_rank, reverse=True)
    if _rank(first) == _rank(second):
        names = f"{first.report.file} and {second.report.file}"
        raise UsageError(
            f"In {folder}, {names} are both for {first.purpose}, and neither name says which is newer.",
            "Move one away, or compare the site that `index` makes of them.",
        )
    return first


def _rank(wheel: Side) -> tuple[Version, tuple[()] | tuple[int, str]]:
    """The version and build number. A label such as a commit's hash says nothing of age."""
    try:
        _, version, build, _ = parse_wheel_filename(wheel.report.file)
    except (InvalidWheelFilename, InvalidVersion):
        return Version("0"), ()
    return Version(version.public), build


def _could_replace(new: Side, old: Side) -> bool:
    is_same_kind = (new.report.pack is None) == (old.report.pack is None)
    is_same_project = new.purpose.project == old.purpose.project
    return is_same_kind and is_same_project and covers(new.purpose.target, old.purpose.target)


def _cuda_versions(wheels: Sequence[Side]) -> set[Cuda | None]:
    return {wheel.purpose.cuda_version for wheel in wheels}

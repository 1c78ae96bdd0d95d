"""Reading what is compared of one wheel."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._catalog.build_record import BuildRecord
from ..._catalog.catalog import Catalog
from ..._catalog.pack_record import is_pack
from ..._errors import BadWheelError
from ..._scan.contents import Contents, scan
from ..._scan.shared import SharedScans
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import LINUX
from ..._triton.versions import numbers
from ..._verify.checks.fit import wheel_compatibility
from ..._verify.checks.pack import PackFiles
from ..._verify.checks.payload import check_provenance
from ..._verify.description import describe, describe_pack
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
    """What a wheel is for, whatever its version."""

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
    """What is compared of one wheel. Its CUDA version was chosen on purpose only if `is_cuda_recorded`."""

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
        purpose=Purpose(project, _cuda_version(wheel, report, record), wheel.target),
        is_cuda_recorded=record is not None,
    )


def _cuda_version(wheel: Contents, report: WheelReport, record: BuildRecord | None) -> Cuda | None:
    if record is not None:
        return Cuda.parse(record.cuda)
    if report.pack is not None:
        # It only tells apart one project's packs for several Tritons.
        return Cuda.of_wheel(report.pack.triton.version)
    return wheel.cuda_versions.get("ptxas")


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

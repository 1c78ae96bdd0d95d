"""The result of `verify`. This is the JSON that `--json` prints, so fields may be added but not changed."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from .._catalog.build_record import BuildRecord
from .._catalog.pack_record import PackRecord
from .._report.results import Check, Level
from .._triton.compatibility import Verdict
from .._triton.measurements import Abilities
from .._triton.versions import Cuda


class Space(msgspec.Struct, frozen=True):
    """The bytes that one file, or one kind of file, takes."""

    name: str
    compressed: int
    unpacked: int


class KernelResult(msgspec.Struct, kw_only=True):
    """One of the user's kernels: the GPUs that it compiled for, and the error for each of the others."""

    name: str
    source: str
    gpus: list[str] = []
    errors: dict[str, str] = {}


class ProgramResult(msgspec.Struct, kw_only=True):
    """One program of `--check torch` under one torch: the GPUs that it worked on, and the error for each other."""

    name: str
    torch: str
    gpus: list[str] = []
    errors: dict[str, str] = {}


class WheelReport(msgspec.Struct, kw_only=True):
    """What one wheel holds and the results of its checks. `drivers` gives the oldest driver for each GPU.

    `gpus` are NVIDIA's. `features` gives the GPUs that have each feature, and `losses` those that have it only
    with upstream's wheel. All are an estimate if `estimated`: no proof has been run on this very Triton with
    these assemblers. `emulator` names what the proof ran under, if it did not run natively.
    `pack` is the record of a wheel of compiled kernels, whose `gpus` are those that it has variants for.
    """

    file: str
    ok: bool = False
    name: str | None = None
    version: str | None = None
    commit: str | None = None
    size: int = 0
    unpacked_size: int = 0
    sha256: str | None = None
    tools: dict[str, str] = {}
    gpus: list[str] = []
    amd_gpus: list[str] = []
    backends: list[str] = []
    features: dict[str, list[str]] = {}
    losses: dict[str, list[str]] = {}
    kernels: list[KernelResult] = []
    programs: list[ProgramResult] = []
    emulator: str | None = None
    standalone: bool = False
    left_out: list[str] = []
    estimated: bool = False
    oldest_driver: str | None = None
    drivers: dict[str, str] = {}
    space: list[Space] = []
    pack: PackRecord | None = None
    checks: list[Check] = []


def title_among(wheel: WheelReport, wheels: Sequence[WheelReport]) -> str:
    """A wheel's file name, after its CUDA label if a wheel for another CUDA version has that name too."""
    ptxas = wheel.tools.get("ptxas", "")
    is_shared = any(other.file == wheel.file and other.tools.get("ptxas", "") != ptxas for other in wheels)
    if is_shared and (cuda := re.match(r"(\d+)\.(\d+)", ptxas)):
        return f"cu{cuda[1]}{cuda[2]}/{wheel.file}"
    return wheel.file


class VerifyReport(msgspec.Struct, kw_only=True):
    """The result of `verify`. `checks` are those of the release as a whole."""

    schema: Literal[1] = 1
    ok: bool
    level: Level
    wheels: list[WheelReport]
    checks: list[Check]


class Verified(NamedTuple):
    """A wheel's report, and what `index` and the release's checks need besides.

    `proven` is set if a proof compiled a kernel. A wheel `is_pack` even if its record cannot be read.
    """

    report: WheelReport
    record: BuildRecord | None = None
    verdict: Verdict | None = None
    metadata: bytes = b""
    proven: Abilities | None = None
    is_pack: bool = False

    @property
    def cuda_version(self) -> Cuda | None:
        """The CUDA version that the wheel's label names, or else its record. `fit.label` checks the claim."""
        labelled = Cuda.of_wheel(self.report.version or "")
        if labelled is None and self.record is not None:
            return self.record.cuda_version
        return labelled

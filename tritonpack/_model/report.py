"""Results. These are the JSON that `--json` prints, so fields may be added but not changed."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from .pack import PackRecord

Status = Literal["pass", "warn", "fail", "skip"]
Level = Literal["static", "full", "gpu"]
LEVELS: tuple[Level, ...] = ("static", "full", "gpu")


class Check(msgspec.Struct, frozen=True):
    """One finding. For a problem, `symptom` is what a user would have seen and `hint` is the fix."""

    id: str
    status: Status
    message: str
    hint: str = ""
    symptom: str = ""


def all_passed(checks: Iterable[Check]) -> bool:
    """Whether no check failed."""
    return all(check.status != "fail" for check in checks)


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


class WheelReport(msgspec.Struct, kw_only=True):
    """What one wheel holds and how it fared. `drivers` gives the oldest driver for each GPU.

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
    """A wheel's file name, after its ptxas's line if a wheel of another line has that name too."""
    ptxas = wheel.tools.get("ptxas", "")
    is_shared = any(other.file == wheel.file and other.tools.get("ptxas", "") != ptxas for other in wheels)
    if is_shared and (line := re.match(r"(\d+)\.(\d+)", ptxas)):
        return f"cu{line[1]}{line[2]}/{wheel.file}"
    return wheel.file


class VerifyReport(msgspec.Struct, kw_only=True):
    """The result of `verify`. `checks` are those of the release as a whole."""

    schema: Literal[1] = 1
    ok: bool
    level: Level
    wheels: list[WheelReport]
    checks: list[Check]


class BuiltWheel(WheelReport, kw_only=True):
    """A wheel that `build` made. `path` is null if it failed a check, and so was not kept.

    GPUs are gained and lost against upstream's wheel of the version in `compared_with`.
    `torch` is the torch to install it with. Its label, if it has one, names a build that pip's usual index lacks.
    """

    path: str | None = None
    cuda: str = ""
    core: str = ""
    transforms: list[str] = []
    compared_with: str | None = None
    gpus_gained: list[str] = []
    gpus_lost: list[str] = []
    notes: list[str] = []
    torch: str | None = None
    debug_symbols: str | None = None
    reused: bool = False


class Finding(msgspec.Struct, kw_only=True):
    """One cause found in a log. `packaging` says whether the wheel is at fault; null is undetermined.

    Where the log cannot decide, `candidates` are the causes that would each give this line.
    """

    id: str
    line: str
    line_number: int
    count: int
    cause: str
    fix: str
    packaging: bool | None
    candidates: list[str] = []


class Failure(msgspec.Struct, kw_only=True):
    """An error that stopped a command, or one wheel of several."""

    target: str | None = None
    message: str
    hint: str
    exit_code: int
    findings: list[Finding] = []


class FleetCell(msgspec.Struct, kw_only=True):
    """One torch, or one Triton, on one machine.

    It has the CUDA line of its wheel, or the `reason` why there can be none.
    `torch_build` is the label of the torch to install there, where that is on record.
    """

    torch: str | None
    triton: str
    machine: str
    cuda: str | None = None
    torch_build: str | None = None
    losses: list[str] = []
    estimated: bool = False
    reason: str | None = None


class Preflight(msgspec.Struct, kw_only=True):
    """A source build that was stopped after one `compiled` file.

    That is null for a source with no C++, whose build ran to its end.
    """

    python: str
    arch: str
    compiled: str | None
    log: str


class PlannedInput(msgspec.Struct):
    """One file that a build needs. `sha256` is null for an input that is not locked."""

    role: str
    name: str
    sha256: str | None = None
    size: int | None = None
    cached: bool = False


class PlannedSource(msgspec.Struct, kw_only=True):
    """What a compile would be given. `commit` is null until a ref or tag has been resolved."""

    location: str
    commit: str | None
    ref: str | None
    patches: list[str]
    subfolder: str
    image: str
    jobs: int
    env: dict[str, str]


class PlannedWheel(msgspec.Struct, kw_only=True):
    """One wheel that a build would make. `file` is null if its name awaits a core to be made."""

    title: str
    file: str | None
    triton: str
    cuda: str
    python: str
    arch: str
    os: str
    core: str
    gpus: list[str]
    losses: dict[str, list[str]]
    estimated: bool
    oldest_driver: str | None
    torch: str | None = None
    notes: list[str]
    inputs: list[PlannedInput]
    source: PlannedSource | None


class BuildReport(msgspec.Struct, kw_only=True):
    """The result of `build`. `errors` lists the wheels that never reached their checks.

    A dry run has `plans` in place of `wheels`, and `--preflight` has `preflights`.
    """

    schema: Literal[1] = 1
    ok: bool
    level: Level
    wheels: list[BuiltWheel]
    errors: list[Failure]
    fleet: list[FleetCell] = []
    preflights: list[Preflight] = []
    plans: list[PlannedWheel] = []

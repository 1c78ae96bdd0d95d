"""The result of `build`. This is the JSON that `--json` prints, so fields may be added but not changed."""

from typing import Literal

import msgspec

from .._errors import SourceBuildError, TritonpackError
from .._report.results import Finding, Level
from .._verify.results import WheelReport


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


class Failure(msgspec.Struct, kw_only=True):
    """An error that stopped a command, or one wheel of several."""

    target: str | None = None
    message: str
    hint: str
    exit_code: int
    findings: list[Finding] = []


class FleetCell(msgspec.Struct, kw_only=True):
    """One torch, or one Triton, on one machine.

    It has the CUDA version of its wheel, or the `reason` why there can be none.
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
    """One wheel that a build would make. `file` is null if its name awaits a base wheel to be made."""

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


def as_failure(error: TritonpackError, target: str | None = None) -> Failure:
    """Describe an error. For a failed compile, add what `explain` finds in its log."""
    failure = Failure(
        target=target,
        message=error.message,
        hint=error.hint,
        exit_code=error.exit_code,
    )
    if isinstance(error, SourceBuildError) and error.log is not None:
        # Deferred: it is slow to import, and only a failed compile needs it.
        from .._explain import explain

        with open(error.log, "rb") as log:
            failure.findings = explain(log).findings
    return failure

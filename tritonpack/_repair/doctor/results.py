"""What one check of an environment found, and the whole diagnosis, which `--json` prints.

Each check is described in `_verify/checks/register.toml`.
"""

from collections.abc import Iterable
from typing import Literal, Self

import msgspec

from ..._catalog.pack_record import PackRecord
from ..._explain.remedies.actions import Remedy
from ..._explain.remedies.shells import Terminal
from ..._report.results import Check
from ..._system.probes import Outcome
from ..._text import shorten
from ..._verify.checks.register import doctors_register

# Reasons for which several checks are skipped.
NO_GPU = "no GPU here; name one with --gpu"
NO_DRIVER = "no driver here; name one with --driver"
NO_SAFE_TRITON = "there is no Triton that is safe to import"


class CheckResult(Check, frozen=True):
    """A check's result. `remedies` are alternatives for a problem, the smallest change first."""

    remedies: tuple[Remedy, ...] = ()

    def __post_init__(self) -> None:
        if self.id not in doctors_register():
            raise KeyError(f"{self.id} is not among doctor's checks in register.toml")

    def with_remedies(self, remedies: Iterable[Remedy]) -> Self:
        """The same result with other remedies, each of them once."""
        distinct = []
        for remedy in remedies:
            if remedy not in distinct:
                distinct.append(remedy)
        return msgspec.structs.replace(self, remedies=tuple(distinct))

    def written_for(self, terminal: Terminal) -> Check:
        """The result as it is reported, with the remedies written as commands in its hint."""
        return Check(self.id, self.status, self.message, hint=terminal.write(*self.remedies))


class InstalledPack(msgspec.Struct):
    """A pack's folder, and its record if that can be read."""

    folder: str
    pack: PackRecord | None


class Diagnosis(msgspec.Struct, kw_only=True):
    """The result of `doctor`. Each problem's `hint` can be pasted into the user's shell.

    `fixable` are the ids of the failures that `fix` can repair by itself.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    chosen_because: str = ""
    triton: str | None
    torch: str | None = None
    gpus: list[str]
    driver: str | None
    driver_note: str = ""
    checks: list[Check]
    fixable: list[str] = []
    packs: list[InstalledPack] = []


def failure_text(outcome: Outcome) -> str:
    """Why a step failed. A process that crashed has said why, if at all, in its last line."""
    last_lines = outcome.log.strip().splitlines()[-1:] if outcome.died else []
    return shorten(": ".join([outcome.error, *last_lines]), 500)


def passed(check_id: str, message: str) -> CheckResult:
    """A check that passed."""
    return CheckResult(check_id, "pass", message)


def skipped(check_id: str, reason: str) -> CheckResult:
    """A check that did not run."""
    return CheckResult(check_id, "skip", reason)


def problem(check_id: str, message: str, *remedies: Remedy, fatal: bool = True) -> CheckResult:
    """A check that failed, or that warns if it is not `fatal`. A remedy with no step is left out."""
    possible = tuple(remedy for remedy in remedies if remedy)
    return CheckResult(check_id, "fail" if fatal else "warn", message, remedies=possible)

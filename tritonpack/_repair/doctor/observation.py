"""What one check of an environment found. Each check is described in `_verify/checks/register.toml`."""

from collections.abc import Iterable
from typing import Self

import msgspec

from ..._explain.remedies.actions import Cure
from ..._explain.remedies.shells import Terminal
from ..._report.results import Check
from ..._verify.checks.register import doctors_register


class Observation(Check, frozen=True):
    """A check's result, with the `cures` for a problem. Any one will do; the lightest is first."""

    cures: tuple[Cure, ...] = ()

    def __post_init__(self) -> None:
        if self.id not in doctors_register():
            raise KeyError(f"{self.id} is not among doctor's checks in checks.toml")

    def with_cures(self, cures: Iterable[Cure]) -> Self:
        """The same result with other cures, each of them once."""
        distinct = []
        for cure in cures:
            if cure not in distinct:
                distinct.append(cure)
        return msgspec.structs.replace(self, cures=tuple(distinct))

    def written_for(self, terminal: Terminal) -> Check:
        """The result as it is reported, with the cures written as commands in its hint."""
        return Check(self.id, self.status, self.message, hint=terminal.write(*self.cures))


def fine(check_id: str, message: str) -> Observation:
    """A check that passed."""
    return Observation(check_id, "pass", message)


def skip(check_id: str, reason: str) -> Observation:
    """A check that did not run."""
    return Observation(check_id, "skip", reason)


def problem(check_id: str, message: str, *cures: Cure, fatal: bool = True) -> Observation:
    """A check that failed, or that warns if it is not `fatal`. A cure with no step is left out."""
    possible = tuple(cure for cure in cures if cure)
    return Observation(check_id, "fail" if fatal else "warn", message, cures=possible)

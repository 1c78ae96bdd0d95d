"""What one check of an environment found. Each check is described in `_verify/checks/register.toml`."""

from collections.abc import Iterable
from typing import Self

import msgspec

from ..._explain.remedies.actions import Remedy
from ..._explain.remedies.shells import Terminal
from ..._report.results import Check
from ..._verify.checks.register import doctors_register


class Observation(Check, frozen=True):
    """A check's result, with the `remedies` for a problem. Any one will do; the lightest is first."""

    remedies: tuple[Remedy, ...] = ()

    def __post_init__(self) -> None:
        if self.id not in doctors_register():
            raise KeyError(f"{self.id} is not among doctor's checks in checks.toml")

    def with_cures(self, remedies: Iterable[Remedy]) -> Self:
        """The same result with other cures, each of them once."""
        distinct = []
        for remedy in remedies:
            if remedy not in distinct:
                distinct.append(remedy)
        return msgspec.structs.replace(self, remedies=tuple(distinct))

    def written_for(self, terminal: Terminal) -> Check:
        """The result as it is reported, with the cures written as commands in its hint."""
        return Check(self.id, self.status, self.message, hint=terminal.write(*self.remedies))


def fine(check_id: str, message: str) -> Observation:
    """A check that passed."""
    return Observation(check_id, "pass", message)


def skip(check_id: str, reason: str) -> Observation:
    """A check that did not run."""
    return Observation(check_id, "skip", reason)


def problem(check_id: str, message: str, *remedies: Remedy, fatal: bool = True) -> Observation:
    """A check that failed, or that warns if it is not `fatal`. A cure with no step is left out."""
    possible = tuple(remedy for remedy in remedies if remedy)
    return Observation(check_id, "fail" if fatal else "warn", message, remedies=possible)

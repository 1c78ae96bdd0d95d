"""The register of every check (register.toml), and making and selecting `verify`'s results."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from ..._catalog.documents import load
from ..._errors import UsageError
from ..._report.results import Check, Level
from ..._schema import Schema
from ..._text import listing, suggestion

LEVEL_OF_GROUP: dict[str, Level] = {"compile": "full", "torch": "torch", "gpu": "gpu"}
NOT_SELECTED = "left out by --select or --ignore"


class Definition(Schema, frozen=True):
    """One check, with the rule that it passes by."""

    rule: str


class WheelDefinition(Definition, frozen=True):
    """One check of a wheel, with what its users would see if it failed, and the usual fix.

    If a `vital` check fails, the wheel is damaged, and --select and --ignore cannot hide that.
    A check marked `nvidia` does not apply to a wheel for AMD alone.
    """

    symptom: str
    fix: str
    vital: bool = False
    nvidia: bool = False


class _Register(Schema, frozen=True):
    verify: dict[str, WheelDefinition]
    doctor: dict[str, Definition]


@cache
def _whole_register() -> _Register:
    return load(Path(__file__).with_suffix(".toml"), _Register)


def register() -> dict[str, WheelDefinition]:
    """The checks that `verify` and `build` make, by id, in the order shown."""
    return _whole_register().verify


def doctors_register() -> dict[str, Definition]:
    """The checks that `doctor` and `fix` make, by id, in the order shown."""
    return _whole_register().doctor


def group_of(check_id: str) -> str:
    """The first word of a check's id."""
    return check_id.partition(".")[0]


def passed(check_id: str, message: str = "") -> Check:
    """A pass, with the check's rule as its message unless another is given."""
    return Check(check_id, "pass", message or register()[check_id].rule)


def skipped(check_id: str, reason: str) -> Check:
    """A check that did not run."""
    return Check(check_id, "skip", reason)


def failed(check_id: str, message: str, hint: str = "") -> Check:
    """A failure, with the register's fix unless there is a better one."""
    definition = register()[check_id]
    return Check(check_id, "fail", message, hint or definition.fix, definition.symptom)


def warned(check_id: str, message: str, hint: str = "") -> Check:
    """A warning, with the register's fix unless there is a better one."""
    definition = register()[check_id]
    return Check(check_id, "warn", message, hint or definition.fix, definition.symptom)


def unless_any(check_id: str, offenders: Sequence[object], problem: str = "") -> Check:
    """Fail, naming the offenders, or pass if there are none."""
    if not offenders:
        return passed(check_id)
    if problem:
        return failed(check_id, f"{problem}: {listing(offenders)}")
    return failed(check_id, listing(offenders))


@dataclass(frozen=True)
class Selection:
    """`--select` and `--ignore`: ids, their leading parts (`payload.ptxas`) or globs."""

    select: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for pattern in (*self.select, *self.ignore):
            if not any(_matches(check_id, [pattern]) for check_id in register()):
                raise UsageError(f"No check matches {pattern!r}.", suggestion(pattern, register()))

    def apply(self, checks: Sequence[Check], blocked: Collection[str] = ()) -> list[Check]:
        """Turn the checks that were not chosen into skips, but hide no failure that matters.

        `blocked` are the checks that a failure kept from running. While a chosen one is among
        them, only --ignore can leave a failure out.
        """
        chosen_is_blocked = any(self._is_chosen(check_id) for check_id in blocked)
        selected = []
        for check in checks:
            if self._stays(check, chosen_is_blocked):
                selected.append(check)
            else:
                selected.append(skipped(check.id, NOT_SELECTED))
        return selected

    def _stays(self, check: Check, chosen_is_blocked: bool) -> bool:
        if check.status == "fail" and register()[check.id].vital:
            return True
        if check.status == "fail" and chosen_is_blocked:
            return not _matches(check.id, self.ignore)
        return self._is_chosen(check.id)

    def _is_chosen(self, check_id: str) -> bool:
        if _matches(check_id, self.ignore):
            return False
        return not self.select or _matches(check_id, self.select)


def _matches(check_id: str, patterns: Iterable[str]) -> bool:
    for pattern in patterns:
        is_leading_part = check_id.startswith(f"{pattern}.")
        if is_leading_part or fnmatchcase(check_id, pattern):
            return True
    return False

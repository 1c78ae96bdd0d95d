"""The register of `verify`'s checks (checks.toml), and making results from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from .._errors import UsageError
from .._text import listing, suggestion
from .documents import Table, load
from .report import Check, Level

LEVEL_OF_GROUP: dict[str, Level] = {"compile": "full", "gpu": "gpu"}
# Leaving one of these failures out would pass a wheel on checks that never ran.
_STOP_OTHER_CHECKS = ("zip.readable", "zip.limits", "payload.code", "compile.import")


class Definition(Table, frozen=True):
    rule: str
    symptom: str
    fix: str


@cache
def register() -> dict[str, Definition]:
    return load(Path(__file__).with_suffix(".toml"), dict[str, Definition])


def group_of(check_id: str) -> str:
    return check_id.partition(".")[0]


def passed(check_id: str, message: str = "") -> Check:
    return Check(check_id, "pass", message or register()[check_id].rule)


def skipped(check_id: str, reason: str) -> Check:
    return Check(check_id, "skip", reason)


def failed(check_id: str, message: str, hint: str = "") -> Check:
    definition = register()[check_id]
    return Check(check_id, "fail", message, hint or definition.fix, definition.symptom)


def warned(check_id: str, message: str, hint: str = "") -> Check:
    definition = register()[check_id]
    return Check(check_id, "warn", message, hint or definition.fix, definition.symptom)


def unless_any(check_id: str, offenders: Sequence[object], problem: str = "") -> Check:
    """Fail, naming the offenders, or pass if there are none."""
    if not offenders:
        return passed(check_id)
    return failed(check_id, f"{problem}: {listing(offenders)}" if problem else listing(offenders))


@dataclass(frozen=True)
class Selection:
    """`--select` and `--ignore`: ids, their leading parts (`payload.ptxas`) or globs."""

    select: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for pattern in (*self.select, *self.ignore):
            if not any(_matches(check_id, [pattern]) for check_id in register()):
                raise UsageError(f"No check matches {pattern!r}.", suggestion(pattern, register()))

    def _wants(self, check: Check) -> bool:
        if check.status == "fail" and check.id in _STOP_OTHER_CHECKS:
            return True
        return (not self.select or _matches(check.id, self.select)) and not _matches(check.id, self.ignore)

    def apply(self, checks: Iterable[Check]) -> list[Check]:
        return [c if self._wants(c) else skipped(c.id, "left out by --select or --ignore") for c in checks]


def _matches(check_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(check_id, pattern) or check_id.startswith(f"{pattern}.") for pattern in patterns)

"""The result types that several commands share. In `--json`, fields may be added but not changed."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Status = Literal["pass", "warn", "fail", "skip"]
# The last two each add to "full", and neither includes the other.
Level = Literal["static", "full", "torch", "gpu"]
LEVELS: tuple[Level, ...] = ("static", "full", "torch", "gpu")


class SourceLocation(msgspec.Struct, frozen=True):
    """A line of source. `file` is relative if it lies in the folder that the command ran in."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Check(msgspec.Struct, frozen=True):
    """The result of one check. For a problem, `symptom` is what a user would have seen and `hint` is the fix."""

    id: str
    status: Status
    message: str
    hint: str = ""
    symptom: str = ""


def all_passed(checks: Iterable[Check]) -> bool:
    """Whether no check failed."""
    return all(check.status != "fail" for check in checks)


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

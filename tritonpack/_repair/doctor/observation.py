"""What one check of an environment found."""

from typing import NamedTuple

from ..._model.report import Status
from ..cures.actions import Cure


class Observation(NamedTuple):
    """A check's result. For a problem, it has `cures`, any one of which will do, the lightest first."""

    id: str
    status: Status
    message: str
    cures: tuple[Cure, ...] = ()


def fine(check_id: str, message: str) -> Observation:
    """A check that passed."""
    return Observation(check_id, "pass", message)


def skip(check_id: str, reason: str) -> Observation:
    """A check that did not run."""
    return Observation(check_id, "skip", reason)


def problem(check_id: str, message: str, *ways: Cure, fatal: bool = True) -> Observation:
    """A check that failed or warns. A way with no step is left out."""
    return Observation(check_id, "fail" if fatal else "warn", message, tuple(filter(None, ways)))

"""What `fix` is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from ..._explain.remedies.actions import Automatic
from ..._options.groups import EnvironmentChoice
from ..._report.results import Check
from ..doctor import Diagnosis
from ..doctor.environment import Environment
from .plan import PlannedStep

Confirm = Callable[[Diagnosis, Sequence[PlannedStep]], bool]


class WheelSource(Protocol):
    """Where the wheels that `fix` installs come from. Making one takes the whole pipeline."""

    def obtain(self, action: Automatic, env: Environment) -> Path | None:
        """The wheel that an action installs, if it installs one."""

    def is_on_index(self, action: Automatic, env: Environment) -> bool:
        """Whether an installer would find that very wheel on the package index."""


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    """What `fix` was asked."""

    environment: EnvironmentChoice = EnvironmentChoice()
    dry_run: bool = False
    undo: bool = False
    user: bool = False


class FixReport(msgspec.Struct, kw_only=True):
    """The result of `fix`.

    `checks` are doctor's, from after the last change. Any failure there is left to the user.
    The steps of `plan` were taken if `changed`. `declined` are those of a later plan that got a no.
    `not_cured` are the checks that failed or asked for a step, and were not seen to work after.
    `backup` is the folder that `--undo` restores from.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    changed: bool = False
    plan: list[PlannedStep] = []
    declined: list[PlannedStep] = []
    not_cured: list[str] = []
    undone: list[str] = []
    backup: str | None = None
    notes: list[str] = []
    checks: list[Check] = []

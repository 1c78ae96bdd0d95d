"""What `fix` is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from ..._diagnosis.doctor import Diagnosis
from ..._model.options import EnvironmentChoice
from ..._model.report import Check
from .plan import PlannedStep

Confirm = Callable[[Diagnosis, Sequence[PlannedStep]], bool]


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    """What `fix` was asked."""

    environment: EnvironmentChoice = EnvironmentChoice()
    dry_run: bool = False
    undo: bool = False
    user: bool = False
    offline: bool = False
    index_url: str | None = None


class FixReport(msgspec.Struct, kw_only=True):
    """The result of `fix`. `checks` are doctor's, from after the last change, and any failure there is the user's.

    The steps of `plan` were taken if `changed`, and `declined` are those of a later plan that got a no.
    `not_cured` are the checks that failed or asked for a step, and were not seen to work after the changes.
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

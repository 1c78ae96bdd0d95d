"""`fix`: diagnose an environment, show a plan, carry it out so that it can be undone, and check again."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ..._diagnosis import actions as a
from ..._diagnosis.doctor import Diagnosis, Patient
from ..._diagnosis.doctor.environment import Environment
from ..._diagnosis.doctor.install_checks import check_journal
from ..._diagnosis.doctor.observation import Observation
from ..._diagnosis.doctor.plan import plan_for
from ..._errors import BadWheelError, UsageError
from ..._events import Listener
from ..._model.options import EnvironmentChoice
from ..._model.report import Check
from ..._system.folders import held, storage_errors
from ..._system.journal import Journal
from ..._system.site_packages import Changes
from ..._text import listing
from .lock_files import what_would_undo
from .plan import PlannedStep, describe
from .wheels import Wheels

# One repair can uncover the next fault, as a missing package behind a missing file.
_MAX_ROUNDS = 4
# These only show the effect of the other checks.
_EFFECTS = ("gpu.launch", "torch.compile")
_MUST_NOT_BREAK = ("install.import", "torch.import", *_EFFECTS)


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    """What `fix` was asked."""

    environment: EnvironmentChoice = EnvironmentChoice()
    dry_run: bool = False
    undo: bool = False
    offline: bool = False
    index_url: str | None = None


class FixReport(msgspec.Struct, kw_only=True):
    """The result of `fix`. `checks` are doctor's, from after the last change, and any failure there is the user's.

    The steps of `plan` were taken if `changed`. `backup` is the folder that `--undo` restores from.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    changed: bool = False
    plan: list[PlannedStep] = []
    undone: list[str] = []
    backup: str | None = None
    notes: list[str] = []
    checks: list[Check] = []


Confirm = Callable[[Diagnosis, Sequence[PlannedStep]], bool]


def fix(options: FixOptions, listener: Listener, confirm: Confirm) -> FixReport:
    """Mend an environment, or with `undo` restore it. `confirm` is shown each plan, and says whether to go on."""
    patient = Patient.find(options.environment, fixing=True)
    with patient.environment() as env:
        scheme, python = _scheme_to_change(env), env.executable
    site = Path(scheme["platlib"])
    if options.dry_run:
        return _undo(site, python, dry_run=True) if options.undo else _dry_run(patient)
    with storage_errors(f"change {site}", "Free some space there, stop what runs from it, and run `fix` again."):
        site.mkdir(parents=True, exist_ok=True)
        with held(site) as is_locked:
            if options.undo:
                return _undo(site, python, dry_run=False)
            if (earlier := Journal.last(site)) is not None and not earlier.finished:
                _take_back_unfinished(earlier, is_locked, listener)
            return _Repair(patient, scheme, options, listener, confirm).run()


def _take_back_unfinished(journal: Journal, is_locked: bool, listener: Listener) -> None:
    if not is_locked:
        raise UsageError(
            "Another `fix` is running here or was cut short, and this file system has no locks to tell which.",
            "Wait for it. If none is running on any machine, run `tritonpack fix --undo`, then `fix` again.",
        )
    listener.warn("an earlier `fix` was cut short; putting back what it had moved")
    journal.undo()
    for path in journal.kept:
        listener.warn(f"what had been put there since is kept in {path}")


def _scheme_to_change(env: Environment) -> dict[str, str]:
    """The folders to install in: those that hold Triton now if they are the environment's, else the first writable."""
    if env.externally_managed:
        raise UsageError(
            f"{env.executable} is managed by the system's package manager, so `fix` leaves it alone.",
            "Make an environment with `python -m venv --system-site-packages .venv`, activate it, and run `fix` there.",
        )
    by_preference = sorted(env.schemes, key=lambda s: env.triton is None or Path(s["platlib"]) != env.triton.parent)
    for scheme in by_preference:
        site = Path(scheme["platlib"])
        if os.access(next(folder for folder in (site, *site.parents) if folder.exists()), os.W_OK):
            return scheme
    raise UsageError(
        f"{by_preference[0]['platlib']} is not yours to write to.",
        "`doctor` needs no rights. To mend it, make an environment of your own with --system-site-packages.",
    )


def _dry_run(patient: Patient) -> FixReport:
    with patient.environment() as env:
        found = [check_journal(env), *patient.examine(env)]
        # What an earlier run had moved would be put back first, so nothing else can be planned yet.
        plan = describe(plan_for(found), env) if found[0].status == "pass" else []
        diagnosis = patient.report(env, found)
    failed = {check.id for check in diagnosis.checks if check.status == "fail"}
    mended = failed & {check_id for step in plan for check_id in step.checks}
    left = failed - mended - set(_EFFECTS if mended else ())
    return FixReport(ok=not left, python=diagnosis.python, plan=plan, checks=diagnosis.checks)


def _undo(site: Path, python: str, dry_run: bool) -> FixReport:
    journal = Journal.last(site)
    if journal is None:
        return FixReport(ok=True, python=python, notes=["There is no `fix` to undo here."])
    gone = [path.name for path in journal.installed if path.suffix == ".dist-info" and not path.exists()]
    if journal.finished and gone:
        raise UsageError(
            f"{listing(gone)} has been removed or replaced since that `fix`, so undoing it would mix two installs.",
            f"Install what you want with pip or uv. The old files are in {journal.folder}, which you may delete.",
        )
    summary = journal.summary
    if not dry_run:
        journal.undo()
    notes = [f"What had changed since that `fix` is kept in {path}." for path in journal.kept]
    return FixReport(ok=True, python=python, changed=not dry_run, undone=summary, notes=notes)


class _Repair:
    """One run of `fix`, all of whose changes share a journal."""

    def __init__(
        self, patient: Patient, scheme: dict[str, str], options: FixOptions, listener: Listener, confirm: Confirm
    ) -> None:
        self._patient, self._scheme, self._listener, self._confirm = patient, scheme, listener, confirm
        self._wheels = Wheels(patient.catalog, listener, options.index_url, options.offline)
        self._site = Path(scheme["platlib"])
        self._journal: Journal | None = None
        self._taken: set[a.Automatic] = set()
        self._report = FixReport(ok=False, python=patient.chosen.path)

    def run(self) -> FixReport:
        """Mend what can be mended. If anything goes wrong on the way, the environment is put back as it was."""
        try:
            before = after = self._round(may_change=True)
            for number in range(1, _MAX_ROUNDS + 1):
                if not self._changed_last_round:
                    break
                after = self._round(may_change=number < _MAX_ROUNDS)
            _require_no_harm(before, after)
        except BaseException:
            if self._journal is not None:
                self._journal.undo()
            raise
        if self._journal is not None:
            self._journal.finish()
            self._report.backup = str(self._journal.folder)
        return self._report

    def _round(self, may_change: bool) -> list[Observation]:
        """Examine the environment, and take the steps that have not been tried yet."""
        report, self._changed_last_round = self._report, False
        with self._patient.environment() as env:
            self._listener.step("Checking again" if report.changed else f"Checking {env.executable}")
            found = self._patient.examine(env)
            diagnosis = self._patient.report(env, found)
            report.ok, report.python, report.checks = diagnosis.ok, diagnosis.python, diagnosis.checks
            plan = {action: ids for action, ids in plan_for(found).items() if action not in self._taken}
            steps = describe(plan, env)
            if not (plan and may_change):
                return found
            if self._confirm(diagnosis, steps):
                self._carry_out(env, list(plan), steps)
            elif not report.changed:
                report.plan = steps
        return found

    def _carry_out(self, env: Environment, actions: Sequence[a.Automatic], steps: list[PlannedStep]) -> None:
        # Every wheel is at hand, and proven, before the environment is touched.
        wheels = {action: path for action in actions if (path := self._wheels.obtain(action, env))}
        self._journal = self._journal or Journal.start(self._site)
        changes = Changes(self._journal, self._scheme, env.executable)
        for action in actions:
            if isinstance(action, a.InstallTriton):
                self._remove_triton(changes, env)
                self._report.notes = what_would_undo(env, action, wheels[action], self._patient.terminal(env))
            elif isinstance(action, a.MakeExecutable):
                changes.make_executable(Path(action.path))
            elif isinstance(action, a.SetAside):
                for path in map(Path, action.paths):
                    changes.set_aside_cached(path) if action.cached else changes.remove(path)
        for wheel in wheels.values():
            self._listener.step(f"Installing {wheel.name}")
            changes.install(wheel)
        self._journal.carry_out(changes.steps, [step.description for step in steps])
        self._taken.update(actions)
        self._report.plan += steps
        self._report.changed = self._changed_last_round = True

    def _remove_triton(self, changes: Changes, env: Environment) -> None:
        """Remove every owner and all else in `triton/`, but for plug-ins. One outside the site is only hidden."""
        if env.triton is None or env.triton.parent != self._site:
            changes.remove(self._site / "triton")
            return
        plugins = [claimant for claimant in env.claimants if claimant not in env.owners]
        for owner in env.owners:
            changes.remove(owner.folder)
        changes.remove(env.triton, {self._site / name for plugin in plugins for name in plugin.files})
        changes.uninstall(env.owners)


def _require_no_harm(before: Sequence[Observation], after: Sequence[Observation]) -> None:
    worked = {one.id for one in before if one.status == "pass" and one.id in _MUST_NOT_BREAK}
    for one in after:
        if one.status == "fail" and one.id in worked:
            raise BadWheelError(
                f"{one.id} passed before the changes and failed after them, so they were undone: {one.message}",
                "Nothing has changed. `tritonpack doctor` gives the steps to take by hand.",
            )

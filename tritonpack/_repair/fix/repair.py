"""One run of `fix`: plan, ask, carry out and check again, until there is nothing more to try."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..._errors import TritonpackError, UsageError
from ..._events import Listener
from ..._system.folders import held, storage_errors
from ..cures import actions as a
from ..doctor import Inspector
from ..doctor.environment import Environment
from ..doctor.install_checks import check_journal
from ..doctor.observation import Observation
from ..doctor.plan import plan_for
from ..journal import Journal
from . import outcome, undo
from .destination import Destination, who_shares_user_site
from .later_installs import distributions_in
from .lock_files import what_would_undo
from .plan import PlannedStep, describe
from .report import Confirm, FixReport, WheelSource
from .site_packages import Changes

# One repair can uncover the next fault, as a missing package behind a missing file.
_MAX_ROUNDS = 4
_STORAGE_HINT = "Free some space there, stop what runs from it, and run `fix` again."


class Repair:
    """One run of `fix`, all of whose changes share a journal."""

    def __init__(
        self, inspector: Inspector, destination: Destination, wheels: WheelSource, listener: Listener, confirm: Confirm
    ) -> None:
        self._inspector = inspector
        self._destination = destination
        self._site = destination.site
        self._listener = listener
        self._confirm = confirm
        self._wheels = wheels
        self._report = FixReport(ok=False, python=inspector.chosen.path)
        self._lock = ExitStack()
        self._is_locked: bool | None = None
        self._journal: Journal | None = None
        self._taken: set[a.Automatic] = set()
        self._examinations: list[list[Observation]] = []
        self._state_on_error = "Nothing was changed."

    def run(self) -> FixReport:
        """Mend what can be mended. An error says what state it leaves the environment in."""
        try:
            with storage_errors(f"change {self._site}", _STORAGE_HINT), self._lock:
                if self._site.is_dir():
                    self._hold_site()
                if self._settle_earlier_run():
                    self._mend_or_roll_back()
        except TritonpackError as error:
            error.hint = f"{error.hint} {self._state_on_error}".strip()
            raise
        return self._report

    def _hold_site(self) -> None:
        if self._is_locked is None:
            self._is_locked = self._lock.enter_context(held(self._site))

    def _settle_earlier_run(self) -> bool:
        """Deal with a run that was cut short, and say whether this one may go on."""
        journal = Journal.last(self._site)
        if journal is None or journal.finished:
            return True
        if not self._is_locked:
            raise undo.no_locks_error(journal)
        if not journal.is_unfinished:
            return True
        step = undo.step_for_unfinished(journal)
        with self._inspector.environment() as env:
            self._require_writable(env)
            diagnosis = self._inspector.report(env, [check_journal(env)])
        self._report.python = diagnosis.python
        self._report.checks = diagnosis.checks
        self._report.plan = [step]
        if not self._confirm(diagnosis, [step]):
            return False
        self._state_on_error = "The `fix` that was cut short is still unfinished."
        undo.settle_unfinished(journal, step)
        self._state_on_error = "The `fix` that was cut short is dealt with as planned, and nothing else was changed."
        self._report.changed = True
        self._report.notes += undo.notes_on_kept(journal)
        return True

    def _mend_or_roll_back(self) -> None:
        try:
            for number in range(_MAX_ROUNDS + 1):
                if not self._round(may_change=number < _MAX_ROUNDS):
                    break
            if self._journal is None:
                self._note_unused_folder()
                return
            outcome.require_no_harm(self._examinations[0], self._examinations[-1])
            self._journal.finish()
        except BaseException:
            self._roll_back()
            raise
        self._report.backup = str(self._journal.folder)
        self._judge_cures()

    def _roll_back(self) -> None:
        if self._journal is None:
            return
        state_before = self._state_on_error
        self._state_on_error = f"Its changes are not all taken back: `tritonpack doctor` checks {self._site}."
        undo.require_undoable(self._journal)
        self._journal.undo()
        self._state_on_error = state_before
        for note in undo.notes_on_kept(self._journal):
            self._listener.warn(note)

    def _note_unused_folder(self) -> None:
        journal = Journal.last(self._site)
        if journal is not None and not journal.begun:
            self._report.notes.append(f"A `fix` that changed nothing left {journal.folder}. You may delete it.")

    def _judge_cures(self) -> None:
        *earlier, last = self._examinations
        failed = {one.id for found in earlier for one in found if one.status == "fail"}
        planned = {check_id for step in self._report.plan if step.can_be_undone for check_id in step.checks}
        self._report.not_cured = outcome.not_cured(failed, planned - failed, last)
        if failed.intersection(self._report.not_cured):
            self._report.ok = False

    def _round(self, may_change: bool) -> bool:
        """Examine the environment, take the steps that have not been tried yet, and say whether there were any."""
        report = self._report
        installed = distributions_in(self._site)
        with self._inspector.environment() as env:
            self._listener.step("Checking again" if report.changed else f"Checking {env.executable}")
            self._require_new_triton_is_imported(env)
            found = self._destination.within_reach(self._inspector.examine(env), env)
            self._examinations.append(found)
            diagnosis = self._inspector.report(env, found)
            report.ok = diagnosis.ok
            report.python = diagnosis.python
            report.checks = diagnosis.checks

            plan = {action: ids for action, ids in plan_for(found).items() if action not in self._taken}
            if not (plan and may_change):
                return False
            self._require_writable(env)
            steps = describe(plan, env, self._destination)
            if self._destination.is_user_site:
                self._listener.warn(f"--user changes {self._site}, {who_shares_user_site(env)}")
            if not self._confirm(diagnosis, steps):
                if report.changed:
                    report.declined = steps
                else:
                    report.plan = steps
                return False

            # Every wheel is at hand, and proven, before the environment is touched.
            wheels = {action: path for action in plan if (path := self._wheels.obtain(action, env))}
            self._site.mkdir(parents=True, exist_ok=True)
            self._hold_site()
            if distributions_in(self._site) != installed:
                raise UsageError(
                    f"Something was installed in {self._site}, or removed, after the plan was made.",
                    "Run `fix` again for a new plan.",
                )
            self._carry_out(env, list(plan), wheels, steps)
        return True

    def _require_writable(self, env: Environment) -> None:
        if not self._destination.is_writable:
            raise self._destination.read_only_error(env)

    def _require_new_triton_is_imported(self, env: Environment) -> None:
        """The search path foretells this, but an import hook can overrule it."""
        has_installed = any(isinstance(action, a.InstallTriton) for action in self._taken)
        if has_installed and env.triton is not None and not self._destination.holds_triton(env):
            raise UsageError(
                f"{env.executable} imports {env.triton}, and not the Triton that was installed in {self._site}.",
                "Remove what leads there, such as an editable install, and run `fix` again.",
            )

    def _start_journal(self) -> Journal:
        # `--undo` must find the last real change next, and not the folder of a run that made none.
        earlier = Journal.last(self._site)
        if earlier is not None and not earlier.begun:
            earlier.undo()
        return Journal.start(self._site)

    def _carry_out(
        self,
        env: Environment,
        actions: Sequence[a.Automatic],
        wheels: dict[a.Automatic, Path],
        steps: list[PlannedStep],
    ) -> None:
        self._journal = self._journal or self._start_journal()
        changes = Changes(self._journal, self._destination.scheme, env.executable)
        for action in actions:
            match action:
                case a.InstallTriton():
                    self._remove_triton(changes, env)
                    self._report.notes += what_would_undo(env, action, wheels[action], self._inspector.terminal(env))
                case a.MakeExecutable(path):
                    changes.make_executable(Path(path))
                case a.SetAside(paths, cached=True):
                    for path in paths:
                        changes.set_aside_cached(Path(path))
                case a.SetAside(paths):
                    for path in paths:
                        changes.remove(Path(path))
        for action, wheel in wheels.items():
            self._listener.step(f"Installing {wheel.name}")
            changes.install(wheel, self._wheels.is_on_index(action, env))
        self._journal.carry_out(changes.steps, [step.description for step in steps])
        self._taken.update(actions)
        self._report.plan += steps
        self._report.changed = True

    def _remove_triton(self, changes: Changes, env: Environment) -> None:
        """Remove every owner and all else in `triton/`, but for plug-ins. One outside the site is only hidden."""
        if not self._destination.holds_triton(env):
            changes.remove(self._site / "triton")
            return
        # The search path may spell the site another way, through a link.
        owners = [owner._replace(folder=self._site / owner.folder.name) for owner in env.owners]
        plugins = [claimant for claimant in env.claimants if claimant not in env.owners]
        for owner in owners:
            changes.remove(owner.folder)
        changes.remove(self._site / "triton", {self._site / name for plugin in plugins for name in plugin.files})
        changes.uninstall(owners)

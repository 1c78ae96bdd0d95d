"""One run of `fix`: plan, ask, carry out and check again, until there is nothing more to try."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..._errors import BadWheelError, TritonpackError, UsageError
from ..._events import Listener
from ..._explain.remedies.actions import Automatic, InstallTriton, MakeExecutable, SetAside
from ..._system.folders import held, storage_errors
from ..doctor.cache_checks import is_on_nfs
from ..doctor.environment import Environment
from ..doctor.inspector import Inspector
from ..doctor.install_checks import check_journal
from ..doctor.plan import plan_for
from ..doctor.results import CheckResult, Diagnosis
from ..doctor.torch_compile import Effort
from ..journal import Journal
from . import undo
from .destination import Destination, who_shares_user_site
from .lock_files import what_would_undo
from .plan import Confirm, FixReport, PlannedStep, checks_fixed_by, describe
from .site_packages import Changes
from .undo import distributions_in
from .wheels import BY_HAND, Wheels

# These checks fail only as a result of what another check finds.
EFFECTS = ("gpu.launch", "torch.compile")
_MUST_NOT_BREAK = ("install.import", "torch.import", *EFFECTS)
# One repair can uncover the next fault, as a missing package behind a missing file.
_MAX_ROUNDS = 4
_STORAGE_HINT = "Free some space there, stop what runs from it, and run `fix` again."


class Repair:
    """One run of `fix`, all of whose changes share a journal."""

    def __init__(
        self,
        inspector: Inspector,
        destination: Destination,
        wheels: Wheels,
        listener: Listener,
        confirm: Confirm,
    ) -> None:
        self._inspector = inspector
        self._destination = destination
        self._site = destination.site
        self._listener = listener
        self._confirm = confirm
        self._wheels = wheels
        self._report = FixReport(ok=False, python=inspector.chosen.path)
        self._lock = ExitStack()
        self._has_tried_lock = False
        self._is_locked = False  # Stays false on a file system without locks.
        self._journal: Journal | None = None
        self._taken: set[Automatic] = set()
        self._examinations: list[list[CheckResult]] = []
        self._state_on_error = "Nothing was changed."

    def run(self) -> FixReport:
        """Repair what can be repaired. An error says what state it leaves the environment in."""
        try:
            with storage_errors(f"change {self._site}", _STORAGE_HINT), self._lock:
                if self._site.is_dir():
                    self._hold_site()
                if self._settle_earlier_run():
                    self._repair_or_roll_back()
        except TritonpackError as error:
            error.hint = f"{error.hint} {self._state_on_error}".strip()
            raise
        return self._report

    def _hold_site(self) -> None:
        if not self._has_tried_lock:
            # On NFS, other machines do not see a folder's lock.
            self._is_locked = self._lock.enter_context(held(self._site)) and not is_on_nfs(self._site)
            self._has_tried_lock = True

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

    def _repair_or_roll_back(self) -> None:
        try:
            for number in range(_MAX_ROUNDS + 1):
                if not self._round(may_change=number < _MAX_ROUNDS):
                    break
            if self._journal is None:
                self._note_unused_folder()
                return
            require_no_harm(self._examinations[0], self._examinations[-1])
            self._journal.finish()
        except BaseException:
            self._roll_back()
            raise
        self._report.backup = str(self._journal.folder)
        self._record_unfixed()

    def _roll_back(self) -> None:
        if self._journal is None:
            return
        state_before = self._state_on_error
        self._state_on_error = (
            f"The changes of this `fix` are not all taken back: `tritonpack doctor` checks {self._site}."
        )
        undo.require_undoable(self._journal)
        self._journal.undo()
        self._state_on_error = state_before
        for note in undo.notes_on_kept(self._journal):
            self._listener.warn(note)

    def _note_unused_folder(self) -> None:
        journal = Journal.last(self._site)
        if journal is not None and not journal.begun:
            self._report.notes.append(f"A `fix` that changed nothing left {journal.folder}. You may delete it.")

    def _record_unfixed(self) -> None:
        *earlier, last = self._examinations
        failed: set[str] = set()
        for results in earlier:
            failed.update(check.id for check in results if check.status == "fail")
        planned = checks_fixed_by(step for step in self._report.plan if step.can_be_undone)
        self._report.not_cured = unfixed_checks(failed, planned - failed, last)
        if failed.intersection(self._report.not_cured):
            self._report.ok = False

    def _round(self, may_change: bool) -> bool:
        """Examine the environment, take the steps not tried yet, and say whether any were taken."""
        installed = distributions_in(self._site)
        with self._inspector.environment() as env:
            results = self._examine(env)
            diagnosis = self._diagnose(env, results)
            plan = self._untried_plan(results)
            if not plan or not may_change:
                return False
            self._require_writable(env)
            steps = describe(plan, env, self._destination)
            if not self._ask(env, diagnosis, steps):
                return False

            # Every wheel is at hand, and proven, before the environment is touched.
            actions = list(plan)
            wheels = self._obtain_wheels(env, actions)
            self._site.mkdir(parents=True, exist_ok=True)
            self._hold_site()
            self._require_still_installed(installed)
            self._carry_out(env, actions, wheels, steps)
        return True

    def _effort(self) -> Effort:
        """A change is confirmed with torch.compile, and with every program if one has failed."""
        earlier = [check for results in self._examinations for check in results]
        if any(check.id == "torch.compile" and check.status == "fail" for check in earlier):
            return "all"
        return "confirm" if self._report.changed else "none"

    def _examine(self, env: Environment) -> list[CheckResult]:
        if self._report.changed:
            self._listener.step("Checking again")
        else:
            self._listener.step(f"Checking {env.executable}")
        self._require_new_triton_is_imported(env)
        results = self._destination.restrict_remedies(self._inspector.examine(env, self._effort()), env)
        self._examinations.append(results)
        return results

    def _diagnose(self, env: Environment, results: list[CheckResult]) -> Diagnosis:
        """Make doctor's diagnosis, and bring the report up to date with it."""
        diagnosis = self._inspector.report(env, results)
        self._report.ok = diagnosis.ok
        self._report.python = diagnosis.python
        self._report.checks = diagnosis.checks
        return diagnosis

    def _untried_plan(self, results: list[CheckResult]) -> dict[Automatic, list[str]]:
        plan = plan_for(results)
        return {action: checks for action, checks in plan.items() if action not in self._taken}

    def _ask(self, env: Environment, diagnosis: Diagnosis, steps: list[PlannedStep]) -> bool:
        """Whether the user agrees to these steps. If not, the report records them as not taken."""
        if self._destination.is_user_site:
            self._listener.warn(f"--user changes {self._site}, {who_shares_user_site(env)}")
        if self._confirm(diagnosis, steps):
            return True
        if self._report.changed:
            self._report.declined = steps
        else:
            self._report.plan = steps
        return False

    def _obtain_wheels(self, env: Environment, actions: Sequence[Automatic]) -> dict[Automatic, Path]:
        wheels = {}
        for action in actions:
            if wheel := self._wheels.obtain(action, env):
                wheels[action] = wheel
        return wheels

    def _require_still_installed(self, installed: dict[str, int]) -> None:
        if distributions_in(self._site) != installed:
            raise UsageError(
                f"Something was installed in {self._site}, or removed, after the plan was made.",
                "Run `fix` again for a new plan.",
            )

    def _require_writable(self, env: Environment) -> None:
        if not self._destination.is_writable:
            raise self._destination.read_only_error(env)

    def _require_new_triton_is_imported(self, env: Environment) -> None:
        """Raise unless Python imports the new Triton. The search path predicts that, but an import hook can win."""
        has_installed = any(isinstance(action, InstallTriton) for action in self._taken)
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
        actions: Sequence[Automatic],
        wheels: dict[Automatic, Path],
        steps: list[PlannedStep],
    ) -> None:
        if self._journal is None:
            self._journal = self._start_journal()
        changes = Changes(self._journal, self._destination.scheme, env.executable)
        for action in actions:
            match action:
                case InstallTriton():
                    self._remove_triton(changes, env)
                    terminal = self._inspector.terminal(env)
                    self._report.notes += what_would_undo(env, action, wheels[action], terminal)
                case MakeExecutable(path):
                    changes.make_executable(Path(path))
                case SetAside(paths, cached=True):
                    for path in paths:
                        changes.set_aside_cached(Path(path))
                case SetAside(paths):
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
        """Remove Triton's distributions and all of `triton/`, but for the files of plug-ins.

        A Triton outside the site stays, and the new one hides it.
        """
        if not self._destination.holds_triton(env):
            changes.remove(self._site / "triton")
            return
        # The search path may spell the site another way, through a link.
        owners = [owner._replace(folder=self._site / owner.folder.name) for owner in env.owners]
        plugin_files: set[Path] = set()
        for claimant in env.claimants:
            if claimant not in env.owners:
                plugin_files.update(self._site / name for name in claimant.files)
        for owner in owners:
            changes.remove(owner.folder)
        changes.remove(self._site / "triton", keeping=plugin_files)
        changes.uninstall(owners)


def require_no_harm(before: Sequence[CheckResult], after: Sequence[CheckResult]) -> None:
    """Refuse a change after which something that worked fails, or cannot even be tried."""
    passed = {check.id for check in before if check.status == "pass"}
    must_pass = passed.intersection(_MUST_NOT_BREAK)
    for check in after:
        if check.id in must_pass and check.status in ("fail", "skip"):
            raise BadWheelError(f"{check.id} passed before the changes and not after them: {check.message}", BY_HAND)


def unfixed_checks(failed: Collection[str], warned: Collection[str], after: Sequence[CheckResult]) -> list[str]:
    """The checks that failed, or warned and asked for a step, and were not seen to work after."""
    status = {check.id: check.status for check in after}
    still_failing = [check.id for check in after if check.status == "fail"]
    compiler_works = not any(check_id.startswith("system.") for check_id in still_failing)

    def is_fixed(check_id: str) -> bool:
        now = status.get(check_id)
        if check_id == "cache.contents" and now != "fail":
            # An empty cache is the aim. But Triton fills it again, and with the same fault if
            # its compiler has one.
            return compiler_works and (now != "warn" or check_id in failed)
        if now is None and check_id.endswith(".used"):
            # The new Triton has no such second assembler, and uses its first.
            return status.get("ptxas.used") == "pass"
        return now == "pass" or (now == "warn" and check_id in failed)

    return sorted(check_id for check_id in {*failed, *warned} if not is_fixed(check_id))

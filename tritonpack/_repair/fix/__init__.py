"""`fix`: diagnose an environment, show a plan, carry it out undoably, and check again."""

from pathlib import Path

from ..._errors import UsageError
from ..._events import Listener
from ..._report.results import Check
from ..._system.folders import held, storage_errors
from ..doctor import Inspector
from ..doctor.environment import Environment
from ..doctor.install_checks import check_journal
from ..doctor.plan import plan_for
from ..journal import Journal, is_unfinished
from .destination import Destination
from .plan import TAKE_BACK, Confirm, FixOptions, FixReport, PlannedStep, checks_fixed_by, describe
from .repair import EFFECTS, Repair
from .undo import site_to_undo, step_for_unfinished, undo_last
from .wheels import Wheels

__all__ = ["Confirm", "FixOptions", "FixReport", "fix"]


def fix(options: FixOptions, wheels: Wheels, listener: Listener, confirm: Confirm) -> FixReport:
    """Repair an environment, or with `undo` restore it.

    `confirm` is shown each plan, and says whether to go on.
    """
    inspector = Inspector.find(options.environment, fixing=True)
    with inspector.environment() as env:
        destination = Destination.of(env, options.user)
        if options.undo:
            return _undo(site_to_undo(env, destination), env.executable, options.dry_run)
        _require_other_site_settled(env, destination)
        if options.dry_run:
            return _dry_run(inspector, env, destination)
    return Repair(inspector, destination, wheels, listener, confirm).run()


def _undo(site: Path, python: str, dry_run: bool) -> FixReport:
    if dry_run or not site.is_dir():
        return undo_last(site, python, dry_run=True)
    hint = "Free some space there, check that it is yours and that nothing runs from it, and run `fix --undo` again."
    with storage_errors(f"change {site}", hint), held(site):
        return undo_last(site, python, dry_run=False)


def _require_other_site_settled(env: Environment, destination: Destination) -> None:
    """Refuse if the other site-packages has an unfinished `fix`, which would mislead every check."""
    flag = "with --user"
    if destination.is_user_site:
        flag = "without --user"
    for site in env.sites:
        if site != destination.site and is_unfinished(site):
            raise UsageError(
                f"A `fix` of {site} is running, or was cut short.",
                f"Wait for it, or run `fix` {flag}, which shows what it would do about that.",
            )


def _dry_run(inspector: Inspector, env: Environment, destination: Destination) -> FixReport:
    results = [check_journal(env), *destination.restrict_remedies(inspector.examine(env), env)]
    diagnosis = inspector.report(env, results)
    report = FixReport(ok=False, python=diagnosis.python, checks=diagnosis.checks)

    journal = Journal.last(destination.site)
    if journal is not None and journal.is_unfinished:
        report.plan.append(step_for_unfinished(journal))
    if report.plan and report.plan[0].action == TAKE_BACK:
        report.checks = [check for check in diagnosis.checks if check.id in report.plan[0].checks]
        report.notes.append("What else is needed can be seen only after that. `fix` will show it, and ask again.")
    else:
        report.plan += describe(plan_for(results), env, destination)
        report.ok = _fixes_every_failure(report.plan, diagnosis.checks)

    if report.plan and not destination.is_writable:
        refusal = destination.read_only_error(env)
        report.notes.append(f"`fix` would refuse, since {refusal.message} {refusal.hint}")
    return report


def _fixes_every_failure(plan: list[PlannedStep], checks: list[Check]) -> bool:
    failed = {check.id for check in checks if check.status == "fail"}
    fixed = failed & checks_fixed_by(plan)
    if fixed:
        # With a cause fixed, the checks that only show its effect should pass too.
        fixed.update(EFFECTS)
    return failed <= fixed

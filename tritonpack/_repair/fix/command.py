"""`fix`: its options, its run and its output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ..._errors import UsageError
from ..._events import Listener
from ..._options import flags
from ..._options.flag import Flag
from ..._options.flags import EnvironmentChoice
from ..._report.console import Console, one_line
from ..._report.results import Check
from ..._system.folders import held, storage_errors
from ..._text import count
from ..doctor.command import check_table, heading, remedies, what_was_not_tried, with_status
from ..doctor.environment import Environment
from ..doctor.inspector import Inspector
from ..doctor.install_checks import check_journal
from ..doctor.plan import plan_for
from ..doctor.results import Diagnosis
from ..journal import Journal, is_unfinished
from .destination import Destination
from .plan import TAKE_BACK, Confirm, FixReport, PlannedStep, checks_fixed_by, describe
from .repair import EFFECTS, Repair
from .undo import site_to_undo, step_for_unfinished, undo_last
from .wheels import Wheels

_RUN_ON_THE_GPU = ("gpu.launch", "torch.compile")


@dataclass(frozen=True, kw_only=True)
class FixOptions(EnvironmentChoice):
    """What `fix` was asked."""

    yes: Annotated[bool, Flag(None, "do not ask before changing anything", spellings=("--yes", "-y"))] = False
    dry_run: flags.DryRun = False
    undo: Annotated[bool, Flag(None, "restore every byte that the last fix changed")] = False
    user: Annotated[bool, Flag(None, "install in your user site, which other Pythons of this version also import")] = (
        False
    )
    index_url: flags.IndexUrl = None
    offline: flags.Offline = False


OPTIONS = FixOptions


def run(console: Console, **options: Any) -> int:
    """Repair an environment."""
    asked = FixOptions(**options)

    def confirm(found: Diagnosis, plan: Sequence[PlannedStep]) -> bool:
        console.complain(proposal(found, plan))
        return asked.yes or console.ask("Go ahead?", "Add --yes to go ahead without being asked.")

    report = fix(asked, console, confirm)
    console.show(report, fixed(report, asked.dry_run))
    return int(not report.ok)


def fix(options: FixOptions, listener: Listener, confirm: Confirm) -> FixReport:
    """Repair an environment, or with `undo` restore it.

    `confirm` is shown each plan, and says whether to go on.
    """
    inspector = Inspector.find(options, fixing=True)
    with inspector.environment() as env:
        destination = Destination.of(env, options.user)
        if options.undo:
            return _undo(site_to_undo(env, destination), env.executable, options.dry_run)
        _require_other_site_settled(env, destination)
        if options.dry_run:
            return _dry_run(inspector, env, destination)
    wheels = Wheels(inspector.catalog, listener, options.index_url, options.offline)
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


def proposal(found: Diagnosis, plan: Sequence[PlannedStep]) -> Iterator[str]:
    """Show what is wrong, and what `fix` is about to do."""
    yield from heading(found)
    planned = _checks_of(plan)
    yield from check_table(check for check in found.checks if check.status == "fail" or check.id in planned)
    if all(step.can_be_undone for step in plan):
        yield from _steps("The plan, which `fix --undo` can take back:", plan)
    else:
        yield from _steps("The plan, after which `fix` checks again:", plan)


def fixed(report: FixReport, dry_run: bool) -> Iterator[str]:
    """Show what `fix` did or would do, and what is left for the user."""
    if report.undone:
        yield "This would be undone:" if dry_run else "Undone:"
        for step in report.undone:
            yield one_line(f"  {step}")
    yield from check_table(check for check in report.checks if _is_worth_showing(check, report))
    if report.changed:
        yield from _steps_taken(report)
    else:
        yield from _steps("Nothing was changed. The plan was to:", report.plan)
    yield from _left_to_the_user(report)
    for note in report.notes:
        yield f"\n{note}"
    if report.backup:
        yield ""
        yield one_line(f"`tritonpack fix --undo` restores what was there, from {report.backup}.")
    if report.checks and (report.changed or not report.plan):
        yield from _conclusion(report)


def _steps(title: str, plan: Sequence[PlannedStep]) -> Iterator[str]:
    if plan:
        yield f"\n{title}"
    for number, step in enumerate(plan, 1):
        yield one_line(f"  {number}. {step.description}")


def _checks_of(plan: Sequence[PlannedStep]) -> set[str]:
    return {check_id for step in plan for check_id in step.checks}


def _is_worth_showing(check: Check, report: FixReport) -> bool:
    if check.status in ("fail", "warn") or check.id in report.not_cured:
        return True
    return check.status == "pass" and check.id in _RUN_ON_THE_GPU


def _steps_taken(report: FixReport) -> Iterator[str]:
    """List the steps taken. One counts as done only if every check that asked for it now passes."""
    not_cured = set(report.not_cured)
    done = [step for step in report.plan if not_cured.isdisjoint(step.checks)]
    in_vain = [step for step in report.plan if step not in done]
    left = ", ".join(sorted(not_cured & _checks_of(in_vain)))
    yield from _steps("Done:", done)
    yield from _steps(f"Carried out, but without fixing {left}:", in_vain)
    yield from _steps("Not done, since you said no:", report.declined)


def _left_to_the_user(report: FixReport) -> Iterator[str]:
    if report.ok:
        if not report.plan:
            yield from remedies(with_status(report.checks, "warn"), "`fix` does not make this change itself. It is for")
        return
    not_taken = report.declined if report.changed else report.plan
    planned = _checks_of(not_taken)
    failures = [check for check in with_status(report.checks, "fail") if check.id not in planned]
    yield from remedies(failures, "`fix` cannot make this change, so make it yourself. It is for")


def _conclusion(report: FixReport) -> Iterator[str]:
    failures = with_status(report.checks, "fail")
    if failures:
        yield f"\n{count(len(failures), 'problem')} left."
    elif not report.ok:
        yield f"\nNot known to be fixed, since the check could not be repeated: {', '.join(report.not_cured)}."
    else:
        yield _no_failure(report)
        yield from what_was_not_tried(report.checks)


def _no_failure(report: FixReport) -> str:
    if report.changed:
        return "No check fails now."
    warnings = with_status(report.checks, "warn")
    if warnings:
        return f"\nNothing for `fix` to do, but see {count(len(warnings), 'warning')}."
    return "Nothing to fix."

"""`tritonpack fix`, and its output."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from ..._catalog.catalog import Catalog
from ..._options import flags
from ..._options.flag import Flag
from ..._options.flags import environment_choice
from ..._report.console import Console, one_line
from ..._report.results import Check
from ..._text import count
from ..doctor import Diagnosis
from ..doctor.command import check_table, heading, remedies, what_was_not_tried, with_status
from . import FixOptions, FixReport, fix
from .plan import PlannedStep
from .wheels import Wheels

_RUN_ON_THE_GPU = ("gpu.launch", "torch.compile")


def run(
    console: Console,
    *,
    interpreter: flags.Interpreter = None,
    python: flags.InterpreterAsPython = None,
    gpu: flags.Gpu = (),
    driver: flags.Driver = (),
    machine: flags.GpuAndDriver = None,
    shell: flags.Shell = None,
    yes: Annotated[bool, Flag(None, "do not ask before changing anything", spellings=("--yes", "-y"))] = False,
    dry_run: flags.DryRun = False,
    undo: Annotated[bool, Flag(None, "restore every byte that the last fix changed")] = False,
    user: Annotated[
        bool, Flag(None, "install in your user site, which other Pythons of this version also import")
    ] = False,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> int:
    """Repair an environment."""

    def confirm(found: Diagnosis, plan: Sequence[PlannedStep]) -> bool:
        console.complain(proposal(found, plan))
        return yes or console.ask("Go ahead?", "Add --yes to go ahead without being asked.")

    environment = environment_choice(
        interpreter=interpreter, python=python, gpu=gpu, driver=driver, machine=machine, shell=shell
    )
    asked = FixOptions(environment=environment, dry_run=dry_run, undo=undo, user=user)
    wheels = Wheels(Catalog(), console, index_url, offline)
    report = fix(asked, wheels, console, confirm)
    console.show(report, fixed(report, dry_run))
    return int(not report.ok)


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
            yield from remedies(with_status(report.checks, "warn"), "Only you can act on")
        return
    not_taken = report.declined if report.changed else report.plan
    planned = _checks_of(not_taken)
    failures = [check for check in with_status(report.checks, "fail") if check.id not in planned]
    yield from remedies(failures, "Only you can fix")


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

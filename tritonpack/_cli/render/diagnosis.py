"""Problems with their causes and fixes."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..._text import count
from .layout import STATUS_WORDS, indented, one_line, table

if TYPE_CHECKING:
    from ..._model.report import Check, Failure, Finding
    from ..._repair.doctor import Diagnosis
    from ..._repair.explain import Explanation
    from ..._repair.fix import FixReport
    from ..._repair.fix.plan import PlannedStep

_PACKAGING = {True: "the wheel's contents", False: "not the wheel's contents", None: "undetermined"}


def _heading(found: Diagnosis) -> Iterator[str]:
    driver = f"{found.driver or 'none'}{f' ({found.driver_note})' if found.driver_note else ''}"
    yield one_line(f"{found.python}, since {found.chosen_because}")
    packages = f"Triton {found.triton or 'none'}, torch {found.torch or 'none'}"
    yield one_line(f"{packages}, GPU {', '.join(found.gpus) or 'none'}, driver {driver}") + "\n"


def _checks(checks: Iterable[Check]) -> Iterator[str]:
    return table(((STATUS_WORDS[check.status], check.id, check.message) for check in checks), "  ")


def _remedies(checks: Iterable[Check], title: str) -> Iterator[str]:
    """Each remedy once, those of failures first."""
    remedies: dict[str, list[str]] = {}
    for check in sorted(checks, key=lambda check: check.status != "fail"):
        if check.hint:
            remedies.setdefault(check.hint, []).append(check.id)
    for remedy, check_ids in remedies.items():
        yield f"\n{title} {', '.join(check_ids)}:"
        yield from indented(remedy, "    ")


def diagnosis(found: Diagnosis) -> Iterator[str]:
    """Show doctor's checks, and then each fix once."""
    yield from _heading(found)
    yield from _checks(found.checks)
    yield from _remedies(found.checks, "To fix")
    failed, warned = (sum(check.status == status for check in found.checks) for status in ("fail", "warn"))
    if failed:
        by_fix = f" `tritonpack fix` can mend {', '.join(found.fixable)}." if found.fixable else ""
        yield f"\n{count(failed, 'problem')} found.{by_fix}"
    else:
        yield (
            f"\nNothing is known to be broken, but see {count(warned, 'warning')}." if warned else "\nNo problem found."
        )
        yield from _what_was_not_tried(found.checks)


def _what_was_not_tried(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        if check.id == "gpu.launch" and check.status == "skip":
            yield one_line(f"No kernel was launched: {check.message}.")


def _steps(title: str, plan: Sequence[PlannedStep]) -> Iterator[str]:
    if plan:
        yield f"\n{title}"
    for number, step in enumerate(plan, 1):
        yield one_line(f"  {number}. {step.description}")


def _checks_of(plan: Sequence[PlannedStep]) -> set[str]:
    return {check_id for step in plan for check_id in step.checks}


def proposal(found: Diagnosis, plan: Sequence[PlannedStep]) -> Iterator[str]:
    """Show what is wrong, and what `fix` is about to do."""
    yield from _heading(found)
    planned = _checks_of(plan)
    yield from _checks(check for check in found.checks if check.status == "fail" or check.id in planned)
    if all(step.can_be_undone for step in plan):
        yield from _steps("The plan, which `fix --undo` can take back:", plan)
    else:
        yield from _steps("The plan, after which `fix` checks again:", plan)


def fixed(report: FixReport, dry_run: bool) -> Iterator[str]:
    """Show what `fix` did or would do, and what is left for the user."""
    if report.undone:
        yield "This would be undone:" if dry_run else "Undone:"
        yield from (one_line(f"  {step}") for step in report.undone)
    yield from _checks(check for check in report.checks if _is_worth_showing(check, report))
    if report.changed:
        yield from _steps_taken(report)
        not_taken = report.declined
    else:
        yield from _steps("Nothing was changed. The plan was to:", report.plan)
        not_taken = report.plan
    if not report.ok:
        planned = _checks_of(not_taken)
        failures = [check for check in report.checks if check.status == "fail" and check.id not in planned]
        yield from _remedies(failures, "Only you can fix")
    elif not report.plan:
        yield from _remedies((check for check in report.checks if check.status == "warn"), "Only you can act on")
    yield from (f"\n{note}" for note in report.notes)
    if report.backup:
        yield "\n" + one_line(f"`tritonpack fix --undo` restores what was there, from {report.backup}.")
    if report.checks and (report.changed or not report.plan):
        yield from _conclusion(report)


def _is_worth_showing(check: Check, report: FixReport) -> bool:
    return check.status in ("fail", "warn") or check.id in report.not_cured or _ran_on_gpu(check)


def _steps_taken(report: FixReport) -> Iterator[str]:
    """A step is done only if every check that asked for it is cured."""
    not_cured = set(report.not_cured)
    done = [step for step in report.plan if not_cured.isdisjoint(step.checks)]
    in_vain = [step for step in report.plan if step not in done]
    left = ", ".join(sorted(not_cured & _checks_of(in_vain)))
    yield from _steps("Done:", done)
    yield from _steps(f"Carried out, but with no cure for {left}:", in_vain)
    yield from _steps("Not done, since you said no:", report.declined)


def _conclusion(report: FixReport) -> Iterator[str]:
    failed = sum(check.status == "fail" for check in report.checks)
    if failed:
        yield f"\n{count(failed, 'problem')} left."
    elif not report.ok:
        yield f"\nNot known to be cured, since it could not be checked again: {', '.join(report.not_cured)}."
    else:
        yield _no_failure(report)
        yield from _what_was_not_tried(report.checks)


def _no_failure(report: FixReport) -> str:
    if report.changed:
        return "No check fails now."
    if warned := sum(check.status == "warn" for check in report.checks):
        return f"\nNothing for `fix` to do, but see {count(warned, 'warning')}."
    return "Nothing to fix."


def _ran_on_gpu(check: Check) -> bool:
    return check.status == "pass" and check.id in ("gpu.launch", "torch.compile")


def _finding(finding: Finding, title: str) -> Iterator[str]:
    repeats = f", {finding.count} times" if finding.count > 1 else ""
    yield f"{title}: {finding.id} (at fault: {_PACKAGING[finding.packaging]})"
    yield f"  line {finding.line_number}{repeats}: {one_line(finding.line)}"
    yield from textwrap.wrap(finding.cause, 100, initial_indent="  ", subsequent_indent="  ")
    for candidate in finding.candidates:
        yield from textwrap.wrap(candidate, 100, initial_indent="  - ", subsequent_indent="    ")
    yield "  To fix it:"
    yield from indented(finding.fix, "    ")


def explanation(found: Explanation) -> Iterator[str]:
    """Show the causes in a log, the root one first."""
    if not found.findings:
        yield "No known cause is in this log. If something did fail, tritonpack does not know why;"
        yield "`tritonpack doctor` inspects the active environment itself."
        yield "Give the whole log: most causes are named only where it shows Triton at work."
        return
    for number, finding in enumerate(found.findings):
        yield from _finding(finding, "\nAlso" if number else "Root cause")
    if found.facts:
        yield f"\nRead from the log: {', '.join(f'{name} {value}' for name, value in found.facts.items())}."


def failures(errors: Sequence[Failure]) -> Iterator[str]:
    """Show the errors of a build. One cause often fails several wheels, and is then told once."""
    by_cause: dict[tuple[str, str], list[Failure]] = {}
    for error in errors:
        by_cause.setdefault((error.message, error.hint), []).append(error)
    for (message, hint), group in by_cause.items():
        yield f"error: {one_line(message)}"
        yield from (f"  for {error.target}" for error in group if error.target)
        yield f"hint: {one_line(hint)}"
        for finding in group[0].findings:
            yield from _finding(finding, "\nIn the log")

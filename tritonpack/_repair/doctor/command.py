"""`tritonpack doctor`, and its output, of which `fix` shows parts too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._kernels.pack.command import pack_summary
from ..._report.console import STATUS_WORDS, Console, indented, one_line, table
from ..._report.results import Check, Status
from ..._text import count
from . import Diagnosis
from .api import doctor


def show_diagnosis(found: Diagnosis) -> Iterator[str]:
    """Show doctor's checks, and then each cure once."""
    yield from heading(found)
    yield from _packs(found)
    yield from check_table(found.checks)
    yield from remedies(found.checks, "To fix")
    failures = with_status(found.checks, "fail")
    warnings = with_status(found.checks, "warn")
    if failures:
        conclusion = f"\n{count(len(failures), 'problem')} found."
        if found.fixable:
            conclusion += f" `tritonpack fix` can mend {', '.join(found.fixable)}."
        yield conclusion
        return
    if warnings:
        yield f"\nNothing is known to be broken, but see {count(len(warnings), 'warning')}."
    else:
        yield "\nNo problem found."
    yield from what_was_not_tried(found.checks)


def with_status(checks: Iterable[Check], status: Status) -> list[Check]:
    """The checks that ended so."""
    return [check for check in checks if check.status == status]


def heading(found: Diagnosis) -> Iterator[str]:
    """Say which environment and machine were looked at."""
    driver = found.driver or "none"
    if found.driver_note:
        driver += f" ({found.driver_note})"
    packages = f"Triton {found.triton or 'none'}, torch {found.torch or 'none'}"
    gpus = ", ".join(found.gpus) or "none"
    yield one_line(f"{found.python}, since {found.chosen_because}")
    yield one_line(f"{packages}, GPU {gpus}, driver {driver}")
    yield ""


def _packs(found: Diagnosis) -> Iterator[str]:
    for installed in found.packs:
        if installed.pack is None:
            yield one_line(f"A pack with no readable record: {installed.folder}")
        else:
            yield f"Pack {installed.pack.name} {installed.pack.version}"
            yield from (one_line(f"  {line}") for line in pack_summary(installed.pack))
        yield ""


def check_table(checks: Iterable[Check]) -> Iterator[str]:
    """Give each check a row."""
    return table([(STATUS_WORDS[check.status], check.id, check.message) for check in checks], "  ")


def remedies(checks: Iterable[Check], title: str) -> Iterator[str]:
    """Show each cure once, those of failures first."""
    cured_by: dict[str, list[str]] = {}
    for check in sorted(checks, key=lambda check: check.status != "fail"):
        if check.hint:
            cured_by.setdefault(check.hint, []).append(check.id)
    for remedy, check_ids in cured_by.items():
        yield f"\n{title} {', '.join(check_ids)}:"
        yield from indented(remedy, "    ")


def what_was_not_tried(checks: Sequence[Check]) -> Iterator[str]:
    """Keep a clean result from being taken for a kernel that ran."""
    for check in with_status(checks, "skip"):
        if check.id == "gpu.launch":
            yield one_line(f"No kernel was launched: {check.message}.")


FUNCTION = doctor


def run(console: Console, **options: Any) -> int:
    """Inspect an environment."""
    diagnosis = doctor(**options)
    console.show(diagnosis, show_diagnosis(diagnosis))
    return int(not diagnosis.ok)

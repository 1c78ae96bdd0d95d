"""`doctor`: its options, its public function and its output, of which `fix` shows parts too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ..._catalog.pack_record import pack_summary
from ..._options.flag import Flag, public, taking
from ..._options.flags import EnvironmentChoice
from ..._report.console import STATUS_WORDS, Console, indented, one_line, table
from ..._report.results import Check, Status
from ..._text import count
from .inspector import Inspector
from .install_checks import check_journal
from .pack_checks import with_pack_required
from .results import Diagnosis


@dataclass(frozen=True, kw_only=True)
class DoctorOptions(EnvironmentChoice):
    """What `doctor` was asked."""

    require_pack: Annotated[bool, Flag(None, "fail unless a pack is installed, and every pack can be used")] = False
    check: Annotated[
        Literal["torch"] | None,
        Flag("torch", "run torch.compile on a simulated GPU, even where there is no doubt", choices=("torch",)),
    ] = None


@public
@taking(DoctorOptions)
def doctor(options: DoctorOptions) -> Diagnosis:
    """Inspect an environment as `tritonpack doctor` does, and change nothing.

    A broken environment is a diagnosis whose `ok` is false. Each failed check's `hint` is the remedy, as commands.
    """
    inspector = Inspector.find(options)
    with inspector.environment() as env:
        found = inspector.examine(env, "required" if options.check else "none")
        diagnosis = inspector.report(env, [check_journal(env), *found])
    if options.require_pack:
        return with_pack_required(diagnosis)
    return diagnosis


FUNCTION = doctor


def run(console: Console, **options: Any) -> int:
    """Inspect an environment."""
    diagnosis = doctor(**options)
    console.show(diagnosis, show_diagnosis(diagnosis))
    return int(not diagnosis.ok)


def show_diagnosis(found: Diagnosis) -> Iterator[str]:
    """Show doctor's checks, and then each remedy once."""
    yield from heading(found)
    yield from _packs(found)
    yield from check_table(found.checks)
    yield from remedies(found.checks, "To fix")
    failures = with_status(found.checks, "fail")
    warnings = with_status(found.checks, "warn")
    if failures:
        conclusion = f"\n{count(len(failures), 'problem')} found."
        if found.fixable:
            conclusion += f" `tritonpack fix` can repair {', '.join(found.fixable)}."
        yield conclusion
        return
    if warnings:
        yield f"\nNothing is known to be broken, but see {count(len(warnings), 'warning')}."
    else:
        yield "\nNo problem found."
    yield from what_was_not_tried(found.checks)


def with_status(checks: Iterable[Check], status: Status) -> list[Check]:
    """The checks that have this status."""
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


def check_table(checks: Iterable[Check]) -> Iterator[str]:
    """Give each check a row."""
    return table([(STATUS_WORDS[check.status], check.id, check.message) for check in checks], "  ")


def remedies(checks: Iterable[Check], title: str) -> Iterator[str]:
    """Show each remedy once, those of failures first."""
    fixed_by: dict[str, list[str]] = {}
    for check in sorted(checks, key=lambda check: check.status != "fail"):
        if check.hint:
            fixed_by.setdefault(check.hint, []).append(check.id)
    for remedy, check_ids in fixed_by.items():
        yield f"\n{title} {', '.join(check_ids)}:"
        yield from indented(remedy, "    ")


def what_was_not_tried(checks: Sequence[Check]) -> Iterator[str]:
    """Say if no kernel was launched, so that a clean result is not taken to mean that one ran."""
    for check in with_status(checks, "skip"):
        if check.id == "gpu.launch":
            yield one_line(f"No kernel was launched: {check.message}.")


def _packs(found: Diagnosis) -> Iterator[str]:
    for installed in found.packs:
        if installed.pack is None:
            yield one_line(f"A pack with no readable record: {installed.folder}")
        else:
            yield f"Pack {installed.pack.name} {installed.pack.version}"
            yield from (one_line(f"  {line}") for line in pack_summary(installed.pack))
        yield ""

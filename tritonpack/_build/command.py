"""`build`: its options, its public function and its summary."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.toolkit import Toolkit
from .._events import current_listener
from .._options.flag import public, taking
from .._report.console import Console, Field, fields, one_line, table
from .._text import count, qualified, size_text
from .._triton.platform import feature_list
from .._verify.summary import job_annotations, notable_checks, show_wheel, what_it_is, where_it_runs
from . import run as pipeline
from .options import BuildOptions
from .plan.named_files import with_named_files
from .results import BuildReport, BuiltWheel, Failure, FleetCell, PlannedInput, PlannedSource, PlannedWheel, Preflight

_BASE_ORIGINS = {
    "release": "upstream's published wheel",
    "source": "source, compiled here",
    "wheel": "the wheel you named",
}


@public
@taking(BuildOptions)
def build(options: BuildOptions) -> BuildReport:
    """Build wheels as `tritonpack build` does; `core` is its `--from`, and `system` its `--os`.

    Raises TritonpackError if nothing can be attempted. Otherwise test the report's `ok`: a wheel that
    failed a check has no `path`, and one that never reached its checks is in `errors`.
    """
    listener = current_listener()
    with with_named_files(options, listener) as options:
        if options.dry_run:
            from .dry_run import describe_build  # Deferred: dry_run imports the source stage, which is slow.

            return describe_build(options, listener)
        return pipeline.build(options, listener)


FUNCTION = build


def run(console: Console, **options: Any) -> int:
    """Make wheels, or with --dry-run show the plan."""
    report = build(**options)
    if options["dry_run"]:
        console.show(report, _show_plans(report))
    else:
        console.show(report, _show_build(report))
        console.annotate(job_annotations(report.wheels, []))
    console.complain(_show_failures(report.errors))
    if report.errors:
        return report.errors[0].exit_code
    return int(not report.ok)


def _show_build(report: BuildReport) -> Iterator[str]:
    """Show each wheel of a build."""
    if report.preflights:
        yield from _preflights(report.preflights)
    toolkit = Catalog().toolkit
    for number, wheel in enumerate(report.wheels):
        if number > 0:
            yield ""
        yield from show_wheel(wheel, _title(wheel), list(_facts(wheel, toolkit)), notable_checks(wheel, report.level))
    asked = len(report.wheels) + len(report.errors)
    if asked > 1 and not report.fleet:
        yield f"\n{sum(wheel.ok for wheel in report.wheels)} of {asked} wheels are ready."
    if report.wheels and report.level == "static":
        yield "No kernel was compiled or called: leave out --check static for the proof."
    if asked == 1 and report.ok and report.wheels:
        yield from map(one_line, _how_to_install(report.wheels[0]))
    yield from _fleet(report.fleet)


def _show_plans(report: BuildReport) -> Iterator[str]:
    """Show each planned wheel and its inputs."""
    for plan in report.plans:
        yield plan.title
        yield from fields(_planned_facts(plan))
        yield "  inputs"
        yield from table(map(_input, plan.inputs), "    ")
        yield ""
    if any(item.sha256 is None for plan in report.plans for item in plan.inputs):
        yield "The build will refuse UNLOCKED inputs: run `tritonpack lock --source` for this recipe first."
    yield f"{count(len(report.plans), 'wheel')} planned; nothing was built."
    yield from _fleet(report.fleet)


def _show_failures(errors: Sequence[Failure]) -> Iterator[str]:
    """Show the errors of a build. One cause often fails several wheels, and is then told once."""
    by_cause: dict[tuple[str, str], list[Failure]] = {}
    for error in errors:
        by_cause.setdefault((error.message, error.hint), []).append(error)
    for (message, hint), group in by_cause.items():
        yield f"error: {one_line(message)}"
        for error in group:
            if error.target:
                yield f"  for {error.target}"
        yield f"hint: {one_line(hint)}"
        for finding in group[0].findings:
            from .._explain.command import show_finding  # Deferred: only a failed compile needs it.

            yield from show_finding(finding, "\nIn the log")


def _how_to_install(wheel: BuiltWheel) -> Iterator[str]:
    path = shlex.quote(str(wheel.path))
    yield f"Install it with: pip install {path}"
    if wheel.torch is None:
        return
    installer = "pip install"
    if label := wheel.torch.partition("+")[2]:
        # uv knows where PyTorch keeps each build.
        installer = f"pip install uv && uv pip install --torch-backend {label}"
    yield f"Or with its torch: {installer} torch=={wheel.torch} {path}"


def _preflights(preflights: Sequence[Preflight]) -> Iterator[str]:
    for tried in preflights:
        done = "built, with no C++ to compile"
        if tried.compiled:
            done = f"configured, and compiled {tried.compiled}"
        yield one_line(f"ok Python {tried.python} on {tried.arch}: {done}")
        yield one_line(f"  log  {tried.log}")
    yield "Linking, packaging and the proof were not tried. Leave out --preflight for the wheel."


def _title(wheel: BuiltWheel) -> str:
    if wheel.path is None:
        return f"{wheel.file} (not kept)"
    if wheel.reused:
        return f"{wheel.path} (up to date)"
    return wheel.path


def _facts(wheel: BuiltWheel, toolkit: Toolkit) -> Iterator[Field]:
    yield from where_it_runs(wheel, toolkit)
    upstream = f"upstream's {wheel.compared_with}"
    if wheel.gpus_lost:
        lost = _with_gpu_models(wheel.gpus_lost, toolkit)
        yield "not for", qualified(f"{lost}, unlike {upstream}", wheel.estimated)
    if wheel.gpus_gained:
        gained = _with_gpu_models(wheel.gpus_gained, toolkit)
        yield "also for", qualified(f"{gained}, unlike {upstream}", wheel.estimated)
    yield "torch", wheel.torch or ""
    made_from = _BASE_ORIGINS[wheel.core]
    if wheel.transforms:
        made_from += f", altered: {'; '.join(wheel.transforms)}"
    yield "made from", made_from
    yield from what_it_is(wheel)
    yield "symbols", wheel.debug_symbols or ""
    for note in wheel.notes:
        yield "note", note


def _with_gpu_models(gpus: Sequence[str], toolkit: Toolkit) -> str:
    return ", ".join(toolkit.describe(toolkit.parse_gpu(gpu)) for gpu in gpus)


def _planned_facts(plan: PlannedWheel) -> Iterator[Field]:
    yield "wheel", plan.file or ""
    yield "base wheel", plan.core
    yield "GPUs", qualified(", ".join(plan.gpus), plan.estimated)
    yield "lacks", qualified(feature_list(plan.losses), plan.estimated)
    if plan.oldest_driver:
        yield "driver", f"{plan.oldest_driver} or newer"
    yield "torch", plan.torch or ""
    for note in plan.notes:
        yield "note", note
    if plan.source is not None:
        yield from _source_facts(plan.source)


def _source_facts(source: PlannedSource) -> Iterator[Field]:
    yield "source", source.location
    if source.commit:
        yield "commit", source.commit
    elif source.ref:
        yield "commit", f"whatever {source.ref} names; not resolved yet"
    yield "patches", ", ".join(source.patches)
    yield "subfolder", source.subfolder
    yield "image", source.image
    yield "jobs", str(source.jobs)
    for name, value in source.env.items():
        yield "env", f"{name}={value}"


def _input(item: PlannedInput) -> list[str]:
    if item.sha256 is None:
        return [item.role, "UNLOCKED", "", "", item.name]
    state = "cached" if item.cached else "to fetch"
    return [item.role, item.sha256[:12], size_text(item.size or 0), state, item.name]


def _fleet(cells: Sequence[FleetCell]) -> Iterator[str]:
    """Show the wheel of each torch on each machine, and why the others have none."""
    if not cells:
        return
    reasons = list(dict.fromkeys(cell.reason for cell in cells if cell.reason))
    machines = list(dict.fromkeys(cell.machine for cell in cells))
    rows: dict[str, list[str]] = {}
    for cell in cells:
        rows.setdefault(_row_title(cell), []).append(_fleet_cell(cell, reasons))
    if any(cell.torch for cell in cells):
        yield "\nThe Triton wheel, and the build of torch, for each machine:"
    else:
        yield "\nThe Triton wheel for each machine:"
    yield from table([["", *machines], *([title, *texts] for title, texts in rows.items())], "  ")
    for number, reason in enumerate(reasons, 1):
        yield one_line(f"  ({number}) {reason}.")


def _row_title(cell: FleetCell) -> str:
    if cell.torch:
        return f"torch {cell.torch}"
    return f"Triton {cell.triton}"


def _fleet_cell(cell: FleetCell, reasons: list[str]) -> str:
    if cell.reason:
        return f"none ({reasons.index(cell.reason) + 1})"
    label = "cu" + str(cell.cuda).replace(".", "")
    words = [qualified(f"{cell.triton}+{label}", cell.estimated)]
    if cell.losses:
        words.append(f"without {', '.join(cell.losses)}")
    if cell.torch_build:
        words.append(f"torch {cell.torch_build}")
    return ", ".join(words)

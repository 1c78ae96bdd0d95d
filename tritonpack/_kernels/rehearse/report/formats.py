"""A rehearsal's report in each format, its GitHub annotations, and its table of kernels by GPU."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...._report.console import Annotation
from ...._report.document import Block, Case, Cell, Document, Entry, Section, Suite, Table
from ...._report.results import SourceLocation
from ...._report.writers import as_html, as_junit, as_markdown, as_text
from ..schema import RehearsalReport, Run, Variant
from .failures import failures, skips
from .grouping import Kernel, grouped, tritons_of
from .resources import Usage, new_spills, usage_table
from .summary import conclusion, entries_of, run_problems, why_it_stopped, writes
from .unseen import coverage_sentence

_NOT_LAUNCHED = "-"
_GENERATED = "torch.compile"
_KNOWN = "known"
_NEVER_RUNS = "never runs"
_EVERY_TRITON = "all"


def markdown(report: RehearsalReport) -> str:
    """The report as a GitHub step summary."""
    return as_markdown(_document(report, in_full=False))


def html(report: RehearsalReport) -> bytes:
    """The report as one self-contained page."""
    document = _document(report, in_full=False)
    in_full = entries_of(report, in_full=True)
    if in_full != entries_of(report, in_full=False):
        details = Section("Everything in full, as -v shows it", in_full, fold="closed")
        document = document._replace(blocks=[*document.blocks, details])
    return as_html(document._replace(preamble="Rehearsed with no GPU."), trailing=report.command)


def junit(report: RehearsalReport) -> bytes:
    """The report as JUnit XML, with a suite for each GPU and Triton, and a case for each kernel."""
    labels = _labels(list(grouped(report.variants, Kernel.of)))
    by_run = grouped(report.variants, lambda variant: (variant.gpu, variant.triton))
    suites = []
    for run in report.runs:
        name = f"{run.gpu}, Triton {run.triton}" if run.triton else run.gpu
        kernels = grouped(by_run.get((run.gpu, run.triton), []), Kernel.of)
        cases = [_kernel_case(labels[kernel], variants) for kernel, variants in kernels.items()]
        cases += _run_cases(run)
        notes = [*run.notes, *(entry.text for entry in writes([run], tritons=()))]
        suites.append(Suite(name, cases, notes))
    if report.coverage:
        suites.append(_coverage_suite(report))
    return as_junit("tritonpack rehearse", suites)


def show_rehearsal(report: RehearsalReport, verbose: bool) -> Iterator[str]:
    """The report as lines of text."""
    return as_text(_document(report, in_full=verbose))


def job_annotations(report: RehearsalReport) -> Iterator[Annotation]:
    """An error for each failure, and after them a warning for each known one: GitHub shows only ten."""
    entries = entries_of(report, in_full=False)
    for tone, level in (("fail", "error"), ("warn", "warning")):
        for entry in entries:
            if entry.tone != tone:
                continue
            annotation = Annotation(level, "tritonpack rehearse", entry.text)
            if location := _first_in_repository(entry.locations):
                annotation = annotation._replace(file=location.file, line=location.line)
            yield annotation


def _document(report: RehearsalReport, in_full: bool) -> Document:
    blocks: list[Block] = []
    if report.variants:
        kernels = grouped(report.variants, _row_of)
        labelled = {label: kernels[kernel] for kernel, label in _labels(list(kernels)).items()}
        blocks += [_kernel_table(report, labelled), *usage_table(labelled, in_full)]
    blocks += entries_of(report, in_full)
    preamble = f"Rehearsed with no GPU: {shlex.join(report.command)}"
    return Document("a rehearsal", report.ok, conclusion(report), preamble, blocks)


def _kernel_case(label: str, variants: Sequence[Variant]) -> Case:
    problems = [*failures(variants, tritons=(), in_full=True), *new_spills(variants, tritons=())]
    output = skips(variants, tritons=())
    if usage := Usage.of(variants):
        output.append(Entry("dim", str(usage)))
    return Case(label, problems, output, location=variants[0].source)


def _coverage_suite(report: RehearsalReport) -> Suite:
    problems = [Entry("fail", coverage_sentence(report))] if report.lacks_coverage else []
    cases = [Case("--cover-fail-under", problems)]
    for package in report.coverage:
        cases += [Case(each.kernel, [Entry("dim", "Never launched.")], (), each.source) for each in package.unlaunched]
    return Suite("coverage", cases, [coverage_sentence(report)])


def _run_cases(run: Run) -> Iterator[Case]:
    yield Case("the command", list(run_problems([run], tritons=())))
    for test in run.broken_tests:
        if test.in_baseline:
            yield Case(test.test, [Entry("warn", f"Known from the baseline: {why_it_stopped(test)}")])
        else:
            yield Case(test.test, [Entry("fail", why_it_stopped(test))])
    for lost in run.lost_launches:
        yield Case(f"{lost.test} launches", [Entry("fail", f"It no longer launches {', '.join(lost.kernels)}.")])
    for test in run.stopped_tests:
        yield Case(test.test, [Entry("dim", f"Not seen to its end: {why_it_stopped(test)}")])
    for test in run.skipped_tests:
        yield Case(test.test, [Entry("dim", f"Skipped: {test.reason}")])


def _kernel_table(report: RehearsalReport, kernels: dict[str, list[Variant]]) -> Table:
    """A row for each kernel, or for each of its Tritons if they disagree. One Triton needs no column."""
    tritons = tritons_of(report) or [""]
    keys = ["kernel", "Triton"] if len(tritons) > 1 else ["kernel"]
    rows = []
    every_result = []
    for label, variants in kernels.items():
        for triton, results in _results_by_triton(variants, report, tritons).items():
            key_cells: list[Cell | str] = [Cell(label, style="code"), triton]
            rows.append([*key_cells[: len(keys)], *results])
            every_result += results
    gpus = [Cell(gpu.name, style="wrap", notes=[gpu.product, gpu.target]) for gpu in report.gpus]
    legend = list(_legend(every_result, is_brief=False))
    brief_legend = list(_legend(every_result, is_brief=True))
    return Table([*keys, *gpus], rows, len(keys), legend, brief_legend)


def _row_of(variant: Variant) -> Kernel:
    """torch.compile makes hundreds of kernels, so those of one line share a row."""
    if variant.generated:
        return Kernel(_GENERATED, variant.source)
    return Kernel.of(variant)


def _results_by_triton(
    variants: Sequence[Variant], report: RehearsalReport, tritons: Sequence[str]
) -> dict[str, list[Cell]]:
    by_run = grouped(variants, lambda variant: (variant.gpu, variant.triton))
    rows = {triton: [_result(by_run.get((gpu.name, triton), [])) for gpu in report.gpus] for triton in tritons}
    first = rows[tritons[0]]
    if all(row == first for row in rows.values()):
        return {_EVERY_TRITON: first}
    return rows


def _result(variants: Sequence[Variant]) -> Cell:
    """The result of a kernel's variants on one GPU with one Triton."""
    if not variants:
        return Cell(_NOT_LAUNCHED, "dim")
    failing = [variant for variant in variants if variant.status == "fail"]
    if not all(variant.in_baseline for variant in failing):
        return Cell("FAIL", "fail")
    if failing:
        return Cell(_KNOWN, "warn")
    skipped = [variant for variant in variants if variant.status == "skipped"]
    if not skipped:
        return Cell("ok", "pass")
    if len(skipped) == len(variants):
        return Cell(_NEVER_RUNS, "warn")
    fate = "drop" if all(variant.autotuned for variant in skipped) else "handled"
    return Cell(f"ok ({len(skipped)} of {len(variants)} {fate})", "pass", brief=f"ok {len(skipped)}/{len(variants)}")


def _legend(results: Sequence[Cell], is_brief: bool) -> Iterator[str]:
    """The meaning of each result that does not explain itself."""
    shown = " ".join(cell.text for cell in results)
    if is_brief and " of " in shown:
        yield "ok 2/9: 2 of 9 variants cannot run, and the autotuner or the program does without them."
    if not is_brief and "drop" in shown:
        yield "drop: configurations that the autotuner would drop, as it does on that GPU."
    if not is_brief and "handled" in shown:
        yield "handled: variants that cannot run, whose error the program handles itself."
    if _NEVER_RUNS in shown:
        yield f"{_NEVER_RUNS}: no variant can run there, and the program does without the kernel."
    if _KNOWN in shown:
        yield f"{_KNOWN}: the kernel fails, as it did in the baseline."
    if _NOT_LAUNCHED in shown:
        yield "A dash: not launched there."


def _labels(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Each kernel's name, with as much of its source's path as tells it from other kernels of that name."""
    labels = {}
    for name, namesakes in grouped(kernels, lambda kernel: kernel.name).items():
        sources = [kernel.source for kernel in namesakes if kernel.source]
        for kernel in namesakes:
            labels[kernel] = name
            if kernel.source and name == _GENERATED:
                labels[kernel] += f" ({_unique_suffix(kernel.source, sources).partition(':')[0]}:{kernel.source.line})"
            elif kernel.source and len(namesakes) > 1:
                labels[kernel] += f" ({_unique_suffix(kernel.source, sources)})"
    return labels


def _unique_suffix(source: SourceLocation, among: Sequence[SourceLocation]) -> str:
    others = [_parts(other) for other in among if other.file != source.file]
    parts = _parts(source)
    length = 1
    while length < len(parts) and any(other[-length:] == parts[-length:] for other in others):
        length += 1
    suffix = "/".join(parts[-length:])
    if len(among) - len(others) > 1:  # The file has two kernels of that name.
        return f"{suffix}:{source.line}"
    return suffix


def _parts(source: SourceLocation) -> list[str]:
    return re.split(r"[/\\]", source.file)


def _first_in_repository(locations: Sequence[SourceLocation]) -> SourceLocation | None:
    """The first location in the repository, relative to its root: GitHub cannot annotate an installed library."""
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for location in locations:
        file = Path(location.file).resolve()
        if file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts:
            return SourceLocation(file.relative_to(root).as_posix(), location.line)
    return None

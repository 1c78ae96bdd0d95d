"""The entries below a rehearsal's table, in order, and its conclusion."""

import os
from collections.abc import Iterator, Sequence

from ...._report.document import Entry, Tone
from ...._text import count, listing, shorten
from ..schema import RehearsalReport, Run, StoppedTest, Variant
from .failures import failures, skips
from .grouping import Kernel, distinct, first_few, grouped, join_words, tritons_of, where
from .resources import new_spills
from .unseen import coverage_sentence, number_of_tests, unseen_entries, unseen_tests_sentence

_LISTED = 5
_BROKEN_LISTED = 10
_NOTES_LISTED = 3


def entries_of(report: RehearsalReport, in_full: bool) -> list[Entry]:
    """What fails, then what was not seen, then how the rehearsal was made."""
    tritons = tritons_of(report)
    entries = failures(report.variants, tritons, in_full)
    if in_full:
        entries += skips(report.variants, tritons)
    else:
        entries += skips(_of_kernels_that_never_run(report.variants), tritons)
    entries += run_problems(report.runs, tritons)
    entries += _broken_tests(report, in_full)
    entries += new_spills(report.variants, tritons)
    entries += unseen_entries(report, in_full)
    entries += _since_baseline(report, in_full)
    entries += _stopped_tests(report, in_full)
    entries += _notes(report, in_full)
    entries += _simulated_gpus(report)
    entries += writes(report.runs, tritons)
    entries += _logs(report, in_full)
    entries += _compile_count(report)
    return entries


def _of_kernels_that_never_run(variants: Sequence[Variant]) -> list[Variant]:
    """One variant of each kernel that never runs. A fallback that always runs may hide a mistake in the kernel."""
    groups = grouped(variants, lambda variant: (Kernel.of(variant), variant.gpu, variant.triton)).values()
    return [group[0] for group in groups if all(variant.status == "skipped" for variant in group)]


def conclusion(report: RehearsalReport) -> str:
    """Say in one line how a rehearsal ended, and how much it did not see."""
    return " ".join(filter(None, (_verdict(report), unseen_tests_sentence(report), coverage_sentence(report))))


def _verdict(report: RehearsalReport) -> str:
    kernels = count(len({Kernel.of(variant) for variant in report.variants}), "kernel")
    failing = [variant for variant in report.variants if variant.status == "fail"]
    broken = [test for run in report.runs for test in run.broken_tests]
    if not report.ok:
        return f"Failed: {'; '.join(_reasons(report, kernels)) or 'see the report'}."
    known = []
    if failing:
        known.append(count(len({Kernel.of(variant) for variant in failing}), "failing kernel"))
    if broken:
        known.append(count(len({test.test for test in broken}), "broken test"))
    if known:
        return f"Passed: nothing new fails among {kernels}; the baseline has the {join_words(known)}."
    gpus = where(report.runs, tritons=())
    return f"Passed: nothing fails among {kernels} on {gpus}, with Triton {join_words(tritons_of(report))}."


def _reasons(report: RehearsalReport, kernels: str) -> Iterator[str]:
    tritons = tritons_of(report)
    new = [variant for variant in report.variants if variant.status == "fail" and not variant.in_baseline]
    if new:
        failing = len({Kernel.of(variant) for variant in new})
        reason = f"{failing} of {kernels} would fail on {where(new, tritons)}"
        if report.baseline:
            reason += ", which is new since the baseline"
        yield reason
    broken = {test.test for run in report.runs for test in run.broken_tests if not test.in_baseline}
    if broken:
        yield f"{count(len(broken), 'test')} broke"
    if spilling := {Kernel.of(variant) for variant in report.variants if variant.starts_to_spill}:
        yield f"{count(len(spilling), 'kernel')} started to spill"
    if lost := {test.test for run in report.runs for test in run.lost_launches}:
        yield f"{count(len(lost), 'test')} lost a kernel"
    if report.lacks_coverage:
        yield f"--cover-fail-under {report.cover_fail_under:g} is not met"
    troubled = [run for run in report.runs if run.problem]
    if missed := [run for run in troubled if str(run.problem).startswith("no pack has")]:
        yield f"no pack has one of its graphs on {where(missed, tritons)}"
    elif not report.variants:
        yield "no kernel was seen"
    elif troubled:
        yield f"the rehearsal is incomplete on {where(troubled, tritons)}"


def run_problems(runs: Sequence[Run], tritons: Sequence[str]) -> Iterator[Entry]:
    """Each problem of the command itself, once for all the runs that have it."""
    for problem, alike in grouped(runs, lambda run: run.problem).items():
        if not problem:
            continue
        first = alike[0]
        lines = distinct(f"hint: {run.hint}" for run in alike if run.hint)
        if first.log:
            lines.append(f"All of its output is in {first.log}")
        tail = first.output_tail.rstrip().lstrip("\n").splitlines()
        if tail:
            lines.append(f"The errors at the end of its output on {where([first], tritons)}:")
        yield Entry("fail", f"On {where(alike, tritons)}: {problem}", lines, quoted=tail)


def why_it_stopped(test: StoppedTest) -> str:
    """A test's reason, with the line at which it stopped."""
    if test.at:
        return f"at {test.at}: {test.reason}"
    return test.reason


def _test_lines(report: RehearsalReport, found: Sequence[tuple[Run, StoppedTest]], in_full: bool) -> list[str]:
    """A line for each test, with its GPUs if they are not all."""
    tritons = tritons_of(report)
    lines = []
    for name, pairs in grouped(found, lambda pair: pair[1].test).items():
        runs = [run for run, _ in pairs]
        reason = why_it_stopped(pairs[0][1])
        if not in_full:
            reason = shorten(reason.partition("\n")[0], 160)
        if len(runs) < len(report.runs):
            lines.append(f"{name} (on {where(runs, tritons)}): {reason}")
        else:
            lines.append(f"{name}: {reason}")
    return lines


def _broken_tests(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    found = [(run, test) for run in report.runs for test in run.broken_tests]
    for is_known, pairs in sorted(grouped(found, lambda pair: pair[1].in_baseline).items()):
        lines = _test_lines(report, pairs, in_full)
        title = f"{count(len(lines), 'test')} broke, with an error that is no failed assertion:"
        tone: Tone = "fail"
        if is_known:
            title = f"Known from the baseline: {title}"
            tone = "warn"
        locations = [test.at for _, test in pairs[:1] if test.at]
        yield Entry(tone, title, first_few(lines, _BROKEN_LISTED, in_full), locations)


def _stopped_tests(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    found = [(run, test) for run in report.runs for test in run.stopped_tests]
    lines = _test_lines(report, found, in_full)
    if not lines:
        return
    title = (
        f"Not seen to their end: {len(lines)} of {count(number_of_tests(report), 'test')}. "
        "Kernels compute no values here, so that is no failure, but later kernels may be missed:"
    )
    yield Entry("dim", title, first_few(lines, _LISTED, in_full))


def _since_baseline(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    fixed = [*_kernel_lines(report.cured), *(f"{test}, unless it did not run" for test in report.cured_tests)]
    if fixed:
        yield Entry("pass", f"Fixed since the baseline, {report.baseline}:", first_few(fixed, _LISTED, in_full))
    if report.unseen:
        title = "Failures of the baseline that were not launched this time:"
        yield Entry("dim", title, first_few(_kernel_lines(report.unseen), _LISTED, in_full))


def _kernel_lines(variants: Sequence[Variant]) -> list[str]:
    lines = []
    for kernel, of_kernel in grouped(variants, Kernel.of).items():
        lines.append(f"{kernel}: {count(len(of_kernel), 'variant')} on {where(of_kernel, tritons=())}")
    return lines


def _notes(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    """Notes that end alike have one cause, such as a library whose calls are not simulated."""
    notes = distinct(note for run in report.runs for note in run.notes)
    for alike in grouped(notes, lambda note: " ".join(note.split()[-3:])).values():
        titles = []
        for note in alike:
            runs = [run for run in report.runs if note in run.notes]
            if len(runs) < len(report.runs):
                titles.append(f"Note, on {where(runs, tritons_of(report))}: {note}")
            else:
                titles.append(f"Note: {note}")
        yield from (Entry("dim", title) for title in first_few(titles, _NOTES_LISTED, in_full))


def _simulated_gpus(report: RehearsalReport) -> Iterator[Entry]:
    for gpu in report.gpus:
        if gpu.typical:
            yield Entry("dim", f"{gpu.name} was rehearsed as a typical GPU model, the {gpu.product}.")
    for guessed, gpus in grouped(report.gpus, lambda gpu: tuple(gpu.guessed)).items():
        if set(guessed) - {"clocks"}:  # No kernel's fit depends on clocks, and the JSON still names them.
            names = join_words([gpu.name for gpu in gpus])
            yield Entry("dim", f"Guessed for {names}, for lack of a source: {', '.join(guessed)}.")


def writes(runs: Sequence[Run], tritons: Sequence[str]) -> Iterator[Entry]:
    """What the command tried to change, and where its files are."""
    if refused := distinct(path for run in runs for path in run.refused_writes):
        title = "Writes that could not be diverted were refused, with `Read-only file system`:"
        yield Entry("warn", title, first_few(refused, _LISTED, False))
    if names := distinct(name for run in runs for name in run.written_files):
        title = f"Your files are unchanged. What the command wrote ({listing(names, 3)}) is kept, by full path, in:"
        yield Entry("dim", title, [f"{where([run], tritons)}: {run.written}" for run in runs if run.written])


def _logs(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    logged = [run for run in report.runs if run.log]
    logs = distinct(run.log for run in logged if run.log)
    folders = distinct(map(os.path.dirname, logs))
    if len(logs) == 1:
        yield Entry("dim", f"The command's output is in {logs[0]}")
    elif len(folders) == 1 and not in_full:
        yield Entry("dim", f"The command's output is in {count(len(logs), 'file')} in {folders[0] or os.curdir}")
    elif logs:
        tritons = tritons_of(report)
        yield Entry("dim", "The command's output:", [f"{where([run], tritons)}: {run.log}" for run in logged])


def _compile_count(report: RehearsalReport) -> Iterator[Entry]:
    total = len(report.variants)
    compiled = min(total, sum(run.compiled for run in report.runs))
    if total:
        yield Entry("dim", f"{count(total, 'variant')}, of which {compiled or 'none'} had to be compiled.")

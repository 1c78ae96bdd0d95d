"""What a rehearsal did not see: skipped tests, kernels that were never launched, and launches that were lost."""

from collections.abc import Iterator

from ...._report.document import Entry, Tone
from ...._text import count, listing, shorten
from ..schema import Coverage, RehearsalReport
from .grouping import Kernel, distinct, first_few, grouped, join_words, tritons_of, where

_LISTED = 10


def unseen_entries(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    """The failures first."""
    yield from _lost_launches(report, in_full)
    for package in report.coverage:
        yield _coverage(package, report, in_full)
        if package.unread:
            title = "Not counted, since tritonpack's Python cannot parse them. Run it under one that can:"
            yield Entry("fail" if report.lacks_coverage else "warn", title, first_few(package.unread, _LISTED, in_full))
    yield from _skipped_tests(report, in_full)


def unseen_tests_sentence(report: RehearsalReport) -> str:
    """A sentence on the tests that were skipped or stopped early on some GPU. It is empty if there are none."""
    skipped = {test.test for run in report.runs for test in run.skipped_tests}
    stopped = {test.test for run in report.runs for test in run.stopped_tests}
    parts = [f"{len(tests)} {fate}" for tests, fate in ((skipped, "skipped"), (stopped, "stopped early")) if tests]
    if not parts:
        return ""
    return f"Of {count(number_of_tests(report), 'test')}, {join_words(parts)}."


def number_of_tests(report: RehearsalReport) -> int:
    """How many tests there are. A GPU may collect some that another does not."""
    names = {test.test for run in report.runs for test in run.test_kernels}
    names |= {test.test for run in report.runs for test in (*run.skipped_tests, *run.stopped_tests)}
    return max(len(names), *(run.tests for run in report.runs))


def coverage_sentence(report: RehearsalReport) -> str:
    """A sentence on the share of kernels that were launched. It is empty without --cover."""
    if not report.coverage:
        return ""
    total = sum(package.kernels for package in report.coverage)
    launched = total - sum(len(package.unlaunched) for package in report.coverage)
    packages = listing(package.package for package in report.coverage)
    # Rounded down, so that a share below the limit never reads as the limit.
    return f"Launched {launched} of {count(total, 'kernel')} in {packages} ({int(report.percent_covered)}%)."


def _coverage(package: Coverage, report: RehearsalReport, in_full: bool) -> Entry:
    if not package.kernels:
        hint = "Name a package that the command imports, or its folder."
        return Entry("fail" if report.lacks_coverage else "warn", f"No kernel was found in {package.package}. {hint}")
    if not package.unlaunched:
        return Entry("pass", f"Every kernel in {package.package} was launched.")
    lines = [str(Kernel(each.kernel, each.source)) for each in package.unlaunched]
    title = f"Never launched: {len(lines)} of {count(package.kernels, 'kernel')} in {package.package}:"
    tone: Tone = "fail" if report.lacks_coverage else "dim"
    return Entry(tone, title, first_few(lines, _LISTED, in_full), [package.unlaunched[0].source])


def _lost_launches(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    found = [(run, test) for run in report.runs for test in run.lost_launches]
    lines = []
    for name, pairs in grouped(found, lambda pair: pair[1].test).items():
        kernels = listing(distinct(kernel for _, test in pairs for kernel in test.kernels))
        lines.append(f"{name}: {kernels}, on {where([run for run, _ in pairs], tritons_of(report))}")
    if lines:
        title = "Tests that no longer launch a kernel that they did in the baseline. If that is meant, save a new one:"
        yield Entry("fail", title, first_few(lines, _LISTED, in_full))


def _skipped_tests(report: RehearsalReport, in_full: bool) -> Iterator[Entry]:
    found = [(run, test) for run in report.runs for test in run.skipped_tests]
    by_reason = sorted(grouped(found, lambda pair: pair[1].reason).items(), key=lambda group: -len(group[1]))
    lines = []
    for reason, pairs in by_reason:
        tests = distinct(test.test for _, test in pairs)
        gpus = where([run for run, _ in pairs], tritons_of(report))
        lines.append(f"{len(tests)} on {gpus}, such as {tests[0]}: {shorten(reason, 160)}")
    if lines:
        yield Entry("dim", "Skipped tests, whose kernels were not seen:", first_few(lines, _LISTED // 2, in_full))

"""A rehearsal as files: JUnit, a GitHub step summary, and a page."""

import shlex
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement

from ...._report.markup import markdown_block, markdown_table, markdown_text, xml_document
from ...._text import printable
from ..schema import RehearsalReport, Run, Variant
from .failures import failures, skips
from .grid import grid_of, labels_of
from .summary import account, conclusion, run_problems, why_it_stopped, writes
from .words import Entry, Kernel, grouped

_SUMMARY_CHARACTERS = 200_000  # GitHub refuses a step's whole summary if it passes 1 MiB.


def junit(report: RehearsalReport) -> bytes:
    """The report as JUnit XML, with a suite for each GPU and Triton, and a case for each kernel."""
    labels = labels_of(list(grouped(report.variants, Kernel.of)))
    at = grouped(report.variants, lambda variant: (variant.gpu, variant.triton))
    root = Element("testsuites", name="tritonpack rehearse")
    for run in report.runs:
        name = printable(run.gpu)
        if run.triton:
            name += printable(f", Triton {run.triton}")
        suite = SubElement(root, "testsuite", name=name, errors="0")
        for kernel, variants in grouped(at.get((run.gpu, run.triton), []), Kernel.of).items():
            suite.append(_kernel_case(labels[kernel], variants))
        suite.extend(_run_cases(run))
        for case in suite:
            case.set("classname", name)
        if notes := [*run.notes, *(entry.text for entry in writes([run], tritons=()))]:
            SubElement(suite, "system-out").text = printable("\n".join(notes))
        _add_totals(suite)
    _add_totals(root)
    return xml_document(root)


def _add_totals(element: Element) -> None:
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        element.set(total, str(len(list(element.iter(tag)))))


def _kernel_case(label: str, variants: Sequence[Variant]) -> Element:
    case = _case(label, failures(variants, tritons=(), in_full=True))
    if source := variants[0].source:
        case.set("file", printable(source.file))
        case.set("line", str(source.line))
    if skipped := skips(variants, tritons=()):
        SubElement(case, "system-out").text = _text(skipped)
    return case


def _run_cases(run: Run) -> Iterator[Element]:
    yield _case("the command", list(run_problems([run], tritons=())))
    for test in run.broken_tests:
        if test.in_baseline:
            yield _case(test.test, [Entry("warn", f"Known from the baseline: {why_it_stopped(test)}")])
        else:
            yield _case(test.test, [Entry("fail", why_it_stopped(test))])
    for test in run.stopped_tests:
        yield _case(test.test, [Entry("dim", f"Not seen to its end: {why_it_stopped(test)}")])


def _case(name: str, entries: Sequence[Entry]) -> Element:
    """A case that passes if nothing is said of it, and is skipped if nothing that is said is a failure."""
    case = Element("testcase", name=printable(name))
    if not entries:
        return case
    outcome = "skipped"
    if any(entry.tone == "fail" for entry in entries):
        outcome = "failure"
    SubElement(case, outcome, message=printable(entries[0].title.removesuffix(":"))).text = _text(entries)
    return case


def _text(entries: Sequence[Entry]) -> str:
    return printable("\n\n".join(entry.text for entry in entries))


def markdown(report: RehearsalReport) -> str:
    """The report as a GitHub step summary."""
    lines = [f"## {markdown_text(conclusion(report))}", "", f"Rehearsed: {markdown_text(shlex.join(report.command))}"]
    grid = grid_of(report)
    if grid.rows:
        lines += ["", *markdown_table(grid.heading, grid.texts())]
    if legend := " ".join(grid.legend()):
        lines += ["", legend]
    room = _SUMMARY_CHARACTERS
    for entry in account(report, in_full=False):
        room -= len(entry.text)
        if room < 0:
            lines += ["", "The rest is in the job's log."]
            break
        lines += ["", *_markdown_entry(entry)]
    return "\n".join(lines) + "\n\n"


def _markdown_entry(entry: Entry) -> Iterator[str]:
    if entry.tone == "fail":
        yield f"**{markdown_text(entry.title)}**"
    else:
        yield markdown_text(entry.title)
    if entry.body:
        yield ""
        yield from markdown_block("\n".join(entry.body))


def html(report: RehearsalReport) -> bytes:
    """The report as one self-contained page."""
    from ...._report.pages import render  # jinja2 would slow every run that writes no page.

    return render(
        "rehearsal.html",
        report=report,
        command=shlex.join(report.command),
        conclusion=conclusion(report),
        grid=grid_of(report),
        in_short=account(report, in_full=False),
        in_full=account(report, in_full=True),
    )

"""`tritonpack pack`."""

from collections.abc import Iterator
from typing import Any

from ..._api.pack import pack
from ..._api.pack_summary import pack_summary
from ..._api.rehearsal_reports.account import writes
from ..._model.pack import PackReport
from ..._text import count, size_text
from ..console import Console
from ..render.rehearsal import job_annotations, show_rehearsal

FUNCTION = pack


def run(console: Console, **options: Any) -> int:
    """Make a pack."""
    report = pack(**options)
    console.show(report, _lines(report))
    console.annotate(job_annotations(report.rehearsal))
    return int(not report.ok)


def _lines(report: PackReport) -> Iterator[str]:
    if report.pack is None or report.size is None:
        yield from show_rehearsal(report.rehearsal, verbose=False)
        yield "No wheel was made."
        return
    runs = report.rehearsal.runs
    for note in dict.fromkeys(note for run in runs for note in run.notes):
        yield f"Note: {note}"
    if stopped := {test.test for run in runs for test in run.stopped_tests}:
        yield f"Note: {count(len(stopped), 'test')} stopped at an assertion, so later kernels may be missing."
    for entry in writes(runs, tritons=()):
        yield from entry.text.splitlines()
    yield f"{report.path} ({size_text(report.size)})"
    yield from (f"  {line}" for line in pack_summary(report.pack))

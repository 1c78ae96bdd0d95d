"""`tritonpack pack`, and its summary."""

from collections.abc import Iterator
from typing import Any

from ..._catalog.pack_record import PackRecord
from ..._report.console import Console
from ..._text import count, size_text
from ..rehearse.report.summary import writes
from ..rehearse.report.terminal import job_annotations, show_rehearsal
from .api import pack
from .run import PackReport


def pack_summary(pack: PackRecord) -> Iterator[str]:
    """A few lines, for `pack` and `verify` alike."""
    triton = f"{pack.triton.distribution} {pack.triton.version}"
    yield f"{count(len(pack.kernels), 'kernel')} in {count(pack.variants, 'variant')}, for {triton}"
    for gpu in pack.gpus:
        yield f"{gpu.product} ({gpu.target}): {count(gpu.variants, 'variant')}"
    if pack.measured_on is None:
        yield "made with no GPU, so autotuners time these variants at their first call"
    if pack.choices:
        yield f"{count(pack.choices, 'choice')} of autotuners, for the {pack.measured_on} alone"
    if pack.torch:
        yield f"torch.compile's cache, for torch {pack.torch} on the {pack.measured_on} alone"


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

"""`tritonpack rehearse`."""

import os
from typing import Annotated, Any

from ..._options.flag import Flag
from ..._report.console import Console
from .api import rehearse
from .report.terminal import job_annotations, show_rehearsal

FUNCTION = rehearse

Verbose = Annotated[
    bool,
    Flag(None, "list every failure and test in full, and what was skipped", spellings=("--verbose", "-v")),
]


def run(console: Console, *, verbose: Verbose = False, **options: Any) -> int:
    """Rehearse a command."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    report = rehearse(**options)
    console.show(report, show_rehearsal(report, verbose))
    console.annotate(job_annotations(report))
    return int(not report.ok)

"""`tritonpack rehearse`."""

import os
from typing import Annotated, Any

from ..._api.flag import Flag
from ..._api.rehearse import rehearse
from ..console import Console
from ..render.rehearsal import job_annotations, show_rehearsal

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

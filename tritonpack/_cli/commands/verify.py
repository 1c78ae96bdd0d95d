"""`tritonpack verify`."""

import os
from typing import Annotated, Any

from ..._api.flag import Flag
from ..._api.verify import verify
from .. import render
from ..console import Console

FUNCTION = verify

Verbose = Annotated[bool, Flag(None, "list passed and skipped checks too", spellings=("--verbose", "-v"))]


def run(console: Console, *, paths: list[str], verbose: Verbose = False, **options: Any) -> int:
    """Judge wheels."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    report = verify(*paths, **options)
    console.show(report, render.verified(report, verbose))
    console.annotate(render.job_annotations(report.wheels, report.checks))
    return int(not report.ok)

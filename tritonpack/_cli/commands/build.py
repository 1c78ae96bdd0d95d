"""`tritonpack build`."""

from itertools import chain
from typing import Any

from ..._api.build import build
from .. import render
from ..console import Console

FUNCTION = build


def run(console: Console, **options: Any) -> int:
    """Make wheels, or with --dry-run show the plan."""
    report = build(**options)
    if options["dry_run"]:
        console.show(report, render.dry_run(report))
    else:
        console.show(report, chain(render.built(report), render.fleet(report.fleet)))
        console.annotate(render.job_annotations(report.wheels, []))
    console.complain(render.failures(report.errors))
    if report.errors:
        return report.errors[0].exit_code
    return int(not report.ok)

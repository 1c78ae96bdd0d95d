"""`tritonpack build`."""

from typing import Any

from ..._api.build import build
from ..console import Console
from ..render.build import show_build, show_failures, show_plans
from ..render.wheel import job_annotations

FUNCTION = build


def run(console: Console, **options: Any) -> int:
    """Make wheels, or with --dry-run show the plan."""
    report = build(**options)
    if options["dry_run"]:
        console.show(report, show_plans(report))
    else:
        console.show(report, show_build(report))
        console.annotate(job_annotations(report.wheels, []))
    console.complain(show_failures(report.errors))
    if report.errors:
        return report.errors[0].exit_code
    return int(not report.ok)

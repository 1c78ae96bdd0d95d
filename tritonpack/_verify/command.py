"""`tritonpack verify`."""

import os
from collections.abc import Iterator
from typing import Annotated, Any

from .._catalog.catalog import Catalog
from .._options.flag import Flag
from .._report.console import Console
from .api import verify
from .reports import conclusion, scope
from .results import VerifyReport, title_among
from .terminal import job_annotations, notable_checks, show_checks, show_wheel, what_it_is, where_it_runs

FUNCTION = verify

Verbose = Annotated[bool, Flag(None, "list passed and skipped checks too", spellings=("--verbose", "-v"))]


def run(console: Console, *, paths: list[str], verbose: Verbose = False, **options: Any) -> int:
    """Judge wheels."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    report = verify(*paths, **options)
    console.show(report, _show(report, verbose))
    console.annotate(job_annotations(report.wheels, report.checks))
    return int(not report.ok)


def _show(report: VerifyReport, verbose: bool) -> Iterator[str]:
    toolkit = Catalog().toolkit
    for wheel in report.wheels:
        checks = wheel.checks if verbose else notable_checks(wheel, report.level)
        facts = [*where_it_runs(wheel, toolkit), *what_it_is(wheel)]
        yield from show_wheel(wheel, title_among(wheel, report.wheels), facts, checks)
        yield ""
    if report.checks:
        yield "The release"
        yield from show_checks(report.checks)
        yield ""
    yield conclusion(report)
    yield scope(report)

"""`tritonpack index`."""

from collections.abc import Iterator
from typing import Any

from ..._catalog.catalog import Catalog
from ..._report.console import Console, table
from ..._text import count, listing
from ..._verify.results import title_among
from ..._verify.summary import notable_checks, show_wheel, what_it_is, where_it_runs
from .run import IndexOptions, IndexReport, index

OPTIONS = IndexOptions


def run(console: Console, **options: Any) -> int:
    """Add wheels to a site, or withdraw them."""
    report = index(IndexOptions(**options), console)
    console.show(report, _show(report))
    return int(not report.ok)


def _show(report: IndexReport) -> Iterator[str]:
    if report.rejected:
        toolkit = Catalog().toolkit
        for wheel in report.rejected:
            facts = [*where_it_runs(wheel, toolkit), *what_it_is(wheel)]
            yield from show_wheel(wheel, title_among(wheel, report.rejected), facts, notable_checks(wheel, "static"))
        yield f"{count(len(report.rejected), 'wheel')} failed, so {report.site} was left as it was."
        return
    yield from table([(change.action, change.wheel) for change in report.changes])
    if not report.indexes:
        yield f"{report.site} has no wheel left."
        return
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."

"""`tritonpack index`."""

from collections.abc import Iterator
from datetime import UTC
from typing import Any

from ..._catalog.catalog import Catalog
from ..._catalog.site_listing import Published
from ..._report.console import Console, table
from ..._text import count, listing
from ..._verify.results import title_among
from ..._verify.summary import notable_checks, show_wheel, what_it_is, where_it_runs
from .consequences import targets_of
from .options import IndexOptions
from .run import IndexReport, index

OPTIONS = IndexOptions


def run(console: Console, **options: Any) -> int:
    """Add wheels to a site, withdraw them, or list them."""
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
    if report.wheels:
        yield from table(_versions(report))
        return
    yield from table([(change.action, change.wheel) for change in report.changes])
    if not report.indexes:
        yield f"{report.site} has no wheel left."
        return
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."


def _versions(report: IndexReport) -> Iterator[list[str]]:
    """A row for each version in each index. Wheels that differ in being yanked get rows of their own."""
    yield ["index", "project", "version", "wheels", "uploaded (UTC)", "yanked"]
    groups: dict[tuple[str, str, str, str | None], list[Published]] = {}
    for wheel in report.wheels:
        groups.setdefault((wheel.index, wheel.project, wheel.version, wheel.yanked), []).append(wheel)
    for (index_name, project, version, yanked), wheels in groups.items():
        times = [f"{wheel.upload_time.astimezone(UTC):%Y-%m-%d %H:%M}" for wheel in wheels if wheel.uploaded]
        yield [index_name, project, version, targets_of(wheels), min(times, default="not recorded"), yanked or ""]

"""`tritonpack index`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ..._api import options
from ..._api.flag import Flag
from ..._api.values import read_positive
from ..._model.catalog import Catalog
from ..._pipeline.index import IndexOptions, IndexReport, index
from ..._text import count, listing
from ..console import Console
from ..render.layout import table
from ..render.wheel import notable_checks, show_wheel, what_it_is, where_it_runs

Folder = Annotated[str, Flag("FOLDER", "the wheels to add", positional=True)]
Site = Annotated[str, Flag("SITE", "the site's folder, which may be new", spellings=("--out", "-o"))]
Keep = Annotated[int | None, Flag("N", "keep only the last N nightlies of each line", read=read_positive)]
SiteUrl = Annotated[str | None, Flag("URL", "the site's address, for the landing page's commands")]
BaseUrl = Annotated[str | None, Flag("URL", "link to the wheels there instead of copying them")]
Sidecars = Annotated[bool, Flag(None, "with --base-url, write .metadata files to upload too")]


def run(
    console: Console,
    *,
    folder: Folder,
    out: Site,
    check: options.Check = "static",
    keep: Keep = None,
    site_url: SiteUrl = None,
    base_url: BaseUrl = None,
    sidecars: Sidecars = False,
) -> int:
    """Add wheels to a site."""
    asked = IndexOptions(check=check, keep=keep, site_url=site_url, base_url=base_url, sidecars=sidecars)
    report = index(Path(folder), Path(out), asked, console)
    console.show(report, _show(report))
    return int(not report.ok)


def _show(report: IndexReport) -> Iterator[str]:
    if report.rejected:
        toolkit = Catalog().toolkit
        for wheel in report.rejected:
            facts = [*where_it_runs(wheel, toolkit), *what_it_is(wheel)]
            yield from show_wheel(wheel, wheel.file, facts, notable_checks(wheel, "static"))
        yield f"{count(len(report.rejected), 'wheel')} failed, so {report.site} was left as it was."
        return
    changes = [("added", name) for name in report.added]
    changes += [("removed", name) for name in report.removed]
    yield from table(changes)
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."

"""`tritonpack index`."""

from pathlib import Path
from typing import Annotated

from ..._api import options
from ..._api.flag import Flag
from ..._api.values import read_positive
from ..._pipeline.index import IndexOptions, index
from .. import render
from ..console import Console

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
    console.show(report, render.indexed(report))
    return int(not report.ok)

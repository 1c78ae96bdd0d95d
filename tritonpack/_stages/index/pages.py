"""The PEP 503 pages of each index."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from ..._html.pages import render
from ..._model.catalog import Catalog
from ..._system import checksums
from .landing import landing
from .listing import Published, SiteListing


class _Link(NamedTuple):
    """A link on a page. An attribute that is None is left out."""

    text: str
    attributes: dict[str, str | None]


def pages(listing: SiteListing, catalog: Catalog) -> Iterator[tuple[str, bytes]]:
    """Render a site: paths and contents, each page before any that links to it."""
    for index, group in groupby(listing.wheels, lambda wheel: wheel.index):
        wheels = list(group)
        projects = sorted({wheel.project for wheel in wheels})
        for project in projects:
            yield from _project_pages([wheel for wheel in wheels if wheel.project == project])
        links = [_Link(project, {"href": f"{project}/"}) for project in projects]
        page = render("links.html", title=_title(wheels[0]), links=links)
        yield f"{index}/index.html", page
    yield "index.html", landing(listing, catalog)


def _title(wheel: Published) -> str:
    if wheel.has_line:
        return f"Wheels for CUDA {wheel.line}"
    return "Packs of compiled kernels"


def _project_pages(wheels: list[Published]) -> Iterator[tuple[str, bytes]]:
    """The checksums and the page of one project in one index."""
    folder = wheels[0].folder
    hashes = {wheel.filename: wheel.sha256 for wheel in wheels}
    yield f"{folder}/{checksums.FILE}", checksums.render(hashes)
    links = [_link_to(wheel) for wheel in wheels]
    page = render("links.html", title=f"Links for {wheels[0].project}", links=links)
    yield f"{folder}/index.html", page


def _link_to(wheel: Published) -> _Link:
    address = wheel.url or quote(wheel.filename)
    attributes = {
        "href": f"{address}#sha256={wheel.sha256}",
        "data-requires-python": wheel.requires_python,
    }
    if wheel.metadata_sha256:
        # PEP 714 renamed PEP 658's attribute; older installers know only the first name.
        attributes["data-dist-info-metadata"] = f"sha256={wheel.metadata_sha256}"
        attributes["data-core-metadata"] = f"sha256={wheel.metadata_sha256}"
    return _Link(wheel.filename, attributes)

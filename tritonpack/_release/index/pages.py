"""The PEP 503 pages of each index."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from ..._catalog.catalog import Catalog
from ..._catalog.site_listing import PACKS_INDEX, Published, SiteListing
from ..._report.pages import render
from ..._system import hashing
from ..._triton.nvidia.versions import Cuda
from .landing import landing


class _Link(NamedTuple):
    """A link on a page. An attribute that is None is left out."""

    text: str
    attributes: dict[str, str | None]


def pages(listing: SiteListing, catalog: Catalog) -> Iterator[tuple[str, bytes]]:
    """Render a site: paths and contents, each page before any that links to it.

    A folder that has lost its last wheel gets empty pages, which replace those with dead links
    wherever the site is uploaded.
    """
    indexes: dict[str, dict[str, list[Published]]] = {}
    for path in listing.removed:
        index, project, _ = path.split("/")
        indexes.setdefault(index, {})[project] = []
    for wheel in listing.wheels:
        indexes.setdefault(wheel.index, {}).setdefault(wheel.project, []).append(wheel)

    for index, projects in indexes.items():
        links = []
        for project, wheels in sorted(projects.items()):
            yield from _project_pages(index, project, wheels)
            if wheels:
                links.append(_Link(project, {"href": f"{project}/"}))
        yield f"{index}/index.html", render("links.html", title=_title(index), links=links)
    yield "index.html", landing(listing, catalog)


def _title(index: str) -> str:
    if index == PACKS_INDEX:
        return "Packs of compiled kernels"
    return f"Wheels for CUDA {Cuda.parse(index)}"


def _project_pages(index: str, project: str, wheels: list[Published]) -> Iterator[tuple[str, bytes]]:
    """The checksums and the page of one project in one index."""
    folder = f"{index}/{project}"
    hashes = {wheel.filename: wheel.sha256 for wheel in wheels}
    yield f"{folder}/{hashing.FILE}", hashing.render(hashes)
    links = [_link_to(wheel) for wheel in wheels]
    yield f"{folder}/index.html", render("links.html", title=f"Links for {project}", links=links)


def _link_to(wheel: Published) -> _Link:
    address = wheel.url or quote(wheel.filename)
    attributes = {
        "href": f"{address}#sha256={wheel.sha256}",
        "data-requires-python": wheel.requires_python,
        "data-upload-time": wheel.uploaded,
        "data-yanked": wheel.yanked,
    }
    if wheel.metadata_sha256:
        # PEP 714 renamed PEP 658's attribute; older installers know only the first name.
        attributes["data-dist-info-metadata"] = f"sha256={wheel.metadata_sha256}"
        attributes["data-core-metadata"] = f"sha256={wheel.metadata_sha256}"
    return _Link(wheel.filename, attributes)

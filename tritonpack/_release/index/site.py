"""Writing a site and its PEP 503 and PEP 691 pages, so that no page ever links to a missing or partial file."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.documents import dump_json
from ..._catalog.site_listing import LISTING_FILE, PACKS_INDEX, Published, SiteListing, changed_bytes, read_listing
from ..._errors import UsageError
from ..._report.pages import render
from ..._system.folders import CHECKSUMS_FILE, private_folder, render_checksums, sha256_file
from ..._triton.versions import Cuda
from .landing import landing

# pip reads upload times only from JSON, which a web server has to be told to send.
_JSON_PAGE = "index.v1_json"
_LINK_LINE = re.compile(r"<a [^<>]*>([^<>]*)</a><br>")


class _Link(NamedTuple):
    """A link on a page. An attribute that is None is left out."""

    text: str
    attributes: dict[str, str | None]


class _Staging:
    """Files that wait in a private folder, to be moved into a site in the order they were added."""

    def __init__(self, site: Path, folder: Path) -> None:
        self.site = site
        self._folder = folder
        self._waiting: dict[Path, Path] = {}

    def file_for(self, path: str) -> Path:
        """The file to write, so that it ends up at this path of the site."""
        staged = self._folder / str(len(self._waiting))
        self._waiting[self.site / path] = staged
        return staged

    def move_into_place(self) -> None:
        for final, staged in self._waiting.items():
            final.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(final)


def write_site(site: Path, listing: SiteListing, wheels: Mapping[str, tuple[Path, bytes]], catalog: Catalog) -> None:
    """Write a site's files and pages to match its listing.

    `wheels` gives the file and METADATA of each new wheel, by its path in the site. The caller
    holds the site's lock.

    Everything is first written in full beside the site, so an error changes nothing. Then it is
    renamed into place: files, the listing, pages. Removed wheels are deleted last. The next run
    completes one that was killed among these steps.
    """
    before = read_listing(site)
    with private_folder(site) as folder:
        staging = _Staging(site, folder)
        for wheel in listing.wheels:
            if wheel.url is None and wheel.path in wheels:
                file, metadata = wheels[wheel.path]
                _stage_wheel(staging, wheel, file, metadata)
        staging.file_for(LISTING_FILE).write_bytes(dump_json(listing))
        for path, content in pages(listing, catalog):
            _require_own_page(site, path, content, before)
            staging.file_for(path).write_bytes(content)
        staging.move_into_place()
    _delete_removed(site, before, listing)


def missing_wheels(site: Path, wheels: Iterable[Published]) -> list[Published]:
    """The wheels that a site links to in its own folder, and that are not there."""
    return [wheel for wheel in wheels if wheel.url is None and not (site / wheel.path).is_file()]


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


def _require_own_page(site: Path, page: str, content: bytes, before: SiteListing) -> None:
    """Refuse to replace a file with `content` in a folder where the site has never had a wheel."""
    folder = page.rpartition("/")[0]
    if not folder or not (site / page).exists():
        return
    paths = [*before.removed, *(wheel.path for wheel in before.wheels)]
    if any(path.startswith(f"{folder}/") for path in paths):
        return
    if not _is_left_by_schema_1(site / page, content, before.removed_names):
        raise UsageError(
            f"{site / page} is not one of this site's pages, and would be replaced.",
            "Move it away, or choose another folder with --out.",
        )


def _is_left_by_schema_1(file: Path, content: bytes, removed_names: Mapping[str, str]) -> bool:
    """Whether a file is like the new `content`, but lists only wheels that schema 1 pruned, or their projects.

    Schema 1 kept the pages of a folder that it had emptied, and did not record the folder.
    """
    if not removed_names or not file.is_file():
        return False
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    if file.name == CHECKSUMS_FILE:
        gone = {name: sha256 for name, sha256 in removed_names.items() if not (file.parent / name).exists()}
        listed = set(lines)
        known = set(render_checksums(gone).decode().splitlines())
    elif _without_links(lines) == _without_links(content.decode().splitlines()):
        listed = {link[1] for line in lines if (link := _LINK_LINE.fullmatch(line))}
        projects = [canonicalize_name(name.partition("-")[0]) for name in removed_names]
        known = {*removed_names, *projects}
    else:
        return False
    return bool(listed) and listed <= known


def _without_links(lines: list[str]) -> list[str]:
    return [line for line in lines if not _LINK_LINE.fullmatch(line)]


def _delete_removed(site: Path, before: SiteListing, after: SiteListing) -> None:
    """Delete the wheels that have just left the listing, and those that a killed run left behind."""
    held = {wheel.path for wheel in before.wheels if wheel.url is None}
    for path, sha256 in after.removed.items():
        file = site / path
        if path in held or (file.is_file() and sha256_file(file) == sha256):
            Path(f"{file}.metadata").unlink(missing_ok=True)
            file.unlink(missing_ok=True)


def _stage_wheel(staging: _Staging, wheel: Published, file: Path, metadata: bytes) -> None:
    path = wheel.path
    copy = staging.site / path
    if not copy.exists():
        copy = shutil.copyfile(file, staging.file_for(path))
    if sha256_file(copy) != wheel.sha256:
        raise changed_bytes([wheel])
    staging.file_for(f"{path}.metadata").write_bytes(metadata)


def _title(index: str) -> str:
    if index == PACKS_INDEX:
        return "Packs of compiled kernels"
    return f"Wheels for CUDA {Cuda.parse(index)}"


def _project_pages(index: str, project: str, wheels: list[Published]) -> Iterator[tuple[str, bytes]]:
    """The checksums and the pages of one project in one index."""
    folder = f"{index}/{project}"
    hashes = {wheel.filename: wheel.sha256 for wheel in wheels}
    yield f"{folder}/{CHECKSUMS_FILE}", render_checksums(hashes)
    links = [_link_to(wheel) for wheel in wheels]
    yield f"{folder}/index.html", render("links.html", title=f"Links for {project}", links=links)
    yield f"{folder}/{_JSON_PAGE}", _json_page(project, wheels)


def _json_page(project: str, wheels: list[Published]) -> bytes:
    has_every_size = all(wheel.size is not None for wheel in wheels)  # Version 1.1 requires them.
    page = {
        "meta": {"api-version": "1.1" if has_every_size else "1.0"},
        "name": project,
        "versions": list(dict.fromkeys(wheel.version for wheel in wheels)),
        "files": [_json_file(wheel) for wheel in wheels],
    }
    return msgspec.json.encode(page)


def _json_file(wheel: Published) -> dict[str, object]:
    file = {
        "filename": wheel.filename,
        "url": _address(wheel),
        "hashes": {"sha256": wheel.sha256},
        "requires-python": wheel.requires_python,
        "core-metadata": wheel.metadata_sha256 and {"sha256": wheel.metadata_sha256},
        "size": wheel.size,
        "upload-time": wheel.uploaded,
        "yanked": wheel.yanked,
    }
    return {key: value for key, value in file.items() if value is not None}


def _address(wheel: Published) -> str:
    return wheel.url or quote(wheel.filename)


def _link_to(wheel: Published) -> _Link:
    attributes = {
        "href": f"{_address(wheel)}#sha256={wheel.sha256}",
        "data-requires-python": wheel.requires_python,
        "data-upload-time": wheel.uploaded,
        "data-yanked": wheel.yanked,
    }
    if wheel.metadata_sha256:
        # PEP 714 renamed PEP 658's attribute; older installers know only the first name.
        attributes["data-dist-info-metadata"] = f"sha256={wheel.metadata_sha256}"
        attributes["data-core-metadata"] = f"sha256={wheel.metadata_sha256}"
    return _Link(wheel.filename, attributes)

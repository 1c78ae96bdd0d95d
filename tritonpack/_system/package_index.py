"""Listing a project's files on the indexes that pip is set up to use."""

import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pypi_simple
from packaging.utils import canonicalize_name

from .._errors import FetchError, UsageError
from .._text import redact
from .http import MAX_PAGE_BYTES, Http
from .pip_config import PipConfig


class Link(NamedTuple):
    """One file that an index offers."""

    filename: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False


def local_path(url: str) -> Path | None:
    """The file that `url` names, unless it is on the web."""
    if url.startswith(("http://", "https://")):
        return None
    path = url
    if url.startswith("file:"):
        path = url2pathname(urlsplit(url).path)
    return Path(path).expanduser()


class PackageIndex:
    """Finds files where pip would or, if `index_url` is given, there alone."""

    def __init__(self, http: Http, config: PipConfig, index_url: str | None) -> None:
        self._http = http
        self._pages: dict[str, list[Link]] = {}
        self._lock = threading.Lock()
        sources = config.sources(index_url)
        self._main = sources.main_index or pypi_simple.PYPI_SIMPLE_ENDPOINT
        self._indexes = [] if sources.no_index else [self._main, *sources.extra_indexes]
        self._link_pages = sources.find_links
        if self._indexes:
            _require_url_or_folder(self._main)

    def files(self, project: str) -> list[Link]:
        """List a project's files.

        Only the main index is asked: a pin must not depend on who else uses the name.
        """
        links = self._project_page(self._main, project)
        if not links:
            hint = "Check the name and --index-url."
            raise FetchError(f"{redact(self._main)} has no project {project}.", hint)
        return links

    def locations(self, project: str, filename: str, sha256: str) -> Iterator[str | FetchError]:
        """Each address of this very file, and the error of each source that fails to give one."""
        for source in (*self._link_pages, *self._indexes):
            try:
                links = self._offered_by(source, project)
            except FetchError as error:
                yield error
                continue
            for link in links:
                if link.filename != filename:
                    continue
                if link.sha256 in (None, sha256):
                    yield link.url
                else:
                    yield _other_bytes(source, link, sha256)

    def _offered_by(self, source: str, project: str) -> list[Link]:
        if source in self._indexes:
            return self._project_page(source, project)
        return self.links(source)

    def _project_page(self, index: str, project: str) -> list[Link]:
        return self.links(f"{index.rstrip('/')}/{canonicalize_name(project)}/")

    def links(self, url: str) -> list[Link]:
        """The files that a page or a folder offers; none if it is not there."""
        with self._lock:
            if url not in self._pages:
                self._pages[url] = self._read_links(url)
            return self._pages[url]

    def _read_links(self, url: str) -> list[Link]:
        folder = local_path(url)
        if folder is not None:
            return _folder_links(folder)
        return self._http.retrying(url, lambda: self._get(url))

    def _get(self, url: str) -> list[Link]:
        headers = {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}
        with self._http.session.get(url, headers=headers, stream=True) as response:
            if response.status_code == 404:
                return []
            response.raise_for_status()
            page = b"".join(self._http.body(response, MAX_PAGE_BYTES))
        try:
            if "json" in response.headers.get("Content-Type", ""):
                return _json_links(page, response.url)
            return _html_links(page, response.url)
        except (ValueError, RecursionError, pypi_simple.UnsupportedRepoVersionError):
            raise FetchError(
                f"{redact(url)} is not a package index page.",
                "An index URL usually ends in /simple/.",
            ) from None


def _require_url_or_folder(index: str) -> None:
    folder = local_path(index)
    if folder is not None and not folder.is_dir():
        shown = redact(index).rpartition("@")[2]
        hint = "Start it with https://."
        raise UsageError(f"The index {shown} is neither a URL nor a folder.", hint)


def _other_bytes(source: str, link: Link, sha256: str) -> FetchError:
    return FetchError(
        f"{redact(source)} has other bytes under the name {link.filename}: {link.sha256}, not {sha256}.",
        "PyTorch's own indexes do that. Name a mirror of the Python package index with --index-url.",
    )


def _folder_links(folder: Path) -> list[Link]:
    page = folder / "index.html"
    if page.is_file():
        return _html_links(page.read_bytes(), page.absolute().as_uri())
    return [Link(path.name, path.absolute().as_uri()) for path in sorted(folder.glob("*"))]


def _json_links(page: bytes, url: str) -> list[Link]:
    return _page_links(pypi_simple.ProjectPage.from_json_data(json.loads(page), url))


def _html_links(page: bytes, url: str) -> list[Link]:
    # As in pip, a file is named by its address: a web server's own listing shortens a link's text.
    links = _page_links(pypi_simple.ProjectPage.from_html("", page, url))
    return [link._replace(filename=_filename_in(link.url)) for link in links]


def _filename_in(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def _page_links(page: pypi_simple.ProjectPage) -> list[Link]:
    return [
        Link(file.filename, file.url, _sha256(file), file.size, file.requires_python, file.is_yanked)
        for file in page.packages
    ]


def _sha256(file: pypi_simple.DistributionPackage) -> str | None:
    digest = file.digests.get("sha256", "").lower()
    return digest if re.fullmatch("[0-9a-f]{64}", digest) else None

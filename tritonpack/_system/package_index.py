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
    return Path(url2pathname(urlsplit(url).path) if url.startswith("file:") else url).expanduser()


class PackageIndex:
    """Finds files. `index_url`, if given, is the only place asked. Otherwise pip's mirrors are asked too."""

    def __init__(self, http: Http, config: PipConfig, index_url: str | None) -> None:
        self._http = http
        self._main = index_url or config.text("index-url") or pypi_simple.PYPI_SIMPLE_ENDPOINT
        self._indexes = [self._main] if index_url else [self._main, *config.words("extra-index-url")]
        if config.flag("no-index") and not index_url:
            self._indexes = []
        self._link_pages = [] if index_url else config.words("find-links")
        self._pages: dict[str, list[Link]] = {}
        self._lock = threading.Lock()
        if (folder := local_path(self._main)) is not None and not folder.is_dir() and self._indexes:
            shown = redact(self._main).rpartition("@")[2]
            raise UsageError(f"The index {shown} is neither a URL nor a folder.", "Start it with https://.")

    def files(self, project: str) -> list[Link]:
        """List a project's files on the main index alone: a pin must not depend on who else uses the name."""
        links = self._project_page(self._main, project)
        if not links:
            raise FetchError(f"{redact(self._main)} has no project {project}.", "Check the name and --index-url.")
        return links

    def locations(self, project: str, filename: str, sha256: str) -> Iterator[str | FetchError]:
        """Each place that offers this very file, or the reason that it could not be asked or will not do."""
        for source in (*self._link_pages, *self._indexes):
            try:
                links = self._project_page(source, project) if source in self._indexes else self.links(source)
            except FetchError as error:
                yield error
                continue
            for link in (link for link in links if link.filename == filename):
                if link.sha256 in (None, sha256):
                    yield link.url
                else:
                    yield FetchError(
                        f"{redact(source)} has other bytes under the name {filename}: {link.sha256}, not {sha256}.",
                        "PyTorch's own indexes do that. Name a mirror of the Python package index with --index-url.",
                    )

    def _project_page(self, index: str, project: str) -> list[Link]:
        return self.links(f"{index.rstrip('/')}/{canonicalize_name(project)}/")

    def links(self, url: str) -> list[Link]:
        """The files that a page or a folder offers; none if it is not there."""
        with self._lock:
            if url not in self._pages:
                folder = local_path(url)
                self._pages[url] = _folder_links(folder) if folder else self._http.retrying(url, lambda: self._get(url))
            return self._pages[url]

    def _get(self, url: str) -> list[Link]:
        headers = {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}
        with self._http.session.get(url, headers=headers, stream=True) as response:
            if response.status_code == 404:
                return []
            response.raise_for_status()
            page = b"".join(self._http.body(response, MAX_PAGE_BYTES))
        try:
            if "json" in response.headers.get("Content-Type", ""):
                return _page_links(pypi_simple.ProjectPage.from_json_data(json.loads(page), response.url))
            return _html_links(page, response.url)
        except (ValueError, RecursionError, pypi_simple.UnsupportedRepoVersionError):
            raise FetchError(
                f"{redact(url)} is not a package index page.", "An index URL usually ends in /simple/."
            ) from None


def _folder_links(folder: Path) -> list[Link]:
    page = folder / "index.html"
    if page.is_file():
        return _html_links(page.read_bytes(), page.absolute().as_uri())
    return [Link(path.name, path.absolute().as_uri()) for path in sorted(folder.glob("*"))]


def _html_links(page: bytes, url: str) -> list[Link]:
    """The links of a page, named by their addresses as pip names them: a web server's own listing shortens the text."""
    links = _page_links(pypi_simple.ProjectPage.from_html("", page, url))
    return [link._replace(filename=unquote(urlsplit(link.url).path).rpartition("/")[2]) for link in links]


def _page_links(page: pypi_simple.ProjectPage) -> list[Link]:
    return [
        Link(file.filename, file.url, _sha256(file), file.size, file.requires_python, file.is_yanked)
        for file in page.packages
    ]


def _sha256(file: pypi_simple.DistributionPackage) -> str | None:
    digest = file.digests.get("sha256", "").lower()
    return digest if re.fullmatch("[0-9a-f]{64}", digest) else None

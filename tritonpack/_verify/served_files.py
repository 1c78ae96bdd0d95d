"""Whether pip would find a site's wheels. pip reads the pages and metadata, never the listing."""

from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urljoin

from .._catalog.fetch import Fetcher
from .._catalog.site_listing import Published
from .._errors import FetchError
from .._system.folders import sha256_file
from .._system.package_index import Link, local_path


def page_problems(base: str, wheels: Sequence[Published], fetcher: Fetcher) -> Iterator[str]:
    """The problems that keep pip from seeing these wheels as listed. `base` is the site's URL, with a slash."""
    for wheel in wheels:
        try:
            yield from _problems(base, wheel, fetcher)
        except FetchError as error:
            yield error.message.rstrip(".")


def _problems(base: str, wheel: Published, fetcher: Fetcher) -> Iterator[str]:
    page = f"the page {wheel.folder}/"
    address = wheel.address(base)
    is_yanked = wheel.yanked is not None
    link = _link_to(base, wheel, fetcher)
    if link is None:
        yield f"{page} does not link to {wheel.filename} with its hash"
        return
    if is_yanked and not link.yanked:
        yield f"{page} still offers {wheel.filename}, which is yanked"
    if link.yanked and not is_yanked:
        yield f"{page} marks {wheel.filename} as yanked, and the listing does not"
    if wheel.metadata_sha256 and wheel.metadata_sha256 != _served_sha256(f"{address}.metadata", fetcher):
        yield f"{wheel.filename}.metadata is absent, or has another hash"
    # No other check reads a yanked wheel, and those who pinned it must still get it.
    if is_yanked and wheel.sha256 != _served_sha256(address, fetcher):
        yield f"the yanked {wheel.filename} is absent, or has another hash"


def _link_to(base: str, wheel: Published, fetcher: Fetcher) -> Link | None:
    address = unquote(wheel.address(base))
    for link in fetcher.index.links(urljoin(base, f"{wheel.folder}/")):
        if unquote(link.url) == address and link.sha256 == wheel.sha256:
            return link
    return None


def _served_sha256(url: str, fetcher: Fetcher) -> str | None:
    path = local_path(url)
    if path is None:
        filename = unquote(url).rpartition("/")[2]
        return fetcher.discover(url, filename, "").sha256
    if not path.is_file():
        return None
    return sha256_file(path)

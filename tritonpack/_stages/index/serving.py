"""Whether pip would find a site's wheels. It reads the pages and metadata, never the listing."""

from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urljoin

from ..._errors import FetchError
from ..._system.hashing import sha256_file
from ..._system.package_index import local_path
from ..fetch import Fetcher
from .listing import Published


def unserved(base: str, wheels: Sequence[Published], fetcher: Fetcher) -> Iterator[str]:
    """What would keep pip from installing these wheels. `base` is the site's URL, with a slash."""
    for wheel in wheels:
        try:
            if not _is_linked(base, wheel, fetcher):
                yield f"the page {wheel.folder}/ does not link to {wheel.filename} with its hash"
            elif wheel.metadata_sha256 and wheel.metadata_sha256 != _metadata_sha256(base, wheel, fetcher):
                yield f"{wheel.filename}.metadata is absent, or has another hash"
        except FetchError as error:
            yield error.message.rstrip(".")


def _is_linked(base: str, wheel: Published, fetcher: Fetcher) -> bool:
    page = urljoin(base, f"{wheel.folder}/")
    links = {(unquote(link.url), link.sha256) for link in fetcher.index.links(page)}
    return (unquote(wheel.address(base)), wheel.sha256) in links


def _metadata_sha256(base: str, wheel: Published, fetcher: Fetcher) -> str | None:
    """The hash of the metadata file that the site serves for a wheel."""
    url = f"{wheel.address(base)}.metadata"
    path = local_path(url)
    if path is None:
        return fetcher.discover(url, f"{wheel.filename}.metadata", "")[0]
    if not path.is_file():
        return None
    return sha256_file(path)

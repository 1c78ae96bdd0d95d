"""Whether pip would find a site's wheels: it reads the pages and the metadata files, never the listing."""

from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urljoin

from ..._errors import FetchError
from ..._system.hashing import sha256_file
from ..._system.package_index import local_path
from ..fetch import Fetcher
from .listing import Published


def unserved(base: str, wheels: Sequence[Published], fetcher: Fetcher) -> Iterator[str]:
    """What would keep pip from installing these wheels of the site at `base`, a URL that ends in a slash."""
    for wheel in wheels:
        page, address = urljoin(base, f"{wheel.folder}/"), wheel.address(base)
        try:
            links = {(unquote(link.url), link.sha256) for link in fetcher.index.links(page)}
            if (unquote(address), wheel.sha256) not in links:
                yield f"the page {wheel.folder}/ does not link to {wheel.filename} with its hash"
            elif wheel.metadata_sha256 and wheel.metadata_sha256 != _metadata_sha256(address, wheel, fetcher):
                yield f"{wheel.filename}.metadata is absent, or has another hash"
        except FetchError as error:
            yield error.message.rstrip(".")


def _metadata_sha256(address: str, wheel: Published, fetcher: Fetcher) -> str | None:
    if path := local_path(f"{address}.metadata"):
        return sha256_file(path) if path.is_file() else None
    return fetcher.discover(f"{address}.metadata", f"{wheel.filename}.metadata", "")[0]

"""Changing a site so that a reader never meets a page that links to a missing or partial file."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from ..._errors import UsageError
from ..._model.catalog import Catalog
from ..._model.documents import dump_json, load
from ..._system.folders import private_folder
from ..._system.hashing import sha256_file
from .listing import LISTING_FILE, SiteListing, changed_bytes
from .pages import pages

_MAX_LISTING_BYTES = 200_000_000


def read_listing(site: Path) -> SiteListing:
    """The listing of a site that tritonpack made, or an empty one for a new site."""
    if (site / LISTING_FILE).is_file():
        return load(site / LISTING_FILE, SiteListing, _MAX_LISTING_BYTES)
    if (site / "index.html").exists():
        raise UsageError(
            f"{site} has an index.html but no {LISTING_FILE}, so it is not a site that tritonpack made.",
            "Restore that file, or choose another folder with --out.",
        )
    return SiteListing(schema=1)


def write_site(site: Path, listing: SiteListing, wheels: Mapping[str, tuple[Path, bytes]], catalog: Catalog) -> None:
    """Bring a site up to its listing.

    `wheels` gives the file and METADATA of each new name. The caller holds the site's lock.

    Everything is first written in full beside the site, so an error changes nothing. Then it is renamed
    into place: files, the listing, pages. The next run completes one that was killed among the renames.
    """
    with private_folder(site) as staging:
        moves: dict[Path, Path] = {}

        def stage(path: str) -> Path:
            moves[site / path] = staging / str(len(moves))
            return moves[site / path]

        for wheel in (wheel for wheel in listing.wheels if wheel.url is None and wheel.filename in wheels):
            (file, metadata), path = wheels[wheel.filename], f"{wheel.folder}/{wheel.filename}"
            copy = site / path if (site / path).exists() else shutil.copyfile(file, stage(path))
            if sha256_file(copy) != wheel.sha256:
                raise changed_bytes([wheel.filename])
            stage(f"{path}.metadata").write_bytes(metadata)
        stage(LISTING_FILE).write_bytes(dump_json(listing))
        for path, content in pages(listing, catalog):
            stage(path).write_bytes(content)
        for final, staged in moves.items():
            final.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(final)
    for file in site.glob("cu*/*/*.whl*"):
        if file.name.removesuffix(".metadata") in listing.retired:
            file.unlink()

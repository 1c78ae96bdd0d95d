"""Changing a site so that a reader never meets a page that links to a missing or partial file."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from ..._catalog.catalog import Catalog
from ..._catalog.documents import dump_json
from ..._catalog.site_listing import LISTING_FILE, Published, SiteListing, changed_bytes, read_listing
from ..._errors import UsageError
from ..._system.folders import private_folder
from ..._system.hashing import sha256_file
from .pages import pages


def write_site(site: Path, listing: SiteListing, wheels: Mapping[str, tuple[Path, bytes]], catalog: Catalog) -> None:
    """Bring a site up to its listing.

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
            _require_own_page(site, path, before)
            staging.file_for(path).write_bytes(content)
        staging.move_into_place()
    _delete_removed(site, before, listing)


def _require_own_page(site: Path, page: str, before: SiteListing) -> None:
    """Refuse to replace a file in a folder where the site has never had a wheel."""
    folder = page.rpartition("/")[0]
    if not folder or not (site / page).exists():
        return
    paths = [*before.removed, *(wheel.path for wheel in before.wheels)]
    # Schema 1 did not record the folders that it had emptied.
    if not before.removed_names and not any(path.startswith(f"{folder}/") for path in paths):
        raise UsageError(
            f"{site / page} is not one of this site's pages, and would be replaced.",
            "Move it away, or choose another folder with --out.",
        )


def _delete_removed(site: Path, before: SiteListing, after: SiteListing) -> None:
    """Delete the wheels that have just left the listing, and those that a killed run left behind."""
    held = {wheel.path for wheel in before.wheels if wheel.url is None}
    for path, sha256 in after.removed.items():
        file = site / path
        if path in held or (file.is_file() and sha256_file(file) == sha256):
            Path(f"{file}.metadata").unlink(missing_ok=True)
            file.unlink(missing_ok=True)


def missing_wheels(site: Path, listing: SiteListing) -> list[Published]:
    """The wheels that a site links to in its own folder, and that are not there."""
    return [wheel for wheel in listing.wheels if wheel.url is None and not (site / wheel.path).is_file()]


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


def _stage_wheel(staging: _Staging, wheel: Published, file: Path, metadata: bytes) -> None:
    path = wheel.path
    copy = staging.site / path
    if not copy.exists():
        copy = shutil.copyfile(file, staging.file_for(path))
    if sha256_file(copy) != wheel.sha256:
        raise changed_bytes([wheel])
    staging.file_for(f"{path}.metadata").write_bytes(metadata)

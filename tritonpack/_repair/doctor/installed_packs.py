"""The packs that are installed in an environment, read and not run."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..._catalog.pack_record import (
    FOLDER_PREFIX,
    MAKE_IT_AGAIN,
    MAX_RECORD_BYTES,
    RECORD_FILE,
    PackRecord,
    parse_pack_record,
)
from ..._errors import BadWheelError
from ..._wheels.installed import Distribution, installed_into


class FoundPack(NamedTuple):
    """A pack's folder, and the distribution that installed it. With no `record`, `error` says why."""

    folder: Path
    owner: Distribution | None
    record: PackRecord | None
    error: BadWheelError | None

    def __str__(self) -> str:
        if self.owner is not None:
            return str(self.owner)
        return self.folder.name


def find_packs(search_path: Iterable[Path]) -> list[FoundPack]:
    """Each pack on a search path, even one that has lost its folder or its `.pth` file."""
    folders: dict[str, Path] = {}
    for site in search_path:
        for path in sorted(site.glob(f"{FOLDER_PREFIX}*")):
            folders.setdefault(path.stem, site / path.stem)
    packs = map(_read, folders.values())
    # An installer may leave a folder with nothing but bytecode in it.
    return [pack for pack in packs if pack.owner is not None or pack.record is not None]


def _read(folder: Path) -> FoundPack:
    owner = next(installed_into(folder.parent, folder.name), None)
    try:
        with (folder / RECORD_FILE).open("rb") as file:
            record = parse_pack_record(file.read(MAX_RECORD_BYTES))
    except OSError as error:
        unreadable = BadWheelError(f"{RECORD_FILE} cannot be read: {error.strerror}", MAKE_IT_AGAIN)
        return FoundPack(folder, owner, None, unreadable)
    except BadWheelError as error:
        return FoundPack(folder, owner, None, error)
    return FoundPack(folder, owner, record, None)

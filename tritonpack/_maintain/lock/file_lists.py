"""Pinning the files inside a release's wheels, of which little more than RECORD is fetched."""

import hashlib
import zipfile
import zlib
from collections.abc import Collection, Sequence
from typing import IO

from ..._catalog.catalog import CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.file_list import FileList, Hashes, listed_path, short_hash
from ..._catalog.manifest import Artifact
from ..._errors import BadWheelError
from ..._system import parallel
from ..._wheels.dist_info import MAX_METADATA_BYTES, Row, dist_info_folders, hex_digest, parse_record

_PARALLEL_READS = 4


def lock_file_list(entry: CatalogEntry, wheels: Sequence[Artifact], fetcher: Fetcher) -> FileList:
    """List the files of a recipe's published wheels."""
    misrecorded = {f"triton/{path}" for path in entry.recipe.misrecorded}

    def read_hashes(file: IO[bytes]) -> Hashes:
        return _read_hashes(file, misrecorded)

    def files_of(wheel: Artifact) -> Hashes:
        try:
            return fetcher.look_into(wheel, entry.path.parent, read_hashes)
        except (zipfile.BadZipFile, zlib.error, BadWheelError) as error:
            message = f"Cannot list the files of {wheel.filename}: {error}."
            raise BadWheelError(message, f"Check `release` in {entry.path}.") from None

    found = parallel.run_all(files_of, wheels, _PARALLEL_READS)
    return FileList.of({wheel.sha256: files for wheel, files in zip(wheels, found, strict=True)})


def _read_hashes(file: IO[bytes], misrecorded: Collection[str]) -> Hashes:
    """Each file's hash from RECORD, or from its bytes where RECORD has none or a wrong one."""
    hashes = {}
    with zipfile.ZipFile(file) as archive:
        recorded = _recorded_hashes(archive)
        for member in archive.infolist():
            path = listed_path(member.filename)
            if path is None or member.is_dir():
                continue
            sha256 = recorded.get(member.filename)
            if sha256 is None or path in misrecorded:
                sha256 = _hash_member(archive, member)
            hashes[path] = short_hash(sha256)
    return hashes


def _recorded_hashes(archive: zipfile.ZipFile) -> dict[str, str | None]:
    names = archive.namelist()
    rows: dict[str, Row] = {}
    for folder in dist_info_folders(names):
        if f"{folder}/RECORD" in names:
            with archive.open(f"{folder}/RECORD") as record:
                rows |= parse_record(record.read(MAX_METADATA_BYTES))
    return {name: hex_digest(row.digest) for name, row in rows.items()}


def _hash_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    with archive.open(member) as content:
        assert isinstance(content, zipfile.ZipExtFile)
        return hashlib.file_digest(content, "sha256").hexdigest()

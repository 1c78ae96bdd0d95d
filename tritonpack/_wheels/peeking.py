"""Reading a wheel's METADATA and nothing else, from any file that can seek."""

import io
import os
import zipfile
import zlib
from typing import IO

from .._errors import BadWheelError
from .._text import shorten, size_text
from .dist_info import MAX_METADATA_BYTES, MetadataFields, only_dist_info_folder
from .zip_reader import MAX_DIRECTORY_BYTES, ZIPFILE_ERRORS, is_readable


class _BoundedReads(io.RawIOBase):
    """Refuses a huge read: zipfile loads a directory at once, however large it claims to be."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int = -1, /) -> bytes:
        if size > MAX_DIRECTORY_BYTES:
            raise BadWheelError(f"its list of members is over {size_text(MAX_DIRECTORY_BYTES)}")
        return self._file.read(size)


def read_metadata(file: IO[bytes]) -> MetadataFields:
    """Read METADATA alone from any file that can seek, or raise BadWheelError."""
    try:
        with zipfile.ZipFile(_BoundedReads(file)) as archive:
            member = _metadata_member(archive)
            with archive.open(member) as content:
                # With no size, zipfile would inflate all that is there, whatever was declared.
                return MetadataFields(content.read(member.file_size))
    except (*ZIPFILE_ERRORS, EOFError, zlib.error) as error:
        raise BadWheelError(f"it is not a ZIP archive, or is damaged ({shorten(str(error), 100)})") from None


def _metadata_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = archive.namelist()
    name = f"{only_dist_info_folder(names)}/METADATA"
    if name not in names:
        raise BadWheelError("it has no METADATA")
    member = archive.getinfo(name)
    if not is_readable(member):
        raise BadWheelError("its METADATA is encrypted, or neither stored nor deflated")
    if max(member.file_size, member.compress_size) > MAX_METADATA_BYTES:
        raise BadWheelError(f"its METADATA is over {size_text(MAX_METADATA_BYTES)}")
    return member

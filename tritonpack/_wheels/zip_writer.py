"""A deterministic ZIP writer that can copy a member without recompressing it, which zipfile cannot."""

import struct
import time
import zipfile
from collections.abc import Callable, Iterable
from typing import BinaryIO, NamedTuple, cast

from isal import isal_zlib

from .zip_reader import LOCAL_HEADER, UTF8_NAME, ZIP64_MARK, Member, ZipReader

# The first and last seconds that a ZIP date can hold.
EARLIEST_EPOCH, LATEST_EPOCH = 315532800, 4354819198
_UNIX = 3 << 8
_DIRECTORY_ENTRY = struct.Struct("<4sHHHHHHIIIHHHHHII")
DEFLATE_LEVEL = 9


class Content(NamedTuple):
    """A member's bytes as they will be stored."""

    method: int
    crc: int
    size: int
    stored_size: int
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def copied(cls, archive: ZipReader, member: Member) -> "Content":
        """Another archive's member, as it is stored there."""
        return cls(
            member.compress_type, member.CRC, member.file_size, member.compress_size, lambda: archive.raw_chunks(member)
        )

    @classmethod
    def stored(cls, data: bytes) -> "Content":
        """Bytes left uncompressed, so that they depend on no compressor's version."""
        return cls(zipfile.ZIP_STORED, isal_zlib.crc32(data), len(data), len(data), lambda: [data])

    @classmethod
    def deflated(cls, data: bytes | memoryview, level: int = DEFLATE_LEVEL) -> "Content":
        """Bytes compressed by libdeflate."""
        import deflate

        packed = cast(bytes, deflate.deflate_compress(data, level))  # A bytearray, which is too large to copy.
        return cls(zipfile.ZIP_DEFLATED, isal_zlib.crc32(data), len(data), len(packed), lambda: [packed])


class ZipWriter:
    """Writes members in the order given, all dated `epoch`."""

    def __init__(self, file: BinaryIO, epoch: int = EARLIEST_EPOCH) -> None:
        self._file = file
        self._offset = 0
        self._directory: list[bytes] = []
        year, month, day, hour, minute, second, *_ = time.gmtime(min(max(epoch, EARLIEST_EPOCH), LATEST_EPOCH))
        self._moment = (hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day)

    def add(self, name: str, content: Content, executable: bool = False) -> None:
        """Write one member."""
        encoded, offset = name.encode(), self._offset
        sizes = (content.stored_size, content.size)
        wide_values = [content.size, content.stored_size] if max(sizes) >= ZIP64_MARK else []
        if wide_values:
            sizes = (ZIP64_MARK, ZIP64_MARK)
        version = 45 if wide_values or offset >= ZIP64_MARK else 20
        flags = 0 if name.isascii() else UTF8_NAME
        shared = (version, flags, content.method, *self._moment, content.crc, *sizes, len(encoded))

        extra = _zip64_extra(wide_values)
        self._write(LOCAL_HEADER.pack(b"PK\x03\x04", *shared, len(extra)) + encoded + extra)
        for chunk in content.chunks():
            self._write(chunk)

        if offset >= ZIP64_MARK:
            extra = _zip64_extra([*wide_values, offset])
        mode = 0o100755 if executable else 0o100644
        place = (len(extra), 0, 0, 0, mode << 16, min(offset, ZIP64_MARK))
        self._directory.append(_DIRECTORY_ENTRY.pack(b"PK\x01\x02", _UNIX | version, *shared, *place) + encoded + extra)

    def finish(self) -> None:
        """Write the directory, which ends the archive."""
        start, count = self._offset, len(self._directory)
        self._write(b"".join(self._directory))
        end = self._offset
        size = end - start
        if count >= 0xFFFF or max(start, size) >= ZIP64_MARK:
            self._write(struct.pack("<4sQHHIIQQQQ", b"PK\x06\x06", 44, 45, 45, 0, 0, count, count, size, start))
            self._write(struct.pack("<4sIQI", b"PK\x06\x07", 0, end, 1))
        count, size, start = min(count, 0xFFFF), min(size, ZIP64_MARK), min(start, ZIP64_MARK)
        self._write(struct.pack("<4sHHHHIIH", b"PK\x05\x06", 0, 0, count, count, size, start, 0))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._offset += len(data)


def _zip64_extra(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""

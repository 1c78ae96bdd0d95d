"""A deterministic ZIP writer. Unlike zipfile, it can copy a member without recompressing it."""

import struct
import time
import zipfile
from collections.abc import Callable, Iterable
from typing import BinaryIO, NamedTuple, cast

import deflate
from isal import isal_zlib

from .zip_reader import LOCAL_HEADER, UTF8_NAME, ZIP64_MARK, Member, ZipReader

# The first and last seconds that a ZIP date can hold.
EARLIEST_EPOCH = 315532800
LATEST_EPOCH = 4354819198
DEFLATE_LEVEL = 9

_MADE_ON_UNIX = 3 << 8
_PLAIN_VERSION = 20
_ZIP64_VERSION = 45
_ZIP64_COUNT_MARK = 0xFFFF
# In these, `x` stands for what is always zero: disk numbers, comments' lengths, and a text flag.
_DIRECTORY_ENTRY = struct.Struct("<4sHHHHHHIIIHH6xII")
_ZIP64_END_RECORD = struct.Struct("<4sQHH8xQQQQ")
_ZIP64_LOCATOR = struct.Struct("<4s4xQI")
_END_RECORD = struct.Struct("<4s4xHHII2x")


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
            method=member.compress_type,
            crc=member.CRC,
            size=member.file_size,
            stored_size=member.compress_size,
            chunks=lambda: archive.raw_chunks(member),
        )

    @classmethod
    def stored(cls, data: bytes) -> "Content":
        """Bytes left uncompressed, so that they depend on no compressor's version."""
        return cls(zipfile.ZIP_STORED, isal_zlib.crc32(data), len(data), len(data), lambda: [data])

    @classmethod
    def deflated(cls, data: bytes | memoryview, level: int = DEFLATE_LEVEL) -> "Content":
        """Bytes compressed by libdeflate."""
        # This is a bytearray, which is too large to copy.
        packed = cast(bytes, deflate.deflate_compress(data, level))
        crc = isal_zlib.crc32(data)
        return cls(zipfile.ZIP_DEFLATED, crc, len(data), len(packed), lambda: [packed])


class _HeaderFields(NamedTuple):
    """What a member's own header and its entry in the directory both say, in their order."""

    version: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    stored_size: int
    size: int
    name_length: int


class ZipWriter:
    """Writes members in the order given, all dated `epoch`."""

    def __init__(self, file: BinaryIO, epoch: int = EARLIEST_EPOCH) -> None:
        self._file = file
        self._offset = 0
        self._directory: list[bytes] = []
        moment = time.gmtime(min(max(epoch, EARLIEST_EPOCH), LATEST_EPOCH))
        self._time = moment.tm_hour << 11 | moment.tm_min << 5 | moment.tm_sec // 2
        self._date = (moment.tm_year - 1980) << 9 | moment.tm_mon << 5 | moment.tm_mday

    def add(self, name: str, content: Content, executable: bool = False) -> None:
        """Write one member."""
        encoded_name = name.encode()
        offset = self._offset
        fields = self._header_fields(encoded_name, content)
        # Values that do not fit in 32 bits go in an extra field.
        wide_values = []
        if max(content.size, content.stored_size) >= ZIP64_MARK:
            wide_values = [content.size, content.stored_size]
            fields = fields._replace(stored_size=ZIP64_MARK, size=ZIP64_MARK)
        if wide_values or offset >= ZIP64_MARK:
            fields = fields._replace(version=_ZIP64_VERSION)

        extra = _zip64_extra(wide_values)
        self._write(LOCAL_HEADER.pack(b"PK\x03\x04", *fields, len(extra)) + encoded_name + extra)
        for chunk in content.chunks():
            self._write(chunk)

        if offset >= ZIP64_MARK:
            extra = _zip64_extra([*wide_values, offset])
        mode = 0o100755 if executable else 0o100644
        made_by = _MADE_ON_UNIX | fields.version
        entry = _DIRECTORY_ENTRY.pack(
            b"PK\x01\x02",
            made_by,
            *fields,
            len(extra),
            mode << 16,
            min(offset, ZIP64_MARK),
        )
        self._directory.append(entry + encoded_name + extra)

    def _header_fields(self, name: bytes, content: Content) -> _HeaderFields:
        return _HeaderFields(
            version=_PLAIN_VERSION,
            flags=0 if name.isascii() else UTF8_NAME,
            method=content.method,
            time=self._time,
            date=self._date,
            crc=content.crc,
            stored_size=content.stored_size,
            size=content.size,
            name_length=len(name),
        )

    def finish(self) -> None:
        """Write the directory, which ends the archive."""
        start = self._offset
        self._write(b"".join(self._directory))
        size = self._offset - start
        count = len(self._directory)
        if count >= _ZIP64_COUNT_MARK or max(start, size) >= ZIP64_MARK:
            self._write_zip64_end(count, size, start)
        count = min(count, _ZIP64_COUNT_MARK)
        size = min(size, ZIP64_MARK)
        start = min(start, ZIP64_MARK)
        self._write(_END_RECORD.pack(b"PK\x05\x06", count, count, size, start))

    def _write_zip64_end(self, count: int, size: int, start: int) -> None:
        offset = self._offset
        length = _ZIP64_END_RECORD.size - 12  # The length counts neither the signature nor itself.
        versions = (_ZIP64_VERSION, _ZIP64_VERSION)  # Made by, and needed to read.
        record = _ZIP64_END_RECORD.pack(b"PK\x06\x06", length, *versions, count, count, size, start)
        disk_count = 1
        self._write(record + _ZIP64_LOCATOR.pack(b"PK\x06\x07", offset, disk_count))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._offset += len(data)


def _zip64_extra(values: list[int]) -> bytes:
    """The extra field that holds 64-bit values, or nothing if there are none."""
    if not values:
        return b""
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values)

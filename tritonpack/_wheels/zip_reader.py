"""Reading ZIP members as streams, compressed or not, from many threads and in bounded memory."""

import io
import os
import stat
import struct
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from isal import igzip_lib, isal_zlib

from .._errors import BadWheelError
from .._text import size_text

CHUNK = 1 << 18  # Larger pieces go back to the system when freed, and each then costs its page faults anew.
MAX_DIRECTORY_BYTES = 16 << 20
ZIP64_MARK = 0xFFFFFFFF
LOCAL_HEADER = struct.Struct("<4sHHHHHIIIHH")

# A member's flags.
IS_ENCRYPTED = 0x1
HAS_DESCRIPTOR = 0x8
UTF8_NAME = 0x800

# What zipfile raises for one damaged directory or another.
ZIPFILE_ERRORS = (
    zipfile.BadZipFile,
    ValueError,
    NotImplementedError,
    OSError,
    struct.error,
    OverflowError,
)

Member = zipfile.ZipInfo


class DamagedZipError(BadWheelError):
    """The archive, or one of its members, cannot be read."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Download or build the file again.")


class DirectoryTooLargeError(DamagedZipError):
    """The list of members is past its limit."""


class LocalHeader(NamedTuple):
    """Where a member's bytes start, and whether its own header agrees with the directory."""

    data_offset: int
    agrees: bool


class _BoundedFile(io.FileIO):
    """Refuses a huge read: zipfile loads a directory at once, however large it claims to be."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            limit = size_text(MAX_DIRECTORY_BYTES)
            raise DirectoryTooLargeError(f"its list of members is over {limit}")
        return super().read(size)


class ZipReader:
    """An open archive. `members` is every entry, and `files` those that are not folders."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = _BoundedFile(path)
        self._seeking = threading.Lock()
        self.size = os.fstat(self._file.fileno()).st_size
        try:
            with zipfile.ZipFile(self._file) as archive:
                self.members = archive.infolist()
                self.directory_offset = archive.start_dir
        except ZIPFILE_ERRORS as error:
            reason = self._why_unreadable(error)
            self._file.close()
            raise DamagedZipError(reason) from None
        except BaseException:
            self._file.close()
            raise
        self.files = {member.filename: member for member in self.members if not member.filename.endswith("/")}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._file.close()

    def _why_unreadable(self, error: Exception) -> str:
        head = self.bytes_at(0, 512).lstrip().lower()
        if self.size == 0:
            return "the file is empty"
        if head.startswith(b"pk\x03\x04"):
            return f"the ZIP is cut short or damaged, as after an interrupted download ({error})"
        if b"<html" in head or b"<!doctype" in head or head.startswith(b"<?xml"):
            return "the file is a web page, probably a server's error page"
        return "the file is not a ZIP archive"

    def bytes_at(self, offset: int, count: int) -> bytes:
        """Read from the archive itself; past its ends there is nothing."""
        if not 0 <= offset < self.size:
            return b""
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), count, offset)
        with self._seeking:  # Windows has no read that leaves the file's position alone.
            self._file.seek(offset)
            return os.read(self._file.fileno(), count)

    def local_header(self, member: Member) -> LocalHeader:
        """Read the header in front of a member."""
        header = self.bytes_at(member.header_offset, LOCAL_HEADER.size)
        if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise DamagedZipError(f"{member.filename} is not where the ZIP's directory says")
        fields = LOCAL_HEADER.unpack(header)
        _, _, flags, method, _, _, crc, stored, size, name_length, extra_length = fields
        start = member.header_offset + LOCAL_HEADER.size
        rest = self.bytes_at(start, name_length + extra_length)
        encoding = "utf-8" if flags & UTF8_NAME else "cp437"
        name = rest[:name_length].decode(encoding, "replace")
        if ZIP64_MARK in (size, stored):
            size, stored = _zip64_sizes(rest[name_length:], size, stored)

        is_same_member = name == member.orig_filename and method == member.compress_type
        sizes_agree = (crc, stored, size) == (member.CRC, member.compress_size, member.file_size)
        sizes_follow_data = bool(flags & member.flag_bits & HAS_DESCRIPTOR)
        agrees = is_same_member and (sizes_agree or sizes_follow_data)
        return LocalHeader(start + name_length + extra_length, agrees)

    def raw_chunks(self, member: Member, chunk: int = CHUNK) -> Iterator[bytes]:
        """The member's bytes as they are stored."""
        offset = self.local_header(member).data_offset
        left = member.compress_size
        while left:
            data = self.bytes_at(offset, min(left, chunk))
            if not data:
                raise DamagedZipError(f"{member.filename} runs past the end of the file")
            offset += len(data)
            left -= len(data)
            yield data

    def chunks(self, member: Member) -> Iterator[bytes]:
        """The member's content, never more than it declares. Its CRC is checked at the end."""
        crc = 0
        size = 0
        for data in self._unchecked_chunks(member):
            size += len(data)
            if size > member.file_size:
                raise DamagedZipError(f"{member.filename} holds more than the {member.file_size} bytes it declares")
            crc = isal_zlib.crc32(data, crc)
            yield data
        if size != member.file_size or crc != member.CRC:
            raise DamagedZipError(f"{member.filename} does not match its CRC")

    def member(self, name: str) -> Member:
        """The member of this name, which must be there."""
        if name not in self.files:
            raise DamagedZipError(f"{name} is missing")
        return self.files[name]

    def read(self, name: str, limit: int) -> bytes:
        """The whole content of a member of at most `limit` bytes."""
        member = self.member(name)
        if member.file_size > limit:
            raise DamagedZipError(f"{name} is over the limit of {size_text(limit)}")
        return b"".join(self.chunks(member))

    def _unchecked_chunks(self, member: Member) -> Iterator[bytes]:
        if not is_readable(member):
            raise DamagedZipError(f"{member.filename} is encrypted, or neither stored nor deflated")
        if member.compress_type == zipfile.ZIP_STORED:
            return self.raw_chunks(member)
        return self._inflated_chunks(member)

    def _inflated_chunks(self, member: Member) -> Iterator[bytes]:
        inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
        try:
            for data in self.raw_chunks(member, CHUNK // 4):
                yield inflater.decompress(data, CHUNK)
                while not (inflater.needs_input or inflater.eof):
                    yield inflater.decompress(b"", CHUNK)
            # The inflater may still hold output after it has taken the last of its input.
            while not inflater.eof:
                data = inflater.decompress(b"", CHUNK)
                if not data:
                    break
                yield data
        except (igzip_lib.IsalError, EOFError) as error:  # type: ignore[misc]  # isal's stub is wrong.
            raise DamagedZipError(f"{member.filename} cannot be inflated ({error})") from None
        if not inflater.eof:
            raise DamagedZipError(f"{member.filename} is cut short")


def _zip64_sizes(extra: bytes, size: int, stored: int) -> tuple[int, int]:
    """The unpacked and stored sizes in a header's ZIP64 field; the given ones if it has none."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == 1 and len(extra) >= 20:
            size, stored = struct.unpack_from("<QQ", extra, 4)
            break
        extra = extra[4 + length :]
    return size, stored


def is_readable(member: Member) -> bool:
    """Whether a member is stored or deflated, and not encrypted."""
    if member.flag_bits & IS_ENCRYPTED:
        return False
    return member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def unix_mode(member: Member) -> int:
    """A member's kind of file and its permissions."""
    return member.external_attr >> 16


def has_executable_bit(member: Member) -> bool:
    """Whether a member's permissions let anyone run it."""
    return bool(unix_mode(member) & 0o111)


def installs_executable(member: Member) -> bool:
    """Whether pip makes a member executable: its mode must say "regular file" as well."""
    return stat.S_ISREG(unix_mode(member)) and has_executable_bit(member)

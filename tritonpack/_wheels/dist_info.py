"""The files of a `.dist-info` folder: reading and writing RECORD, METADATA and WHEEL."""

import base64
import csv
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import IO, NamedTuple

from .._errors import BadWheelError
from .._text import shorten, size_text
from .zip_reader import MAX_DIRECTORY_BYTES, ZIPFILE_ERRORS, ZipReader, has_executable_bit, is_readable
from .zip_writer import Content, ZipWriter

MAX_METADATA_BYTES = 16 << 20
SIGNATURES = ("RECORD.jws", "RECORD.p7s")
BUILD_AGAIN = "Build the wheel again."


class Row(NamedTuple):
    """A line of RECORD, less its path."""

    digest: str
    size: str


UNHASHED = Row("", "")


def record_digest(hexdigest: str, algorithm: str = "sha256") -> str:
    """A hash as RECORD writes it."""
    encoded = base64.urlsafe_b64encode(bytes.fromhex(hexdigest)).decode()
    return f"{algorithm}={encoded.rstrip('=')}"


def hex_digest(digest: str) -> str | None:
    """The SHA-256 that a line of RECORD gives, if that is what it gives."""
    found = re.fullmatch(r"sha256=([\w-]{43})=?", digest, re.ASCII)
    if found is None:
        return None
    return base64.urlsafe_b64decode(found.group(1) + "=").hex()


def digest_of(chunks: Iterable[bytes], algorithm: str = "sha256") -> str:
    """Hash a stream for RECORD."""
    hasher = hashlib.new(algorithm)
    for chunk in chunks:
        hasher.update(chunk)
    return record_digest(hasher.hexdigest(), algorithm)


def parse_record(data: bytes) -> dict[str, Row]:
    """Read RECORD."""
    try:
        rows = [row for row in csv.reader(io.StringIO(data.decode(), newline="")) if row]
        return {path: Row(digest, size) for path, digest, size in rows}
    except (ValueError, csv.Error):
        problem = "RECORD is not UTF-8 lines of path, hash and size"
        raise BadWheelError(problem, BUILD_AGAIN) from None


def installed_path(member: str) -> str:
    """Where in site-packages a member goes. `.data/platlib` and `.data/purelib` move to the top."""
    return re.sub(r"^[^/]+\.data/(?:plat|pure)lib/", "", member)


def dist_info_folders(names: Iterable[str]) -> list[str]:
    """The `.dist-info` folders among a wheel's members."""
    top_folders = {name.partition("/")[0] for name in names}
    return sorted(folder for folder in top_folders if folder.endswith(".dist-info"))


def only_dist_info_folder(names: Iterable[str]) -> str:
    """The `.dist-info` folder of a wheel that must have exactly one."""
    folders = dist_info_folders(names)
    if len(folders) != 1:
        raise BadWheelError(f"it has {len(folders)} .dist-info folders, not one", BUILD_AGAIN)
    return folders[0]


class _Field(NamedTuple):
    key: str
    value: str

    def is_named(self, key: str) -> bool:
        return self.key.lower() == key.lower()


class MetadataFields:
    """METADATA or WHEEL, editable without disturbing the fields that are left alone."""

    def __init__(self, data: bytes) -> None:
        text = data.decode("utf-8", "surrogateescape").replace("\r\n", "\n")
        head, _, self.body = text.partition("\n\n")
        self._fields: list[_Field] = []
        # An indented line continues the field above it.
        for entry in re.split(r"\n(?![ \t])", head.strip("\n")):
            if entry:
                key, _, value = entry.partition(":")
                self._fields.append(_Field(key, value.strip()))

    def all(self, key: str) -> list[str]:
        """The value of every `key` field."""
        return [field.value for field in self._fields if field.is_named(key)]

    def get(self, key: str) -> str:
        """The value of the first `key` field, or an empty string."""
        values = self.all(key)
        return values[0] if values else ""

    def set(self, key: str, *values: str) -> None:
        """Replace every `key` field, in the place of the first."""
        before = list(takewhile(lambda field: not field.is_named(key), self._fields))
        new = [_Field(key, value) for value in values]
        after = [field for field in self._fields[len(before) :] if not field.is_named(key)]
        self._fields = before + new + after

    def encode(self) -> bytes:
        """The file's bytes."""
        text = "".join(f"{key}: {value}\n" for key, value in self._fields)
        if self.body:
            text += f"\n{self.body}"
        return text.encode("utf-8", "surrogateescape")


def wheel_inside(archive: ZipReader) -> str | None:
    """The wheel that an archive merely holds, as a CI job's artifact does."""
    if dist_info_folders(archive.files):
        return None
    return next((name for name in archive.files if name.endswith(".whl")), None)


class WheelFile(NamedTuple):
    """A member of a wheel that is being written."""

    content: Content
    digest: str
    executable: bool = False

    @classmethod
    def uncompressed(cls, data: bytes) -> "WheelFile":
        """A small file, left uncompressed."""
        return cls(Content.stored(data), digest_of([data]))

    @classmethod
    def compressed(cls, data: bytes) -> "WheelFile":
        """A file to deflate."""
        return cls(Content.deflated(data), digest_of([data]))


class DistInfo:
    """The metadata of a wheel that is about to be rewritten or compared."""

    def __init__(self, archive: ZipReader) -> None:
        self._archive = archive
        self.folder = only_dist_info_folder(archive.files)

    def has(self, name: str) -> bool:
        """Whether `.dist-info` holds a file."""
        return f"{self.folder}/{name}" in self._archive.files

    def read(self, name: str) -> bytes:
        """Read a file of `.dist-info`."""
        return self._archive.read(f"{self.folder}/{name}", MAX_METADATA_BYTES)

    def headers(self, name: str) -> MetadataFields:
        """Read METADATA or WHEEL."""
        return MetadataFields(self.read(name))

    def _rows(self) -> dict[str, Row]:
        if not self.has("RECORD"):
            return {}
        return parse_record(self.read("RECORD"))

    def require_unaltered(self, member: str, chunks: Iterable[bytes]) -> None:
        """Raise if RECORD gives a SHA-256 for a member, and these bytes have another."""
        digest = self._rows().get(member, UNHASHED).digest
        if digest.startswith("sha256=") and digest_of(chunks) != digest.rstrip("="):
            raise BadWheelError(f"{member} does not match its RECORD", BUILD_AGAIN)

    def unaccounted(self) -> list[str]:
        """Files that were added or removed after RECORD was written."""
        differing = self._rows().keys() ^ self._archive.files.keys()
        return sorted(name for name in differing if not name.endswith(("/", *SIGNATURES)))

    def copies(self) -> dict[str, WheelFile]:
        """Every file but RECORD, to be copied as it is stored.

        Hashes are carried over rather than recomputed, so a member that was altered after its wheel
        was built still fails the RECORD check of the new wheel.
        """
        archive = self._archive
        rows = self._rows()
        left_out = {f"{self.folder}/{name}" for name in ("RECORD", *SIGNATURES)}
        files = {}
        for name, member in archive.files.items():
            if name in left_out:
                continue
            digest = rows.get(name, UNHASHED).digest or digest_of(archive.chunks(member))
            content = Content.copied(archive, member)
            files[name] = WheelFile(content, digest, has_executable_bit(member))
        return files


def contents_digest(hashes: Mapping[str, str]) -> str:
    """One hash for all that a wheel installs outside `.dist-info`, from each member's SHA-256."""
    installed = [name for name in hashes if not name.partition("/")[0].endswith(".dist-info")]
    lines = "".join(f"{hashes[name]} {name}\n" for name in sorted(installed))
    return hashlib.sha256(lines.encode()).hexdigest()


def write_wheel(writer: ZipWriter, files: Mapping[str, WheelFile], dist_info: str) -> None:
    """Write the members and their RECORD: sorted names, `.dist-info` last, RECORD very last."""
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for name in sorted(files, key=lambda name: (name.startswith(f"{dist_info}/"), name)):
        file = files[name]
        writer.add(name, file.content, file.executable)
        rows.writerow((name, file.digest, file.content.size))
    rows.writerow((f"{dist_info}/RECORD", "", ""))
    writer.add(f"{dist_info}/RECORD", Content.stored(record.getvalue().encode()))
    writer.finish()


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

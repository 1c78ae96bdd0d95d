"""The files of a `.dist-info` folder: reading and writing RECORD, METADATA and WHEEL."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._errors import BadWheelError
from .zip_reader import ZipReader
from .zip_writer import Content, ZipWriter

MAX_METADATA_BYTES = 16 << 20
SIGNATURES = ("RECORD.jws", "RECORD.p7s")


class Row(NamedTuple):
    """A line of RECORD, less its path."""

    digest: str
    size: str


def record_digest(hexdigest: str, algorithm: str = "sha256") -> str:
    """A hash as RECORD writes it."""
    return f"{algorithm}=" + base64.urlsafe_b64encode(bytes.fromhex(hexdigest)).decode().rstrip("=")


def hex_digest(digest: str) -> str | None:
    """The SHA-256 that a line of RECORD gives, if that is what it gives."""
    found = re.fullmatch(r"sha256=([\w-]{43})=?", digest, re.ASCII)
    return base64.urlsafe_b64decode(found.group(1) + "=").hex() if found else None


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
        raise BadWheelError("RECORD is not UTF-8 lines of path, hash and size", "Build the wheel again.") from None


def installed_path(member: str) -> str:
    """Where in site-packages a member goes: those under `.data/platlib` and `.data/purelib` move to the top."""
    return re.sub(r"^[^/]+\.data/(?:plat|pure)lib/", "", member)


def dist_info_folders(names: Iterable[str]) -> list[str]:
    """The `.dist-info` folders among a wheel's members."""
    return sorted({top for name in names if (top := name.partition("/")[0]).endswith(".dist-info")})


class MetadataFields:
    """METADATA or WHEEL, editable without disturbing the fields that are left alone."""

    def __init__(self, data: bytes) -> None:
        text = data.decode("utf-8", "surrogateescape").replace("\r\n", "\n")
        head, _, self.body = text.partition("\n\n")
        fields = (field.partition(":") for field in re.split(r"\n(?![ \t])", head.strip("\n")) if field)
        self._fields = [(key, value.strip()) for key, _, value in fields]

    def all(self, key: str) -> list[str]:
        """The value of every `key` field."""
        return [value for name, value in self._fields if name.lower() == key.lower()]

    def get(self, key: str) -> str:
        """The value of the first `key` field, or an empty string."""
        return next(iter(self.all(key)), "")

    def set(self, key: str, *values: str) -> None:
        """Replace every `key` field, in the place of the first."""
        keys = [name.lower() for name, _ in self._fields]
        at = keys.index(key.lower()) if key.lower() in keys else len(keys)
        rest = [field for field in self._fields[at:] if field[0].lower() != key.lower()]
        self._fields = [*self._fields[:at], *((key, value) for value in values), *rest]

    def encode(self) -> bytes:
        """The file's bytes."""
        head = "".join(f"{key}: {value}\n" for key, value in self._fields)
        return (head + (f"\n{self.body}" if self.body else "")).encode("utf-8", "surrogateescape")


def wheel_inside(archive: ZipReader) -> str | None:
    """The wheel that an archive merely holds, as a CI job's artifact does."""
    return None if dist_info_folders(archive.files) else next((n for n in archive.files if n.endswith(".whl")), None)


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
        folders = dist_info_folders(archive.files)
        if len(folders) != 1:
            raise BadWheelError(f"it has {len(folders)} .dist-info folders, not one", "Build the wheel again.")
        self.folder = folders[0]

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
        return parse_record(self.read("RECORD")) if self.has("RECORD") else {}

    def require_unaltered(self, member: str, chunks: Iterable[bytes]) -> None:
        """Raise if RECORD gives a SHA-256 for a member, and these bytes have another."""
        digest = self._rows().get(member, Row("", "")).digest
        if digest.startswith("sha256=") and digest_of(chunks) != digest.rstrip("="):
            raise BadWheelError(f"{member} does not match its RECORD", "Build the wheel again.")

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
        return {
            name: WheelFile(
                Content.copied(archive, member),
                rows.get(name, Row("", "")).digest or digest_of(archive.chunks(member)),
                bool(member.external_attr >> 16 & 0o111),
            )
            for name, member in archive.files.items()
            if name not in left_out
        }


def contents_digest(hashes: Mapping[str, str]) -> str:
    """One hash for everything that a wheel installs outside `.dist-info`, from each member's SHA-256."""
    installed = (name for name in sorted(hashes) if not name.partition("/")[0].endswith(".dist-info"))
    return hashlib.sha256("".join(f"{hashes[name]} {name}\n" for name in installed).encode()).hexdigest()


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

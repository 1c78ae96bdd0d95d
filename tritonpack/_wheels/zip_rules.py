"""What a ZIP's directory alone can show to be wrong. Each rule returns its offenders."""

import re
import zipfile
from collections import Counter
from itertools import accumulate

from .._errors import BadWheelError
from .._text import listing, size_text
from .dist_info import installed_path
from .zip_reader import HAS_DESCRIPTOR, IS_ENCRYPTED, DamagedZipError, ZipReader

MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 16 * 10**9
# The Python Package Index's own limit on uploads.
MAX_EXPANSION, EXPANSION_FREE_BYTES = 50, 64 << 20
_END_RECORD, _END_RECORD_BYTES = b"PK\x05\x06", 22
_DESCRIPTOR_BYTES = (12, 16, 20, 24)
_FORBIDDEN = re.compile(r"[\\\0\n\r]")


def unsafe_path(name: str) -> bool:
    """Whether a name could leave its folder, or could not be created."""
    parts = name.removesuffix("/").split("/")
    return (
        len(name) > 1024
        or not {"", ".", ".."}.isdisjoint(parts)
        or max(map(len, name.encode().split(b"/"))) > 255
        or bool(_FORBIDDEN.search(name))
        or name[1:2] == ":"
    )


def over_limits(archive: ZipReader) -> list[str]:
    """The limits on size and number that the archive is past."""
    unpacked = sum(member.file_size for member in archive.members)
    problems = []
    if len(archive.members) > MAX_MEMBERS:
        problems.append(f"{len(archive.members):,} members (the limit is {MAX_MEMBERS:,})")
    if unpacked > MAX_UNPACKED_BYTES:
        problems.append(f"{size_text(unpacked)} unpacked (the limit is {size_text(MAX_UNPACKED_BYTES)})")
    if unpacked > max(EXPANSION_FREE_BYTES, MAX_EXPANSION * archive.size):
        problems.append(f"{size_text(archive.size)} expanding to {size_text(unpacked)} (over {MAX_EXPANSION} times)")
    return problems


def unsafe_paths(archive: ZipReader) -> list[str]:
    """Members whose names are unsafe."""
    return [repr(member.orig_filename) for member in archive.members if unsafe_path(member.orig_filename)]


def repeated_names(archive: ZipReader) -> list[str]:
    """Names used twice, or for both a file and a folder."""
    counts = Counter(installed_path(member.filename) for member in archive.members)
    parents = {name.rpartition("/")[0] for name in counts if not unsafe_path(name)}
    folders = {folder for parent in parents for folder in accumulate(parent.split("/"), "{}/{}".format)}
    return [name for name, count in counts.items() if name and (count > 1 or name in folders)]


def unreadable_methods(archive: ZipReader) -> list[str]:
    """Members that are encrypted, or neither stored nor deflated."""
    readable = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return [m.filename for m in archive.members if m.compress_type not in readable or m.flag_bits & IS_ENCRYPTED]


def symlinks(archive: ZipReader) -> list[str]:
    """Members that are symbolic links."""
    return [member.filename for member in archive.members if member.external_attr >> 28 == 0o12]


def descriptors(archive: ZipReader) -> list[str]:
    """Members whose sizes follow their data."""
    return [member.filename for member in archive.members if member.flag_bits & HAS_DESCRIPTOR]


def comments(archive: ZipReader) -> list[str]:
    """Members that have a comment."""
    return [member.filename for member in archive.members if member.comment]


def disagreeing_headers(archive: ZipReader) -> list[str]:
    """Members whose own header is missing, or disagrees with the directory."""
    offenders = []
    for member in archive.members:
        try:
            if not archive.local_header(member).agrees:
                offenders.append(member.filename)
        except DamagedZipError:
            offenders.append(member.filename)
    return offenders


def stray_bytes(archive: ZipReader) -> list[str]:
    """Places where records do not follow one another exactly."""
    places, ends = [], {0}
    for member in sorted(archive.members, key=lambda member: member.header_offset):
        if member.header_offset not in ends:
            places.append(f"before {member.filename}")
        try:
            end = archive.local_header(member).data_offset + member.compress_size
        except DamagedZipError:
            return places  # disagreeing_headers() names it.
        ends = {end + size for size in _DESCRIPTOR_BYTES} if member.flag_bits & HAS_DESCRIPTOR else {end}
    if archive.directory_offset not in ends:
        places.append("before the directory")
    tail = archive.bytes_at(max(0, archive.size - (1 << 17)), 1 << 17)
    end_record = tail[tail.rfind(_END_RECORD) :]
    if len(end_record) != _END_RECORD_BYTES + int.from_bytes(end_record[20:22], "little"):
        places.append("after the end record")
    return places


def require_safe(archive: ZipReader) -> None:
    """Raise unless the archive is safe to use, for commands that do not judge it."""
    for rule, problem in (
        (over_limits, "it is past the limits"),
        (unsafe_paths, "it has unsafe paths"),
        (repeated_names, "it repeats names"),
        (unreadable_methods, "it has members that are encrypted, or neither stored nor deflated"),
    ):
        if offenders := rule(archive):
            raise BadWheelError(f"{problem}: {listing(offenders)}", "Do not install it; build it again.")

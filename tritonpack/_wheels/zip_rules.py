"""Faults that a ZIP's directory and headers show, with no member unpacked. Each rule returns its offenders."""

import re
import stat
from collections import Counter

from .._errors import BadWheelError
from .._text import listing, size_text
from .dist_info import installed_path
from .zip_reader import HAS_DESCRIPTOR, DamagedZipError, ZipReader, is_readable, unix_mode

MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 16 * 10**9
# The Python Package Index's own limit on uploads.
MAX_EXPANSION = 50
EXPANSION_FREE_BYTES = 64 << 20
_END_RECORD = b"PK\x05\x06"
_END_RECORD_BYTES = 22
_SEARCHED_TAIL_BYTES = 1 << 17
_DESCRIPTOR_BYTES = (12, 16, 20, 24)
_FORBIDDEN = re.compile(r"[\\\0\n\r]")


def unsafe_path(name: str) -> bool:
    """Whether a name could leave its folder, or could not be created."""
    if len(name) > 1024:
        return True
    parts = name.removesuffix("/").split("/")
    if "" in parts or "." in parts or ".." in parts:
        return True
    longest_part = max(map(len, name.encode().split(b"/")))
    has_drive_letter = name[1:2] == ":"
    return longest_part > 255 or has_drive_letter or bool(_FORBIDDEN.search(name))


def over_limits(archive: ZipReader) -> list[str]:
    """The limits on size and number that the archive is past."""
    unpacked = sum(member.file_size for member in archive.members)
    problems = []
    if len(archive.members) > MAX_MEMBERS:
        problems.append(f"{len(archive.members):,} members (the limit is {MAX_MEMBERS:,})")
    if unpacked > MAX_UNPACKED_BYTES:
        limit = size_text(MAX_UNPACKED_BYTES)
        problems.append(f"{size_text(unpacked)} unpacked (the limit is {limit})")
    if unpacked > max(EXPANSION_FREE_BYTES, MAX_EXPANSION * archive.size):
        expansion = f"{size_text(archive.size)} expanding to {size_text(unpacked)}"
        problems.append(f"{expansion} (over {MAX_EXPANSION} times)")
    return problems


def unsafe_paths(archive: ZipReader) -> list[str]:
    """Members whose names are unsafe."""
    names = [member.orig_filename for member in archive.members]
    return [repr(name) for name in names if unsafe_path(name)]


def repeated_names(archive: ZipReader) -> list[str]:
    """Names used twice, or for both a file and a folder."""
    counts = Counter(installed_path(member.filename) for member in archive.members)
    folders = _folders_above([name for name in counts if not unsafe_path(name)])
    return [name for name, count in counts.items() if name and (count > 1 or name in folders)]


def _folders_above(names: list[str]) -> set[str]:
    folders = set()
    for name in names:
        folder = name.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def unreadable_methods(archive: ZipReader) -> list[str]:
    """Members that are encrypted, or neither stored nor deflated."""
    return [member.filename for member in archive.members if not is_readable(member)]


def symlinks(archive: ZipReader) -> list[str]:
    """Members that are symbolic links."""
    return [member.filename for member in archive.members if stat.S_ISLNK(unix_mode(member))]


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
    """Locations where records do not follow one another exactly."""
    locations = []
    expected_offsets = {0}
    for member in sorted(archive.members, key=lambda member: member.header_offset):
        if member.header_offset not in expected_offsets:
            locations.append(f"before {member.filename}")
        try:
            end = archive.local_header(member).data_offset + member.compress_size
        except DamagedZipError:
            return locations  # disagreeing_headers() reports this member.
        expected_offsets = {end}
        if member.flag_bits & HAS_DESCRIPTOR:
            expected_offsets = {end + size for size in _DESCRIPTOR_BYTES}
    if archive.directory_offset not in expected_offsets:
        locations.append("before the directory")
    if not _ends_with_end_record(archive):
        locations.append("after the end record")
    return locations


def _ends_with_end_record(archive: ZipReader) -> bool:
    tail = archive.bytes_at(max(0, archive.size - _SEARCHED_TAIL_BYTES), _SEARCHED_TAIL_BYTES)
    end_record = tail[tail.rfind(_END_RECORD) :]
    comment_length = int.from_bytes(end_record[20:22], "little")
    return len(end_record) == _END_RECORD_BYTES + comment_length


def require_safe(archive: ZipReader) -> None:
    """Raise unless the archive is safe to use, for commands that do not run the checks."""
    for rule, problem in (
        (over_limits, "it is past the limits"),
        (unsafe_paths, "it has unsafe paths"),
        (repeated_names, "it repeats names"),
        (unreadable_methods, "it has members that are encrypted, or neither stored nor deflated"),
    ):
        if offenders := rule(archive):
            hint = "Do not install it; build it again."
            raise BadWheelError(f"{problem}: {listing(offenders)}", hint)

"""Telling from one pass over a binary's bytes what it is, what it needs, and which Python it was built for."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._triton.platform import LINUX, WINDOWS, Platform

ELF_MAGIC = b"\x7fELF"
PE_MAGIC = b"MZ"
_ELF_CPUS = {
    62: "x86_64",
    183: "aarch64",
    # No Triton is built for these, so they only appear in messages.
    3: "EM_386",
    21: "EM_PPC64",
    40: "EM_ARM",
    190: "EM_CUDA",
    224: "EM_AMDGPU",
    243: "EM_RISCV",
}
_PE_CPUS = {0x8664: "x86_64", 0xAA64: "aarch64"}

# These have the names that the two formats' specifications give them.
_ET_EXEC = 2
_PT_LOAD = 1
_PT_DYNAMIC = 2
_PT_INTERP = 3
_DT_NEEDED = 1
_DT_STRTAB = 5
_DT_VERNEED = 0x6FFFFFFE
_IMAGE_FILE_DLL = 0x2000

# Linkers put the tables of needed libraries first; patchelf moves them into a last segment.
_KEPT_BYTES = 12 << 20
_REREAD_BYTES = 4 << 20
_MAX_REREADS = 4
_MAX_SEGMENTS = 256
_MAX_TABLE_ENTRIES = 4096
_MAX_LIST_ENTRIES = 128
_MAX_NAME_BYTES = 256
# Entries of linked lists. Each starts with a name, and ends with the distance to the next.
_NEEDED_LIBRARY = "4xIII"
_NEEDED_VERSION = "8xII"

# A binding library's marks lie among the symbols and strings, before LLVM's code and debug information.
_ABI_SEARCH_BYTES = 96 << 20
# Enough to hold a mark that is split between two chunks.
_OVERLAP = 32

# pybind11 holds the version as a string of its own, and refuses any other Python with this message.
_PYBIND11 = b"Python version mismatch"
_VERSION = re.compile(rb"\x003\.([6-9]|[1-9]\d)\0")
_VERSION_START = b"\x003."

# nanobind holds no version, but it uses a call that Python 3.12 added whenever it can.
_NANOBIND = b"8nanobind"
_NEWER_CALL = b"\0PyType_FromMetaclass\0"
_NEWER_CALL_SINCE = 12
# Both names are in the table of symbols, which is about 14 MB long.
_SYMBOL_TABLE_BYTES = 24 << 20


@dataclass
class Binary:
    """A program or library. `whole` is true if nothing that its headers name is cut off."""

    system: str
    arch: str = "unknown"
    whole: bool = False
    is_program: bool = False
    libraries: list[str] = field(default_factory=list)
    symbol_versions: set[tuple[str, str]] = field(default_factory=set)  # (library, "GLIBC_2.17")

    @property
    def platform(self) -> Platform:
        """The binary's platform: an ELF file is taken for Linux's, and a PE file for Windows's."""
        return Platform(self.system, self.arch)


class BinaryScanner:
    """Reads a binary as it streams by.

    It keeps only the parts that usually hold the tables. `reread` gives the stream again, for the
    rare file that has them elsewhere.
    """

    def __init__(self, reread: Callable[[], Iterable[bytes]]) -> None:
        self._file = _PartlyKeptFile(reread)

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes."""
        size_before = self._file.size
        self._file.append(chunk)
        if size_before < _KEPT_BYTES <= self._file.size and self._file.starts_with(ELF_MAGIC):
            self._file.wanted = self._late_tables()

    def finish(self) -> Binary:
        """Describe what was fed."""
        is_elf = self._file.starts_with(ELF_MAGIC)
        binary = Binary(LINUX if is_elf else WINDOWS)
        try:
            if is_elf:
                _ElfFile(self._file).describe(binary)
            else:
                _describe_pe(self._file, binary)
        except (ValueError, struct.error):
            binary.whole = False
        return binary

    def _late_tables(self) -> list[range]:
        """The parts of an ELF file that are worth keeping once its start has gone by."""
        try:
            elf = _ElfFile(self._file)
        except ValueError:
            return []
        late = elf.segments_of(_PT_DYNAMIC)[:1] + elf.segments_of(_PT_LOAD)[-1:]
        return [range(part.offset, part.offset + min(part.size, _KEPT_BYTES)) for part in late]


class _PartlyKeptFile:
    """Random access to a stream, of which only the `wanted` ranges stay in memory."""

    def __init__(self, reread: Callable[[], Iterable[bytes]]) -> None:
        self.size = 0
        self.wanted = [range(_KEPT_BYTES)]
        self._kept: list[tuple[int, bytes]] = []  # Each chunk, after its offset.
        self._reread = reread
        self._rereads = 0

    def append(self, chunk: bytes) -> None:
        start = self.size
        self.size += len(chunk)
        if any(start < part.stop and part.start < self.size for part in self.wanted):
            self._kept.append((start, chunk))

    def starts_with(self, magic: bytes) -> bool:
        _, first_chunk = self._kept[0]
        return first_chunk.startswith(magic)

    def read(self, offset: int, count: int) -> bytes:
        """Some bytes of the file, which is read again if they were not kept."""
        if not 0 <= offset <= offset + count <= self.size:
            raise ValueError("past the end")
        for start, chunk in self._kept:
            if start <= offset < start + len(chunk):
                found = chunk[offset - start : offset - start + count]
                if len(found) < count:
                    found += self.read(offset + len(found), count - len(found))
                return found
        self._reread_from(offset)
        return self.read(offset, count)

    def _reread_from(self, offset: int) -> None:
        self._rereads += 1
        if self._rereads > _MAX_REREADS:
            raise ValueError("tables are scattered")
        start = 0
        for chunk in self._reread():
            if start + len(chunk) > offset:
                self._kept.append((start, chunk))
            start += len(chunk)
            if start >= offset + _REREAD_BYTES:
                break


class _ElfHeader(NamedTuple):
    kind: int
    machine: int
    segments_offset: int
    sections_offset: int
    segment_entry_size: int
    segment_count: int
    section_entry_size: int
    section_count: int


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class _ElfLayout(NamedTuple):
    """The `struct` formats of an _ElfHeader, a _Segment, and a dynamic entry's tag and value."""

    header: str
    segment: str
    dynamic: str


_ELF_32 = _ElfLayout("16xHH8xII6x4H", "III4xI", "iI")
_ELF_64 = _ElfLayout("16xHH12xQQ6x4H", "I4xQQ8xQ", "qQ")


class _ElfFile:
    """The few fields of an ELF file that matter here.

    pyelftools takes longer to load than this takes to read a whole wheel.
    """

    def __init__(self, file: _PartlyKeptFile) -> None:
        self._file = file
        word_size, byte_order = file.read(4, 2)
        self._layout = _ELF_64 if word_size == 2 else _ELF_32
        self._byte_order = "<" if byte_order == 1 else ">"
        self._header = _ElfHeader(*self._unpack(self._layout.header, 0))
        self._segments = list(self._read_segments())

    def segments_of(self, kind: int) -> list[_Segment]:
        return [segment for segment in self._segments if segment.kind == kind]

    def describe(self, binary: Binary) -> None:
        """Fill in a Binary. What was read before an error stays in it."""
        binary.arch = _ELF_CPUS.get(self._header.machine, f"ELF machine {self._header.machine}")
        binary.is_program = self._header.kind == _ET_EXEC or bool(self.segments_of(_PT_INTERP))
        binary.whole = self._is_whole()
        dynamic_segments = self.segments_of(_PT_DYNAMIC)
        if binary.whole and dynamic_segments:
            self._describe_needs(dynamic_segments[0], binary)

    def _read_segments(self) -> Iterator[_Segment]:
        header = self._header
        for index in range(min(header.segment_count, _MAX_SEGMENTS)):
            offset = header.segments_offset + index * header.segment_entry_size
            yield _Segment(*self._unpack(self._layout.segment, offset))

    def _is_whole(self) -> bool:
        if not self._segments:
            return False
        header = self._header
        end_of_sections = header.sections_offset + header.section_count * header.section_entry_size
        end_of_segments = max(segment.offset + segment.size for segment in self._segments)
        return max(end_of_sections, end_of_segments) <= self._file.size

    def _describe_needs(self, dynamic: _Segment, binary: Binary) -> None:
        entries = self._dynamic_entries(dynamic)
        addresses = dict(entries)

        def name_at(index: int) -> str:
            if _DT_STRTAB not in addresses:
                raise ValueError("there is no table of names")
            return self._string_at(self._offset_of(addresses[_DT_STRTAB]) + index)

        binary.libraries = [name_at(value) for tag, value in entries if tag == _DT_NEEDED]
        if _DT_VERNEED not in addresses:
            return
        libraries = self._linked_list(_NEEDED_LIBRARY, self._offset_of(addresses[_DT_VERNEED]))
        for offset, (library, distance_to_versions, _) in libraries:
            versions = self._linked_list(_NEEDED_VERSION, offset + distance_to_versions)
            needed = {(name_at(library), name_at(version)) for _, (version, _) in versions}
            binary.symbol_versions |= needed

    def _dynamic_entries(self, dynamic: _Segment) -> list[tuple[int, int]]:
        entry_size = struct.calcsize(self._byte_order + self._layout.dynamic)
        offsets = range(dynamic.offset, dynamic.offset + dynamic.size, entry_size)
        entries = []
        for offset in offsets[:_MAX_TABLE_ENTRIES]:
            tag, value = self._unpack(self._layout.dynamic, offset)
            entries.append((tag, value))
        return entries

    def _offset_of(self, address: int) -> int:
        """Where in the file the bytes are that get loaded at an address."""
        for segment in self.segments_of(_PT_LOAD):
            if segment.address <= address < segment.address + segment.size:
                return segment.offset + address - segment.address
        raise ValueError("a table is outside the file")

    def _string_at(self, offset: int) -> str:
        data = self._file.read(offset, min(_MAX_NAME_BYTES, self._file.size - offset))
        return data.partition(b"\0")[0].decode("utf-8", "replace")

    def _linked_list(self, layout: str, offset: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """The offset and the fields of each entry."""
        for _ in range(_MAX_LIST_ENTRIES):
            entry = self._unpack(layout, offset)
            yield offset, entry
            distance_to_next = entry[-1]
            if distance_to_next == 0:
                return
            offset += distance_to_next
        raise ValueError("a list does not end")

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        layout = self._byte_order + layout
        return struct.unpack(layout, self._file.read(offset, struct.calcsize(layout)))


class BuiltFor(NamedTuple):
    """The minor versions of Python 3 that can load a module."""

    oldest: int
    newest: int | None

    def __str__(self) -> str:
        if self.oldest == self.newest:
            return f"Python 3.{self.oldest}"
        if self.newest is None:
            return f"Python 3.{self.oldest} or newer"
        return f"Python 3.{self.newest} or older"


class PythonScanner:
    """Finds which Python a module was built for, from the strings (marks) that pybind11 and nanobind leave."""

    def __init__(self) -> None:
        self._bytes_left = _ABI_SEARCH_BYTES
        self._tail = b""
        self._marks: set[bytes] = set()
        self._minors: set[int] = set()

    def feed(self, chunk: bytes) -> None:
        """Look through the next bytes, until there is an answer."""
        if self._bytes_left <= 0:
            return
        self._search(self._tail + chunk[:_OVERLAP])
        self._search(chunk)
        self._tail = (self._tail + chunk[-_OVERLAP:])[-_OVERLAP:]
        self._bytes_left -= len(chunk)

        answer = self.built_for
        if answer is None:
            return
        if answer.oldest:
            self._bytes_left = 0
        else:
            # The module uses nanobind, and the newer call may yet come in the same table.
            self._bytes_left = min(self._bytes_left, _SYMBOL_TABLE_BYTES)

    def _search(self, data: bytes) -> None:
        wanted = [_NEWER_CALL]
        if _NANOBIND not in self._marks:
            wanted += [_PYBIND11, _NANOBIND]
        self._marks.update(mark for mark in wanted if mark in data)
        if _NANOBIND not in self._marks:
            self._minors.update(_minor_versions_in(data))

    @property
    def built_for(self) -> BuiltFor | None:
        """The Pythons that can load the module, if the marks tell."""
        if _PYBIND11 in self._marks:
            if len(self._minors) != 1:
                return None
            (minor,) = self._minors
            return BuiltFor(minor, minor)
        if _NANOBIND not in self._marks:
            return None
        if _NEWER_CALL in self._marks:
            return BuiltFor(_NEWER_CALL_SINCE, None)
        return BuiltFor(0, _NEWER_CALL_SINCE - 1)


def _describe_pe(file: _PartlyKeptFile, binary: Binary) -> None:
    """Fill in a Binary from a file for Windows. What was read before an error stays in it."""
    header_format = struct.Struct("<4sHH12xHH")
    section_format = struct.Struct("<16xII16x")
    header_offset = int.from_bytes(file.read(0x3C, 4), "little")
    header = file.read(header_offset, header_format.size)
    magic, machine, section_count, optional_header_size, flags = header_format.unpack(header)
    binary.arch = _PE_CPUS.get(machine, hex(machine))
    binary.is_program = not flags & _IMAGE_FILE_DLL

    sections_offset = header_offset + header_format.size + optional_header_size
    sections = file.read(sections_offset, section_count * section_format.size)
    ends = [start + size for size, start in section_format.iter_unpack(sections)]
    binary.whole = magic == b"PE\0\0" and max(ends) <= file.size


def _minor_versions_in(data: bytes) -> Iterator[int]:
    """The minor version of each string such as "3.11"."""
    position = data.find(_VERSION_START)
    while position >= 0:
        if found := _VERSION.match(data, position):
            yield int(found[1])
        position = data.find(_VERSION_START, position + 1)

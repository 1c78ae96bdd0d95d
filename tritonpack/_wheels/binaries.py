"""Telling what a program or library is from one pass over its bytes."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._triton.platform import LINUX, WINDOWS, Platform

ELF_MAGIC, PE_MAGIC = b"\x7fELF", b"MZ"
_ELF_CPUS, _PE_CPUS = {62: "x86_64", 183: "aarch64"}, {0x8664: "x86_64", 0xAA64: "aarch64"}
_ET_EXEC = 2
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_VERNEED = 1, 5, 0x6FFFFFFE
# Linkers put the tables of needed libraries first; patchelf moves them into a last segment.
_KEPT_BYTES = 12 << 20
_MAX_TABLE_ENTRIES = 4096
_MAX_REREADS = 4


@dataclass
class Binary:
    """What matters of a program or library. It is `whole` if nothing that its headers name is cut off."""

    system: str
    arch: str = "unknown"
    whole: bool = False
    is_program: bool = False
    libraries: list[str] = field(default_factory=list)
    symbol_versions: set[tuple[str, str]] = field(default_factory=set)  # (library, "GLIBC_2.17")

    @property
    def platform(self) -> Platform:
        """Where it runs: an ELF file is taken for Linux's, and a PE file for Windows's."""
        return Platform(self.system, self.arch)


class _ElfLayout(NamedTuple):
    """The formats of the few fields that are read. pyelftools takes longer to load than this takes for a wheel."""

    header: str  # Type and machine; where segments and sections are listed; the size and number of each.
    segment: str
    dynamic: str


_ELF_32, _ELF_64 = _ElfLayout("16xHH8xII6x4H", "III4xI", "iI"), _ElfLayout("16xHH12xQQ6x4H", "I4xQQ8xQ", "qQ")
_NEEDED_FILE, _NEEDED_VERSION = "4xIII", "8xII"  # Each starts with a name, and ends with the way to the next.


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class _ElfHeaders(NamedTuple):
    kind: int
    machine: int
    segments: list[_Segment]
    end_of_sections: int

    def of_kind(self, kind: int) -> list[_Segment]:
        return [segment for segment in self.segments if segment.kind == kind]


class BinaryScanner:
    """Reads a binary as it streams by.

    Keeps only the parts of a stream that hold its tables. `reread` is for the rare odd layout.
    """

    def __init__(self, reread: Callable[[], Iterable[bytes]]) -> None:
        self._reread = reread
        self._rereads = 0
        self._size = 0
        self._kept: list[tuple[int, bytes]] = []
        self._wanted = [range(_KEPT_BYTES)]

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes."""
        start, self._size = self._size, self._size + len(chunk)
        if any(start < part.stop and part.start < self._size for part in self._wanted):
            self._kept.append((start, chunk))
        if start < _KEPT_BYTES <= self._size and self._kept[0][1].startswith(ELF_MAGIC):
            self._wanted = self._late_parts()

    def finish(self) -> Binary:
        """Describe what was fed."""
        is_elf = self._kept[0][1].startswith(ELF_MAGIC)
        binary = Binary(LINUX if is_elf else WINDOWS)
        try:
            (self._read_elf if is_elf else self._read_pe)(binary)
        except (ValueError, struct.error):
            binary.whole = False
        return binary

    def _late_parts(self) -> list[range]:
        try:
            headers = self._elf_headers()
        except ValueError:
            return []
        late = headers.of_kind(_PT_DYNAMIC)[:1] + headers.of_kind(_PT_LOAD)[-1:]
        return [range(segment.offset, segment.offset + min(segment.size, _KEPT_BYTES)) for segment in late]

    def _bytes(self, offset: int, count: int) -> bytes:
        """Some bytes of the file, read again if they were not kept."""
        if not 0 <= offset <= offset + count <= self._size:
            raise ValueError("past the end")
        for start, chunk in self._kept:
            if start <= offset < start + len(chunk):
                found = chunk[offset - start : offset - start + count]
                return found if len(found) == count else found + self._bytes(offset + len(found), count - len(found))
        self._rereads += 1
        if self._rereads > _MAX_REREADS:
            raise ValueError("tables are scattered")
        start = 0
        for chunk in self._reread():
            if start + len(chunk) > offset:
                self._kept.append((start, chunk))
            start += len(chunk)
            if start >= offset + (4 << 20):
                break
        return self._bytes(offset, count)

    def _layout(self) -> _ElfLayout:
        return _ELF_64 if self._bytes(4, 1) == b"\2" else _ELF_32

    def _fields(self, layout: str, offset: int) -> tuple[int, ...]:
        layout = ("<" if self._bytes(5, 1) == b"\1" else ">") + layout
        return struct.unpack(layout, self._bytes(offset, struct.calcsize(layout)))

    def _elf_headers(self) -> _ElfHeaders:
        layout = self._layout()
        kind, machine, first, sections_at, step, count, section_size, sections = self._fields(layout.header, 0)
        segments = [_Segment(*self._fields(layout.segment, first + n * step)) for n in range(min(count, 256))]
        return _ElfHeaders(kind, machine, segments, sections_at + sections * section_size)

    def _read_elf(self, binary: Binary) -> None:
        headers = self._elf_headers()
        binary.arch = _ELF_CPUS.get(headers.machine) or _machine_name(headers.machine)
        binary.is_program = headers.kind == _ET_EXEC or bool(headers.of_kind(_PT_INTERP))
        ends = [segment.offset + segment.size for segment in headers.segments]
        binary.whole = bool(ends) and max(*ends, headers.end_of_sections) <= self._size
        if binary.whole and (dynamic := headers.of_kind(_PT_DYNAMIC)):
            self._read_dynamic(binary, dynamic[0], headers.of_kind(_PT_LOAD))

    def _read_dynamic(self, binary: Binary, dynamic: _Segment, loads: list[_Segment]) -> None:
        layout = self._layout().dynamic
        offsets = range(dynamic.offset, dynamic.offset + dynamic.size, struct.calcsize(f"<{layout}"))
        entries = [self._fields(layout, offset) for offset in offsets[:_MAX_TABLE_ENTRIES]]
        values = {entry[0]: entry[1] for entry in entries}

        def offset_of(tag: int) -> int:
            for load in loads:
                if 0 <= values.get(tag, -1) - load.address < load.size:
                    return values[tag] - load.address + load.offset
            raise ValueError("a table is outside the file")

        def string(index: int) -> str:
            start = offset_of(_DT_STRTAB) + index
            return self._bytes(start, min(256, self._size - start)).partition(b"\0")[0].decode("utf-8", "replace")

        binary.libraries = [string(value) for tag, value in entries if tag == _DT_NEEDED]
        if _DT_VERNEED in values:
            for at, (library, to_versions, _) in self._chain(_NEEDED_FILE, offset_of(_DT_VERNEED)):
                versions = self._chain(_NEEDED_VERSION, at + to_versions)
                binary.symbol_versions |= {(string(library), string(name)) for _, (name, _) in versions}

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        for _ in range(128):
            entry = self._fields(layout, offset)
            yield offset, entry
            if not entry[-1]:
                return
            offset += entry[-1]
        raise ValueError("a list does not end")

    def _read_pe(self, binary: Binary) -> None:
        (at,) = struct.unpack("<I", self._bytes(0x3C, 4))
        magic, machine, sections, optional_size, flags = struct.unpack("<4sHH12xHH", self._bytes(at, 24))
        binary.arch = _PE_CPUS.get(machine, hex(machine))
        binary.is_program = not flags & 0x2000
        table = self._bytes(at + 24 + optional_size, 40 * sections)
        ends = [size + start for size, start in struct.iter_unpack("<16xII16x", table)]
        binary.whole = magic == b"PE\0\0" and max(ends) <= self._size


def _machine_name(number: int) -> str:
    from elftools.elf.enums import ENUM_E_MACHINE

    return next((name for name, value in ENUM_E_MACHINE.items() if value == number), str(number))

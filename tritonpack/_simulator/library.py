"""The stand-in's library for Linux. Every address in it equals its offset in the file."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .stubs import SLOT_BYTES, STUB_BYTES, TABLE_NAME, aligned, stubs

SONAME = "libcuda.so.1"
_MACHINES = {"x86_64": 62, "aarch64": 183}
_PAGE = 0x10000

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_DYNAMIC_ENTRY = struct.Struct("<qQ")

_SEGMENT_COUNT = 4
# Sections are numbered from 1, in this order.
_SECTION_NAMES = (".hash", ".dynsym", ".dynstr", ".text", ".dynamic", ".data")
_SYMBOLS = 2
_STRINGS = 3
_TEXT = 4
_DATA = 6

_GLOBAL_OBJECT = 0x11
_GLOBAL_FUNCTION = 0x12


class _Section(NamedTuple):
    """A section's bytes and their place, and the fields of its header, which only linkers read."""

    data: bytes
    at: int
    kind: int
    flags: int
    link: int = 0
    first_global_symbol: int = 0
    entry_bytes: int = 0


def stand_in_library(exports: Sequence[str], arch: str) -> bytes:
    """An ELF library that exports these calls and their table, and needs no other library."""
    names = [*exports, TABLE_NAME]
    strings, offsets = _string_table([*names, SONAME, *_SECTION_NAMES])
    hashes = _hash_table(len(names))
    table = bytes(SLOT_BYTES * len(exports))

    at_hashes = _HEADER.size + _SEGMENT_COUNT * _SEGMENT.size
    at_symbols = aligned(at_hashes + len(hashes), 8)
    at_strings = at_symbols + (len(names) + 1) * _SYMBOL.size
    at_text = aligned(at_strings + len(strings), STUB_BYTES)
    end_of_text = at_text + len(exports) * STUB_BYTES
    at_dynamic = aligned(end_of_text, _PAGE)
    dynamic = _dynamic_entries(offsets[SONAME], at_hashes, at_symbols, at_strings, len(strings))
    at_table = at_dynamic + len(dynamic)
    end_of_table = at_table + len(table)

    symbols = _symbol_table(exports, offsets, at_text, at_table)
    text = stubs(arch, len(exports), at_text, at_table)
    sections = (
        _Section(hashes, at_hashes, kind=5, flags=2, link=_SYMBOLS, entry_bytes=4),
        _Section(
            symbols,
            at_symbols,
            kind=11,
            flags=2,
            link=_STRINGS,
            first_global_symbol=1,
            entry_bytes=_SYMBOL.size,
        ),
        _Section(strings, at_strings, kind=3, flags=2),
        _Section(text, at_text, kind=1, flags=6),
        _Section(dynamic, at_dynamic, kind=6, flags=3, link=_STRINGS, entry_bytes=16),
        _Section(table, at_table, kind=1, flags=3),
    )

    image = _file_header(arch, at_section_headers=end_of_table)
    image += _segment(kind=1, mode=5, start=0, end=end_of_text, step=_PAGE)  # Loaded, to be run.
    image += _segment(kind=1, mode=6, start=at_dynamic, end=end_of_table, step=_PAGE)  # To write.
    image += _segment(kind=2, mode=6, start=at_dynamic, end=at_table, step=8)  # PT_DYNAMIC
    image += _segment(kind=0x6474E551, mode=6, start=0, end=0, step=16)  # No code on the stack.
    for section in sections:
        image = image.ljust(section.at, b"\0") + section.data
    image += bytes(_SECTION.size)
    for name, section in zip(_SECTION_NAMES, sections, strict=True):
        image += _section_header(offsets[name], section)
    return image


def _string_table(names: Sequence[str]) -> tuple[bytes, dict[str, int]]:
    """The names as one string, and the offset of each."""
    strings = b"\0"
    offsets = {}
    for name in names:
        offsets[name] = len(strings)
        strings += name.encode() + b"\0"
    return strings, offsets


def _hash_table(symbol_count: int) -> bytes:
    """One bucket, whose chain runs through every symbol."""
    buckets = [1]
    chain = [0, *range(2, symbol_count + 1), 0]
    words = [len(buckets), len(chain), *buckets, *chain]
    return struct.pack(f"<{len(words)}I", *words)


def _dynamic_entries(
    soname: int,
    at_hashes: int,
    at_symbols: int,
    at_strings: int,
    string_bytes: int,
) -> bytes:
    entries = (
        (14, soname),  # DT_SONAME
        (4, at_hashes),  # DT_HASH
        (5, at_strings),  # DT_STRTAB
        (6, at_symbols),  # DT_SYMTAB
        (10, string_bytes),  # DT_STRSZ
        (11, _SYMBOL.size),  # DT_SYMENT
        (0, 0),  # DT_NULL
    )
    return b"".join(_DYNAMIC_ENTRY.pack(tag, value) for tag, value in entries)


def _symbol_table(
    exports: Sequence[str],
    offsets: Mapping[str, int],
    at_text: int,
    at_table: int,
) -> bytes:
    symbols = bytes(_SYMBOL.size)
    for number, name in enumerate(exports):
        at_stub = at_text + number * STUB_BYTES
        symbols += _SYMBOL.pack(offsets[name], _GLOBAL_FUNCTION, 0, _TEXT, at_stub, STUB_BYTES)
    table_bytes = SLOT_BYTES * len(exports)
    symbols += _SYMBOL.pack(offsets[TABLE_NAME], _GLOBAL_OBJECT, 0, _DATA, at_table, table_bytes)
    return symbols


def _file_header(arch: str, at_section_headers: int) -> bytes:
    return _HEADER.pack(
        b"\x7fELF\2\1\1",  # 64 bits, little-endian
        3,  # A shared library
        _MACHINES[arch],
        1,  # The format's version
        0,  # No entry point
        _HEADER.size,  # The segments' headers come next.
        at_section_headers,
        0,  # No flags
        _HEADER.size,
        _SEGMENT.size,
        _SEGMENT_COUNT,
        _SECTION.size,
        len(_SECTION_NAMES) + 1,
        _STRINGS,  # It holds the sections' names too.
    )


def _segment(kind: int, mode: int, start: int, end: int, step: int) -> bytes:
    size = end - start
    return _SEGMENT.pack(kind, mode, start, start, start, size, size, step)


def _section_header(name: int, section: _Section) -> bytes:
    alignment = 8 if section.entry_bytes else 1
    return _SECTION.pack(
        name,
        section.kind,
        section.flags,
        section.at,
        section.at,
        len(section.data),
        section.link,
        section.first_global_symbol,
        alignment,
        section.entry_bytes,
    )

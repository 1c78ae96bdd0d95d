"""Writing a simulated library as an ELF file, and reading the names of a real one.

Each function jumps through its slot in a table, which `calls.py` fills. The library is written as bytes, and not
compiled, so that making one needs no C compiler for its platform. Every address equals its offset in the file.
"""

import mmap
import struct
from typing import Dict, List, Mapping, NamedTuple, Sequence, Tuple

from .api import rounded_up

TABLE_NAME = "tritonpack_calls"
SLOT_BYTES = 8
STUB_BYTES = 32
_NOT_INITIALIZED = 3  # What a call returns in a process where nothing has filled the table.

_MACHINES = {"x86_64": 62, "aarch64": 183}
_ELF_PAGE = 0x10000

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

_DYNAMIC_SYMBOLS = 11
_GLOBAL_OBJECT = 0x11
_GLOBAL_FUNCTION = 0x12
_WEAK_FUNCTION = 0x22


class _Section(NamedTuple):
    """An ELF section's bytes and their offset, and the fields of its header, which only linkers read."""

    data: bytes
    at: int
    kind: int
    flags: int
    link: int = 0
    first_global_symbol: int = 0
    entry_bytes: int = 0


def linux_library(soname: str, exports: Sequence[str], arch: str) -> bytes:
    """An ELF library that exports these calls and their table, and needs no other library."""
    names = [*exports, TABLE_NAME]
    strings, offsets = _string_table([*names, soname, *_SECTION_NAMES])
    hashes = _hash_table(names)
    table = bytes(SLOT_BYTES * len(exports))

    at_hashes = _HEADER.size + _SEGMENT_COUNT * _SEGMENT.size
    at_symbols = rounded_up(at_hashes + len(hashes), 8)
    at_strings = at_symbols + (len(names) + 1) * _SYMBOL.size
    at_text = rounded_up(at_strings + len(strings), STUB_BYTES)
    end_of_text = at_text + len(exports) * STUB_BYTES
    at_dynamic = rounded_up(end_of_text, _ELF_PAGE)
    dynamic = _dynamic_entries(offsets[soname], at_hashes, at_symbols, at_strings, len(strings))
    at_table = at_dynamic + len(dynamic)
    end_of_table = at_table + len(table)

    symbols = _symbol_table(exports, offsets, at_text, at_table)
    text = stubs(arch, len(exports), at_text, at_table)
    sections = (
        _Section(hashes, at_hashes, kind=5, flags=2, link=_SYMBOLS, entry_bytes=4),
        _Section(
            symbols,
            at_symbols,
            kind=_DYNAMIC_SYMBOLS,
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

    image = _elf_file_header(arch, at_section_headers=end_of_table)
    image += _segment(kind=1, mode=5, start=0, end=end_of_text, step=_ELF_PAGE)  # PT_LOAD, read and execute
    image += _segment(kind=1, mode=6, start=at_dynamic, end=end_of_table, step=_ELF_PAGE)  # PT_LOAD, writable
    image += _segment(kind=2, mode=6, start=at_dynamic, end=at_table, step=8)  # PT_DYNAMIC
    image += _segment(kind=0x6474E551, mode=6, start=0, end=0, step=16)  # PT_GNU_STACK, not executable
    for section in sections:
        image = image.ljust(section.at, b"\0") + section.data
    image += bytes(_SECTION.size)
    for name, section in zip(_SECTION_NAMES, sections):
        image += _elf_section_header(offsets[name], section)
    return image


def exported_functions(path: str) -> List[str]:
    """The functions that a real library defines."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        header = _HEADER.unpack_from(image)
        at_sections, section_count = header[6], header[12]
        sections = [_SECTION.unpack_from(image, at_sections + n * _SECTION.size) for n in range(section_count)]
        _, _, _, _, at, size, link, *_ = next(section for section in sections if section[1] == _DYNAMIC_SYMBOLS)
        at_strings = sections[link][4]
        symbols = _SYMBOL.iter_unpack(image[at : at + size])
        functions = (_GLOBAL_FUNCTION, _WEAK_FUNCTION)
        starts = [at_strings + name for name, kind, _, section, _, _ in symbols if kind in functions and section]
        return [image[start : image.find(b"\0", start)].decode() for start in starts]


def stubs(arch: str, count: int, at_text: int, at_table: int) -> bytes:
    """The code of `count` calls that is to lie at `at_text`, for a table at `at_table`."""
    write_stub = {"x86_64": _x86_64, "aarch64": _aarch64}[arch]
    code = b""
    for number in range(count):
        at_slot = at_table + number * SLOT_BYTES
        at_stub = at_text + number * STUB_BYTES
        code += write_stub(at_slot - at_stub).ljust(STUB_BYTES, b"\0")
    return code


def _x86_64(distance: int) -> bytes:
    instructions = (
        b"\x4c\x8b\x1d" + struct.pack("<i", distance - 7),  # mov r11, [slot]
        b"\x4d\x85\xdb",  # test r11, r11
        b"\x74\x03",  # jz +3
        b"\x41\xff\xe3",  # jmp r11
        b"\xb8" + struct.pack("<I", _NOT_INITIALIZED),  # mov eax, 3
        b"\xc3",  # ret
    )
    return b"".join(instructions)


def _aarch64(distance: int) -> bytes:
    instructions = (
        0x58000010 | (distance // 4) << 5,  # ldr x16, slot
        0xB4000050,  # cbz x16, +8
        0xD61F0200,  # br x16
        0x52800000 | _NOT_INITIALIZED << 5,  # mov w0, 3
        0xD65F03C0,  # ret
    )
    return struct.pack("<5I", *instructions)


def _string_table(names: Sequence[str]) -> Tuple[bytes, Dict[str, int]]:
    """The names as one string, and the offset of each."""
    strings = b"\0"
    offsets = {}
    for name in names:
        offsets[name] = len(strings)
        strings += name.encode() + b"\0"
    return strings, offsets


def _hash_table(names: Sequence[str]) -> bytes:
    """The table by which the loader finds a symbol. It looks here first for every symbol of every later library."""
    buckets = [0] * (4 * len(names) + 1)
    chain = [0]
    for number, name in enumerate(names, 1):
        bucket = _elf_hash(name) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = number
    words = [len(buckets), len(chain), *buckets, *chain]
    return struct.pack(f"<{len(words)}I", *words)


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value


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


def _elf_file_header(arch: str, at_section_headers: int) -> bytes:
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
        _STRINGS,  # .dynstr holds the sections' names too.
    )


def _segment(kind: int, mode: int, start: int, end: int, step: int) -> bytes:
    size = end - start
    return _SEGMENT.pack(kind, mode, start, start, start, size, size, step)


def _elf_section_header(name: int, section: _Section) -> bytes:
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

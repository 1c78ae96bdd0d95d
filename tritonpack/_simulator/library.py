"""The simulated libcuda, as an ELF or a PE file. Every address in either equals its offset in the file.

Each function jumps through its slot in a table, which `_guest/cuda/driver.py` fills. The library is written
as bytes, and not compiled, so that making one needs no C compiler for its platform.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_TABLE_NAME = "tritonpack_calls"
_SLOT_BYTES = 8
_STUB_BYTES = 32
_NOT_INITIALIZED = 3  # What a call returns in a process where no probe has filled the table.

SONAME = "libcuda.so.1"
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

_GLOBAL_OBJECT = 0x11
_GLOBAL_FUNCTION = 0x12

DLL_NAME = "nvcuda.dll"
_PE_PAGE = 0x1000
_PE_WRITABLE_DATA = 0xC0000040
_PE_CODE = 0x60000020
_PE_DIRECTORY_HEADER = struct.Struct("<12x7I")


class _Section(NamedTuple):
    """An ELF section's bytes and their offset, and the fields of its header, which only linkers read."""

    data: bytes
    at: int
    kind: int
    flags: int
    link: int = 0
    first_global_symbol: int = 0
    entry_bytes: int = 0


def linux_libcuda(exports: Sequence[str], arch: str) -> bytes:
    """An ELF library that exports these calls and their table, and needs no other library."""
    names = [*exports, _TABLE_NAME]
    strings, offsets = _string_table([*names, SONAME, *_SECTION_NAMES])
    hashes = _hash_table(len(names))
    table = bytes(_SLOT_BYTES * len(exports))

    at_hashes = _HEADER.size + _SEGMENT_COUNT * _SEGMENT.size
    at_symbols = _aligned(at_hashes + len(hashes), 8)
    at_strings = at_symbols + (len(names) + 1) * _SYMBOL.size
    at_text = _aligned(at_strings + len(strings), _STUB_BYTES)
    end_of_text = at_text + len(exports) * _STUB_BYTES
    at_dynamic = _aligned(end_of_text, _ELF_PAGE)
    dynamic = _dynamic_entries(offsets[SONAME], at_hashes, at_symbols, at_strings, len(strings))
    at_table = at_dynamic + len(dynamic)
    end_of_table = at_table + len(table)

    symbols = _symbol_table(exports, offsets, at_text, at_table)
    text = _stubs(arch, len(exports), at_text, at_table)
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

    image = _elf_file_header(arch, at_section_headers=end_of_table)
    image += _segment(kind=1, mode=5, start=0, end=end_of_text, step=_ELF_PAGE)  # PT_LOAD, read and execute
    image += _segment(kind=1, mode=6, start=at_dynamic, end=end_of_table, step=_ELF_PAGE)  # PT_LOAD, writable
    image += _segment(kind=2, mode=6, start=at_dynamic, end=at_table, step=8)  # PT_DYNAMIC
    image += _segment(kind=0x6474E551, mode=6, start=0, end=0, step=16)  # PT_GNU_STACK, not executable
    for section in sections:
        image = image.ljust(section.at, b"\0") + section.data
    image += bytes(_SECTION.size)
    for name, section in zip(_SECTION_NAMES, sections, strict=True):
        image += _elf_section_header(offsets[name], section)
    return image


def windows_libcuda(exports: Sequence[str]) -> bytes:
    """A DLL for x86_64 that exports these calls and their table, and imports nothing."""
    at_table = _PE_PAGE
    at_text = _aligned(at_table + _SLOT_BYTES * len(exports), _PE_PAGE)
    text = _stubs("x86_64", len(exports), at_text, at_table)

    addresses = {name: at_text + number * _STUB_BYTES for number, name in enumerate(exports)}
    addresses[_TABLE_NAME] = at_table
    at_directory = at_text + len(text)
    directory = _export_directory(addresses, at_directory)
    end = _aligned(at_directory + len(directory), _PE_PAGE)

    image = _pe_file_headers(image_bytes=end)
    image += struct.pack("<II120x", at_directory, len(directory))  # The other 15 data directories are empty.
    image += _pe_section_header(b".data", at_table, at_text, _PE_WRITABLE_DATA)
    image += _pe_section_header(b".text", at_text, end, _PE_CODE)
    image = image.ljust(at_text, b"\0") + text + directory
    return image.ljust(end, b"\0")


def _stubs(arch: str, count: int, at_text: int, at_table: int) -> bytes:
    """The code of `count` calls that is to lie at `at_text`, for a table at `at_table`."""
    write_stub = {"x86_64": _x86_64, "aarch64": _aarch64}[arch]
    code = b""
    for number in range(count):
        at_slot = at_table + number * _SLOT_BYTES
        at_stub = at_text + number * _STUB_BYTES
        code += write_stub(at_slot - at_stub).ljust(_STUB_BYTES, b"\0")
    return code


def _aligned(offset: int, step: int) -> int:
    """An offset rounded up to a multiple of `step`."""
    return (offset + step - 1) // step * step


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
        at_stub = at_text + number * _STUB_BYTES
        symbols += _SYMBOL.pack(offsets[name], _GLOBAL_FUNCTION, 0, _TEXT, at_stub, _STUB_BYTES)
    table_bytes = _SLOT_BYTES * len(exports)
    symbols += _SYMBOL.pack(offsets[_TABLE_NAME], _GLOBAL_OBJECT, 0, _DATA, at_table, table_bytes)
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


def _export_directory(addresses: Mapping[str, int], at_directory: int) -> bytes:
    names = sorted(addresses)  # The loader finds a name by bisection.
    count = len(names)
    at_addresses = at_directory + _PE_DIRECTORY_HEADER.size
    at_names = at_addresses + 4 * count
    at_ordinals = at_names + 4 * count
    at_strings = at_ordinals + 2 * count

    strings = b""
    offsets = {}
    for name in (*names, DLL_NAME):
        offsets[name] = at_strings + len(strings)
        strings += name.encode() + b"\0"

    lists = (at_addresses, at_names, at_ordinals)
    directory = _PE_DIRECTORY_HEADER.pack(offsets[DLL_NAME], 1, count, count, *lists)
    directory += struct.pack(f"<{count}I", *(addresses[name] for name in names))
    directory += struct.pack(f"<{count}I", *(offsets[name] for name in names))
    directory += struct.pack(f"<{count}H", *range(count))
    return directory + strings


def _pe_file_headers(image_bytes: int) -> bytes:
    dos_header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40)
    coff_header = struct.pack(
        "<4sHH12xHH",
        b"PE\0\0",
        0x8664,  # x86_64
        2,  # Sections
        240,  # The size of the optional header, with its directories
        0x2022,  # A DLL that can use large addresses
    )
    optional_header = struct.pack(
        "<H22xQII6H4xII4xHH4Q4xI",
        0x20B,  # 64 bits, and then no entry point
        0x180000000,  # The address that it prefers
        _PE_PAGE,  # The alignment of sections in memory
        _PE_PAGE,  # And in the file
        *(6, 0, 0, 0, 6, 0),  # The versions of the system, the image and the subsystem
        image_bytes,
        _PE_PAGE,  # The size of the headers
        3,  # For the console
        0x160,  # ASLR with high entropy, and DEP
        *[_PE_PAGE] * 4,  # The sizes of the stack and the heap
        16,  # Directories
    )
    return dos_header + coff_header + optional_header


def _pe_section_header(name: bytes, start: int, end: int, access: int) -> bytes:
    size = end - start
    return struct.pack("<8s4I12xI", name, size, start, size, start, access)

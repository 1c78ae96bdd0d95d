"""Writing the stand-in driver: a library whose every call jumps through a table that a probe fills.

It is written directly, and not compiled, so that it needs no C compiler for the wheel's platform.
"""

import struct
from collections.abc import Callable, Sequence

from .._triton.platform import WINDOWS, Platform

SONAME, DLL_NAME = "libcuda.so.1", "nvcuda.dll"
_TABLE = "tritonpack_calls"
_NOT_INITIALIZED = 3  # What a call returns in a process where no probe has filled the table.
_PAGE, _STUB_BYTES, _SYMBOL_BYTES = 0x10000, 32, 24
_HEADER, _SEGMENT, _SECTION = (
    struct.Struct("<16sHHIQQQIHHHHHH"),
    struct.Struct("<IIQQQQQQ"),
    struct.Struct("<IIQQQQIIQQ"),
)
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_SECTION_NAMES = (".hash", ".dynsym", ".dynstr", ".text", ".dynamic", ".data")
_SYMBOLS, _STRINGS, _TEXT, _DATA = 2, 3, 4, 6


def _x86_64(distance: int) -> bytes:
    """mov r11, [slot]; test r11, r11; jz +3; jmp r11; mov eax, 3; ret"""
    load = b"\x4c\x8b\x1d" + struct.pack("<i", distance - 7)
    return load + b"\x4d\x85\xdb\x74\x03\x41\xff\xe3\xb8" + struct.pack("<I", _NOT_INITIALIZED) + b"\xc3"


def _aarch64(distance: int) -> bytes:
    """ldr x16, slot; cbz x16, +8; br x16; mov w0, 3; ret"""
    load = 0x58000010 | distance // 4 << 5
    return struct.pack("<5I", load, 0xB4000050, 0xD61F0200, 0x52800000 | _NOT_INITIALIZED << 5, 0xD65F03C0)


_CPUS: dict[str, tuple[int, Callable[[int], bytes]]] = {"x86_64": (62, _x86_64), "aarch64": (183, _aarch64)}


def stand_in_driver(exports: Sequence[str], platform: Platform) -> tuple[str, bytes]:
    """The name and the bytes of a platform's driver library."""
    if platform.system == WINDOWS:
        return DLL_NAME, _windows_library(exports)
    return SONAME, stand_in_library(exports, platform.arch)


def _windows_library(exports: Sequence[str]) -> bytes:
    """The same as a DLL for x86_64, which has no entry point and imports nothing."""
    page, names = 0x1000, sorted([*exports, _TABLE])  # The loader finds a name by bisection.
    at_table = page
    at_text = _aligned(at_table + 8 * len(exports), page)
    stubs = {name: at_text + number * _STUB_BYTES for number, name in enumerate(exports)}
    text = b"".join(_x86_64(at_table + 8 * n - at).ljust(_STUB_BYTES, b"\0") for n, at in enumerate(stubs.values()))

    at_directory, count = at_text + len(text), len(names)
    at_addresses, at_names, at_ordinals, at_strings = (at_directory + 40 + size * count for size in (0, 4, 8, 10))
    strings, places = b"", []
    for name in (*names, DLL_NAME):
        places.append(at_strings + len(strings))
        strings += name.encode() + b"\0"
    directory = struct.pack("<12x7I", places.pop(), 1, count, count, at_addresses, at_names, at_ordinals)
    addresses = [stubs.get(name, at_table) for name in names]
    directory += struct.pack(f"<{2 * count}I{count}H", *addresses, *places, *range(count)) + strings
    end = _aligned(at_directory + len(directory), page)

    # Any address will do, with no code that can be written to. It is a DLL for the console, and for 64 bits.
    headers = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xHH", 0x40, b"PE\0\0", 0x8664, 2, 240, 0x2022)
    headers += struct.pack(
        "<H22xQII6H4xII4xHH4Q4xI",
        0x20B,
        0x180000000,
        page,
        page,
        6,
        0,
        0,
        0,
        6,
        0,
        end,
        page,
        3,
        0x160,
        *[page] * 4,
        16,
    )
    headers += struct.pack("<II120x", at_directory, len(directory))
    for title, start, stop, access in ((b".data", at_table, at_text, 0xC0000040), (b".text", at_text, end, 0x60000020)):
        headers += struct.pack("<8s4I12xI", title, stop - start, start, stop - start, start, access)
    return (headers.ljust(at_text, b"\0") + text + directory).ljust(end, b"\0")


def stand_in_library(exports: Sequence[str], arch: str) -> bytes:
    """An ELF library that exports these calls and their table, and needs nothing. Addresses equal file offsets."""
    machine, stub = _CPUS[arch]
    names = [*exports, _TABLE]
    strings, offsets = b"\0", {}
    for name in (*names, SONAME, *_SECTION_NAMES):
        offsets[name], strings = len(strings), strings + name.encode() + b"\0"
    # One bucket, whose chain runs through every symbol.
    hashes = struct.pack(f"<{len(names) + 4}I", 1, len(names) + 1, 1, 0, *range(2, len(names) + 1), 0)

    at_hashes = _HEADER.size + 4 * _SEGMENT.size
    at_symbols = _aligned(at_hashes + len(hashes), 8)
    at_strings = at_symbols + (len(names) + 1) * _SYMBOL_BYTES
    at_text = _aligned(at_strings + len(strings), _STUB_BYTES)
    at_dynamic = _aligned(at_text + len(exports) * _STUB_BYTES, _PAGE)
    entries = ((14, offsets[SONAME]), (4, at_hashes), (5, at_strings), (6, at_symbols), (10, len(strings)))
    dynamic = b"".join(struct.pack("<qQ", *entry) for entry in (*entries, (11, _SYMBOL_BYTES), (0, 0)))
    at_table, table = at_dynamic + len(dynamic), bytes(8 * len(exports))
    at_sections = at_table + len(table)

    stubs = [at_text + number * _STUB_BYTES for number in range(len(exports))]
    text = b"".join(stub(at_table + 8 * number - at).ljust(_STUB_BYTES, b"\0") for number, at in enumerate(stubs))
    functions = [(offsets[name], 0x12, 0, _TEXT, at, _STUB_BYTES) for name, at in zip(exports, stubs, strict=True)]
    symbols = b"".join(
        struct.pack("<IBBHQQ", *symbol)
        for symbol in ((0,) * 6, *functions, (offsets[_TABLE], 0x11, 0, _DATA, at_table, len(table)))
    )
    # Each section's bytes, place, type, flags, link, first global symbol and size of an entry. Only linkers read these.
    sections = (
        (hashes, at_hashes, 5, 2, _SYMBOLS, 0, 4),
        (symbols, at_symbols, 11, 2, _STRINGS, 1, _SYMBOL_BYTES),
        (strings, at_strings, 3, 2, 0, 0, 0),
        (text, at_text, 1, 6, 0, 0, 0),
        (dynamic, at_dynamic, 6, 3, _STRINGS, 0, 16),
        (table, at_table, 1, 3, 0, 0, 0),
    )
    segments = (
        (_LOAD, 5, 0, at_text + len(text), _PAGE),
        (_LOAD, 6, at_dynamic, at_sections - at_dynamic, _PAGE),
        (_DYNAMIC, 6, at_dynamic, len(dynamic), 8),
        (_STACK, 6, 0, 0, 16),
    )
    sizes = (_HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, len(sections) + 1, _STRINGS)
    image = _HEADER.pack(b"\x7fELF\2\1\1", 3, machine, 1, 0, _HEADER.size, at_sections, 0, *sizes)
    image += b"".join(
        _SEGMENT.pack(kind, mode, at, at, at, size, size, step) for kind, mode, at, size, step in segments
    )
    for data, at, *_ in sections:
        image = image.ljust(at, b"\0") + data
    image += bytes(_SECTION.size)
    for name, (data, at, kind, flags, link, first, entry) in zip(_SECTION_NAMES, sections, strict=True):
        image += _SECTION.pack(offsets[name], kind, flags, at, at, len(data), link, first, 8 if entry else 1, entry)
    return image


def _aligned(offset: int, step: int) -> int:
    return -(-offset // step) * step

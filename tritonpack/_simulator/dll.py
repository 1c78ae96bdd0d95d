"""The simulated driver's library for Windows, as `_guest/cuda/library.py` writes it for Linux."""

import struct
from collections.abc import Mapping, Sequence

from .._guest.cuda.api import rounded_up
from .._guest.cuda.library import SLOT_BYTES, STUB_BYTES, TABLE_NAME, stubs

DLL_NAME = "nvcuda.dll"
_PE_PAGE = 0x1000
_PE_WRITABLE_DATA = 0xC0000040
_PE_CODE = 0x60000020
_PE_DIRECTORY_HEADER = struct.Struct("<12x7I")


def windows_libcuda(exports: Sequence[str]) -> bytes:
    """A DLL for x86_64 that exports these calls and their table, and imports nothing."""
    at_table = _PE_PAGE
    at_text = rounded_up(at_table + SLOT_BYTES * len(exports), _PE_PAGE)
    text = stubs("x86_64", len(exports), at_text, at_table)

    addresses = {name: at_text + number * STUB_BYTES for number, name in enumerate(exports)}
    addresses[TABLE_NAME] = at_table
    at_directory = at_text + len(text)
    directory = _export_directory(addresses, at_directory)
    end = rounded_up(at_directory + len(directory), _PE_PAGE)

    image = _pe_file_headers(image_bytes=end)
    image += struct.pack("<II120x", at_directory, len(directory))  # The other 15 data directories are empty.
    image += _pe_section_header(b".data", at_table, at_text, _PE_WRITABLE_DATA)
    image += _pe_section_header(b".text", at_text, end, _PE_CODE)
    image = image.ljust(at_text, b"\0") + text + directory
    return image.ljust(end, b"\0")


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

"""Recognising ptxas, cuda.h and both vendors' bitcode libraries, without running them."""

import re
import string
from typing import NamedTuple

_BITCODE_MAGIC = b"BC\xc0\xde"
_ENTER_BLOCK = 1
_MODULE_BLOCK = 8
_CHAR6 = string.ascii_lowercase + string.ascii_uppercase + string.digits + "._"

MAX_SMALL_FILE_BYTES = 16 << 20
_BANNER_START = b"Cuda compilation tools"
_BANNER = re.compile(_BANNER_START + rb", release \d{1,2}\.\d{1,2}, V(\d{1,2}\.\d{1,2}\.\d{1,4})\D")
_ASSEMBLER_TITLE = b"Ptx optimizing assembler"
# More than either text takes, so that one is found even if it lies across two chunks.
_OVERLAP = 100
# No ptxas from 11.7 to 13.5, on any platform, has half as many zeros in a row.
_HOLE = bytes(128 << 10)


def bitcode_problem(data: bytes) -> str | None:
    """Say what keeps a file from being whole bitcode, by walking its top-level blocks."""
    if not data.startswith(_BITCODE_MAGIC):
        return "is not LLVM bitcode"
    offset = len(_BITCODE_MAGIC)
    block_ids = set()
    # A block starts with two words: one that has its id, then its length in words.
    while offset + 8 <= len(data) and data[offset] & 0b11 == _ENTER_BLOCK:
        start = int.from_bytes(data[offset : offset + 2], "little")
        block_ids.add((start >> 2) & 0x7F)
        words = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + 4 * words
    leftover = data[offset:].strip(b"\0\n")
    if offset > len(data) or leftover or _MODULE_BLOCK not in block_ids:
        return "is cut short or damaged"
    return None


def bitcode_has_symbol(bitcode: bytes, name: str) -> bool:
    """Look for a name in bitcode.

    Newer bitcode has a plain string table. Older packs six bits a letter, starting at any bit.
    """
    if name.encode() in bitcode:
        return True
    packed = sum(_CHAR6.index(letter) << (6 * position) for position, letter in enumerate(name))
    whole_bytes = packed.to_bytes(len(name), "little")[: 6 * len(name) // 8]
    bits = int.from_bytes(bitcode, "little")
    shifted = ((bits >> shift).to_bytes(len(bitcode), "little") for shift in range(8))
    return any(whole_bytes in data for data in shifted)


class ToolScanner:
    """Finds the text of `--version` in one of NVIDIA's programs, and any long run of zeros left by a bad copy."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.is_assembler = False
        self.has_hole = False
        self._tail = b""

    def feed(self, chunk: bytes) -> None:
        """Look through the next bytes of the program."""
        self._search(self._tail + chunk[:_OVERLAP])
        self._search(chunk)
        self.has_hole = self.has_hole or _HOLE in chunk
        self._tail = (self._tail + chunk[-_OVERLAP:])[-_OVERLAP:]

    def _search(self, data: bytes) -> None:
        if self.version is None:
            self.version = _banner_version(data)
        if not self.is_assembler:
            self.is_assembler = _ASSEMBLER_TITLE in data


class CudaHeader(NamedTuple):
    """What matters of a cuda.h."""

    version: str | None
    whole: bool
    has_tensor_map: bool


def read_header(data: bytes) -> CudaHeader:
    """Read a cuda.h's version, and see whether it is whole."""
    # The include guard closes on the last line, so any cut leaves a conditional open.
    directives = re.findall(rb"\n[ \t]*#[ \t]*(if|endif)", b"\n" + data)
    whole = bool(directives) and directives.count(b"if") == directives.count(b"endif")
    return CudaHeader(_header_version(data), whole, has_tensor_map=b"CUtensorMap" in data)


def libdevice_problem(data: bytes) -> str | None:
    """Say what keeps a file from being libdevice."""
    if problem := bitcode_problem(data):
        return problem
    if not bitcode_has_symbol(data, "__nv_asinhf"):
        return "is bitcode without libdevice's functions"
    return None


def _banner_version(data: bytes) -> str | None:
    start = data.find(_BANNER_START)  # Quicker than the pattern, and most chunks have no banner.
    if start < 0:
        return None
    found = _BANNER.search(data, start)
    if not found:
        return None
    return found[1].decode()


def _header_version(data: bytes) -> str | None:
    """The version that a cuda.h defines. CUDA_VERSION is 12080 for 12.8."""
    found = re.search(rb"#[ \t]*define[ \t]+CUDA_VERSION[ \t]+(\d{4,5})\b", data)
    if not found:
        return None
    major, rest = divmod(int(found[1]), 1000)
    return f"{major}.{rest // 10}"

"""Recognising ptxas, libdevice and cuda.h, and reading their versions, without running them."""

import re
from typing import NamedTuple

from .. import bitcode

MAX_SMALL_FILE_BYTES = 16 << 20
_BANNER_START = b"Cuda compilation tools"
_BANNER = re.compile(_BANNER_START + rb", release \d{1,2}\.\d{1,2}, V(\d{1,2}\.\d{1,2}\.\d{1,4})\D")
_ASSEMBLER_TITLE = b"Ptx optimizing assembler"
# More than either text takes, so that one is found even if it lies across two chunks.
_OVERLAP = 100
# No ptxas from 11.7 to 13.5, on any platform, has half as many zeros in a row.
_HOLE = bytes(128 << 10)


class ToolScanner:
    """Finds the text of `--version` in one of NVIDIA's programs, and any hole that a bad copy has left."""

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


def _banner_version(data: bytes) -> str | None:
    start = data.find(_BANNER_START)  # Quicker than the pattern, and most chunks have no banner.
    if start < 0:
        return None
    found = _BANNER.search(data, start)
    if not found:
        return None
    return found[1].decode()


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


def _header_version(data: bytes) -> str | None:
    """CUDA_VERSION is 12080 for 12.8."""
    found = re.search(rb"#[ \t]*define[ \t]+CUDA_VERSION[ \t]+(\d{4,5})\b", data)
    if not found:
        return None
    major, rest = divmod(int(found[1]), 1000)
    return f"{major}.{rest // 10}"


def libdevice_problem(data: bytes) -> str | None:
    """Say what keeps a file from being libdevice."""
    if problem := bitcode.problem(data):
        return problem
    if not bitcode.names_symbol(data, "__nv_asinhf"):
        return "is bitcode without libdevice's functions"
    return None

"""Everything that the checks need to know of one file, gathered in one pass over its bytes."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._triton import code as triton_code
from .._triton.payload import AMD_DEVICE_LIBRARIES, ASSEMBLERS, HEADER_FILE, LIBDEVICE_FILE
from .._triton.vendor_files import (
    MAX_SMALL_FILE_BYTES,
    CudaHeader,
    ToolScanner,
    bitcode_problem,
    libdevice_problem,
    read_header,
)
from .binaries import ELF_MAGIC, PE_MAGIC, Binary, BinaryScanner, BuiltFor, PythonScanner
from .dist_info import MAX_METADATA_BYTES, installed_path
from .zip_reader import CHUNK

_TOOLS = (*ASSEMBLERS, "cuobjdump", "nvdisasm")
_METADATA_FILE = re.compile(r"[^/]+\.dist-info/(METADATA|WHEEL|RECORD|entry_points\.txt|[a-z]+\.json)")


@dataclass(slots=True)
class FileFacts:
    """What is known of one file. Its name decides which fields are filled."""

    sha256: str = ""
    size: int = 0
    binary: Binary | None = None
    tool_version: str | None = None
    is_assembler: bool = False
    has_hole: bool = False
    header: CudaHeader | None = None
    bitcode_problem: str | None = "is too large to be a device library"
    source: triton_code.SourceFile | None = None
    built_for: BuiltFor | None = None
    data: bytes | None = None


def role(name: str) -> str:
    """The part of a file's name that its facts depend on, which for most files is none.

    Two files with the same role and the same bytes have the same facts.
    """
    base = name.rpartition("/")[2]
    if _bytes_to_keep(name, base):
        return name
    if _is_tool(base):
        return "a tool"
    if _is_libtriton(base):
        return "libtriton"
    return ""


def _is_tool(base: str) -> bool:
    return base.removesuffix(".exe") in _TOOLS


def _is_libtriton(base: str) -> bool:
    return base.startswith("libtriton.")


def gather(
    name: str,
    read: Callable[[], Iterable[bytes]],
    sink: Callable[[bytes], object] | None = None,
) -> FileFacts:
    """Read a file once. `name` says what the file should be. `sink` gets a copy of each chunk."""
    base = name.rpartition("/")[2]
    limit = _bytes_to_keep(name, base)
    facts = FileFacts()
    hasher = hashlib.sha256()
    scanners = _Scanners(base, read)
    kept = []
    for chunk in _with_whole_magic(read()):
        hasher.update(chunk)
        scanners.feed(chunk, is_first=facts.size == 0)
        if sink is not None:
            sink(chunk)
        facts.size += len(chunk)
        if facts.size <= limit:
            kept.append(chunk)
    facts.sha256 = hasher.hexdigest()
    scanners.report_to(facts)
    if limit and facts.size <= limit:
        _read_small_file(facts, name, base, b"".join(kept))
    return facts


class _Scanners:
    """The scanners that one file's name and first bytes call for."""

    def __init__(self, base: str, reread: Callable[[], Iterable[bytes]]) -> None:
        self._reread = reread
        self._tool = ToolScanner() if _is_tool(base) else None
        self._python = PythonScanner() if _is_libtriton(base) else None
        self._binary: BinaryScanner | None = None

    def feed(self, chunk: bytes, is_first: bool) -> None:
        if is_first and chunk.startswith((ELF_MAGIC, PE_MAGIC)):
            self._binary = BinaryScanner(self._reread)
        for scanner in (self._tool, self._python, self._binary):
            if scanner is not None:
                scanner.feed(chunk)

    def report_to(self, facts: FileFacts) -> None:
        if self._binary is not None:
            facts.binary = self._binary.finish()
        if self._python is not None:
            facts.built_for = self._python.built_for
        if self._tool is not None:
            facts.tool_version = self._tool.version
            facts.is_assembler = self._tool.is_assembler
            facts.has_hole = self._tool.has_hole


def _with_whole_magic(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, the first piece of them long enough to show what kind of file it is."""
    rest = (chunk for chunk in chunks if chunk)
    head = b""
    for chunk in rest:
        head += chunk
        if len(head) >= len(ELF_MAGIC):
            break
    if head:
        yield head
    yield from rest


def gather_file(path: Path, name: str) -> FileFacts:
    """Gather the facts of a file on disk."""
    return gather(name, lambda: file_chunks(path))


def file_chunks(path: Path) -> Iterator[bytes]:
    """Read a file in pieces."""
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def _bytes_to_keep(name: str, base: str) -> int:
    """The size up to which a file is read whole: 0 for one that is only scanned."""
    if name.endswith((".py", ".c")):
        return triton_code.MAX_SOURCE_BYTES
    if base in (HEADER_FILE, LIBDEVICE_FILE, *AMD_DEVICE_LIBRARIES):
        return MAX_SMALL_FILE_BYTES
    if _METADATA_FILE.fullmatch(name):
        return MAX_METADATA_BYTES
    return 0


def _read_small_file(facts: FileFacts, name: str, base: str, data: bytes) -> None:
    if base == HEADER_FILE:
        facts.header = read_header(data)
    elif base == LIBDEVICE_FILE:
        facts.bitcode_problem = libdevice_problem(data)
    elif base in AMD_DEVICE_LIBRARIES:
        facts.bitcode_problem = bitcode_problem(data)
    elif name.endswith((".py", ".c")):
        inside_package = installed_path(name).partition("/")[2]
        if triton_code.shows_needs(inside_package):
            facts.source = triton_code.read_source(inside_package, data)
        if name.endswith(".py"):
            facts.data = data
    else:
        facts.data = data

"""Everything that the checks need to know of one file, gathered in one pass over its bytes."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._triton import amd, bitcode
from .._triton import code as triton_code
from .._triton.nvidia import files as nvidia_files
from .._triton.payload import ASSEMBLERS, HEADER_FILE, LIBDEVICE_FILE
from .binaries import ELF_MAGIC, PE_MAGIC, Binary, BinaryScanner
from .dist_info import MAX_METADATA_BYTES, installed_path
from .python_abi import BuiltFor, PythonScanner
from .zip_reader import CHUNK

_TOOLS = (*ASSEMBLERS, "cuobjdump", "nvdisasm")
_METADATA_FILE = re.compile(r"[^/]+\.dist-info/(METADATA|WHEEL|RECORD|entry_points\.txt|[a-z]+\.json)")


@dataclass(slots=True)
class FileFacts:
    """What is known of one file. Which fields are filled depends on what its name says that it is."""

    sha256: str = ""
    size: int = 0
    binary: Binary | None = None
    tool_version: str | None = None
    is_assembler: bool = False
    header: nvidia_files.CudaHeader | None = None
    bitcode_problem: str | None = "is too large to be a device library"
    source: triton_code.SourceFile | None = None
    built_for: BuiltFor | None = None
    data: bytes | None = None


def role(name: str) -> str:
    """As much of a file's name as its facts depend on: nothing, for most."""
    base = name.rpartition("/")[2]
    if _bytes_to_keep(name, base):
        return name
    return "a tool" if _is_tool(base) else "a core" if _is_core(base) else ""


def _is_tool(base: str) -> bool:
    return base.removesuffix(".exe") in _TOOLS


def _is_core(base: str) -> bool:
    return base.startswith("libtriton.")


def gather(name: str, read: Callable[[], Iterable[bytes]], sink: Callable[[bytes], object] | None = None) -> FileFacts:
    """Read a file once. `name` says what the file should be. `sink` gets a copy of each chunk."""
    base = name.rpartition("/")[2]
    facts, hasher, limit = FileFacts(), hashlib.sha256(), _bytes_to_keep(name, base)
    tool = nvidia_files.ToolScanner() if _is_tool(base) else None
    core = PythonScanner() if _is_core(base) else None
    binary: BinaryScanner | None = None
    kept = []
    for chunk in _with_whole_magic(read()):
        if facts.size == 0 and chunk.startswith((ELF_MAGIC, PE_MAGIC)):
            binary = BinaryScanner(read)
        facts.size += len(chunk)
        hasher.update(chunk)
        for scanner in (tool, core, binary):
            if scanner is not None:
                scanner.feed(chunk)
        if sink is not None:
            sink(chunk)
        if facts.size <= limit:
            kept.append(chunk)
    facts.sha256 = hasher.hexdigest()
    facts.binary = binary.finish() if binary else None
    facts.built_for = core.built_for if core else None
    if tool is not None:
        facts.tool_version, facts.is_assembler = tool.version, tool.is_assembler
    if limit and facts.size <= limit:
        _read_small_file(facts, name, base, b"".join(kept))
    return facts


def _with_whole_magic(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, the first piece of them long enough to show what kind of file it is."""
    head, rest = b"", filter(None, chunks)
    while len(head) < len(ELF_MAGIC) and (chunk := next(rest, b"")):
        head += chunk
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
    if name.endswith((".py", ".c")):
        return triton_code.MAX_SOURCE_BYTES
    if base in (HEADER_FILE, LIBDEVICE_FILE, *amd.DEVICE_LIBRARIES):
        return nvidia_files.MAX_SMALL_FILE_BYTES
    return MAX_METADATA_BYTES if _METADATA_FILE.fullmatch(name) else 0


def _read_small_file(facts: FileFacts, name: str, base: str, data: bytes) -> None:
    if base == HEADER_FILE:
        facts.header = nvidia_files.read_header(data)
    elif base == LIBDEVICE_FILE:
        facts.bitcode_problem = nvidia_files.libdevice_problem(data)
    elif base in amd.DEVICE_LIBRARIES:
        facts.bitcode_problem = bitcode.problem(data)
    elif name.endswith((".py", ".c")):
        inside_package = installed_path(name).partition("/")[2]
        facts.source = (
            triton_code.read_source(inside_package, data) if triton_code.shows_needs(inside_package) else None
        )
        facts.data = data if name.endswith(".py") else None
    else:
        facts.data = data

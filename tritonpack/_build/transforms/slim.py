"""A base wheel without debug information and static archives. NVIDIA's binaries are never altered."""

import mmap
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ..._catalog.build_record import Slim
from ..._errors import MissingProgramError
from ..._events import Listener
from ..._system import parallel, process
from ..._system.machine import installed_version
from ..._system.store import Store, key_of
from ..._text import shorten
from ..._triton.payload import ASSEMBLERS
from ..._triton.platform import Platform
from ..._wheels.base_wheel import BaseWheel
from ..._wheels.binaries import ELF_MAGIC
from ..._wheels.dist_info import WheelFile, digest_of, write_wheel
from ..._wheels.file_facts import file_chunks
from ..._wheels.zip_writer import Content, ZipWriter

# Libraries that auditwheel or a GPU vendor put there are not Triton's to strip.
_OWN_LIBRARY = re.compile(r"(?!backends/|third_party/).*\.so(\.[\w.]+)?")
# libdeflate's level 6 takes a third as long as its 9, for under one percent in size. Meanwhile another thread
# wins that back on the small libraries, and by recompressing the mid-sized files that zlib compressed.
_QUICK_LEVEL = 6
_LEVEL_OF_SMALL_LIBRARIES = 10
_LEVEL_OF_METHOD_1 = 9
_WORTH_DEFLATING_AGAIN = range(50_000, 40_000_000)


def slim_base(
    base: BaseWheel,
    sha256: str,
    slim: Slim,
    store: Store,
    listener: Listener,
) -> tuple[Slim, Path]:
    """The transform as a record will list it, and the slim base wheel's file."""
    # A slim base wheel that the transform already names, and the cache holds, needs no objcopy.
    if slim.sha256:
        kept = store.get(slim.sha256)
        if kept is not None:
            return slim, kept
    return Slimmer(store, listener, sha256, base.target.platform).slim_base(base, slim)


def require_objcopy(platform: Platform) -> str:
    """The objcopy that can strip this platform's libraries."""
    arch = platform.arch
    programs = [f"{arch}-linux-gnu-objcopy", "llvm-objcopy"]
    if platform == Platform.running():
        programs.insert(0, "objcopy")
    debian_package = f"binutils-{arch.replace('_', '-')}-linux-gnu"
    hint = f"Install binutils for {arch} (Debian: {debian_package}) or LLVM."
    return process.require("--slim", hint, *programs)


class Slimmer:
    """Strips one base wheel. Results are cached by the base wheel and the tools."""

    def __init__(self, store: Store, listener: Listener, base_sha256: str, platform: Platform) -> None:
        self._store = store
        self._listener = listener
        self._objcopy = require_objcopy(platform)
        banner = process.run([self._objcopy, "--version"]).output.strip().partition("\n")[0]
        self._tools = f"{banner}; deflate {installed_version('deflate')}"
        self._base_sha256 = base_sha256

    def slim_base(self, base: BaseWheel, slim: Slim) -> tuple[Slim, Path]:
        """Strip the base wheel, unless the cache has the result."""
        key = key_of("slim", slim.method, self._base_sha256, self._tools)
        name = f"{base.name}-{base.version} (slim core)"
        sha256, path = self._store.made_once(key, name, partial(self._slim, base, slim.method))
        return Slim(sha256, self._tools, slim.method), path

    def debug_symbols(self, base: BaseWheel) -> tuple[str, Path]:
        """A zip to unpack over the installation, which puts each whole library where gdb looks."""

        def pack(output: Path) -> None:
            with output.open("wb") as file:
                writer = ZipWriter(file)
                for name in sorted(_own_libraries(base)):
                    library = Content.copied(base.archive, base.archive.files[name])
                    writer.add(f"{name}.debug", library)
                writer.finish()

        name = f"{base.name}-{base.version} (debug symbols)"
        return self._store.made_once(key_of("debug", 2, self._base_sha256), name, pack)

    def _slim(self, base: BaseWheel, method: int, output: Path) -> None:
        self._listener.step("Stripping the base wheel (once; further CUDA versions reuse it)")
        folder = output.parent
        copies = base.dist_info.copies()
        files = {name: file for name, file in copies.items() if not name.endswith(".a")}
        libraries = _own_libraries(base)
        # The largest library takes two CPUs to strip and one to compress, so the others start after its strip.
        largest = {name: self._strip(base, name, method, folder) for name in libraries[:1]}

        def slim_library(name: str) -> dict[str, WheelFile]:
            stripped = largest.get(name) or self._strip(base, name, method, folder)
            level = _level(method, is_largest=name in largest)

            def tidy_and_hash() -> str:
                (folder / name).unlink()  # Deleting is slow, and a CPU is free during compression.
                return digest_of(file_chunks(stripped))

            content, digest = parallel.both(partial(_deflated, stripped, level), tidy_and_hash)
            return {name: WheelFile(content, digest, files[name].executable)}

        tasks = [partial(slim_library, name) for name in libraries]
        if method > 1:
            others = {name: file for name, file in files.items() if name not in libraries}
            tasks.insert(1, partial(_deflated_again, base, others, folder / "again"))
        for changed in parallel.run_all(lambda task: task(), tasks):
            files |= changed
        with output.open("wb") as file:
            write_wheel(ZipWriter(file), files, base.dist_info.folder)

    def _strip(self, base: BaseWheel, name: str, method: int, folder: Path) -> Path:
        """Strip one library, and leave in it the link by which gdb finds its symbols."""
        library = _unpack(base, name, folder)
        symbols = library.with_name(f"{library.name}.debug")
        stripped = library.with_name(f"{library.name}.stripped")
        if method == 1:
            result = process.run([self._objcopy, "--only-keep-debug", library, symbols])
            self._require_ok(name, result)
            link = [f"--add-gnu-debuglink={symbols}"]
        else:
            # The link is to the whole library, whose CRC-32 the ZIP already gives.
            symbols.write_bytes(_debug_link(symbols.name, base.archive.files[name].CRC))
            link = ["--remove-section=.gnu_debuglink", f"--add-section=.gnu_debuglink={symbols}"]
        result, _ = parallel.both(
            lambda: process.run([self._objcopy, "--strip-unneeded", *link, library, stripped]),
            # Stripping changes the hash, so this is the last chance to check the library against RECORD.
            lambda: base.dist_info.require_unaltered(name, file_chunks(library)),
        )
        self._require_ok(name, result)
        return stripped

    def _require_ok(self, name: str, result: process.Result) -> None:
        if not result.ok:
            raise MissingProgramError(
                f"{self._objcopy} cannot strip {name}: {shorten(result.complaint)}",
                "Check that the cache's disk has room and that binutils is recent, or leave out --slim.",
            )


def _level(method: int, is_largest: bool) -> int:
    """How hard to compress a stripped library."""
    if method == 1:
        return _LEVEL_OF_METHOD_1
    if is_largest:
        return _QUICK_LEVEL
    return _LEVEL_OF_SMALL_LIBRARIES


def _debug_link(filename: str, crc: int) -> bytes:
    """A `.gnu_debuglink` section: a name, zeros up to a multiple of four bytes, and a CRC-32."""
    name = filename.encode()
    padding = bytes(4 - len(name) % 4)
    return name + padding + crc.to_bytes(4, "little")


def _unpack(base: BaseWheel, name: str, folder: Path) -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(parallel.ahead(base.archive.chunks(base.archive.files[name])))
    return path


def _deflated(path: Path, level: int) -> Content:
    """Compress a file with libdeflate, which needs all of it at once. Memory-mapping avoids a copy."""
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        memoryview(data) as view,
    ):
        return Content.deflated(view, level)


def _deflated_again(base: BaseWheel, files: Mapping[str, WheelFile], folder: Path) -> dict[str, WheelFile]:
    """Recompress the mid-sized files with libdeflate, and return the ones that got smaller."""
    smaller: dict[str, WheelFile] = {}
    by_digest: dict[str, Content] = {}
    for name in sorted(files, key=lambda name: files[name].content.size, reverse=True):
        file = files[name]
        is_assembler = name.rpartition("/")[2] in ASSEMBLERS  # A build replaces the assemblers.
        if is_assembler or file.content.size not in _WORTH_DEFLATING_AGAIN:
            continue
        path = _unpack(base, name, folder)
        digest = digest_of(file_chunks(path))
        if digest not in by_digest:
            by_digest[digest] = _on_disk(_deflated(path, _QUICK_LEVEL), path)
        if by_digest[digest].stored_size < file.content.stored_size:
            smaller[name] = file._replace(content=by_digest[digest])
    return smaller


def _on_disk(content: Content, path: Path) -> Content:
    """The same content, backed by a file to free its memory."""
    with path.open("wb") as file:
        file.writelines(content.chunks())
    return content._replace(chunks=partial(file_chunks, path))


def _own_libraries(base: BaseWheel) -> list[str]:
    """The libraries that are Triton's to strip, the largest first."""
    paths = [path for path in sorted(base.code.paths) if _OWN_LIBRARY.fullmatch(path)]
    names = [f"{base.code.package}/{path}" for path in paths]
    libraries = [name for name in names if _is_elf(base, name)]
    return sorted(libraries, key=lambda name: base.archive.files[name].file_size, reverse=True)


def _is_elf(base: BaseWheel, name: str) -> bool:
    first_chunk = next(base.archive.chunks(base.archive.files[name]), b"")
    return first_chunk.startswith(ELF_MAGIC)

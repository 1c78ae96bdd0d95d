"""A core without debug information and static archives. NVIDIA's binaries are never altered."""

import importlib.metadata
import mmap
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ..._errors import MissingProgramError
from ..._events import Listener
from ..._model.build_record import Slim
from ..._system import parallel, process
from ..._system.store import Store, key_of
from ..._text import shorten
from ..._triton.payload import ASSEMBLERS
from ..._triton.platform import Platform
from ..._wheels.binaries import ELF_MAGIC
from ..._wheels.core import CoreWheel
from ..._wheels.dist_info import WheelFile, digest_of, write_wheel
from ..._wheels.file_facts import file_chunks
from ..._wheels.zip_writer import Content, ZipWriter

# Libraries that auditwheel or a GPU vendor put there are not Triton's to strip.
_OWN_LIBRARY = re.compile(r"(?!backends/|third_party/).*\.so(\.[\w.]+)?")
# libdeflate's level 6 takes a third as long as its 9, for under one percent. Another thread makes that up meanwhile,
# on the small libraries and on the middling files that the core's builder left to zlib.
_LEVEL_OF_METHOD_1, _QUICK_LEVEL, _LEVEL_OF_SMALL_LIBRARIES = 9, 6, 10
_WORTH_DEFLATING_AGAIN = range(50_000, 40_000_000)


def slim_core(core: CoreWheel, sha256: str, slim: Slim, store: Store, listener: Listener) -> tuple[Slim, Path]:
    """The slim core and how it was made. One that `slim` already names, and the cache holds, needs no objcopy."""
    if slim.sha256 and (path := store.get(slim.sha256)):
        return slim, path
    return Slimmer(store, listener, sha256, core.target.platform).slim_core(core, slim)


def require_objcopy(platform: Platform) -> str:
    """The objcopy that can strip this platform's libraries."""
    arch = platform.arch
    native = ["objcopy"] if platform == Platform.running() else []
    hint = f"Install binutils for {arch} (Debian: binutils-{arch.replace('_', '-')}-linux-gnu) or LLVM."
    return process.require("--slim", hint, *native, f"{arch}-linux-gnu-objcopy", "llvm-objcopy")


class Slimmer:
    """Strips one core. Results are cached by the core and the tools."""

    def __init__(self, store: Store, listener: Listener, core_sha256: str, platform: Platform) -> None:
        self._store = store
        self._listener = listener
        self._objcopy = require_objcopy(platform)
        banner = process.run([self._objcopy, "--version"]).output.strip().partition("\n")[0]
        self._tools = f"{banner}; deflate {importlib.metadata.version('deflate')}"
        self._core_sha256 = core_sha256

    def slim_core(self, core: CoreWheel, slim: Slim) -> tuple[Slim, Path]:
        """Strip the core, unless the cache has the result."""
        key, name = (
            key_of("slim", slim.method, self._core_sha256, self._tools),
            f"{core.name}-{core.version} (slim core)",
        )
        sha256, path = self._store.made_once(key, name, lambda to: self._slim(core, slim.method, to))
        return Slim(sha256, self._tools, slim.method), path

    def debug_symbols(self, core: CoreWheel) -> tuple[str, Path]:
        """A zip that, unpacked over the installation, puts each whole library where gdb looks for its symbols."""

        def pack(output: Path) -> None:
            with output.open("wb") as file:
                writer = ZipWriter(file)
                for name in sorted(_own_libraries(core)):
                    writer.add(f"{name}.debug", Content.copied(core.archive, core.archive.files[name]))
                writer.finish()

        name = f"{core.name}-{core.version} (debug symbols)"
        return self._store.made_once(key_of("debug", 2, self._core_sha256), name, pack)

    def _slim(self, core: CoreWheel, method: int, output: Path) -> None:
        self._listener.step("Stripping the core (once; further CUDA lines reuse it)")
        files = {name: file for name, file in core.dist_info.copies().items() if not name.endswith(".a")}
        libraries = _own_libraries(core)
        # The largest takes both of two CPUs to strip and only one to compress, so the others wait until then.
        early = {name: self._strip(core, name, method, output.parent) for name in libraries[:1]}

        def finish(name: str) -> dict[str, WheelFile]:
            stripped = early.get(name) or self._strip(core, name, method, output.parent)
            level = _LEVEL_OF_METHOD_1 if method == 1 else _QUICK_LEVEL if name in early else _LEVEL_OF_SMALL_LIBRARIES

            def hash_and_tidy() -> str:
                (output.parent / name).unlink()  # Takes a while, for which a CPU is free now.
                return digest_of(file_chunks(stripped))

            content, digest = parallel.both(lambda: _deflated(stripped, level), hash_and_tidy)
            return {name: WheelFile(content, digest, files[name].executable)}

        tasks = [partial(finish, name) for name in libraries]
        if method > 1:
            others = {name: file for name, file in files.items() if name not in libraries}
            tasks.insert(1, partial(_deflated_again, core, others, output.parent / "again"))
        for changed in parallel.run_all(lambda task: task(), tasks):
            files |= changed
        with output.open("wb") as file:
            write_wheel(ZipWriter(file), files, core.dist_info.folder)

    def _strip(self, core: CoreWheel, name: str, method: int, folder: Path) -> Path:
        library = _unpack(core, name, folder)
        symbols, stripped = (library.with_name(f"{library.name}.{suffix}") for suffix in ("debug", "stripped"))
        if method == 1:
            self._require_ok(name, process.run([self._objcopy, "--only-keep-debug", library, symbols]))
            link = [f"--add-gnu-debuglink={symbols}"]
        else:
            # The link is a name and a CRC-32, which for the whole library the ZIP already gives.
            padded = symbols.name.encode().ljust(len(symbols.name.encode()) // 4 * 4 + 4, b"\0")
            symbols.write_bytes(padded + core.archive.files[name].CRC.to_bytes(4, "little"))
            link = ["--remove-section=.gnu_debuglink", f"--add-section=.gnu_debuglink={symbols}"]
        result, _ = parallel.both(
            lambda: process.run([self._objcopy, "--strip-unneeded", *link, library, stripped]),
            # Stripping gives it a new hash, so this is the last chance to notice that it was altered.
            lambda: core.dist_info.require_unaltered(name, file_chunks(library)),
        )
        self._require_ok(name, result)
        return stripped

    def _require_ok(self, name: str, result: process.Result) -> None:
        if not result.ok:
            raise MissingProgramError(
                f"{self._objcopy} cannot strip {name}: {shorten(result.complaint)}",
                "Check that the cache's disk has room and that binutils is recent, or leave out --slim.",
            )


def _unpack(core: CoreWheel, name: str, folder: Path) -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(parallel.ahead(core.archive.chunks(core.archive.files[name])))
    return path


def _deflated(path: Path, level: int) -> Content:
    """libdeflate takes a file whole. Mapping it spares a copy."""
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        memoryview(data) as view,
    ):
        return Content.deflated(view, level)


def _deflated_again(core: CoreWheel, files: Mapping[str, WheelFile], folder: Path) -> dict[str, WheelFile]:
    """Those files that a better compressor makes smaller. Assemblers are left, since a build replaces them."""
    smaller: dict[str, WheelFile] = {}
    by_hash: dict[str, Content] = {}
    for name, file in sorted(files.items(), key=lambda item: -item[1].content.size):
        if file.content.size in _WORTH_DEFLATING_AGAIN and name.rpartition("/")[2] not in ASSEMBLERS:
            path = _unpack(core, name, folder)
            if (digest := digest_of(file_chunks(path))) not in by_hash:
                by_hash[digest] = _on_disk(_deflated(path, _QUICK_LEVEL), path)
            if by_hash[digest].stored_size < file.content.stored_size:
                smaller[name] = file._replace(content=by_hash[digest])
    return smaller


def _on_disk(content: Content, path: Path) -> Content:
    """The same content, which waits in a file and not in memory."""
    with path.open("wb") as file:
        file.writelines(content.chunks())
    return content._replace(chunks=partial(file_chunks, path))


def _own_libraries(core: CoreWheel) -> list[str]:
    """The libraries that are Triton's to strip, the largest first."""
    archive = core.archive
    names = [f"{core.code.package}/{path}" for path in sorted(core.code.paths) if _OWN_LIBRARY.fullmatch(path)]
    libraries = [name for name in names if next(archive.chunks(archive.files[name]), b"").startswith(ELF_MAGIC)]
    return sorted(libraries, key=lambda name: -archive.files[name].file_size)

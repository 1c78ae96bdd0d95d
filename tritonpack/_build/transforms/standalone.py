"""`--standalone`: compiling C modules ahead of time with a pinned compiler, so that a wheel needs only the driver."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..._catalog.build_record import Edit, Standalone
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, ToolchainFile
from ..._errors import MissingProgramError, SourceBuildError
from ..._events import Listener
from ..._guest.cuda.library import linux_library
from ..._resources import shipped_text
from ..._simulator.machine import SONAME
from ..._system import archives, interpreters, process
from ..._system.interpreters import Interpreter
from ..._system.store import Store, key_of
from ..._text import shorten
from ..._triton.code import MAX_SOURCE_BYTES
from ..._triton.nvidia import standalone
from ..._triton.nvidia.standalone import launcher_fingerprint
from ..._triton.platform import Platform
from ..._triton.versions import Python
from ..._verify.proof import zig
from ..._wheels.base_wheel import BaseWheel
from .edit import edit_base

_TIMEOUT = 300
# An assertion holds its line number, and those in Python's headers move between patch releases.
_WITHOUT_LINE_NUMBERS = b"""\
#pragma push_macro("__LINE__")
#undef __LINE__
#define __LINE__ 0
%b
#pragma pop_macro("__LINE__")
"""

# No manylinux tag of Triton's wheels is older than this glibc.
_OLDEST_GLIBC = "2.17"
# Zig's -O2 turns assertions off. Triton leaves them on, and checks some of the driver's return codes
# with nothing else.
_FLAGS = ("-O2", "-w", "-g0", "-fPIC", "-UNDEBUG", "-fno-stack-protector", "-fno-strict-aliasing")


class CompiledModule(NamedTuple):
    """A module's file in the cache."""

    sha256: str
    path: Path


class CCompiler:
    """Compiles against the cuda.h of one CUDA version. Results are cached by everything that went into them."""

    def __init__(
        self,
        header: ToolchainFile,
        fetcher: Fetcher,
        store: Store,
        listener: Listener,
        named: Interpreter | None = None,
    ) -> None:
        self._header = header
        self._fetcher = fetcher
        self._store = store
        self._listener = listener
        self._named_interpreter = named

    def modules(self, step: Standalone, sources: Mapping[str, bytes], platform: Platform) -> dict[str, CompiledModule]:
        """Compile each source, unless `step` already names the modules and the cache holds them."""
        kept = self._kept(step)
        if kept.keys() == sources.keys():
            return kept
        headers = self._headers(Python.parse(step.python))
        header_hashes = {name: hashlib.sha256(data).hexdigest() for name, data in headers.items()}
        inputs = (step.compiler, step.flags, header_hashes)
        with ExitStack() as stack:
            # Unpacking the compiler is slow, so it is done only when the cache lacks a module.
            @cache
            def workspace() -> Path:
                folder = stack.enter_context(self._store.workspace())
                self._prepare(folder, step, headers, platform)
                return folder

            def make(source: bytes, output: Path) -> None:
                _compile(workspace(), source, step.flags, output)

            modules = {}
            for name, source in sources.items():
                key = key_of("module", 1, source, inputs)
                sha256, path = self._store.made_once(key, Path(name).name, partial(make, source))
                modules[name] = CompiledModule(sha256, path)
            return modules

    def _kept(self, step: Standalone) -> dict[str, CompiledModule]:
        """The modules from the transform's first run that are still in the cache."""
        kept = {}
        for name, sha256 in step.built.items():
            if path := self._store.get(sha256):
                kept[name] = CompiledModule(sha256, path)
        return kept

    def _headers(self, python: Python) -> dict[str, bytes]:
        headers = _python_headers(find_headers(python, self._named_interpreter))
        archive = self._fetcher.get(self._header.archive)
        headers["cuda.h"] = archives.read(archive, "NVIDIA's archive", self._header.path)
        return headers

    def _prepare(
        self,
        folder: Path,
        step: Standalone,
        headers: Mapping[str, bytes],
        platform: Platform,
    ) -> None:
        """Lay out the compiler, the headers and a libcuda to link against."""
        self._listener.step(f"Compiling Triton's C modules for Python {step.python} on {platform.arch}")
        zig.unpack(self._fetcher.get(zig.for_this_machine(step.compiler)), folder)
        for name, data in headers.items():
            path = folder / "include" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        (folder / SONAME).write_bytes(linux_library(SONAME, ["cuInit"], platform.arch))


def plan_standalone(base: BaseWheel, python: Python, compiler: tuple[Artifact, ...]) -> Standalone:
    """Choose the modules that this base wheel needs, and the edit that makes it load them."""
    code = base.code
    platform = base.target.platform
    if code.driver_source != standalone.DRIVER_SOURCE:
        raise standalone.refuse_triton_2(base.version)
    driver = _read(base, standalone.FILE).decode(errors="replace")

    files = {f"{standalone.FOLDER}/__init__.py": shipped_text("prebuilt.py")}
    sources = {standalone.DRIVER_MODULE: standalone.DRIVER_SOURCE}
    if launcher_fingerprint(driver, code.import_name):
        for name in ("signatures.py", "launcher.c"):
            files[f"{standalone.FOLDER}/{name}"] = shipped_text(name)
        sources[standalone.LAUNCHER_MODULE] = f"{standalone.FOLDER}/launcher.c"
    modules = {}
    for name, source in sources.items():
        modules[standalone.module_path(name, python, platform)] = source

    flags = [f"--target={platform.arch}-linux-gnu.{_OLDEST_GLIBC}", *_FLAGS]
    if python.free_threaded:
        flags.append("-DPy_GIL_DISABLED=1")
    return Standalone(
        python=str(python),
        edit=Edit("standalone", standalone.FILE, standalone.replacements(driver, code.import_name)),
        files=files,
        modules=modules,
        compiler=compiler,
        flags=tuple(flags),
    )


def standalone_base(
    base: BaseWheel,
    step: Standalone,
    compiler: CCompiler,
) -> tuple[Standalone, BaseWheel]:
    """The transform with its modules' hashes, and the base wheel with those modules."""
    package = base.code.package
    added = {f"{package}/{path}": text.encode() for path, text in step.files.items()}
    base = edit_base(base.with_files(added), step.edit)
    base = base.only_for(Python.parse(step.python))

    sources = {path: _read(base, source) for path, source in step.modules.items()}
    built = compiler.modules(step, sources, base.target.platform)
    binaries = {f"{package}/{path}": module.path.read_bytes() for path, module in built.items()}
    hashes = {path: module.sha256 for path, module in built.items()}
    return msgspec.structs.replace(step, built=hashes), base.with_files(binaries)


def find_headers(python: Python, named: Interpreter | None = None) -> Interpreter:
    """A Python with this version's C headers, which must be there."""
    if found := interpreters.with_headers(python, named):
        return found
    version = f"3.{python.minor}"
    raise MissingProgramError(
        f"--standalone needs the C headers of Python {version}, and no such Python with headers was found.",
        f"Run `uv python install {version}`, or `apt install python{version}-dev`; or put one from conda on PATH.",
    )


def _python_headers(python: Interpreter) -> dict[str, bytes]:
    include = Path(python.include)
    headers = {}
    for path in sorted(include.rglob("*.h")):
        headers[path.relative_to(include).as_posix()] = path.read_bytes()
    headers["Python.h"] = _WITHOUT_LINE_NUMBERS % headers["Python.h"]
    # Python 3.8 includes crypt.h but uses nothing in it, and glibc no longer ships it.
    headers["crypt.h"] = b""
    # Debian's pyconfig.h only includes this per-architecture one.
    real_config = include.parent / f"{python.platform.arch}-linux-gnu" / include.name / "pyconfig.h"
    if real_config.is_file():
        headers["pyconfig.h"] = real_config.read_bytes()
    return headers


def _compile(folder: Path, source: bytes, flags: tuple[str, ...], output: Path) -> None:
    """Compile and link one module in a prepared folder.

    The C library is left for Python's process to supply, so the module asks for no version of it.
    The source and headers are named by relative paths, since assertions keep those names.
    """
    (folder / "module.c").write_bytes(source)
    env = {"ZIG_GLOBAL_CACHE_DIR": "cache", "ZIG_LOCAL_CACHE_DIR": "cache"}
    for command in (
        ["cc", *flags, "-Iinclude", "-c", "module.c", "-o", "module.o"],
        ["ld.lld", "-shared", "--strip-all", "-Bsymbolic", "module.o", SONAME, "-o", str(output)],
    ):
        result = process.run([folder / zig.PROGRAM, *command], cwd=folder, env=env, timeout=_TIMEOUT)
        if not result.ok:
            complaint = shorten(result.complaint)
            raise SourceBuildError(
                f"A C module of this Triton does not compile ahead of time: {complaint}",
                "Check that the cache's disk has room and allows programs, or leave out --standalone.",
            )


def _read(base: BaseWheel, path: str) -> bytes:
    return base.read(f"{base.code.package}/{path}", MAX_SOURCE_BYTES)

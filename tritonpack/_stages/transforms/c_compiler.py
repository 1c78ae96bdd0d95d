"""Compiling a Python module with the pinned compiler, so that no machine's own leaves a mark on the bytes."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from ..._errors import MissingProgramError, SourceBuildError
from ..._events import Listener
from ..._model.build_record import Standalone
from ..._model.manifest import ToolchainFile
from ..._stand_in.library import SONAME, stand_in_library
from ..._system import archives, interpreters, process
from ..._system.interpreters import Interpreter
from ..._system.store import Store, key_of
from ..._text import shorten
from ..._triton.platform import Platform
from ..._triton.versions import Python
from ..fetch import Fetcher
from ..proof import zig

_TIMEOUT = 300
# An assertion holds its line number, and those in Python's headers move from one patch release to the next.
_WITHOUT_LINE_NUMBERS = b"""\
#pragma push_macro("__LINE__")
#undef __LINE__
#define __LINE__ 0
%b
#pragma pop_macro("__LINE__")
"""


def find_headers(python: Python, named: Interpreter | None = None) -> Interpreter:
    """A Python with this version's C headers, which must be there."""
    if found := interpreters.with_headers(python, named):
        return found
    version = f"3.{python.minor}"
    raise MissingProgramError(
        f"--standalone needs the C headers of Python {version}, and no such Python with headers was found.",
        f"Run `uv python install {version}`, or `apt install python{version}-dev`; or put one from conda on PATH.",
    )


class CCompiler:
    """Compiles against one line's cuda.h. Results are cached by everything that went into them."""

    def __init__(
        self,
        header: ToolchainFile,
        fetcher: Fetcher,
        store: Store,
        listener: Listener,
        named: Interpreter | None = None,
    ) -> None:
        self._header, self._named = header, named
        self._fetcher, self._store, self._listener = fetcher, store, listener

    def modules(
        self, step: Standalone, sources: Mapping[str, bytes], platform: Platform
    ) -> dict[str, tuple[str, Path]]:
        """The hash and path of each module. Those that `step` already names, and the cache holds, are not compiled."""
        kept = {name: (sha256, path) for name, sha256 in step.built.items() if (path := self._store.get(sha256))}
        if kept.keys() == sources.keys():
            return kept
        headers = _python_headers(find_headers(Python.parse(step.python), self._named))
        headers["cuda.h"] = archives.read(
            self._fetcher.get(self._header.archive), "NVIDIA's archive", self._header.path
        )
        inputs = step.compiler, step.flags, {name: hashlib.sha256(data).hexdigest() for name, data in headers.items()}
        with ExitStack() as stack:

            @cache
            def folder() -> Path:
                self._listener.step(f"Compiling Triton's C modules for Python {step.python} on {platform.arch}")
                return self._prepare(stack.enter_context(self._store.workspace()), step, headers, platform)

            def make(source: bytes, output: Path) -> None:
                _compile(folder(), source, step.flags, output)

            return {
                name: self._store.made_once(key_of("module", 1, source, inputs), Path(name).name, partial(make, source))
                for name, source in sources.items()
            }

    def _prepare(self, folder: Path, step: Standalone, headers: Mapping[str, bytes], platform: Platform) -> Path:
        """Lay out the compiler, the headers and a libcuda to link against."""
        zig.unpack(self._fetcher.get(zig.for_this_machine(step.compiler)), folder)
        for name, data in headers.items():
            (folder / "include" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "include" / name).write_bytes(data)
        (folder / SONAME).write_bytes(stand_in_library(["cuInit"], platform.arch))
        return folder


def _python_headers(python: Interpreter) -> dict[str, bytes]:
    include = Path(python.include)
    headers = {path.relative_to(include).as_posix(): path.read_bytes() for path in sorted(include.rglob("*.h"))}
    headers["Python.h"] = _WITHOUT_LINE_NUMBERS % headers["Python.h"]
    headers["crypt.h"] = b""  # Python 3.8 includes this and uses nothing of it, and glibc no longer has it.
    # Debian's pyconfig.h only points at this one.
    real_config = include.parent / f"{python.platform.arch}-linux-gnu" / include.name / "pyconfig.h"
    return headers | ({"pyconfig.h": real_config.read_bytes()} if real_config.is_file() else {})


def _compile(folder: Path, source: bytes, flags: tuple[str, ...], output: Path) -> None:
    """The C library is left for Python's process to supply, so the module asks for no version of it.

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
            raise SourceBuildError(
                f"A C module of this Triton does not compile ahead of time: {shorten(result.complaint)}",
                "Check that the cache's disk has room and allows programs, or leave out --standalone.",
            )

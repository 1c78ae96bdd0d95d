"""`system.*` on Windows: the Visual C++ runtime, Triton's compiler, and Python's own C files."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..._explain.remedies.actions import Note, Remedy, UnsetVariable
from ..._system import process
from ..._text import shorten
from . import reinstall
from .environment import Environment
from .results import CheckResult, passed, problem, skipped


class _Toolset(NamedTuple):
    """The version of Microsoft's linker, which is also that of the runtime that it came with."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


# Code from this toolset on locks a std::mutex in a way that crashes any earlier runtime.
_BREAKING_TOOLSET = _Toolset(14, 40)
_NEWER_RUNTIME = Note("Install Microsoft's latest Visual C++ Redistributable for x64.")
# Where a library says that its PE header is, and where in that header its linker's version is.
_HEADER_POINTER_OFFSET = 0x3C
_LINKER_VERSION_OFFSET = 26


def check_windows(env: Environment) -> Iterator[CheckResult]:
    """Check what triton-windows needs of the machine."""
    yield _check_runtime(env)
    yield _check_compiler(env)
    yield _check_python_files(env)
    if env.run_probe("proof.launch", "libcuda").ok:
        yield passed("system.libcuda", "nvcuda.dll loads")
    else:
        yield skipped("system.libcuda", "no NVIDIA driver is here")


def _toolset_of(library: Path) -> _Toolset | None:
    """The toolset that made a library, if that was Microsoft's."""
    try:
        with library.open("rb") as file:
            start = file.read(4096)
        (header,) = struct.unpack_from("<I", start, _HEADER_POINTER_OFFSET)
        toolset = _Toolset(*struct.unpack_from("BB", start, header + _LINKER_VERSION_OFFSET))
    except (OSError, struct.error):
        return None
    if toolset.major != _BREAKING_TOOLSET.major:
        return None
    return toolset


def _toolset_of_libtriton(env: Environment) -> _Toolset | None:
    if env.triton is None:
        return None
    libraries = list(env.triton.glob("_C/libtriton*.pyd"))
    if not libraries:
        return None
    return _toolset_of(libraries[0])


def _check_runtime(env: Environment) -> CheckResult:
    loaded = env.windows_choices.get("runtime")
    libtriton = _toolset_of_libtriton(env)
    if libtriton is None:
        return skipped("system.vc-runtime", "this check needs a Triton that Microsoft's compiler built")
    if loaded is None:
        message = "msvcp140.dll, which libtriton needs, cannot be loaded"
        return problem("system.vc-runtime", message, (_NEWER_RUNTIME,))
    runtime = _toolset_of(Path(loaded))
    if runtime is None:
        return skipped("system.vc-runtime", f"{loaded} is not Microsoft's")
    found = f"{loaded} is version {runtime}"
    if runtime < _BREAKING_TOOLSET <= libtriton:
        message = f"{found}, too old for a libtriton built with {libtriton}"
        return problem("system.vc-runtime", message, _newer_runtime(Path(loaded).parent))
    return passed("system.vc-runtime", found)


def _newer_runtime(folder: Path) -> Remedy:
    """Replace the runtime in a folder. Microsoft's installer reaches only the system's own."""
    if folder.name.lower() == "system32":
        return (_NEWER_RUNTIME,)
    files = "msvcp140.dll and both vcruntime140 files"
    return (_NEWER_RUNTIME, Note(f"Then copy {files} from System32 over those in {folder}."))


def _check_compiler(env: Environment) -> CheckResult:
    if not env.slots:
        return skipped("system.compiler", "this check needs Triton")
    compiler = env.windows_choices.get("compiler")
    if compiler is None:
        message = "this Triton finds no C compiler, and has none of its own"
        return problem("system.compiler", message, _bring_tinycc(env))
    result = process.run(_trial_command(env, compiler), timeout=60)
    is_named = "CC" in os.environ
    if result.ok and is_named:
        return passed("system.compiler", f"{compiler}, from CC")
    if result.ok:
        return passed("system.compiler", compiler)
    message = f"Triton would compile with {compiler}: {shorten(result.complaint)}"
    if is_named:
        return problem("system.compiler", message, (UnsetVariable("CC"),))
    return problem("system.compiler", message, reinstall.restore(env))


def _bring_tinycc(env: Environment) -> Remedy:
    """Get the compiler that triton-windows bundles. The same wheel will do if it had one."""
    for owner in env.owners:
        if any("/tcc/" in name for name in env.damage(owner)):
            return reinstall.restore(env)
    return reinstall.with_new_toolchain(env)


def _trial_command(env: Environment, compiler: str) -> list[str]:
    # Triton itself tells Microsoft's compiler where its headers are, so here it need only start.
    if Path(compiler).stem.lower() in ("cl", "clang-cl"):
        return [compiler, "/?"]
    source = env.scratch / "main.c"
    source.write_text("#include <stdlib.h>\nint triton_doctor;\n")
    return [compiler, str(source), "-shared", "-o", str(source.with_suffix(".dll"))]


def _check_python_files(env: Environment) -> CheckResult:
    """Look for Python's headers and its import library, neither of which an embedded Python has."""
    home = env.include.parent
    header = env.include / "Python.h"
    library = home / "libs" / f"python{str(env.python).replace('.', '')}.lib"
    missing = [path for path in (header, library) if not path.is_file()]
    if not missing:
        return passed("system.python-h", f"{header} and {library}")
    folders = " and ".join(f"{path.parent.name.lower()}/" for path in missing)
    message = f"{home} has no {folders}, as with an embedded Python"
    source = f"a full install of Python 3.{env.python.minor}"
    copy = Note(f"Copy the folders include and libs into {home}, from {source}.")
    # TinyCC needs only the headers, since it has its own list of Python's functions.
    uses_tinycc = Path(env.windows_choices.get("compiler") or "").stem.lower() == "tcc"
    return problem("system.python-h", message, (copy,), fatal=header in missing or not uses_tinycc)

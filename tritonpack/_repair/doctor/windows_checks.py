"""`system.*` on Windows: the Visual C++ runtime, the compiler that Triton will pick, and Python's own C files."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from ..._system import process
from ..._text import shorten
from ..cures.actions import Cure, Note, UnsetVariable
from . import cures
from .environment import Environment
from .observation import Observation, fine, problem, skip

# Code from this toolset on locks a std::mutex in a way that crashes any earlier runtime.
_BREAKING_TOOLSET = (14, 40)
_NEWER_RUNTIME = Note("Install Microsoft's latest Visual C++ Redistributable for x64.")


def check_windows(env: Environment) -> Iterator[Observation]:
    """Check what triton-windows needs of the machine."""
    yield _check_runtime(env)
    yield _check_compiler(env)
    yield _check_python_files(env)
    loads = env.run_probe("launch", "libcuda").ok
    yield fine("system.libcuda", "nvcuda.dll loads") if loads else skip("system.libcuda", "no NVIDIA driver is here")


def _toolset(library: Path) -> tuple[int, int] | None:
    """The version of Microsoft's linker that made a library, which is also that of the runtime that it came with."""
    try:
        with library.open("rb") as file:
            head = file.read(4096)
        major, minor = struct.unpack_from("<26xBB", head, struct.unpack_from("<I", head, 0x3C)[0])
    except (OSError, struct.error):
        return None
    return (major, minor) if major == _BREAKING_TOOLSET[0] else None


def _check_runtime(env: Environment) -> Observation:
    check_id, loaded = "system.vc-runtime", env.windows_choices.get("runtime")
    core = next((_toolset(path) for path in Path(str(env.triton)).glob("_C/libtriton*.pyd")), None)
    if core is None:
        return skip(check_id, "it needs a Triton that Microsoft's compiler built")
    if loaded is None:
        return problem(check_id, "msvcp140.dll, which Triton's core needs, cannot be loaded", (_NEWER_RUNTIME,))
    if (runtime := _toolset(Path(loaded))) is None:
        return skip(check_id, f"{loaded} is not Microsoft's")
    found = f"{loaded} is version {runtime[0]}.{runtime[1]}"
    if not runtime < _BREAKING_TOOLSET <= core:
        return fine(check_id, found)
    own = Note(f"Then copy msvcp140.dll and both vcruntime140 files from System32 over those in {Path(loaded).parent}.")
    is_systems = Path(loaded).parent.name.lower() == "system32"
    message = f"{found}, too old for a core built with {core[0]}.{core[1]}"
    return problem(check_id, message, (_NEWER_RUNTIME,) if is_systems else (_NEWER_RUNTIME, own))


def _check_compiler(env: Environment) -> Observation:
    if not env.slots:
        return skip("system.compiler", "it needs Triton")
    compiler, named = env.windows_choices.get("compiler"), "CC" in os.environ
    if compiler is None:
        has_lost_its_own = any("/tcc/" in name for owner in env.owners for name in env.damage(owner))
        way: Cure = cures.restore(env) if has_lost_its_own else cures.new_wheel(env)
        return problem("system.compiler", "this Triton finds no C compiler, and has none of its own", way)
    source = env.scratch / "main.c"
    source.write_text("#include <stdlib.h>\nint triton_doctor;\n")
    # Triton itself tells Microsoft's compiler where its headers are, so here it need only start.
    is_microsofts = Path(compiler).stem.lower() in ("cl", "clang-cl")
    words = ["/?"] if is_microsofts else [str(source), "-shared", "-o", str(source.with_suffix(".dll"))]
    result = process.run([compiler, *words], timeout=60)
    if result.ok:
        return fine("system.compiler", f"{compiler}{', from CC' if named else ''}")
    way = (UnsetVariable("CC"),) if named else cures.restore(env)
    return problem("system.compiler", f"Triton would compile with {compiler}: {shorten(result.complaint)}", way)


def _check_python_files(env: Environment) -> Observation:
    """An embedded Python has neither folder. TinyCC needs only the headers; it has its own list of Python's calls."""
    version, home = f"3.{env.python.minor}", env.include.parent
    library = home / "libs" / f"python{str(env.python).replace('.', '')}.lib"
    missing = [path for path in (env.include / "Python.h", library) if not path.is_file()]
    if not missing:
        return fine("system.python-h", f"{env.include / 'Python.h'} and {library}")
    uses_tcc = Path(env.windows_choices.get("compiler") or "").stem.lower() == "tcc"
    folders = " and ".join(f"{path.parent.name.lower()}/" for path in missing)
    copy = Note(f"Copy the folders include and libs into {home}, from a full install of Python {version}.")
    message = f"{home} has no {folders}, as with an embedded Python"
    return problem("system.python-h", message, (copy,), fatal=missing != [library] or not uses_tcc)

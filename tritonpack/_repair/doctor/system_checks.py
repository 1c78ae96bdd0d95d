"""`system.*`: the user, and the C compiler, Python.h and libcuda, each tried by really compiling."""

import os
import shutil
from collections.abc import Iterator

from ..._system import interpreters, process
from ..._text import shorten
from ..._triton.code import Behaviour
from ..._triton.nvidia import standalone
from ..cures import conda_commands
from ..cures.actions import AddToPath, Cure, Note, Run, SetVariable, UnsetVariable
from . import cures, libcuda
from .environment import Environment
from .observation import Observation, fine, problem, skip

_USUAL_PROGRAM_FOLDERS = ("/usr/bin", "/usr/local/bin")
_INSTALL_COMPILER = Note("With root: apt install gcc libc6-dev, or dnf install gcc. Without:")
_CALLS_THE_DRIVER = "int cuInit(unsigned); int start(void) { return cuInit(0); }"


def check_user(env: Environment) -> Observation:
    """Check that this uid has a name, which Inductor asks for when it is imported."""
    if env.user is not None:
        return fine("system.user", env.user)
    way = (SetVariable("USER", f"uid{os.getuid()}"),)
    message = f"uid {os.getuid()} has no passwd entry and USER is not set, so torch.compile can fail in getpwuid()"
    return problem("system.user", message, way, fatal=env.torch is not None)


def check_system(env: Environment) -> Iterator[Observation]:
    """Compile and link as Triton does before its first launch."""
    broken_driver = libcuda.check_for_broken_driver(env) if env.torch_is_for_nvidia else None
    if env.code.prebuilt_modules and os.environ.get("TRITONPACK_PREBUILT") != "0":
        yield from (
            fine(f"system.{what}", "this Triton is standalone, and needs none") for what in ("compiler", "python-h")
        )
        yield broken_driver or _check_prebuilt(env)
        yield _check_assertions(env)
        return
    # Triton takes CC as one program's name, and otherwise prefers gcc.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    trouble = _compile(env, compiler, "#include <stdlib.h>") if compiler else "there is no gcc or clang on PATH"
    if compiler is None or trouble:
        ways = _use_another_compiler(), _needing_no_compiler(env), _install_compiler(env)
        yield problem("system.compiler", f"Triton cannot compile its C module: {trouble}", *ways)
        yield skip("system.python-h", "it needs a C compiler")
        yield broken_driver or skip("system.libcuda", "it needs a C compiler")
        return
    yield fine("system.compiler", compiler)
    if trouble := _compile(env, compiler, "#include <Python.h>", f"-I{env.include}"):
        as_root = (Note(f"With root: apt install python3.{env.python.minor}-dev, or dnf install python3-devel."),)
        yield problem("system.python-h", trouble, _needing_no_compiler(env), as_root)
    else:
        yield fine("system.python-h", str(env.include / "Python.h"))
    yield broken_driver or _check_libcuda(env, compiler)


def _install_compiler(env: Environment) -> Cure:
    if env.conda is None:
        return (_INSTALL_COMPILER, Run(("conda", "install", "-c", "conda-forge", "gcc")))
    return (_INSTALL_COMPILER, conda_commands.install(env.conda, ["gcc"]))


def _needing_no_compiler(env: Environment) -> Cure:
    """Build a standalone Triton. Its modules are compiled once, against the headers of any Python of this version."""
    way, version = cures.standalone_wheel(env), f"3.{env.python.minor}"
    if os.environ.get("TRITONPACK_PREBUILT") == "0" and env.code.prebuilt_modules:
        return (UnsetVariable("TRITONPACK_PREBUILT"),)
    if not way or (env.include / "Python.h").is_file() or interpreters.with_headers(env.python):
        return way
    return (Note("That takes Python's headers, which this fetches."), Run(("uv", "python", "install", version)), *way)


def _check_prebuilt(env: Environment) -> Observation:
    """A standalone Triton needs its own modules, and a libcuda that the dynamic loader finds."""
    paths = [standalone.module_path(name, env.python, env.platform) for name in env.code.prebuilt_modules]
    if missing := [path for path in paths if path not in env.code.paths]:
        return problem("system.libcuda", f"its module for the driver, {missing[0]}, is missing", cures.restore(env))
    if libcuda.loader_finds_driver(env):
        return fine("system.libcuda", "libcuda.so.1 loads")
    if (real := libcuda.find_driver(env)) is None:
        return skip("system.libcuda", "no NVIDIA driver is installed here")
    message = f"the driver is at {real}, but the dynamic loader does not find it"
    return problem("system.libcuda", message, (AddToPath("LD_LIBRARY_PATH", str(real.parent)),))


def _check_assertions(env: Environment) -> Observation:
    """A standalone Triton's driver module must stop where the one that Triton compiles for itself would."""
    assert env.triton is not None
    try:
        source = (env.triton / standalone.DRIVER_SOURCE).read_bytes()
        module = (env.triton / standalone.module_path(standalone.DRIVER_MODULE, env.python, env.platform)).read_bytes()
    except OSError:
        return skip("payload.assertions", "its driver module or that module's source cannot be read")
    if not standalone.lost_assertions(source, module):
        return fine("payload.assertions", "its driver module keeps its assertions")
    message = "its driver module was compiled without assertions, so a kernel can run on what the driver has refused"
    if cures.own_core(env) is None:
        return problem("payload.assertions", message, _needing_no_compiler(env), fatal=False)
    # A wheel that is made of the installed files would keep their modules.
    advice = Note("Build it again with --standalone, from the wheel that it was first made of.")
    return problem("payload.assertions", message, (advice,), fatal=False)


def _compile(env: Environment, compiler: str, source: str, *options: str) -> str | None:
    """Compile a few lines to a library, and return what went wrong, if anything."""
    file = env.scratch / "main.c"
    file.write_text(f"{source}\nint triton_doctor;\n")
    result = process.run([compiler, file, "-shared", "-fPIC", *options, "-o", file.with_suffix(".so")], timeout=60)
    return None if result.ok else shorten(result.complaint.replace(f"{env.scratch}/", ""))


def _use_another_compiler() -> Cure:
    """Reach a compiler that is already installed; no step at all if there is none."""
    unset = (UnsetVariable("CC"),) if "CC" in os.environ else ()
    if shutil.which("gcc") or shutil.which("clang"):
        return unset
    off_path = [folder for folder in _USUAL_PROGRAM_FOLDERS if shutil.which("gcc", path=folder)]
    return (*unset, AddToPath("PATH", off_path[0], first=False)) if off_path else ()


def _check_libcuda(env: Environment, compiler: str) -> Observation:
    """Link against the driver from the folders in which this Triton would look."""
    real = libcuda.find_driver(env)
    if real is None or env.code.layout is None:
        return skip("system.libcuda", "no NVIDIA driver is installed here" if real is None else "it needs Triton")
    folders = libcuda.tritons_search(env)
    flag = "-l:libcuda.so.1" if env.code.has(Behaviour.LINKS_VERSIONED_LIBCUDA) else "-lcuda"
    if folders is None:
        trouble: str | None = "this Triton's search does not find it"
    else:
        # Unless a call has to be resolved, an empty file links as well as the driver.
        options = ["-Wl,--no-undefined", flag, *(f"-L{folder}" for folder in folders)]
        trouble = _compile(env, compiler, _CALLS_THE_DRIVER, *options)
    if trouble is None:
        return fine("system.libcuda", f"{real} links with {flag}")
    unlinked = _needing_no_compiler(env) if libcuda.loader_finds_driver(env) else ()
    message = f"the driver is at {real}, but {trouble}"
    return problem("system.libcuda", message, libcuda.link_driver(env, real), unlinked)

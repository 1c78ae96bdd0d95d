"""`system.*`: the user's name, and the C compiler, Python.h and libcuda, tried by compiling."""

import os
import shutil
from collections.abc import Iterator

from ..._explain.remedies import conda_commands
from ..._explain.remedies.actions import AddToPath, Note, Remedy, Run, SetVariable, UnsetVariable
from ..._system import interpreters, process
from ..._text import shorten
from ..._triton.code import Behaviour
from ..._triton.nvidia import standalone
from . import libcuda, reinstall
from .environment import Environment
from .observation import Observation, fine, problem, skip

_USUAL_PROGRAM_FOLDERS = ("/usr/bin", "/usr/local/bin")
_INSTALL_COMPILER = Note("With root: apt install gcc libc6-dev, or dnf install gcc. Without:")
_CALLS_THE_DRIVER = "int cuInit(unsigned); int start(void) { return cuInit(0); }"


def check_user(env: Environment) -> Observation:
    """Check that this uid has a name, which Inductor asks for when it is imported."""
    if env.user is not None:
        return fine("system.user", env.user)
    cause = f"uid {os.getuid()} has no passwd entry and USER is not set"
    message = f"{cause}, so torch.compile can fail in getpwuid()"
    remedy = (SetVariable("USER", f"uid{os.getuid()}"),)
    return problem("system.user", message, remedy, fatal=env.torch is not None)


def check_system(env: Environment) -> Iterator[Observation]:
    """Compile and link as Triton does before its first launch."""
    broken_driver = libcuda.check_for_broken_driver(env)
    if env.code.prebuilt_modules and not _prebuilt_is_switched_off():
        yield fine("system.compiler", "this Triton is standalone, and needs none")
        yield fine("system.python-h", "this Triton is standalone, and needs none")
        yield broken_driver or _check_prebuilt(env)
        yield _check_assertions(env)
        return
    # Triton takes CC as one program's name, and otherwise prefers gcc.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    compiler_check = _check_compiler(env, compiler)
    yield compiler_check
    if compiler is not None and compiler_check.status == "pass":
        yield _check_python_header(env, compiler)
        yield broken_driver or _check_libcuda(env, compiler)
    else:
        yield skip("system.python-h", "it needs a C compiler")
        yield broken_driver or skip("system.libcuda", "it needs a C compiler")


def _prebuilt_is_switched_off() -> bool:
    return os.environ.get("TRITONPACK_PREBUILT") == "0"


def _compile(env: Environment, compiler: str, source: str, *options: str) -> str | None:
    """Compile a few lines to a library, and return what went wrong, if anything."""
    file = env.scratch / "main.c"
    file.write_text(f"{source}\nint triton_doctor;\n")
    command = [compiler, str(file), "-shared", "-fPIC", *options, "-o", str(file.with_suffix(".so"))]
    result = process.run(command, timeout=60)
    if result.ok:
        return None
    return shorten(result.complaint.replace(f"{env.scratch}/", ""))


def _check_compiler(env: Environment, compiler: str | None) -> Observation:
    if compiler is None:
        return _unusable_compiler(env, "there is no gcc or clang on PATH")
    if trouble := _compile(env, compiler, "#include <stdlib.h>"):
        return _unusable_compiler(env, trouble)
    return fine("system.compiler", compiler)


def _unusable_compiler(env: Environment, trouble: str) -> Observation:
    remedies = [_use_another_compiler(), _needing_no_compiler(env), _install_compiler(env)]
    return problem("system.compiler", f"Triton cannot compile its C module: {trouble}", *remedies)


def _use_another_compiler() -> Remedy:
    """Reach a compiler that is already installed; no step at all if there is none."""
    unset: Remedy = ()
    if "CC" in os.environ:
        unset = (UnsetVariable("CC"),)
    if shutil.which("gcc") or shutil.which("clang"):
        return unset
    for folder in _USUAL_PROGRAM_FOLDERS:
        if shutil.which("gcc", path=folder):
            return (*unset, AddToPath("PATH", folder, first=False))
    return ()


def _needing_no_compiler(env: Environment) -> Remedy:
    """Build a standalone Triton, which takes the headers of any Python of this version."""
    if env.code.prebuilt_modules and _prebuilt_is_switched_off():
        return (UnsetVariable("TRITONPACK_PREBUILT"),)
    remedy = reinstall.as_standalone(env)
    if not remedy or (env.include / "Python.h").is_file() or interpreters.with_headers(env.python):
        return remedy
    fetch_headers = Run(("uv", "python", "install", f"3.{env.python.minor}"))
    return (Note("That takes Python's headers, which this fetches."), fetch_headers, *remedy)


def _install_compiler(env: Environment) -> Remedy:
    if env.conda is None:
        return (_INSTALL_COMPILER, Run(("conda", "install", "-c", "conda-forge", "gcc")))
    return (_INSTALL_COMPILER, conda_commands.install(env.conda, ["gcc"]))


def _check_python_header(env: Environment, compiler: str) -> Observation:
    trouble = _compile(env, compiler, "#include <Python.h>", f"-I{env.include}")
    if not trouble:
        return fine("system.python-h", str(env.include / "Python.h"))
    debian_package = f"python3.{env.python.minor}-dev"
    as_root = Note(f"With root: apt install {debian_package}, or dnf install python3-devel.")
    return problem("system.python-h", trouble, _needing_no_compiler(env), (as_root,))


def _check_libcuda(env: Environment, compiler: str) -> Observation:
    """Link against the driver from the folders in which this Triton would look."""
    driver = libcuda.find_driver(env)
    if driver is None:
        return skip("system.libcuda", "no NVIDIA driver is installed here")
    if env.code.layout is None:
        return skip("system.libcuda", "it needs Triton")
    trouble = _link_to_driver(env, compiler)
    if trouble is None:
        return fine("system.libcuda", f"{driver} links with {_link_flag(env)}")
    remedies = [libcuda.link_driver(env, driver)]
    if libcuda.loader_finds_driver(env):
        remedies.append(_needing_no_compiler(env))
    return problem("system.libcuda", f"the driver is at {driver}, but {trouble}", *remedies)


def _link_to_driver(env: Environment, compiler: str) -> str | None:
    """Link as this Triton would, and return what went wrong, if anything."""
    folders = libcuda.tritons_search(env)
    if folders is None:
        return "this Triton's search does not find it"
    # Unless a call has to be resolved, an empty file links as well as the driver.
    options = ["-Wl,--no-undefined", _link_flag(env), *(f"-L{folder}" for folder in folders)]
    return _compile(env, compiler, _CALLS_THE_DRIVER, *options)


def _link_flag(env: Environment) -> str:
    if env.code.has(Behaviour.LINKS_VERSIONED_LIBCUDA):
        return "-l:libcuda.so.1"
    return "-lcuda"


def _check_prebuilt(env: Environment) -> Observation:
    """A standalone Triton needs its own modules, and a libcuda that the dynamic loader finds."""
    for name in env.code.prebuilt_modules:
        path = standalone.module_path(name, env.python, env.platform)
        if path not in env.code.paths:
            message = f"its module for the driver, {path}, is missing"
            return problem("system.libcuda", message, reinstall.restore(env))
    if libcuda.loader_finds_driver(env):
        return fine("system.libcuda", "libcuda.so.1 loads")
    driver = libcuda.find_driver(env)
    if driver is None:
        return skip("system.libcuda", "no NVIDIA driver is installed here")
    message = f"the driver is at {driver}, but the dynamic loader does not find it"
    return problem("system.libcuda", message, (AddToPath("LD_LIBRARY_PATH", str(driver.parent)),))


def _check_assertions(env: Environment) -> Observation:
    """A standalone Triton's driver module must stop where one that Triton compiles would."""
    assert env.triton is not None
    module_path = standalone.module_path(standalone.DRIVER_MODULE, env.python, env.platform)
    try:
        source = (env.triton / standalone.DRIVER_SOURCE).read_bytes()
        module = (env.triton / module_path).read_bytes()
    except OSError:
        reason = "its driver module or that module's source cannot be read"
        return skip("payload.assertions", reason)
    if not standalone.lost_assertions(source, module):
        return fine("payload.assertions", "its driver module keeps its assertions")
    cause = "its driver module was compiled without assertions"
    message = f"{cause}, so a kernel can run on what the driver has refused"
    if reinstall.own_base(env) is None:
        return problem("payload.assertions", message, _needing_no_compiler(env))
    # A wheel that is made of the installed files would keep their modules.
    advice = Note("Build it again with --standalone, from the wheel that it was first made of.")
    return problem("payload.assertions", message, (advice,))

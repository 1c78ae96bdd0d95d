"""`system.*` on Linux: the user's name, and the C compiler, Python.h and libcuda, tried by compiling."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._explain.remedies import conda_commands
from ..._explain.remedies.actions import AddToPath, Note, Remedy, Run, SetVariable, UnsetVariable
from ..._system import interpreters, process
from ..._system.probes import Outcome
from ..._text import shorten
from ..._triton.code import Behaviour
from ..._triton.nvidia import standalone
from ..._triton.payload import NEW_ROOT
from . import reinstall
from .environment import Environment
from .results import CheckResult, passed, problem, skipped

_LIBCUDA = "libcuda.so.1"
_USUAL_DRIVER_FOLDERS = (
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
)
_GET_A_DRIVER = Note(
    "Start a container with its GPUs (docker run --gpus all), which mounts the driver over such a file.\n"
    "Anywhere else, remove the file if it is a stray one, or else install NVIDIA's driver again."
)
_CACHE_COMES_NEXT = Note(
    "Then run doctor again: a module that Triton has compiled against that file stays in its cache."
)
_USUAL_PROGRAM_FOLDERS = ("/usr/bin", "/usr/local/bin")
_INSTALL_COMPILER = Note("With root: apt install gcc libc6-dev, or dnf install gcc. Without:")
_CALLS_THE_DRIVER = "int cuInit(unsigned); int start(void) { return cuInit(0); }"


def check_user(env: Environment) -> CheckResult:
    """Check that this uid has a name, which Inductor asks for when it is imported."""
    if env.user is not None:
        return passed("system.user", env.user)
    cause = f"uid {os.getuid()} has no passwd entry and USER is not set"
    message = f"{cause}, so torch.compile can fail in getpwuid()"
    remedy = (SetVariable("USER", f"uid{os.getuid()}"),)
    return problem("system.user", message, remedy, fatal=env.torch is not None)


def check_system(env: Environment) -> Iterator[CheckResult]:
    """Compile and link as Triton does before its first launch."""
    broken_driver = _check_for_broken_driver(env)
    if env.code.prebuilt_modules and not _prebuilt_is_switched_off():
        yield passed("system.compiler", "this Triton is standalone, and needs none")
        yield passed("system.python-h", "this Triton is standalone, and needs none")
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
        yield skipped("system.python-h", "this check needs a C compiler")
        yield broken_driver or skipped("system.libcuda", "this check needs a C compiler")


def _prebuilt_is_switched_off() -> bool:
    return os.environ.get("TRITONPACK_PREBUILT") == "0"


def _compile(env: Environment, compiler: str, source: str, *flags: str) -> str | None:
    """Compile a few lines to a library, and return what went wrong, if anything."""
    file = env.scratch / "main.c"
    file.write_text(f"{source}\nint triton_doctor;\n")
    command = [compiler, str(file), "-shared", "-fPIC", *flags, "-o", str(file.with_suffix(".so"))]
    result = process.run(command, timeout=60)
    if result.ok:
        return None
    return shorten(result.complaint.replace(f"{env.scratch}/", ""))


def _check_compiler(env: Environment, compiler: str | None) -> CheckResult:
    if compiler is None:
        return _unusable_compiler(env, "there is no gcc or clang on PATH")
    if error := _compile(env, compiler, "#include <stdlib.h>"):
        return _unusable_compiler(env, error)
    return passed("system.compiler", compiler)


def _unusable_compiler(env: Environment, error: str) -> CheckResult:
    remedies = [_use_another_compiler(), _needing_no_compiler(env), _install_compiler(env)]
    return problem("system.compiler", f"Triton cannot compile its C module: {error}", *remedies)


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


def _check_python_header(env: Environment, compiler: str) -> CheckResult:
    error = _compile(env, compiler, "#include <Python.h>", f"-I{env.include}")
    if not error:
        return passed("system.python-h", str(env.include / "Python.h"))
    debian_package = f"python3.{env.python.minor}-dev"
    as_root = Note(f"With root: apt install {debian_package}, or dnf install python3-devel.")
    return problem("system.python-h", error, _needing_no_compiler(env), (as_root,))


def _check_libcuda(env: Environment, compiler: str) -> CheckResult:
    """Link against the driver from the folders in which this Triton would look."""
    driver = _find_driver(env)
    if driver is None:
        return skipped("system.libcuda", "no NVIDIA driver is installed here")
    if env.code.layout is None:
        return skipped("system.libcuda", "this check needs Triton")
    error = _link_to_driver(env, compiler)
    if error is None:
        return passed("system.libcuda", f"{driver} links with {_link_flag(env)}")
    remedies = [_link_driver(env, driver)]
    if _loader_finds_driver(env):
        remedies.append(_needing_no_compiler(env))
    return problem("system.libcuda", f"the driver is at {driver}, but {error}", *remedies)


def _link_to_driver(env: Environment, compiler: str) -> str | None:
    """Link as this Triton would, and return what went wrong, if anything."""
    folders = _tritons_search(env)
    if folders is None:
        return "this Triton's search does not find it"
    # Unless a call has to be resolved, an empty file links as well as the driver.
    flags = ["-Wl,--no-undefined", _link_flag(env), *(f"-L{folder}" for folder in folders)]
    return _compile(env, compiler, _CALLS_THE_DRIVER, *flags)


def _link_flag(env: Environment) -> str:
    if env.code.has(Behaviour.LINKS_VERSIONED_LIBCUDA):
        return "-l:libcuda.so.1"
    return "-lcuda"


def _check_prebuilt(env: Environment) -> CheckResult:
    """A standalone Triton needs its own modules, and a libcuda that the dynamic loader finds."""
    for name in env.code.prebuilt_modules:
        path = standalone.module_path(name, env.python, env.platform)
        if path not in env.code.paths:
            message = f"this Triton's driver module, {path}, is missing"
            return problem("system.libcuda", message, reinstall.restore(env))
    if _loader_finds_driver(env):
        return passed("system.libcuda", "libcuda.so.1 loads")
    driver = _find_driver(env)
    if driver is None:
        return skipped("system.libcuda", "no NVIDIA driver is installed here")
    message = f"the driver is at {driver}, but the dynamic loader does not find it"
    return problem("system.libcuda", message, (AddToPath("LD_LIBRARY_PATH", str(driver.parent)),))


def _check_assertions(env: Environment) -> CheckResult:
    """A standalone Triton's driver module must stop where one that Triton compiles would."""
    assert env.triton is not None
    module_path = standalone.module_path(standalone.DRIVER_MODULE, env.python, env.platform)
    try:
        source = (env.triton / standalone.DRIVER_SOURCE).read_bytes()
        module = (env.triton / module_path).read_bytes()
    except OSError:
        reason = "this Triton's driver module or its source cannot be read"
        return skipped("payload.assertions", reason)
    if not standalone.lost_assertions(source, module):
        return passed("payload.assertions", "this Triton's driver module keeps its assertions")
    cause = "this Triton's driver module was compiled without assertions"
    message = f"{cause}, so a kernel can run on what the driver has refused"
    if reinstall.installed_base(env) is None:
        return problem("payload.assertions", message, _needing_no_compiler(env))
    # A wheel that is made of the installed files would keep their modules.
    advice = Note("Build this Triton again with --standalone, from the wheel that it was first made of.")
    return problem("payload.assertions", message, (advice,))


def _find_driver(env: Environment) -> Path | None:
    """The first copy of the driver that loads."""
    for copy in _driver_copies(env):
        if _load_driver(env, copy).ok:
            return copy
    return None


def _loader_finds_driver(env: Environment) -> bool:
    """Whether a program that asks for the driver by name gets it."""
    return bool(env.run_probe("proof.launch", "libcuda").value)


def _check_for_broken_driver(env: Environment) -> CheckResult | None:
    """The failure, if the library that Triton would get is no driver.

    Linking cannot show that, since a linker takes an empty file without an error.
    """
    if not env.torch_is_for_nvidia:
        return None
    named = _named_driver_copy(env)
    if named is not None:
        loaded = _load_driver(env, named)
        if not loaded.ok:
            return _broken_driver_problem(env, loaded.error)
    copies = _driver_copies(env)
    if not copies:
        return None
    by_name = env.run_probe("proof.launch", "libcuda")
    if not by_name.ok:
        return _broken_driver_problem(env, by_name.error)
    if not by_name.value and _find_driver(env) is None:
        return _broken_driver_problem(env, _load_driver(env, copies[0]).error)
    return None


def _named_driver_copy(env: Environment) -> Path | None:
    """The copy that TRITON_LIBCUDA_PATH leads to, if this Triton would link against that."""
    folder = os.environ.get("TRITON_LIBCUDA_PATH")
    if not folder or not env.code.has(Behaviour.READS_LIBCUDA_PATH) or env.code.prebuilt_modules:
        return None
    copy = Path(folder, _LIBCUDA).absolute()
    if not os.path.exists(copy):
        return None
    return copy


def _broken_driver_problem(env: Environment, error: str) -> CheckResult:
    without_type = error.partition(": ")[2] or error
    message = f"{_LIBCUDA} is empty, damaged or no driver: {shorten(without_type)}"
    sound = _find_driver(env)
    if sound is None:
        return problem("system.libcuda", message, (_GET_A_DRIVER, _CACHE_COMES_NEXT))
    remedy = (
        Note(f"{sound} does load."),
        AddToPath("LD_LIBRARY_PATH", str(sound.parent)),
        *_link_driver(env, sound),
        _CACHE_COMES_NEXT,
    )
    return problem("system.libcuda", message, remedy)


def _load_driver(env: Environment, copy: Path) -> Outcome:
    return env.run_probe("proof.launch", "libcuda", library=str(copy))


def _driver_copies(env: Environment) -> list[Path]:
    """Every file of the driver's name, in the folders where one may be."""
    folders = [
        *_linker_cache("/sbin/ldconfig"),
        *(folder for folder in _library_path() if folder),
        *_USUAL_DRIVER_FOLDERS,
        str(env.prefix / "lib"),  # conda's Python has the loader search this.
        "/usr/lib",
    ]
    copies = []
    for folder in folders:
        copy = Path(folder, _LIBCUDA).absolute()
        if copy not in copies and os.path.exists(copy):
            copies.append(copy)
    return copies


def _library_path() -> list[str]:
    return os.environ.get("LD_LIBRARY_PATH", "").split(":")


def _linker_cache(ldconfig: str) -> list[str]:
    """The folders in which `ldconfig` knows of a libcuda."""
    lines = process.run([ldconfig, "-p"], timeout=30).output.splitlines()
    return [os.path.dirname(line.split()[-1]) for line in lines if "libcuda.so" in line]


def _tritons_search(env: Environment) -> list[str] | None:
    """The folders that this Triton gives the linker; None where it gives up first."""
    if env.code.has(Behaviour.ASKS_WHEREIS):
        # whereis prints the name that it was asked for, and then each path.
        answer = process.run(["whereis", "libcuda.so"], timeout=30).output
        return [os.path.dirname(path) for path in answer.split()[1:]]
    if not env.code.has(Behaviour.READS_LIBCUDA_PATH):
        folders = _linker_cache("ldconfig")
    elif named := os.environ.get("TRITON_LIBCUDA_PATH"):
        return [named]
    elif not os.path.exists("/sbin/ldconfig"):
        return None
    else:
        folders = _linker_cache("/sbin/ldconfig") or _library_path()
    sought = _file_that_triton_seeks(env)
    if any(Path(folder, sought).exists() for folder in folders if folder):
        return folders
    return None


def _file_that_triton_seeks(env: Environment) -> str:
    is_triton_3 = env.code.layout is not None and env.code.layout.root == NEW_ROOT
    if is_triton_3 and env.code.has(Behaviour.NAMES_VERSIONED_LIBCUDA):
        return "libcuda.so.1"
    return "libcuda.so"


def _link_driver(env: Environment, driver: Path) -> Remedy:
    """Let this Triton find the driver, without root."""
    folder = os.path.expanduser("~/.local/lib/libcuda")
    links = (
        Run(("mkdir", "-p", folder)),
        Run(("ln", "-sf", str(driver.absolute()), f"{folder}/libcuda.so")),
        Run(("ln", "-sf", str(driver.absolute()), f"{folder}/libcuda.so.1")),
    )
    if env.code.has(Behaviour.READS_LIBCUDA_PATH):
        return (*links, SetVariable("TRITON_LIBCUDA_PATH", folder))
    if env.code.has(Behaviour.ASKS_WHEREIS):
        return (*links, AddToPath("LIBRARY_PATH", folder))
    # Triton 2.1 and 2.2 believe only `ldconfig -p`, and take that from PATH.
    return (*links, _write_ldconfig(folder), AddToPath("PATH", folder))


def _write_ldconfig(folder: str) -> Run:
    """Write a script named ldconfig, which says that the driver is in its own folder."""
    script = shlex.quote(f"{folder}/ldconfig")
    answer = shlex.join(["echo", "libcuda.so", f"{folder}/libcuda.so"])
    lines = shlex.join(["#!/bin/sh", answer])
    return Run(("sh", "-c", f'printf "%s\\n" {lines} > {script} && chmod +x {script}'))

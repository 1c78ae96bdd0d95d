"""Finding a CPython that can load a wheel, and running a foreign one under Wine or QEMU.

The libraries for this do not look in manylinux's /opt/python, and cannot ask an emulated Python.
"""

import importlib.util
import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._errors import MissingProgramError, UsageError
from .._triton.platform import LINUX, WINDOWS, Platform, usual_arch_name
from .._triton.versions import Python
from .._wheels.binaries import ELF_MAGIC, PE_MAGIC, BinaryScanner
from . import process
from .store import Store

WINE = "Wine"
QEMU = "QEMU"
_EMULATED_ON_X86_LINUX = (Platform(WINDOWS, "x86_64"), Platform(LINUX, "aarch64"))
_INSTALL_WINE = "apt install wine wine64"
_INSTALL_QEMU = "apt install qemu-user libc6-arm64-cross"
_CONDA = "micromamba create -y -c conda-forge"

_DESCRIBE = (
    "import json, platform, sys, sysconfig;"
    "print(json.dumps([sys.executable, sys.version_info[1], bool(sysconfig.get_config_var('Py_GIL_DISABLED')),"
    " sys.platform, platform.machine(), sysconfig.get_config_var('INCLUDEPY')]))"
)
_PATHS_IN_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_OLDEST_FOR_PROBES = 7
_NEWEST_TRIED = 20
_DESCRIBE_TIMEOUT = 180  # Long, because Wine's first start makes its prefix.


class Emulator(NamedTuple):
    """What goes before a foreign program's command, and the variables that it needs."""

    name: str
    argv: tuple[str, ...]
    variables: Mapping[str, str]

    def command(self, foreign_command: list[str]) -> list[str]:
        """The command that runs an interpreter of another platform."""
        return [*self.argv, *foreign_command]


def platform_of(program: Path) -> Platform | None:
    """The platform of a program that this machine cannot run by itself; None for any other file."""
    try:
        with program.open("rb") as file:
            head = file.read(1 << 16)
    except OSError:
        return None
    if Platform.running().system != LINUX or not head.startswith((ELF_MAGIC, PE_MAGIC)):
        return None
    scanner = BinaryScanner(lambda: [head])
    scanner.feed(head)
    platform = scanner.finish().platform
    if platform == Platform.running() or platform.arch == "unknown":
        return None
    return platform


def runs_under_wine() -> bool:
    """Whether tritonpack itself is a program for Windows that Wine runs."""
    if os.name != "nt":
        return False
    from . import windows  # Only Windows needs it.

    return windows.is_wine()


def supports_emulation(platform: Platform) -> bool:
    """Whether an emulator could run this platform's programs here."""
    return Platform.running() == Platform(LINUX, "x86_64") and platform in _EMULATED_ON_X86_LINUX


def emulation_hint(python: Python, platform: Platform) -> str:
    """A hint that says how to get an emulator and a Python for a platform, and how to use them."""
    packages = f"python=3.{python.minor}"
    if python.free_threaded:
        packages += " python-freethreading"
    if platform.system == WINDOWS:
        get_emulator = _INSTALL_WINE
        get_python = f"{_CONDA} --platform win-64 -p py-windows {packages}"
        interpreter = "py-windows/python.exe"
    else:
        get_emulator = _INSTALL_QEMU
        get_python = f"{_CONDA} --platform linux-aarch64 -p py-arm {packages} libstdcxx zlib"
        interpreter = "py-arm/bin/python"
    return f"Run `{get_emulator}` and `{get_python}`, then add --interpreter {interpreter}."


def emulator_for(program: Path, platform: Platform) -> Emulator:
    """The emulator that runs a foreign Python."""
    if not supports_emulation(platform):
        problem = f"{program} is for {platform}, which cannot be run here."
        raise MissingProgramError(problem, "Check --interpreter.")
    if platform.system == WINDOWS:
        return _wine()
    return _qemu(program)


def host_path(path: str, emulator: Emulator | None) -> str:
    """A path that an emulated program printed, as this machine names it."""
    if emulator is None or emulator.name != WINE or path[1:2] != ":":
        return path
    drive = Path(emulator.variables["WINEPREFIX"], "dosdevices", path[:2].lower()).resolve()
    return str(drive.joinpath(*path[3:].split("\\")))


class Interpreter(NamedTuple):
    """One installed CPython."""

    path: str
    minor: int
    free_threaded: bool
    platform: Platform
    include: str
    emulator: Emulator | None = None

    @property
    def python(self) -> Python:
        """The interpreter's ABI."""
        return Python(self.minor, self.free_threaded)

    @property
    def has_headers(self) -> bool:
        """Whether the interpreter has the headers for compiling C modules."""
        include = Path(self.include)
        # Windows's Python calls the folder Include, which only Wine takes for include.
        lower_case = include.with_name(include.name.lower())
        return (include / "Python.h").is_file() or (lower_case / "Python.h").is_file()


def running() -> Interpreter:
    """The interpreter that runs tritonpack."""
    include = sysconfig.get_config_var("INCLUDEPY")
    return Interpreter(sys.executable, *Python.running(), Platform.running(), include)


@cache
def find(minor: int, free_threaded: bool, arch: str, or_newer: bool) -> Interpreter | None:
    """The first matching interpreter that has its C headers, or else the first that matches."""
    oldest = max(minor, _OLDEST_FOR_PROBES)
    newest = max(minor, _NEWEST_TRIED) if or_newer else minor
    minors = range(oldest, newest + 1)
    first_match = None
    for candidate in _installed(minors, free_threaded):
        has_the_abi = candidate.minor in minors and candidate.free_threaded == free_threaded
        if not has_the_abi or candidate.platform.arch != arch:
            continue
        if candidate.has_headers:
            return candidate
        if first_match is None:
            first_match = candidate
    return first_match


def with_headers(python: Python, named: Interpreter | None = None) -> Interpreter | None:
    """A Python with this version's C headers: the `named` one if it will do.

    The usual build's headers suit every CPU, and the build without a GIL too.
    """
    builds = [Python(python.minor, free_threaded=False)]
    if python.free_threaded:
        builds.append(python)
    if named is not None and named.python in builds and named.has_headers:
        return named
    for build in builds:
        found = find(build.minor, build.free_threaded, Platform.running().arch, False)
        if found is not None and found.has_headers:
            return found
    return None


def python_in(folder: Path) -> str | None:
    """The interpreter of the environment in a folder. Symlinks are not resolved, which would leave the venv."""
    for relative_path in _PATHS_IN_ENVIRONMENT:
        if found := _program(folder / relative_path):
            return os.path.abspath(found)
    return None


def locate(name: str, flag: str) -> str:
    """Find the Python at a path, on PATH, or in an environment's folder."""
    path = Path(os.path.expanduser(name))
    found = python_in(path) if path.is_dir() else _program(path)
    if found is None:
        found = shutil.which(f"python{name}")  # The name may be a version, such as 3.12.
    if found is None:
        hint = f"Give {flag} an interpreter, such as .venv/bin/python."
        raise UsageError(f"There is no Python at {name}.", hint)
    return os.path.abspath(found)


def named(name: str) -> Interpreter:
    """The Python that `--interpreter` names."""
    path = locate(name, "--interpreter")
    emulator = None
    if foreign_platform := platform_of(Path(path)):
        emulator = emulator_for(Path(path), foreign_platform)
    found = _describe(path, emulator)
    if found is None or found.minor < _OLDEST_FOR_PROBES:
        problem = f"{name} is not a working Python 3.{_OLDEST_FOR_PROBES}+."
        raise UsageError(problem, "Check --interpreter.")
    return found


class Chosen(NamedTuple):
    """An interpreter, and the reason for taking it."""

    path: str
    because: str


def choose(named: str | None) -> Chosen:
    """The Python that `--interpreter` names, or else that of the active environment."""
    if named is not None:
        return Chosen(locate(named, "--interpreter"), "--interpreter names it")
    # If Triton or torch is installed beside tritonpack, only an activated environment comes first.
    ours_will_do = any(importlib.util.find_spec(name) for name in ("triton", "torch"))
    for folder, because in _candidates(only_activated=ours_will_do):
        if python := python_in(folder):
            return Chosen(python, because)
    on_path = shutil.which("python") or shutil.which("python3")
    if on_path is None or ours_will_do:
        return Chosen(sys.executable, "it runs tritonpack, and no environment is active")
    return Chosen(os.path.abspath(on_path), "it is first on PATH, and no environment is active")


def _wine() -> Emulator:
    wine = process.require("A Python for Windows", f"On Debian: {_INSTALL_WINE}.", "wine", "wine64")
    variables = {
        "WINEPREFIX": os.environ.get("WINEPREFIX") or str(Store().folder("wine", "prefix")),
        "WINEDEBUG": "-all",
        # No dialogs that offer Mono and Gecko, and no entries in the desktop's menus.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
    }
    return Emulator(WINE, (wine,), variables)


def _qemu(program: Path) -> Emulator:
    hint = f"On Debian: {_INSTALL_QEMU}."
    qemu = process.require("A Python for aarch64", hint, "qemu-aarch64", "qemu-aarch64-static")
    conda_sysroot = program.resolve().parent.parent / "aarch64-conda-linux-gnu/sysroot"
    roots = (os.environ.get("QEMU_LD_PREFIX"), "/usr/aarch64-linux-gnu", str(conda_sysroot), "/")
    for root in roots:
        if root and os.path.exists(Path(root, "lib/ld-linux-aarch64.so.1")):
            return Emulator(QEMU, (qemu, "-L", root), {})
    raise MissingProgramError(
        "QEMU needs a C library for aarch64, and there is none here.",
        f"{hint} Without root, add sysroot_linux-aarch64 to that Python's conda environment.",
    )


def _installed(minors: range, free_threaded: bool) -> Iterator[Interpreter]:
    """Candidates, the running one first. No other is looked for until it is asked for."""
    yield running()
    if Platform.running().system == WINDOWS:
        programs = _programs_on_windows(minors)
    else:
        programs = _programs_on_unix(minors, free_threaded)
    for program in programs:
        if found := _describe(program):
            yield found


def _programs_on_unix(minors: range, free_threaded: bool) -> Iterator[str]:
    """For each version, the Pythons on PATH, and then those of pyenv, uv and manylinux."""
    home = os.path.expanduser("~")
    collections = (
        Path(os.environ.get("PYENV_ROOT") or os.path.join(home, ".pyenv"), "versions"),
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or os.path.join(home, ".local/share/uv/python")),
        Path("/opt/python"),
    )
    for minor in minors:
        name = f"python{Python(minor, free_threaded)}"
        yield from _all_on_path(name)
        for folder in collections:
            yield from _matching(folder, f"*/bin/{name}")


def _programs_on_windows(minors: range) -> Iterator[str]:
    """The Pythons on PATH, and then those of python.org's installer and of uv."""
    yield from _all_on_path("python")
    local = Path(os.environ.get("LOCALAPPDATA", ""))
    for minor in minors:
        yield from _matching(local, f"Programs/Python/Python3{minor}*/python.exe")
    roaming = Path(os.environ.get("APPDATA", ""))
    for minor in minors:
        yield from _matching(roaming, f"uv/python/*-3.{minor}.*/python.exe")


def _all_on_path(name: str) -> Iterator[str]:
    for folder in os.get_exec_path():
        if program := shutil.which(name, path=folder):
            yield program


def _matching(folder: Path, pattern: str) -> list[str]:
    return [str(path) for path in sorted(folder.glob(pattern))]


def _describe(path: str, emulator: Emulator | None = None) -> Interpreter | None:
    """Ask a program which Python it is. None if it does not answer as one."""
    command = [path, "-I", "-B", "-c", _DESCRIBE]
    env = dict(os.environ)
    if emulator is not None:
        command = emulator.command(command)
        env.update(emulator.variables)
    lines = process.run(command, env=env, timeout=_DESCRIBE_TIMEOUT).output.splitlines()
    try:
        executable, minor, free_threaded, sys_platform, arch, include = json.loads(lines[-1])
    except (ValueError, IndexError, TypeError):
        return None
    if emulator is not None:
        executable = path  # The path that the interpreter reports may mean nothing outside the emulator.
    system = WINDOWS if sys_platform == "win32" else Platform.running().system
    platform = Platform(system, usual_arch_name(arch))
    include = host_path(include or "include", emulator)
    return Interpreter(executable, minor, free_threaded, platform, include, emulator)


def _program(path: Path) -> str | None:
    """A program on PATH or at a path. One for Windows needs no executable bit."""
    if path.suffix.lower() == ".exe" and os.path.isfile(path):
        return str(path)
    return shutil.which(str(path))


def _candidates(only_activated: bool) -> Iterator[tuple[Path, str]]:
    """The folders of environments, each with its reason, in the order in which uv takes them."""
    if venv := os.environ.get("VIRTUAL_ENV"):
        yield Path(venv), "VIRTUAL_ENV names it"
    conda = os.environ.get("CONDA_PREFIX")
    # conda activates its base by itself, so that does not count as the user's choice.
    if conda and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        yield Path(conda), "CONDA_PREFIX names it"
    if only_activated:
        return
    venv_name = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / venv_name / "pyvenv.cfg"):
            yield folder / venv_name, "it is this project's"
    if conda:
        yield Path(conda), "CONDA_PREFIX names it"

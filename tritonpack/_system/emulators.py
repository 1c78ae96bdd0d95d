"""Running another platform's Python without root: Windows's under Wine, aarch64's under QEMU."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .._errors import MissingProgramError
from .._triton.platform import LINUX, WINDOWS, Platform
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


class Emulator(NamedTuple):
    """What goes before a foreign program's command, and the variables that it needs."""

    name: str
    words: tuple[str, ...]
    variables: Mapping[str, str]

    def command(self, foreign_command: list[str]) -> list[str]:
        """The command that runs a foreign one."""
        return [*self.words, *foreign_command]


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


def can_emulate(platform: Platform) -> bool:
    """Whether an emulator could run this platform's programs here."""
    return Platform.running() == Platform(LINUX, "x86_64") and platform in _EMULATED_ON_X86_LINUX


def how_to_get(python: Python, platform: Platform) -> str:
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
    if not can_emulate(platform):
        problem = f"{program} is for {platform}, which cannot be run here."
        raise MissingProgramError(problem, "Check --interpreter.")
    if platform.system == WINDOWS:
        return _wine()
    return _qemu(program)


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


def host_path(path: str, emulator: Emulator | None) -> str:
    """A path that an emulated program printed, as this machine names it."""
    if emulator is None or emulator.name != WINE or path[1:2] != ":":
        return path
    drive = Path(emulator.variables["WINEPREFIX"], "dosdevices", path[:2].lower()).resolve()
    return str(drive.joinpath(*path[3:].split("\\")))

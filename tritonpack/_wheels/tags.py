"""What a wheel's tags promise, and the environment markers that match the same machines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from .._triton.platform import LINUX, MACOS, WINDOWS, Platform, usual_arch_name
from .._triton.versions import Python

ANY_PLATFORM = Platform("any", "any")
_SYSTEMS = {"linux": LINUX, "win": WINDOWS, "macosx": MACOS}

LAST_PATCH = 99  # Later than any real one.

_SYS_PLATFORMS = {LINUX: "linux", WINDOWS: "win32", MACOS: "darwin"}
_PLATFORM_SYSTEMS = {LINUX: "Linux", WINDOWS: "Windows", MACOS: "Darwin"}
_OS_NAMES = {WINDOWS: "nt"}
# What `platform.machine()` says where that is not Linux's name for the CPU.
_MACHINES = {
    Platform(WINDOWS, "x86_64"): "AMD64",
    Platform(WINDOWS, "aarch64"): "ARM64",
    Platform(MACOS, "aarch64"): "arm64",
}


class WheelTarget(NamedTuple):
    """The oldest CPython and the platform of a wheel. `python` is None for PyPy and pure wheels."""

    python: Python | None
    stable_abi: bool
    platform: Platform

    @classmethod
    def of(cls, filename: str) -> "WheelTarget":
        """Read a wheel's file name, or one tag."""
        parts = filename.removesuffix(".whl").split("-")
        interpreter, abi, platforms = ["", "", *parts][-3:]  # Padded, for a name with too few.
        first_platform = platforms.split(".")[0]
        return cls(_python_of(interpreter, abi), abi == "abi3", _platform_of(first_platform))

    def supports(self, python: Python) -> bool:
        """Whether this Python can load the wheel."""
        if self.python is not None and self.stable_abi:
            return python.minor >= self.python.minor and not python.free_threaded
        return python == self.python

    def covers(self, other: "WheelTarget") -> bool:
        """Whether this wheel installs wherever the other does."""
        if self.platform != other.platform or (other.stable_abi and not self.stable_abi):
            return False
        if other.python is None:
            return self.python is None
        return self.supports(other.python)


def marker_for(filenames: Iterable[str]) -> str:
    """A marker that holds wherever one of the wheels installs: empty if that is everywhere."""
    by_platform: dict[Platform, list[WheelTarget]] = {}
    for target in map(WheelTarget.of, filenames):
        if target.platform.system not in _SYS_PLATFORMS:
            return ""
        by_platform.setdefault(target.platform, []).append(target)
    markers = [_marker_on(platform, by_platform[platform]) for platform in sorted(by_platform)]
    return _any_of(markers)


def system_marker_for(filenames: Iterable[str]) -> str:
    """Like `marker_for`, but for the wheels' systems alone, whatever the CPU and Python."""
    systems = {WheelTarget.of(filename).platform.system for filename in filenames}
    if not systems <= _SYS_PLATFORMS.keys():
        return ""
    return " or ".join(f"sys_platform == '{_SYS_PLATFORMS[system]}'" for system in sorted(systems))


def marker_variables(platform: Platform, python: Python, patch: int = LAST_PATCH) -> dict[str, str]:
    """Every variable of a marker, so that none is taken from this machine. No extra is asked for."""
    release = f"3.{python.minor}.{patch}"
    return {
        "os_name": _OS_NAMES.get(platform.system, "posix"),
        "sys_platform": _SYS_PLATFORMS.get(platform.system, platform.system),
        "platform_system": _PLATFORM_SYSTEMS.get(platform.system, platform.system),
        "platform_machine": _MACHINES.get(platform, platform.arch),
        "platform_release": "",
        "platform_version": "",
        "python_version": f"3.{python.minor}",
        "python_full_version": release,
        "implementation_name": "cpython",
        "implementation_version": release,
        "platform_python_implementation": "CPython",
        "extra": "",
    }


def _python_of(interpreter: str, abi: str) -> Python | None:
    found = re.match(r"cp3(\d{1,2})", interpreter, re.ASCII)
    if found is None:
        return None
    return Python(int(found.group(1)), free_threaded=abi.endswith("t"))


def _platform_of(tag: str) -> Platform:
    arch = usual_arch_name(re.sub(r"^(?:[a-z]*linux\d*|win|macosx)(?:_\d+_\d+)?_", "", tag))
    for word, system in _SYSTEMS.items():
        if word in tag:
            return Platform(system, arch)
    return Platform(tag, arch)


def _marker_on(platform: Platform, targets: list[WheelTarget]) -> str:
    machine = _MACHINES.get(platform, platform.arch)
    system = _SYS_PLATFORMS[platform.system]
    marker = f"sys_platform == '{system}' and platform_machine == '{machine}'"
    pythons = _python_conditions(targets)
    if not pythons:
        return marker
    if len(pythons) == 1:
        return f"{marker} and {pythons[0]}"
    return f"{marker} and ({' or '.join(pythons)})"


def _python_conditions(targets: list[WheelTarget]) -> list[str]:
    """One condition for each Python, oldest first; none if a wheel takes any Python."""
    minors = set()
    for target in targets:
        if target.python is None:
            return []
        minors.add((target.python.minor, target.stable_abi))
    conditions = []
    for minor, or_newer in sorted(minors):
        comparison = ">=" if or_newer else "=="
        conditions.append(f"python_version {comparison} '3.{minor}'")
    return conditions


def _any_of(markers: list[str]) -> str:
    if len(markers) == 1:
        return markers[0]
    return " or ".join(f"({marker})" for marker in markers)

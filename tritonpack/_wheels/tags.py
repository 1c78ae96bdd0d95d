"""What a wheel's tags promise."""

import re
from typing import NamedTuple

from .._triton.platform import LINUX, MACOS, WINDOWS, Platform, usual_arch_name
from .._triton.versions import Python

ANY_PLATFORM = Platform("any", "any")
_SYSTEMS = {"linux": LINUX, "win": WINDOWS, "macosx": MACOS}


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

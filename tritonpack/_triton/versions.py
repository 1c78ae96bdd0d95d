"""Versions of Triton and of Python."""

import re
import sys
import sysconfig
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion

from .._errors import UsageError


def numbers(version: str) -> tuple[int, ...]:
    """The leading dotted numbers of a version: (3, 6, 0) for `3.6.0.dev1+cu128`."""
    found = re.match(r"v?(\d{1,20}(?:\.\d{1,20})*)", version.strip(), re.ASCII)
    if not found:
        return ()
    return tuple(int(number) for number in found[1].split("."))


def series(version: str) -> tuple[int, ...]:
    """The major and minor numbers, which a release shares with its patch releases and nightlies."""
    return numbers(version)[:2]


def meets(version: str, pin: str, prereleases: bool = True) -> bool:
    """Whether a version meets a specifier such as `==3.6.0`, by pip's rules."""
    try:
        return SpecifierSet(pin).contains(version, prereleases=prereleases)
    except (InvalidSpecifier, InvalidVersion):
        return False


def without_cuda_label(version: str) -> str:
    """The base wheel's own version: `3.6.0` for `3.6.0+cu128`, `3.6.0+git1` for `3.6.0+cu128.git1`."""
    return re.sub(r"\+cu\d{3}(\.|$)", "+", version).rstrip("+")


class Python(NamedTuple):
    """A CPython ABI."""

    minor: int
    free_threaded: bool = False

    def __str__(self) -> str:
        if self.free_threaded:
            return f"3.{self.minor}t"
        return f"3.{self.minor}"

    @property
    def tag(self) -> str:
        """The ABI's name in a wheel's tags, such as `cp313t`."""
        return "cp" + str(self).replace(".", "")

    @property
    def tags(self) -> str:
        """The first two tags of a wheel for this ABI alone, such as `cp313-cp313t`."""
        return f"cp3{self.minor}-{self.tag}"

    @classmethod
    def parse(cls, text: str) -> "Python":
        """Read `3.11`, `cp311`, `python3.13t` and the like."""
        name = text.strip().lower()
        found = re.fullmatch(r"(?:cp|py|python ?)?3\.?(\d{1,2})(?:\.\d+)?(t?)m?", name)
        if not found:
            hint = "Write it like 3.11, cp311 or 3.13t."
            raise UsageError(f"{text!r} is not a Python version.", hint)
        return cls(minor=int(found[1]), free_threaded=bool(found[2]))

    @classmethod
    def running(cls) -> "Python":
        """The Python that runs tritonpack."""
        return cls(sys.version_info.minor, bool(sysconfig.get_config_var("Py_GIL_DISABLED")))

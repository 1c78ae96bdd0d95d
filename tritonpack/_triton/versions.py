"""Versions of Triton, Python, CUDA and NVIDIA's driver, read the way people type them."""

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


def without_label(version: str) -> str:
    """A version without whatever follows its `+`."""
    return version.partition("+")[0]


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


class Cuda(NamedTuple):
    """A CUDA version, such as 11.8."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def label(self) -> str:
        """The CUDA version's name in a wheel's version and in a site, such as `cu118`."""
        return f"cu{self.major}{self.minor}"

    @classmethod
    def parse(cls, text: str) -> "Cuda":
        """Read `11.8`, `cu118`, `118`, `11.8.89` and the like."""
        bare = re.sub(r"^\+?(cuda|cu|v)[ _-]?", "", text.strip().lower())
        found = re.fullmatch(r"(\d{1,2})[._](\d{1,2})(?:\.\d+)?|(\d\d)(\d)", bare, re.ASCII)
        if not found:
            hint = "Write it like 11.8, cu118, 118 or 11.8.0."
            raise UsageError(f"{text!r} is not a CUDA version.", hint)
        major, minor = (int(part) for part in found.groups() if part is not None)
        return cls(major, minor)

    @classmethod
    def of_wheel(cls, version: str) -> "Cuda | None":
        """The CUDA version that a wheel version's local label names, as in `3.6.0+cu128`."""
        found = re.search(r"[+.](cu\d{3})(?:\.|$)", version, re.ASCII)
        if not found:
            return None
        return cls.parse(found[1])


def parse_driver(text: str) -> str:
    """Read `470`, `r470` or `470.82.01`."""
    found = re.fullmatch(r"r?(\d{3,4}(?:\.\d+){0,2})", text.strip().lower(), re.ASCII)
    if not found:
        raise UsageError(
            f"{text!r} is not an NVIDIA driver version.",
            "Write it like 470 or 470.82.01: nvidia-smi shows it as 'Driver Version'.",
        )
    return found.group(1)


def driver_meets(driver: str, oldest: str) -> bool:
    """Whether a driver is new enough. Only parts that both give count: `450` is a whole branch."""
    have = numbers(driver)
    need = numbers(oldest)
    return have[: len(need)] >= need[: len(have)]

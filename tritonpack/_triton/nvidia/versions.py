"""CUDA and driver versions, read the way people type them."""

import re
from typing import NamedTuple

from ..._errors import UsageError
from ..versions import numbers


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

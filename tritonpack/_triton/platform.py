"""Where a Triton runs: an operating system, a CPU, and GPUs of either vendor with their features."""

import platform
import re
import sys
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from .._errors import UsageError
from .._text import suggestion

LINUX = "linux"
WINDOWS = "windows"
MACOS = "macos"
ARCHES = ("x86_64", "aarch64")
_ARCH_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}

# `_guest/proof/features.py` has the kernel that measures each.
FEATURES = ("fp8", "bf16", "tf32", "int8", "atomics", "pipelining", "tma", "warp-specialization")
_FEATURE_ALIASES = {
    "float8": "fp8",
    "bfloat16": "bf16",
    "atomic": "atomics",
    "pipeline": "pipelining",
    "warp-specialisation": "warp-specialization",
    "warp-specialize": "warp-specialization",
}


def parse_system(text: str) -> str:
    """Read `--os`."""
    name = text.strip().lower()
    if name == LINUX:
        return LINUX
    if name in (WINDOWS, "win", "win32", "win64"):
        return WINDOWS
    hint = "Use --os linux or --os windows."
    raise UsageError(f"There are no Triton wheels for the system {text!r}.", hint)


def usual_arch_name(text: str) -> str:
    """Linux's name for a CPU, whatever another system calls it."""
    arch = text.strip().lower()
    return _ARCH_ALIASES.get(arch, arch)


class Platform(NamedTuple):
    """An operating system and a CPU."""

    system: str
    arch: str

    def __str__(self) -> str:
        return f"{self.system} {self.arch}"

    @property
    def distribution(self) -> str:
        """The name under which Triton is published for this platform."""
        if self.system == WINDOWS:
            return "triton-windows"
        return "triton"

    @classmethod
    def linux(cls, arch: str) -> "Platform":
        """Linux on a CPU as a user or a recipe names it."""
        return cls.of(LINUX, arch)

    @classmethod
    def of(cls, system: str, arch: str) -> "Platform":
        """A system on a CPU as a user names it."""
        if usual_arch_name(arch) not in ARCHES:
            hint = "Use --arch x86_64 or aarch64."
            raise UsageError(f"There are no Triton wheels for the CPU {arch!r}.", hint)
        return cls(system, usual_arch_name(arch))

    @classmethod
    def running(cls) -> "Platform":
        """The platform that runs tritonpack."""
        system = {"win32": WINDOWS, "darwin": MACOS}.get(sys.platform, sys.platform)
        return cls(system, usual_arch_name(platform.machine()))

    @classmethod
    def default(cls, system: str | None = None) -> "Platform":
        """The platform that wheels are built for when the user names no CPU, and perhaps no system."""
        running = cls.running()
        if (system or running.system) == WINDOWS:
            return cls(WINDOWS, "x86_64")
        return cls(LINUX, running.arch)


class Vendor(IntEnum):
    """The maker of a GPU. The numbers give the order in which GPUs are listed."""

    NVIDIA = 0
    AMD = 1

    def __str__(self) -> str:
        return self.name


class Gpu(NamedTuple):
    """A kind of GPU, as a compiler targets it: `sm_90` or `gfx942`."""

    vendor: Vendor
    number: int

    def __str__(self) -> str:
        if self.vendor is Vendor.NVIDIA:
            return f"sm_{self.number}"
        return f"gfx{self.number:x}"

    @classmethod
    def sm(cls, capability: int) -> "Gpu":
        """NVIDIA's GPU of this compute capability, written as recipes do: 90 for 9.0."""
        return cls(Vendor.NVIDIA, capability)

    @classmethod
    def of_target(cls, text: str) -> "Gpu | None":
        """Read `sm_90`, `sm90a`, `9.0`, `90` or `gfx942`; None for anything else."""
        text = text.strip().lower()
        if found := re.fullmatch(r"(?:sm|compute)?[ _-]?(\d{1,2})\.?(\d)[af]?", text, re.ASCII):
            return cls.sm(int(found[1] + found[2]))
        if found := re.fullmatch(r"gfx([0-9a-f]{3,4})(?::[a-z:+-]+)?", text):
            return cls(Vendor.AMD, int(found[1], 16))
        return None


def parse_gpus(names: Iterable[str]) -> frozenset[Gpu]:
    """Read GPUs as reports hold them, leaving out any that a later release has invented."""
    gpus = [Gpu.of_target(name) for name in names]
    return frozenset(gpu for gpu in gpus if gpu is not None)


def gpu_names(gpus: Iterable[Gpu]) -> list[str]:
    """The GPUs in order, as reports hold them."""
    return [str(gpu) for gpu in sorted(gpus)]


def gpu_list(gpus: Iterable[Gpu]) -> str:
    """The GPUs in order, as messages show them."""
    return ", ".join(gpu_names(gpus)) or "none"


class Machine(NamedTuple):
    """The GPUs, NVIDIA driver and features that a wheel is wanted for. Each may be left open."""

    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    features: tuple[str, ...] = ()


def parse_feature(text: str) -> str:
    """Read a feature's name in any case, and with either spelling."""
    name = re.sub(r"[ _]", "-", text.strip().lower())
    name = _FEATURE_ALIASES.get(name, name)
    if name not in FEATURES:
        hint = suggestion(name, FEATURES)
        raise UsageError(f"{text!r} is not a feature that tritonpack measures.", hint)
    return name


def feature_list(gpus_by_feature: Mapping[str, Iterable[object]]) -> str:
    """Say which features are meant on which GPUs: `fp8 on sm_89; tma on sm_90, sm_100`."""
    phrases = []
    for feature, gpus in gpus_by_feature.items():
        names = ", ".join(str(gpu) for gpu in gpus)
        phrases.append(f"{feature} on {names}")
    return "; ".join(phrases)

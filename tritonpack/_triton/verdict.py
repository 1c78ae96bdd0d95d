"""The answer to "does this Triton fit?". `fit.py` works it out."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from .measurements import Abilities
from .nvidia.versions import Cuda
from .payload import Part
from .platform import Gpu, Vendor
from .versions import numbers


class Cause(Enum):
    """What stands between a Triton and a running kernel."""

    ASSEMBLER = auto()  # Triton cannot work with that ptxas at all.
    GPU = auto()
    MATMUL = auto()  # A GPU before Ampere, on which simpler kernels may still compile.
    DRIVER = auto()  # It cannot load the kernels, or lacks the call that launches them.
    FEATURE = auto()


class Incompatibility(NamedTuple):
    """One reason why a Triton is incompatible. Unless `certain`, `reason` says that it is an estimate."""

    cause: Cause
    assembler: str
    reason: str
    certain: bool


@dataclass(frozen=True)
class Verdict:
    """What a Triton supports with its assemblers, and why it is incompatible with a machine.

    `abilities` are an estimate unless `measured`. `worth_proving` also holds the GPUs that only an
    estimated incompatibility rules out. `drivers` are the oldest that both load and launch each GPU's
    kernels. `losses` are the features that upstream's wheel has on a supported GPU and this one lacks.
    `substitutes` are the parts of the toolchain that must come from another CUDA version than ptxas.
    """

    measured: bool
    abilities: Abilities
    worth_proving: frozenset[Gpu]
    drivers: Mapping[Gpu, str]
    losses: Mapping[str, list[Gpu]]
    substitutes: Mapping[Part, Cuda]
    incompatibilities: tuple[Incompatibility, ...]

    @property
    def supported(self) -> list[Gpu]:
        """The GPUs of either vendor that are supported, in order."""
        return sorted(self.abilities.gpus)

    def supported_of(self, vendor: Vendor) -> list[Gpu]:
        """One vendor's GPUs that are supported, in order."""
        return [gpu for gpu in self.supported if gpu.vendor is vendor]

    @property
    def oldest_driver(self) -> str | None:
        """The oldest driver that runs the Triton's kernels for any GPU."""
        return min(self.drivers.values(), key=numbers, default=None)

    @property
    def fits(self) -> bool:
        """Whether nothing is known, or estimated, to stop the Triton."""
        return not self.incompatibilities

    def incompatibility(self, *causes: Cause) -> Incompatibility | None:
        """The first incompatibility of these kinds."""
        for incompatibility in self.incompatibilities:
            if incompatibility.cause in causes:
                return incompatibility
        return None


def gpus_in_question(asked: tuple[Gpu, ...], supported: frozenset[Gpu]) -> list[Gpu]:
    """The GPUs that a requirement applies to.

    They are those asked for, or else NVIDIA's that are supported, or else AMD's.
    """
    if asked:
        return sorted(asked)
    nvidia = [gpu for gpu in supported if gpu.vendor is Vendor.NVIDIA]
    if nvidia:
        return sorted(nvidia)
    return sorted(supported)

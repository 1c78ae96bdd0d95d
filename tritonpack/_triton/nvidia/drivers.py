"""What a driver can load, which its libcuda decides.

The number that a machine reports may mislead: JetPack 5 has no NVML to report one, and
`cuda-compat` replaces libcuda.
"""

from typing import Literal

from ..._schema import Schema
from ..platform import Platform
from ..versions import numbers
from .tables import NvidiaTables
from .versions import Cuda, driver_meets

_FIRST_WITH_LAUNCH_EX = Cuda(11, 8)


def driver_by_libcuda(reported: str | None, cuda: Cuda, tables: NvidiaTables, platform: Platform) -> str | None:
    """The driver that a machine counts as, given the CUDA version that its libcuda supports.

    That is the `reported` one, unless the libcuda can do more than that driver, or less. The reported number
    may mislead: JetPack 5 has no NVML to report one, and `cuda-compat` replaces libcuda.
    """
    milestones = _milestones(tables, platform)
    by_libcuda = [driver for cuda_version, driver in milestones.items() if cuda_version <= cuda]
    by_number = []
    if reported:
        by_number = [driver for driver in milestones.values() if driver_meets(reported, driver)]
    if by_libcuda == by_number:
        return reported
    return max(by_libcuda, key=numbers, default=reported)


def _milestones(tables: NvidiaTables, platform: Platform) -> dict[Cuda, str]:
    """The CUDA versions at which libcuda gained something that Triton needs, with their drivers."""
    milestones = {}
    if tables.launch_ex_driver:
        milestones[_FIRST_WITH_LAUNCH_EX] = tables.launch_ex_driver
    for major in tables.drivers:
        cuda_version = Cuda(int(major), 0)
        if driver := tables.oldest_driver(cuda_version, platform):
            milestones[cuda_version] = driver
    return milestones


class DriverStep(Schema, frozen=True):
    """The calls that one driver adds to those before it."""

    driver: str
    read_from: tuple[str, ...]
    adds: tuple[str, ...]


class DriverExports(Schema, frozen=True):
    """The contents of driver-exports.json, oldest driver first."""

    schema: Literal[1]
    steps: tuple[DriverStep, ...]

    def of(self, driver: str) -> list[str]:
        """The calls that a driver is known to have."""
        calls: list[str] = []
        for step in self.steps:
            if driver_meets(driver, step.driver):
                calls += step.adds
        return calls

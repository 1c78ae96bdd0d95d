"""What this machine has: GPUs, a driver, packages, memory."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._triton.nvidia.tables import NvidiaTables, driver_by_libcuda
from .._triton.platform import Gpu, Machine, Platform
from .._triton.versions import Cuda
from .probes import Outcome, Probe


class LocalGpus(NamedTuple):
    """This machine's GPUs and driver, or why it has none.

    If the driver counts as another than the one that nvidia-smi shows, `driver_note` says why.
    `models` are the driver's names for the GPUs.
    """

    machine: Machine = Machine()
    why_none: str = ""
    driver_note: str = ""
    models: tuple[str, ...] = ()
    devices: int = 0


def find_gpus(tables: NvidiaTables | None = None) -> LocalGpus:
    """Ask the driver for its GPUs. With `tables`, the driver's version goes by what its libcuda can load."""
    outcome = _ask_driver()
    if outcome.value is None:
        return LocalGpus(why_none=outcome.error or "no NVIDIA driver is installed")
    gpus = {Gpu.sm(device["capability"]) for device in outcome.value["devices"]}
    why_none = "" if gpus else "the driver sees no GPU"

    kernel_driver = outcome.value["driver"]
    driver = kernel_driver
    note = ""
    if tables is not None and outcome.value["cuda"]:
        cuda = _cuda_of(outcome.value["cuda"])
        driver = driver_by_libcuda(kernel_driver, cuda, tables, Platform.running())
        if driver != kernel_driver:
            note = _driver_note(cuda, kernel_driver)
    models = {device["name"] for device in outcome.value["devices"]}
    machine = Machine(tuple(sorted(gpus)), driver)
    return LocalGpus(machine, why_none, note, tuple(sorted(models)), len(outcome.value["devices"]))


def _ask_driver() -> Outcome:
    # In another process, because a broken driver can hang or crash whatever loads it.
    with tempfile.TemporaryDirectory() as folder:
        probe = Probe("proof.launch", sys.executable, os.environ, Path(folder), isolated=True, timeout=60)
        return probe.run(["devices"])["devices"]


def _cuda_of(number: int) -> Cuda:
    """Read a version as the driver gives it: 12080 is 12.8."""
    return Cuda(number // 1000, number % 1000 // 10)


def _driver_note(cuda: Cuda, kernel_driver: str | None) -> str:
    note = f"its libcuda is CUDA {cuda}'s"
    if kernel_driver:
        note += f", though the kernel's driver is {kernel_driver}"
    return note


def installed_version(distribution: str) -> str | None:
    """The version of a distribution beside tritonpack, if it is there."""
    import importlib.metadata  # Deferred: it is slow to import, and most commands ask for no version.

    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def memory_bytes() -> int:
    """The machine's memory, or its control group's limit if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)

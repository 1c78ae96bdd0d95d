"""Setting the simulator up in a folder, and starting a process on it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._catalog.catalog import Catalog
from .._guest.common.job import DriverJob
from .._guest.cuda.library import linux_library
from .._system.probes import Probe
from .._triton.platform import WINDOWS, Platform
from .._triton.versions import Cuda, numbers
from .dll import DLL_NAME, windows_libcuda
from .gpu_models import ROOMY_GPU, GpuDescription

SONAME = "libcuda.so.1"


class DriverDescription(NamedTuple):
    """One release of NVIDIA's driver: the calls that it has, and the CUDA that it reports."""

    version: str
    exports: Sequence[str]
    cuda: Cuda


def newest_driver(catalog: Catalog) -> DriverDescription:
    """The newest driver that the catalog knows, which has every call."""
    version = max(catalog.toolkit.drivers.values(), key=numbers)
    newest_cuda = max(catalog.toolkit.cuda_versions)
    return DriverDescription(version, catalog.driver_exports.of(version), newest_cuda)


class Simulator:
    """A driver whose GPUs run nothing. Its library is written to `folder`.

    It works with any interpreter of its platform, and whichever Triton that one imports.
    """

    def __init__(
        self,
        folder: Path,
        platform: Platform,
        driver: DriverDescription,
        gpu: GpuDescription = ROOMY_GPU,
        gpu_count: int = 1,
    ) -> None:
        self.driver = driver
        self.gpu = gpu
        self._gpu_count = gpu_count
        self._on_windows = platform.system == WINDOWS
        if self._on_windows:
            self.libcuda = folder / DLL_NAME
            self.libcuda.write_bytes(windows_libcuda(driver.exports))
        else:
            self.libcuda = folder / SONAME
            self.libcuda.write_bytes(linux_library(SONAME, driver.exports, platform.arch))

    def allow_linking(self) -> None:
        """Add the name that `-lcuda` looks for. A machine with only the driver may lack it."""
        self.libcuda.with_name("libcuda.so").symlink_to(self.libcuda.name)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """These variables, changed so that a process finds the simulated driver before any real driver."""
        if self._on_windows:
            return dict(env)  # On Windows it is enough that the probe loads the library by its path.
        search_path = str(self.libcuda.parent)
        if env.get("LD_LIBRARY_PATH"):
            search_path += os.pathsep + env["LD_LIBRARY_PATH"]
        return {**env, "LD_LIBRARY_PATH": search_path}

    @property
    def job(self) -> DriverJob:
        """What a process gives to `SimulatedDriver`, which answers the library's calls."""
        cuda = self.driver.cuda
        return {
            "libcuda": str(self.libcuda),
            "exports": self.driver.exports,
            "cuda_version": cuda.major * 1000 + cuda.minor * 10,
            "driver_version": self.driver.version,
            "gpu": self.gpu._asdict(),
            "gpu_count": self._gpu_count,
        }

    def host(self, probe: Probe) -> Probe:
        """The same probe, to be run on the simulator."""
        return probe._replace(env=self.variables(probe.env), job={**probe.job, **self.job})

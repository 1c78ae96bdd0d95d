"""A machine with any one GPU, as Triton sees it: over the simulated driver, with no toolkit."""

import os
import types
from typing import Callable, Generic, List, Optional, TypeVar

from ..common import loading, stubs
from ..common.job import Job
from ..common.stubs import current_gpu
from .driver import SimulatedDriver

Driver = TypeVar("Driver", bound=SimulatedDriver)

# Not the default stream, so that a launcher that drops it is seen.
_STREAM = 0x5000
_FIRST_WAVE_32_GPU = 0x1000


def _forbidden_search() -> List[str]:
    raise RuntimeError("it asked ldconfig for libcuda, which a standalone wheel must not need")


class SimulatedMachine(Generic[Driver]):
    """Imports the job's Triton, or else the installed one. `use` then chooses the GPU."""

    def __init__(self, job: Job, driver: Driver) -> None:
        self._folder = job["folder"]
        self.driver = driver
        # Triton 2.0 prefers a toolkit in its default location; show it a machine without one.
        os.environ["CUDA_HOME"] = self._folder
        self.triton = loading.load(job)
        self.stubbed_for_import = stubs.used()
        # Triton asks torch for the device and the stream, though it does not require torch.
        stubs.install(["torch"])
        current_gpu.stream = _STREAM
        loading.first_module("backends.nvidia.driver")  # Through 3.3, backends load under other names.
        if job.get("standalone"):
            loading.replace_libcuda_search(_forbidden_search)
        elif os.name != "nt":  # On Windows, Triton links against a file of its own.
            driver_folder = os.path.dirname(job["libcuda"])
            os.environ["TRITON_LIBCUDA_PATH"] = driver_folder
            loading.replace_libcuda_search(lambda: [driver_folder])
        self._back_to_nvidia: Optional[Callable[[], object]] = None

    def use(self, gpu: str) -> None:
        """Make `gpu`, such as sm_90 or gfx942, the current one."""
        if gpu.startswith("gfx"):
            self._use_amd(gpu)
        else:
            self._use_nvidia(gpu)

    def _use_nvidia(self, gpu: str) -> None:
        current_gpu.capability = int(gpu[len("sm_") :])
        current_gpu.index = current_gpu.capability
        if self._back_to_nvidia is not None:
            self._back_to_nvidia()
            self._back_to_nvidia = None
        if self.triton.__version__.startswith("2.0"):
            # Triton 2.0 leaves the GPU out of its cache key, and would return the previous GPU's cubin.
            os.environ["TRITON_CACHE_DIR"] = os.path.join(self._folder, gpu)
        elif self.triton.__version__.startswith("2.3"):
            # Triton 2.3 caches the first GPU's target, and uses it for every GPU.
            self.triton.runtime.driver.get_current_target.cache_clear()

    def _use_amd(self, gpu: str) -> None:
        """AMD's runtime is not simulated, so this GPU can be compiled for but not launched on."""
        number = int(gpu[len("gfx") :], 16)
        current_gpu.index = number
        wave_size = 32 if number >= _FIRST_WAVE_32_GPU else 64
        target = loading.import_module("backends.compiler").GPUTarget("hip", gpu, wave_size)
        drivers = self.triton.runtime.driver
        self._back_to_nvidia = drivers.reset_active
        drivers.set_active(
            types.SimpleNamespace(
                get_current_device=lambda: current_gpu.index,
                get_current_stream=lambda device=None: current_gpu.stream,
                get_current_target=lambda: target,
                get_benchmarker=lambda: loading.import_module("testing").do_bench,
            )
        )

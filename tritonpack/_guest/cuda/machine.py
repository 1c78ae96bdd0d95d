"""A machine with any one GPU, as Triton sees it: over the stand-in driver, with no toolkit."""

import os
import types
from typing import Callable, List, Optional

from ..common import loading, stubs
from ..common.protocol import Job
from ..common.stubs import CurrentGpu
from .driver import StandInDriver

# Not the default stream, so that a launcher that drops it is seen.
_STREAM = 0x5000
_FIRST_WAVE_32_GPU = 0x1000


def answer_search_for_driver(answer: Callable[[], List[str]]) -> None:
    """Take over Triton's search for libcuda, which otherwise asks the real machine's ldconfig."""
    for module in loading.loaded_parts():
        if "libcuda_dirs" in vars(module):
            vars(module)["libcuda_dirs"] = answer


def _forbidden_search() -> List[str]:
    raise RuntimeError("it asked ldconfig for libcuda, which a standalone wheel must not need")


class StandInMachine:
    """Imports the job's Triton, or else the installed one. `use` then chooses the GPU."""

    def __init__(self, job: Job) -> None:
        self._folder = job["folder"]
        self.driver = StandInDriver.start(job)
        # Triton 2.0 prefers a toolkit in its default place; show it a machine without one.
        os.environ["CUDA_HOME"] = self._folder
        self.triton = loading.load(job)
        self.stood_in_for_import = stubs.used()
        # Triton asks torch for the device and the stream, though it does not require torch.
        stubs.install(["torch"])
        CurrentGpu.stream = _STREAM
        loading.first_part("backends.nvidia.driver")  # Through 3.3, backends load under other names.
        if job.get("standalone"):
            answer_search_for_driver(_forbidden_search)
        elif os.name != "nt":  # There it links against a file of its own.
            driver_folder = os.path.dirname(job["libcuda"])
            os.environ["TRITON_LIBCUDA_PATH"] = driver_folder
            answer_search_for_driver(lambda: [driver_folder])
        self._back_to_nvidia: Optional[Callable[[], object]] = None

    def use(self, gpu: str) -> None:
        """Make `gpu`, such as sm_90 or gfx942, the current one."""
        if gpu.startswith("gfx"):
            self._use_amd(gpu)
        else:
            self._use_nvidia(gpu)

    def _use_nvidia(self, gpu: str) -> None:
        CurrentGpu.capability = int(gpu[len("sm_") :])
        CurrentGpu.index = CurrentGpu.capability
        if self._back_to_nvidia is not None:
            self._back_to_nvidia()
            self._back_to_nvidia = None
        if self.triton.__version__.startswith("2.0"):
            # It leaves the GPU out of its cache key, and would return the previous GPU's cubin.
            os.environ["TRITON_CACHE_DIR"] = os.path.join(self._folder, gpu)
        elif self.triton.__version__.startswith("2.3"):
            # It takes every GPU to be like the first.
            self.triton.runtime.driver.get_current_target.cache_clear()

    def _use_amd(self, gpu: str) -> None:
        """AMD's runtime has no stand-in, so this GPU can be compiled for but not launched on."""
        number = int(gpu[len("gfx") :], 16)
        CurrentGpu.index = number
        wave_size = 32 if number >= _FIRST_WAVE_32_GPU else 64
        target = loading.part("backends.compiler").GPUTarget("hip", gpu, wave_size)
        drivers = self.triton.runtime.driver
        self._back_to_nvidia = drivers.reset_active
        drivers.set_active(
            types.SimpleNamespace(
                get_current_device=lambda: CurrentGpu.index,
                get_current_stream=lambda device=None: CurrentGpu.stream,
                get_current_target=lambda: target,
                get_benchmarker=lambda: loading.part("testing").do_bench,
            )
        )

"""The stand-in GPU of one process, and its ties to torch and Triton as each is imported."""

import os
from typing import Any, cast

from .. import torch_cuda
from ..common import loading, stubs
from ..common.protocol import Job
from ..common.stubs import CurrentGpu
from ..cuda.driver import StandInDriver
from ..cuda.machine import answer_search_for_driver
from ..cuda.rehearsal_driver import RehearsalDriver
from ..pack_runtime import imports
from . import events, source_names, timing, triton_hooks
from .compiling import Compiler
from .launches import Launches


class Stage:
    """Starts the driver before torch or Triton can look for one."""

    def __init__(self, job: Job, since: float) -> None:
        self._job = job
        self._since = since
        self._package = job["package"]
        self._is_prepared = False
        self._compiler = Compiler()
        CurrentGpu.capability = job["gpu"]["capability"]
        self._driver = cast(RehearsalDriver, StandInDriver.running or StandInDriver.start(job))
        self._driver.on_unsupported = _note_unsupported
        # Triton asks torch for the device and the stream, though it does not require torch.
        stubs.install(["torch", *job["stand_ins"]])
        imports.after("torch", self._on_torch)
        imports.after(self._package + ".runtime.cache", self._on_cache)
        imports.after(self._package + ".compiler.code_generator", source_names.shorten)
        imports.after(self._package + ".testing", timing.replace_benchmarks)
        imports.after(self._package, self._on_triton)

    def _on_torch(self, torch: Any) -> None:
        if "torch" in stubs.used():
            events.note("torch is not installed. Only what Triton asks of it was stood in for.")
        else:
            torch_cuda.install(torch, self._job["gpu"], events.note)

    def _on_cache(self, cache: Any) -> None:
        if hasattr(os, "fork"):
            from .pool import Pool  # Windows lacks what it imports.

            self._compiler = Pool(self._job, self._since)
        triton_hooks.replace_cache(cache, self._job, self._compiler)

    def _on_triton(self, triton: Any) -> None:
        triton_hooks.announce(triton)
        if triton.__version__.startswith("2."):  # It may not know TRITON_LIBCUDA_PATH.
            answer_search_for_driver(lambda: [os.path.dirname(self._job["libcuda"])])
        self.launches = Launches(self._job, self._compiler, self._driver)
        triton_hooks.follow_calls(triton, self.launches, self._prepare)
        if hasattr(triton.compiler, "CompiledKernel"):
            triton_hooks.follow_compiled(triton.compiler.CompiledKernel, self.launches)

    def _prepare(self) -> None:
        """Do before the first kernel what a fault of this machine, such as no C compiler, would stop."""
        if self._is_prepared or self._job["compile_only"]:
            return
        loading.first_part("backends.nvidia.driver")
        loading.driver_module()
        self._is_prepared = True


def _note_unsupported(call: str) -> None:
    events.note("The driver's %s is not imitated. It did nothing." % call)

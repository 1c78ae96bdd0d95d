"""The simulated GPU of one process, which is attached to torch and Triton as each is imported."""

import os
from typing import Any

from .. import torch_cuda
from ..common import loading, stubs
from ..common.job import RehearsalJob
from ..cuda.driver import SimulatedDriver
from ..pack_runtime import imports
from . import events, triton_hooks
from .cache import Compiler
from .launches import Launches


class Runtime:
    """Starts the driver before torch or Triton can look for one."""

    def __init__(self, job: RehearsalJob, since: float) -> None:
        self._job = job
        self._since = since
        self._package = job["package"]
        self._is_prepared = False
        self._compiler = Compiler()
        self._driver = SimulatedDriver.running(job)
        self._driver.on_unsupported = _note_unsupported
        # Triton asks torch for the device and the stream, though it does not require torch.
        stubs.install(["torch", *job["stub_packages"]])
        imports.after("torch", self._on_torch)
        imports.after(self._package + ".runtime.cache", self._on_cache)
        imports.after(self._package + ".compiler.code_generator", triton_hooks.shorten_source_names)
        imports.after(self._package + ".testing", triton_hooks.replace_benchmarks)
        imports.after(self._package, self._on_triton)

    def _on_torch(self, torch: Any) -> None:
        if "torch" in stubs.used():
            events.note("torch is not installed, so a stub answered the few calls that Triton makes to torch.")
        else:
            torch_cuda.install(torch, self._job["gpu"], events.note)

    def _on_cache(self, cache: Any) -> None:
        if hasattr(os, "fork"):
            from .pool import Pool  # `pool` needs fcntl and resource, which Windows lacks.

            self._compiler = Pool(self._job, self._since)
        triton_hooks.replace_cache(cache, self._job, self._compiler)

    def _on_triton(self, triton: Any) -> None:
        triton_hooks.emit_triton(triton)
        if triton.__version__.startswith("2."):  # Triton 2 may not know TRITON_LIBCUDA_PATH.
            loading.replace_libcuda_search(lambda: [os.path.dirname(self._job["libcuda"])])
        self.launches = Launches(self._job, self._compiler, self._driver)
        triton_hooks.follow_calls(triton, self.launches, self._prepare)
        if hasattr(triton.compiler, "CompiledKernel"):
            triton_hooks.follow_compiled(triton.compiler.CompiledKernel, self.launches)

    def _prepare(self) -> None:
        """Build Triton's driver module first, so that no kernel is blamed for a missing C compiler."""
        if self._is_prepared or self._job["compile_only"]:
            return
        loading.first_module("backends.nvidia.driver")
        loading.load_driver_module()
        self._is_prepared = True


def _note_unsupported(call: str) -> None:
    events.note("The driver's %s is not simulated, so the call did nothing." % call)

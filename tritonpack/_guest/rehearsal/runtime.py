"""The simulated GPU of one process, which is attached to torch and Triton as each is imported."""

import os
import sys
from typing import Any

from ..common import loading, stubs
from ..common.job import RehearsalJob
from ..cuda import nvml
from ..cuda.driver import SimulatedDriver
from ..pack_runtime import imports
from . import assertions, events, triton_hooks, unwritten
from .cache import Compiler
from .launches import Launches


class Runtime:
    """Starts the driver before torch or Triton can look for one."""

    def __init__(self, job: RehearsalJob, since: float) -> None:
        self._job = job
        self._since = since
        self._package = job["package"]
        self._is_prepared = False
        self._cuda: Any = None
        self._compiler = Compiler()
        self._driver = SimulatedDriver.running(job)
        self._driver.on_unsupported = events.note_unsupported
        self._driver.on_launch = unwritten.values.on_kernel
        if sys.platform == "linux":
            library = nvml.SimulatedNvml(job)
            library.write_and_load(job["scratch"], nvml.SONAME, library.exports)
        # Triton asks torch for the device and the stream, though it does not require torch.
        stubs.install(["torch", *job["stub_packages"]])
        for module in assertions.ASSERTION_FUNCTIONS:
            imports.after(module, assertions.excuse_functions)
        imports.after(self._package + ".runtime.cache", self._on_cache)
        imports.after(self._package + ".compiler.code_generator", triton_hooks.shorten_source_names)
        imports.after(self._package + ".testing", triton_hooks.replace_benchmarks)
        imports.after(self._package, self._on_triton)

    def before_torch(self) -> None:
        """Put the simulated CUDA in place, just before torch loads NVIDIA's."""
        if "torch" in stubs.used():
            events.note("torch is not installed, so a stub answered the few calls that Triton makes to torch.")
            return
        if sys.platform != "linux":
            events.refuse_torch("system")
        from . import inductor, torch_cache, torch_hooks  # Only a real torch needs these, and they need Linux.

        folder = os.path.dirname(sys.modules["torch"].__file__ or "")
        self._cuda = torch_hooks.SimulatedCuda(self._job, self._driver, folder)
        # From 2.13, torch ends its import by overriding some operators with Triton kernels.
        imports.before("torch._native", self._cuda.compute_operators)
        imports.after("torch", lambda torch: self._cuda.compute_operators())
        inductor.follow(lambda: self.launches, self._cuda)
        if self._job["packing"]:
            torch_cache.record(self._job)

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

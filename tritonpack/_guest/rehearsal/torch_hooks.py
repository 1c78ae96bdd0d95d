"""Putting the simulated CUDA beneath torch, as the program imports it."""

import ctypes
import glob
import os
import platform
import runpy
import sys
from typing import Any, List, Optional

from ..common.job import RehearsalJob
from ..cuda.calls import ENTRY_POINT
from ..cuda.cupti import NoProfiler
from ..cuda.driver import SimulatedDriver
from ..cuda.library import exported_functions
from ..cuda.math_libraries import MathLibraries
from ..cuda.native import outlive_python
from ..cuda.nccl import SimulatedNccl
from ..cuda.runtime import LEFT_TO_NVIDIA, SimulatedRuntime
from . import assertions, compiles, events, unwritten

_OLDEST = (2, 7)
_NEWEST = (2, 16)


class _AddressInfo(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


class SimulatedCuda:
    """CUDA's libraries for the torch in `folder`. They must be loaded before torch loads NVIDIA's."""

    def __init__(self, job: RehearsalJob, driver: SimulatedDriver, folder: str) -> None:
        self._folder = folder
        self._is_packing = job["packing"]
        self.operators: Any = None
        facts = runpy.run_path(os.path.join(folder, "version.py"))
        version = facts["__version__"]
        release = tuple(map(int, version.split(".")[:2]))
        major = str(facts["cuda"]).partition(".")[0]
        cudart = self._exports("libcudart.so." + major)
        if release < _OLDEST:
            events.refuse_torch("release", version)
        if not cudart:
            events.refuse_torch("libraries" if facts["cuda"] else "build", version)
        if release > _NEWEST:
            events.note("torch %s is newer than any that rehearsals have been tried with." % version)

        self.runtime = SimulatedRuntime(job, driver, int(major))
        self.runtime.on_unsupported = events.note_unsupported
        self.runtime.on_kernel = _note_kernel
        self.runtime.on_timing = _note_timing
        self.runtime.work.on_read = lambda address: unwritten.values.on_read()
        driver.on_unsupported = lambda name: self.runtime.refuse(name, 0)
        driver.on_launch = self._on_launch
        math = MathLibraries(self.runtime, self._exports("libcublas.so." + major, "libcublasLt.so." + major))
        profiler = NoProfiler(self._exports("libcupti.so." + major))
        profiler.on_unsupported = lambda name: events.note("A profiler found no GPU.")
        nccl = SimulatedNccl(self.runtime, self._exports("libnccl.so.2"), job["scratch"])

        calls = [name for name in cudart if name.startswith(("cuda", "__cuda")) and name not in LEFT_TO_NVIDIA]
        self.runtime.write_and_load(job["scratch"], "libsimulated-cudart.so", calls)
        math.write_and_load(job["scratch"], "libsimulated-cublas.so", math.exports)
        nccl.write_and_load(job["scratch"], "libsimulated-nccl.so", nccl.exports)
        profiler.write_and_load(job["scratch"], "libsimulated-cupti.so", profiler.exports)
        outlive_python([driver, self.runtime, math, nccl, profiler])

    def compute_operators(self) -> None:
        """Give torch's operators their values, unless that is done."""
        from ..operators import dispatch, host  # These import torch.
        from . import made_up

        if self.operators is None:
            host.hide_from_dynamo(ENTRY_POINT)
            self.operators = dispatch.Operators(self.runtime.work, _note_uncomputed, assertions.excuse_on_gpu)
            self.operators.install()
            if self._is_packing:
                made_up.watch(self.operators)

    def _on_launch(self) -> None:
        if self.runtime.work.thread.dry_run is None:
            unwritten.values.on_kernel()

    def _exports(self, *names: str) -> List[str]:
        """The calls of NVIDIA's libraries that came with torch, so that none of them goes unanswered."""
        paths = filter(None, map(self._find, names))
        return list(dict.fromkeys(name for path in paths for name in exported_functions(path)))

    def _find(self, name: str) -> Optional[str]:
        packages = [os.path.dirname(self._folder), *sys.path]
        patterns = [os.path.join(glob.escape(folder), "nvidia", "*", "lib") for folder in packages]
        folders = [self._folder + "/lib", sys.prefix + "/lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        folders += ["/usr/local/cuda/lib64", "/usr/lib/%s-linux-gnu" % platform.machine()]
        for pattern in (*patterns, *map(glob.escape, folders)):
            for path in glob.glob(os.path.join(pattern, name + "*")):
                return path
        return None


def _note_timing() -> None:
    compiles.on_timing()
    events.note("CUDA's events gave made-up times.")


def _note_kernel(address: int) -> None:
    unwritten.values.on_kernel()
    info = _AddressInfo()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(info))
    library = os.path.basename(os.fsdecode(info.file or b"cuBLAS"))
    events.note("CUDA kernels of %s were launched, and computed nothing." % library)


def _note_uncomputed(operator: str) -> None:
    unwritten.values.on_kernel()
    events.note("torch's %s is not simulated, and computed nothing." % operator)

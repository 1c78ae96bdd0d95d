"""The simulated CUDA runtime, which torch and its extensions call in place of NVIDIA's libcudart."""

import ctypes
import functools
import os
import struct
from typing import Any, Callable, Dict, List, Optional, Tuple

from ..common.job import DriverJob
from . import api, device
from .api import put, signed, unsigned
from .calls import SimulatedLibrary
from .driver import SimulatedDriver
from .memory import clear
from .native_calls import NativeCalls, priority_of
from .work import Job, Work

# NVIDIA's own library answers these with no driver.
LEFT_TO_NVIDIA = ("cudaGetErrorName", "cudaGetErrorString", "cudaRuntimeGetVersion", "cudaCreateChannelDesc")
_HIGHEST_PRIORITY = -5
_ELAPSED_MILLISECONDS = 1.0
_UNREGISTERED, _HOST, _DEVICE = range(3)
_NO_DEVICE = -2
_DEVICE_TO_HOST = 2
_HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_size_t)


class SimulatedRuntime(SimulatedLibrary):
    """GPUs that hold and copy data, and run no kernel. `version` is the major version of the runtime that it hides.

    `on_kernel` is given the address of each kernel that is launched outside a dry run.
    """

    def __init__(self, job: DriverJob, driver: SimulatedDriver, version: int) -> None:
        super().__init__()
        self.on_kernel: Callable[[int], object] = lambda address: None
        self.on_timing: Callable[[], object] = lambda: None
        self.work = Work()
        self._job = job
        self._gpu = job["gpu"]
        self._driver = driver
        self._version = version
        self._registered: Dict[int, int] = {}
        self._graphs: Dict[int, List[Job]] = {}
        self.calls = NativeCalls(job, version, self.work)
        self.use_native(self.calls.of_runtime)
        driver.use_native(self.calls.of_driver)
        driver.is_host_pointer = lambda address: self._locate(address)[0] == _UNREGISTERED

    def _unsupported(self, name: str) -> int:
        return self.refuse(name, self.not_supported)

    def refuse(self, name: str, code: int) -> int:
        """Fail a call that is not simulated. Only in a dry run does that make no difference to the program."""
        dry_run = self.work.thread.dry_run
        if dry_run is None:
            self.on_unsupported(name)
        else:
            dry_run.was_stopped = True
        return code

    def _locate(self, address: int) -> Tuple[int, int]:
        """The type of the memory at an address, and its device."""
        owner = self.calls.memory.owner_of(address)
        is_registered = any(0 <= address - start < size for start, size in self._registered.copy().items())
        if owner == self.calls.pinned or is_registered:
            return _HOST, 0
        if owner is None:
            return _UNREGISTERED, _NO_DEVICE
        return _DEVICE, owner % (self.calls.pinned + 1)

    @functools.lru_cache(maxsize=None)  # noqa: B019
    def _visible(self) -> List[int]:
        """The GPUs that the program can see. Like NVIDIA's, this runtime reads the variable once."""
        visible = device.visible_gpus(self._job["gpu_count"], os.environ)
        self.calls.visible_gpus.value = len(visible)
        return visible

    def _physical(self, ordinal: int) -> int:
        if not 0 <= signed(ordinal) < len(self._visible()):
            raise api.DriverError(api.INVALID_DEVICE)
        return self._visible()[signed(ordinal)]

    def cudaGetDeviceCount(self, count: int) -> int:
        put(count, len(self._visible()))
        if not self._visible():
            return api.NO_DEVICE
        return api.SUCCESS

    def cudaDriverGetVersion(self, version: int) -> None:
        self._driver.cuDriverGetVersion(version)

    def cudaGetDriverEntryPoint(self, name: int, address: int, flags: int, status: int) -> None:
        self._driver.cuGetProcAddress_v2(name, address, 0, flags, status)

    def cudaGetDriverEntryPointByVersion(self, name: int, address: int, version: int, flags: int, status: int) -> None:
        self._driver.cuGetProcAddress_v2(name, address, version, flags, status)

    def cudaDeviceGetAttribute(self, value: int, attribute: int, ordinal: int) -> int:
        return self._driver.cuDeviceGetAttribute(value, attribute, self._physical(ordinal))

    def cudaGetDeviceProperties(self, out: int, ordinal: int) -> None:
        properties = device.properties(self._gpu, self._physical(ordinal), self._version)
        ctypes.memmove(out, properties, len(properties))

    cudaGetDeviceProperties_v2 = cudaGetDeviceProperties

    def cudaDeviceGetPCIBusId(self, out: int, length: int, ordinal: int) -> None:
        api.put_text(out, length, device.bus_id(self._physical(ordinal))[4:])

    def cudaDeviceCanAccessPeer(self, can: int, ordinal: int, peer: int) -> None:
        put(can, self._physical(ordinal) != self._physical(peer))

    def cudaDeviceGetLimit(self, value: int, limit: int) -> int:
        return self._driver.cuCtxGetLimit(value, limit)

    def cudaDeviceGetStreamPriorityRange(self, lowest: int, highest: int) -> None:
        put(lowest, 0)
        put(highest, _HIGHEST_PRIORITY)

    def cudaStreamGetPriority(self, stream: int, priority: int) -> None:
        put(priority, priority_of(stream))

    def cudaStreamGetId(self, stream: int, number: int) -> None:
        put(number, stream, ctypes.c_size_t)

    def cudaEventElapsedTime(self, milliseconds: int) -> None:
        self.on_timing()
        ctypes.c_float.from_address(milliseconds).value = _ELAPSED_MILLISECONDS

    cudaEventElapsedTime_v2 = cudaEventElapsedTime

    def cudaPointerGetAttributes(self, out: int, address: int) -> None:
        kind, ordinal = self._locate(address)
        on_device = address * (kind != _UNREGISTERED)
        on_host = address * (kind != _DEVICE)
        attributes = struct.pack("iiPP", kind, ordinal, on_device, on_host)
        ctypes.memmove(out, attributes, len(attributes))

    def cudaHostRegister(self, address: int, size: int) -> None:
        self._registered[address] = size

    def cudaHostUnregister(self, address: int) -> None:
        self._registered.pop(address, None)

    def cudaHostGetDevicePointer(self, out: int, address: int) -> None:
        if self._locate(address)[0] != _HOST:
            raise api.DriverError(api.INVALID_VALUE)
        put(out, address, ctypes.c_size_t)

    def cudaMemcpy(self, target: int, source: int, size: int, kind: int) -> int:
        return self.cudaMemcpy2D(target, size, source, size, size, 1, kind)

    cudaMemcpyAsync = cudaMemcpy

    def cudaMemcpyPeer(self, target: int, its_device: int, source: int, other_device: int, size: int) -> int:
        return self.cudaMemcpy(target, source, size, 0)

    cudaMemcpyPeerAsync = cudaMemcpyPeer

    def cudaMemcpy2D(
        self, target: int, target_pitch: int, source: int, source_pitch: int, width: int, rows: int, kind: int
    ) -> int:
        def copy() -> None:
            for row in range(rows):
                ctypes.memmove(target + row * target_pitch, source + row * source_pitch, width)

        if unsigned(kind) == _DEVICE_TO_HOST:
            if self.work.thread.dry_run is not None:
                self.work.thread.dry_run.was_stopped = True
                return self.not_supported
            self.work.on_read(source)
        self.work.submit(copy)
        return api.SUCCESS

    cudaMemcpy2DAsync = cudaMemcpy2D

    def cudaMemset(self, address: int, value: int, size: int) -> None:
        if value & 0xFF:
            self.work.submit(lambda: ctypes.memset(address, value & 0xFF, size))
        else:
            self.work.submit(lambda: clear(address, size))

    cudaMemsetAsync = cudaMemset

    def cudaLaunchKernel(self, kernel: int) -> None:
        if self.work.thread.dry_run is None:
            self.on_kernel(kernel)

    cudaLaunchCooperativeKernel = cudaLaunchKernel

    def cudaLaunchKernelExC(self, config: int, kernel: int) -> None:
        self.cudaLaunchKernel(kernel)

    def cudaFuncGetAttributes(self, out: int) -> None:
        """A kernel of an extension's is not read, so it has the attributes of one that fits any block."""
        capability = self._gpu["capability"]
        shared_memory = self._gpu["shared_memory_per_block"]
        numbers = (self._gpu["threads_per_block"], 32, capability, capability, 0, shared_memory, -1)
        attributes = struct.pack("24x7i24x", *numbers)
        ctypes.memmove(out, attributes, len(attributes))

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(self, blocks: int) -> None:
        put(blocks, 1)

    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor

    def cudaLaunchHostFunc(self, stream: int, function: int, data: int) -> None:
        self.work.submit(lambda: _HOST_FUNCTION(function)(data))

    def cudaStreamBeginCapture(self, stream: int) -> None:
        graph = len(self._graphs) + 1
        self._graphs[graph] = []
        self.work.begin_capture(stream, graph)

    def cudaStreamEndCapture(self, stream: int, out: int) -> None:
        graph = self.work.graph.value
        self._graphs[graph] = self.work.end_capture()
        put(out, graph, ctypes.c_size_t)

    def cudaGraphGetNodes(self, graph: int, nodes: int, count: int) -> Optional[int]:
        """torch asks only whether a graph is empty. Launches are not counted, so none is."""
        if nodes:
            return self._unsupported("cudaGraphGetNodes")
        put(count, max(1, len(self._graphs[graph])), ctypes.c_size_t)
        return None

    def cudaGraphInstantiate(self, out: int, graph: int) -> None:
        put(out, graph, ctypes.c_size_t)

    cudaGraphInstantiateWithFlags = cudaGraphInstantiate

    def cudaGraphLaunch(self, graph: int) -> None:
        for job in self._graphs[graph]:
            self.work.submit(job)

    def _method_for(self, name: str) -> Any:
        # Python would mangle the name of a method that began with two underscores.
        return super()._method_for(name.replace("__cudaLaunchKernel", "cudaLaunchKernel"))

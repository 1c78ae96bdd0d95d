"""The simulated CUDA driver."""

import ctypes
import itertools
import os
import threading
from typing import Any, Callable, Dict, List, Optional

from ..common.job import DriverJob
from ..common.stubs import current_gpu
from . import api, device
from .api import (
    COOPERATIVE,
    DriverError,
    LaunchConfig,
    Refusal,
    array,
    launch_config,
    put,
    put_text,
    read_launch_config,
    require_between,
    signed,
    unsigned,
)
from .calls import SimulatedLibrary
from .cubin import ELF_MAGIC, Cubin, CubinError, image_at, read_cubin
from .functions import Function
from .tensor_maps import LARGEST_RANK, TiledMap, check_tiled_map

TENSOR_MAP = bytes(range(128))  # What every tensor map is encoded as.

# These calls are no-ops, since no kernel runs.
_IDLE_CALLS = (
    "cuInit",
    "cuCtxSetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxSetCacheConfig",
    "cuCtxSynchronize",
    "cuDevicePrimaryCtxRelease",
    "cuDevicePrimaryCtxRelease_v2",
    "cuFuncSetCacheConfig",
    "cuLogsUnregisterCallback",
    "cuModuleUnload",
    "cuStreamQuery",
    "cuStreamSynchronize",
)
_CONTEXT = 0xC000
_FIRST_HANDLE = 0x10000
_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_POINTERS_MEMORY_TYPE = 2
_POINTERS_DEVICE_ADDRESS = 3
_DEVICE_MEMORY = 2

_started: List["SimulatedDriver"] = []


class _ThreadState(threading.local):
    def __init__(self) -> None:
        # The limit that last failed a call. It stays until it is reset.
        self.last_refusal: Optional[Refusal] = None


class SimulatedDriver(SimulatedLibrary):
    """A driver whose GPUs run nothing. It loads kernels, and refuses what the real driver would.

    Creating one makes it this process's driver.
    """

    def __init__(self, job: DriverJob) -> None:
        super().__init__()
        self.is_host_pointer: Callable[[int], bool] = lambda address: False
        self.on_launch: Callable[[], object] = lambda: None
        self.thread = _ThreadState()
        self._cuda_version = job["cuda_version"]
        self._gpu = job["gpu"]
        self._gpu_count = job.get("gpu_count", 1)
        self._handles = itertools.count(_FIRST_HANDLE, 16)
        self._modules: Dict[int, Cubin] = {}
        self._functions: Dict[int, Function] = {}
        # The bytes of a thread's stack, of printf's buffer and of the heap, as on an H100.
        self._context_limits = {0: 1024, 1: 8_650_752, 2: 8 << 20}
        self._error_strings = {
            code: [ctypes.create_string_buffer(string.encode()) for string in name_and_text]
            for code, name_and_text in api.NAMES_AND_TEXTS.items()
        }
        current_gpu.capability = self._gpu["capability"]

        self.load(job["libcuda"], job["exports"])
        _started.append(self)

    @classmethod
    def running(cls, job: DriverJob) -> "SimulatedDriver":
        """This process's driver, which is started from the job if there is none yet."""
        if _started:
            return _started[-1]
        return cls(job)

    def _method_for(self, name: str) -> Any:
        method = super()._method_for(name)
        if method is None and self._is_idle(name):
            return lambda: None
        return method

    def _refused(self, error: DriverError) -> int:
        self.thread.last_refusal = error.refusal or self.thread.last_refusal
        return error.code

    def _is_idle(self, name: str) -> bool:
        """Whether a call that has no method succeeds and does nothing."""
        return name in _IDLE_CALLS

    def _visible(self) -> List[int]:
        return device.visible_gpus(self._gpu_count, os.environ)

    def _function(self, handle: int) -> Function:
        if handle not in self._functions:
            raise DriverError(api.INVALID_HANDLE)
        return self._functions[handle]

    def _launch(self, call: str, function: int, config: LaunchConfig, arguments: int) -> None:
        self._function(function).check_launch(config)
        self.on_launch()

    def _put_error_string(self, code: int, address: int, which: int) -> None:
        if unsigned(code) not in self._error_strings:
            put(address, 0, ctypes.c_size_t)
            raise DriverError(api.INVALID_VALUE)
        string = self._error_strings[unsigned(code)][which]
        put(address, ctypes.addressof(string), ctypes.c_size_t)

    # The methods below have the names and arguments of the calls that they answer.

    def cuGetErrorName(self, code: int, name: int) -> None:
        self._put_error_string(code, name, 0)

    def cuGetErrorString(self, code: int, text: int) -> None:
        self._put_error_string(code, text, 1)

    def cuDriverGetVersion(self, version: int) -> None:
        put(version, self._cuda_version)

    def cuGetExportTable(self) -> int:
        # CUPTI and NVIDIA's own runtime ask for the driver's private calls, and would jump through what they got.
        self.on_unsupported("cuGetExportTable")
        return api.INVALID_VALUE

    def cuGetProcAddress(self, name: int, address: int) -> int:
        """The newest version of a call, unless only an older one is simulated."""
        call = ctypes.string_at(name).decode()
        versions = [call + suffix for suffix in ("_v3", "_v2", "") if call + suffix in self._exports]
        versions.sort(key=lambda version: version not in self.native and self._method_for(version) is None)
        if not versions:
            put(address, 0, ctypes.c_size_t)
            return api.NOT_FOUND
        ctypes.c_void_p.from_address(address).value = ctypes.cast(self._library[versions[0]], ctypes.c_void_p).value
        return api.SUCCESS

    def cuGetProcAddress_v2(self, name: int, address: int, version: int, flags: int, status: int) -> None:
        is_missing = self.cuGetProcAddress(name, address) != api.SUCCESS
        if status:
            put(status, is_missing)

    def cuLogsRegisterCallback(self, function: int, data: int, handle: int) -> None:
        if handle:
            put(handle, next(self._handles), ctypes.c_size_t)

    def cuDeviceGet(self, out: int, ordinal: int) -> None:
        if 0 <= signed(ordinal) < self._gpu_count:
            put(out, signed(ordinal))
        elif signed(ordinal) == current_gpu.index:
            put(out, 0)
        else:
            raise DriverError(api.INVALID_DEVICE)

    def cuDeviceGetCount(self, count: int) -> None:
        put(count, len(self._visible()))

    def cuCtxGetDevice(self, out: int) -> None:
        put(out, 0)

    def cuDeviceGetName(self, name: int, length: int) -> None:
        put_text(name, length, self._gpu["name"])

    def cuDeviceGetUuid_v2(self, out: int, ordinal: int) -> None:
        uuid = device.uuid(self._visible()[signed(ordinal)])
        ctypes.memmove(out, uuid, len(uuid))

    def cuDeviceTotalMem_v2(self, total: int) -> None:
        put(total, self._gpu["memory"], ctypes.c_size_t)

    def cuMemGetInfo_v2(self, free: int, total: int) -> None:
        self.cuDeviceTotalMem_v2(free)
        self.cuDeviceTotalMem_v2(total)

    def cuDeviceComputeCapability(self, major: int, minor: int) -> None:
        put(major, current_gpu.capability // 10)
        put(minor, current_gpu.capability % 10)

    def cuDeviceGetAttribute(self, value: int, attribute: int, index: int) -> int:
        answers = device.attributes({**self._gpu, "capability": current_gpu.capability}, signed(index))
        if unsigned(attribute) not in answers:
            self.on_unsupported("cuDeviceGetAttribute(%d)" % signed(attribute))
            return api.INVALID_VALUE
        put(value, answers[unsigned(attribute)])
        return api.SUCCESS

    def cuCtxGetCurrent(self, context: int) -> None:
        put(context, _CONTEXT, ctypes.c_size_t)

    def cuDevicePrimaryCtxRetain(self, context: int) -> None:
        put(context, _CONTEXT, ctypes.c_size_t)

    def cuCtxPopCurrent_v2(self, context: int) -> None:
        if context:
            self.cuCtxGetCurrent(context)

    def cuCtxGetLimit(self, value: int, limit: int) -> int:
        if signed(limit) not in self._context_limits:
            return self._unsupported("cuCtxGetLimit(%d)" % signed(limit))
        put(value, self._context_limits[signed(limit)], ctypes.c_size_t)
        return api.SUCCESS

    def cuCtxSetLimit(self, limit: int, value: int) -> None:
        self._context_limits[signed(limit)] = value

    def cuStreamIsCapturing(self, stream: int, status: int) -> None:
        put(status, 0)

    def cuModuleLoadData(self, module: int, image: int) -> int:
        start = ctypes.string_at(image)  # As far as its first zero.
        if start.startswith(_FATBIN_MAGIC) or b".version" in start:
            return self._unsupported("cuModuleLoadData of PTX or a fatbin")
        if not start.startswith(ELF_MAGIC):
            return api.INVALID_IMAGE
        try:
            cubin = read_cubin(image_at(image))
        except CubinError:
            return api.INVALID_IMAGE
        if not cubin.runs_on(self._gpu["capability"]):
            refusal = Refusal("architecture", cubin.capability, self._gpu["capability"])
            raise DriverError(api.NO_BINARY_FOR_GPU, refusal)
        handle = next(self._handles)
        self._modules[handle] = cubin
        put(module, handle, ctypes.c_size_t)
        return api.SUCCESS

    def cuModuleLoad(self, module: int, path: int) -> int:
        with open(ctypes.string_at(path), "rb") as file:
            image = ctypes.create_string_buffer(file.read())
        return self.cuModuleLoadData(module, ctypes.addressof(image))

    def cuModuleLoadDataEx(self, module: int, image: int) -> int:
        return self.cuModuleLoadData(module, image)

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        if module not in self._modules:
            return api.INVALID_HANDLE
        cubin = self._modules[module]
        kernel = cubin.kernels.get(ctypes.string_at(name).decode())
        if kernel is None:
            return api.NOT_FOUND
        handle = next(self._handles)
        self._functions[handle] = Function(kernel, cubin.capability, self._gpu)
        put(function, handle, ctypes.c_size_t)
        return api.SUCCESS

    def cuFuncGetAttribute(self, value: int, attribute: int, function: int) -> None:
        attributes = self._function(function).attributes()
        if signed(attribute) not in attributes:
            raise DriverError(api.INVALID_VALUE)
        put(value, attributes[signed(attribute)])

    def cuFuncSetAttribute(self, function: int, attribute: int, value: int) -> None:
        self._function(function).set_attribute(signed(attribute), signed(value))

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(
        self, blocks: int, function: int, threads: int, shared_memory: int
    ) -> None:
        if signed(threads) < 1:
            raise DriverError(api.INVALID_VALUE)
        loaded = self._function(function)
        put(blocks, loaded.blocks_per_multiprocessor(signed(threads), shared_memory))

    def cuOccupancyMaxActiveClusters(self, clusters: int, function: int, config: int) -> None:
        put(clusters, self._function(function).clusters_at_once(read_launch_config(config)))

    def cuPointerGetAttribute(self, value: int, attribute: int, pointer: int) -> int:
        if not pointer or self.is_host_pointer(pointer):
            return api.INVALID_VALUE
        if signed(attribute) == _POINTERS_MEMORY_TYPE:
            put(value, _DEVICE_MEMORY)
        elif signed(attribute) == _POINTERS_DEVICE_ADDRESS:
            put(value, pointer, ctypes.c_size_t)
        else:
            return self._unsupported("cuPointerGetAttribute(%d)" % signed(attribute))
        return api.SUCCESS

    def cuTensorMapEncodeTiled(
        self,
        out: int,
        kind: int,
        rank: int,
        address: int,
        shape: int,
        strides: int,
        box: int,
        steps: int,
        interleave: int,
        swizzle: int,
        promotion: int,
        fill: int,
    ) -> None:
        rank = unsigned(rank)
        require_between("descriptor's dimensions", rank, 1, LARGEST_RANK)
        tiled = TiledMap(
            kind=signed(kind),
            address=address,
            shape=array(shape, ctypes.c_uint64, rank),
            strides=array(strides, ctypes.c_uint64, rank - 1),
            box=array(box, ctypes.c_uint32, rank),
            steps=array(steps, ctypes.c_uint32, rank),
            interleave=signed(interleave),
            swizzle=signed(swizzle),
            promotion=signed(promotion),
            fill=signed(fill),
        )
        check_tiled_map(tiled, self._gpu)
        ctypes.memmove(out, TENSOR_MAP, len(TENSOR_MAP))

    def cuTensorMapEncodeIm2col(self, out: int) -> None:
        # Returning an error would blame a kernel that may be right.
        self.on_unsupported("the checks of cuTensorMapEncodeIm2col")
        ctypes.memmove(out, TENSOR_MAP, len(TENSOR_MAP))

    def cuLaunchKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        config = launch_config((x, y, z, tx, ty, tz, shared), stream, {})
        self._launch("cuLaunchKernel", function, config, arguments)

    def cuLaunchCooperativeKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        config = launch_config((x, y, z, tx, ty, tz, shared), stream, {COOPERATIVE: (1, 0, 0)})
        self._launch("cuLaunchCooperativeKernel", function, config, arguments)

    def cuLaunchKernelEx(self, address: int, function: int, arguments: int) -> None:
        self._launch("cuLaunchKernelEx", function, read_launch_config(address), arguments)

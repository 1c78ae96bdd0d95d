"""The simulated CUDA driver. Each function of its library jumps through a table, which this module fills.

The driver holds no lock, so that a process can fork at any time.
"""

import ctypes
import itertools
import os
import threading
import traceback
from typing import Any, Callable, Dict, List, Optional, Set

from ..common.job import DriverJob
from ..common.stubs import current_gpu
from . import api
from .api import (
    COOPERATIVE,
    DriverError,
    LaunchConfig,
    Refusal,
    array,
    launch_config,
    put,
    read_launch_config,
    require_between,
    signed,
    unsigned,
)
from .cubin import ELF_MAGIC, Cubin, CubinError, image_at, read_cubin
from .device import attributes
from .functions import Function
from .tensor_maps import LARGEST_RANK, TiledMap, check_tiled_map

TENSOR_MAP = bytes(range(128))  # What every tensor map is encoded as.

# No driver call that Triton makes has more arguments, and each is a pointer or an integer.
_CALL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 12, use_last_error=True)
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

# The library's table points into a driver, which must therefore stay alive.
_started: List["SimulatedDriver"] = []


class _ThreadState(threading.local):
    def __init__(self) -> None:
        # The limit that last failed a call. It stays until it is reset.
        self.last_refusal: Optional[Refusal] = None
        # The addresses that the GPU cannot reach. It can reach any other.
        self.host_pointers: Set[int] = set()


class SimulatedDriver:
    """A driver with one GPU that runs nothing. It loads kernels, and refuses what the real driver would.

    Creating one makes it this process's driver. A call that is not simulated goes to `on_unsupported`, and fails.
    """

    def __init__(self, job: DriverJob) -> None:
        self.on_unsupported: Callable[[str], object] = lambda name: None
        self.thread = _ThreadState()
        self._cuda_version = job["cuda_version"]
        self._gpu = job["gpu"]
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

        self._library = ctypes.CDLL(job["libcuda"])  # From here on, the name libcuda.so.1 means this library.
        self._succeed = self._as_c_function(lambda: None, 0)
        self._calls = [self._c_function_for(name) for name in job["exports"]]
        table = (ctypes.c_void_p * len(self._calls)).in_dll(self._library, "tritonpack_calls")
        table[:] = [ctypes.cast(call, ctypes.c_void_p) for call in self._calls]
        _started.append(self)

    @classmethod
    def running(cls, job: DriverJob) -> "SimulatedDriver":
        """This process's driver, which is started from the job if there is none yet."""
        if _started:
            return _started[-1]
        return cls(job)

    def _c_function_for(self, name: str) -> Any:
        name = name.replace("_ptsz", "")  # A call with this suffix differs only in its default stream.
        if hasattr(self, name):
            method = getattr(self, name)
            return self._as_c_function(method, method.__code__.co_argcount - 1)
        if self._is_idle(name):
            return self._succeed
        return self._as_c_function(lambda: self._unsupported(name), 0)

    def _as_c_function(self, answer: Callable[..., Optional[int]], argument_count: int) -> Any:
        """Make a method callable from C. A method that returns nothing has succeeded."""

        def call(*args: int) -> int:
            try:
                return answer(*args[:argument_count]) or api.SUCCESS
            except DriverError as error:
                self.thread.last_refusal = error.refusal or self.thread.last_refusal
                return error.code
            except Exception:
                traceback.print_exc()
                return api.UNKNOWN
            finally:
                # Through 3.6, triton-windows takes any earlier error of its thread for a failed look-up.
                if os.name == "nt":
                    ctypes.set_last_error(0)  # type: ignore[attr-defined]

        return _CALL(call)

    def _is_idle(self, name: str) -> bool:
        """Whether a call that has no method succeeds and does nothing."""
        return name in _IDLE_CALLS

    def _unsupported(self, name: str) -> int:
        self.on_unsupported(name)
        return api.NOT_SUPPORTED

    def _function(self, handle: int) -> Function:
        if handle not in self._functions:
            raise DriverError(api.INVALID_HANDLE)
        return self._functions[handle]

    def _launch(self, call: str, function: int, config: LaunchConfig, arguments: int) -> None:
        self._function(function).check_launch(config)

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
        # CUPTI asks for the driver's private calls, and would jump through what it got.
        return api.INVALID_VALUE

    def cuGetProcAddress(self, name: int, address: int) -> int:
        # The CUDA runtime finds every call through this, and so gives up as if there were no driver.
        put(address, 0, ctypes.c_size_t)
        return api.NOT_FOUND

    cuGetProcAddress_v2 = cuGetProcAddress

    def cuDeviceGet(self, device: int, ordinal: int) -> None:
        if signed(ordinal) not in (0, current_gpu.index):
            raise DriverError(api.INVALID_DEVICE)
        put(device, 0)

    def cuDeviceGetCount(self, count: int) -> None:
        put(count, 1)

    def cuCtxGetDevice(self, device: int) -> None:
        put(device, 0)

    def cuDeviceGetName(self, name: int, length: int) -> None:
        if unsigned(length) < 1:
            raise DriverError(api.INVALID_VALUE)
        text = self._gpu["name"].encode()[: unsigned(length) - 1] + b"\0"
        ctypes.memmove(name, text, len(text))

    def cuDeviceTotalMem_v2(self, total: int) -> None:
        put(total, self._gpu["memory"], ctypes.c_size_t)

    def cuMemGetInfo_v2(self, free: int, total: int) -> None:
        self.cuDeviceTotalMem_v2(free)
        self.cuDeviceTotalMem_v2(total)

    def cuDeviceComputeCapability(self, major: int, minor: int) -> None:
        put(major, current_gpu.capability // 10)
        put(minor, current_gpu.capability % 10)

    def cuDeviceGetAttribute(self, value: int, attribute: int) -> int:
        answers = attributes({**self._gpu, "capability": current_gpu.capability})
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
        if not pointer or pointer in self.thread.host_pointers:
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

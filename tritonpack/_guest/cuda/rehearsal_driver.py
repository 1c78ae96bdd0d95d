"""The stand-in driver of a rehearsal. It loads kernels, and refuses what the real GPU's would.

It holds no lock, so that a process can fork at any time.
"""

import ctypes
import itertools
import threading
from typing import Any, Callable, Dict, Optional, Sequence, Set

from ..common.stubs import CurrentGpu
from . import errors
from .c_values import LaunchConfig, array, put, read_launch_config, signed, unsigned
from .cubin import ELF_MAGIC, Cubin, CubinError, image_at, read_cubin
from .device import Gpu
from .driver import TENSOR_MAP, StandInDriver, as_c_function
from .errors import DriverError, Refusal, require_between
from .functions import Function
from .tensor_maps import LARGEST_RANK, TiledMap, check_tiled_map

# These have nothing to do where no kernel runs.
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
_FIRST_HANDLE = 0x10000
_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_POINTERS_MEMORY_TYPE = 2
_POINTERS_DEVICE_ADDRESS = 3


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.last_refusal: Optional[Refusal] = None
        self.host_pointers: Set[int] = set()


class RehearsalDriver(StandInDriver):
    """A driver that records no launch, and gives the reason for each that it refuses.

    `on_unsupported` is told of each call that is not imitated. Such a call then fails.
    """

    def __init__(self, library: str, exports: Sequence[str], cuda_version: int, gpu: Gpu) -> None:
        self.on_unsupported: Callable[[str], object] = lambda name: None
        self._thread = _OfThread()
        self._handles = itertools.count(_FIRST_HANDLE, 16)
        self._modules: Dict[int, Cubin] = {}
        self._functions: Dict[int, Function] = {}
        # The bytes of a thread's stack, of printf's buffer and of the heap, as on an H100.
        self._context_limits = {0: 1024, 1: 8_650_752, 2: 8 << 20}
        CurrentGpu.capability = gpu["capability"]
        super().__init__(library, exports, cuda_version, gpu)

    @property
    def last_refusal(self) -> Optional[Refusal]:
        """The limit that last failed a call of this thread. It stays until it is reset."""
        return self._thread.last_refusal

    @last_refusal.setter
    def last_refusal(self, refusal: Optional[Refusal]) -> None:
        self._thread.last_refusal = refusal

    @property
    def host_pointers(self) -> Set[int]:
        """The addresses that the GPU cannot reach, for this thread. It can reach any other."""
        return self._thread.host_pointers

    @host_pointers.setter
    def host_pointers(self, addresses: Set[int]) -> None:
        self._thread.host_pointers = addresses

    def _c_function_for(self, name: str) -> Any:
        # A call with this suffix differs only in its default stream.
        name = name.replace("_ptsz", "")
        if hasattr(self, name) or name in _IDLE_CALLS:
            return super()._c_function_for(name)
        return as_c_function(lambda: self._unsupported(name), 0, self._refused)

    def _refused(self, error: DriverError) -> None:
        if error.refusal is not None:
            self.last_refusal = error.refusal

    def _unsupported(self, name: str) -> int:
        self.on_unsupported(name)
        return errors.NOT_SUPPORTED

    def _function(self, handle: int) -> Function:
        if handle not in self._functions:
            raise DriverError(errors.INVALID_HANDLE)
        return self._functions[handle]

    def _launch(self, call: str, function: int, config: LaunchConfig, arguments: int) -> None:
        self._function(function).check_launch(config)

    # The methods below have the names and arguments of the calls that they answer.

    def cuGetProcAddress(self, name: int, address: int) -> int:
        # The CUDA runtime finds every call through this, and so gives up as if there were no driver.
        put(address, 0, ctypes.c_size_t)
        return errors.NOT_FOUND

    cuGetProcAddress_v2 = cuGetProcAddress

    def cuDeviceGet(self, device: int, ordinal: int) -> None:
        if signed(ordinal) not in (0, CurrentGpu.index):
            raise DriverError(errors.INVALID_DEVICE)
        put(device, 0)

    def cuDeviceGetAttribute(self, value: int, attribute: int) -> int:
        status = super().cuDeviceGetAttribute(value, attribute)
        if status != errors.SUCCESS:
            self.on_unsupported("cuDeviceGetAttribute(%d)" % signed(attribute))
        return status

    def cuCtxPopCurrent_v2(self, context: int) -> None:
        if context:
            self.cuCtxGetCurrent(context)

    def cuCtxGetLimit(self, value: int, limit: int) -> int:
        if signed(limit) not in self._context_limits:
            return self._unsupported("cuCtxGetLimit(%d)" % signed(limit))
        put(value, self._context_limits[signed(limit)], ctypes.c_size_t)
        return errors.SUCCESS

    def cuCtxSetLimit(self, limit: int, value: int) -> None:
        self._context_limits[signed(limit)] = value

    def cuModuleLoadData(self, module: int, image: int) -> int:
        start = ctypes.string_at(image)  # As far as its first zero.
        if start.startswith(_FATBIN_MAGIC) or b".version" in start:
            return self._unsupported("cuModuleLoadData of PTX or a fatbin")
        if not start.startswith(ELF_MAGIC):
            return errors.INVALID_IMAGE
        try:
            cubin = read_cubin(image_at(image))
        except CubinError:
            return errors.INVALID_IMAGE
        if not cubin.runs_on(self._gpu["capability"]):
            refusal = Refusal("architecture", cubin.capability, self._gpu["capability"])
            raise DriverError(errors.NO_BINARY_FOR_GPU, refusal)
        handle = next(self._handles)
        self._modules[handle] = cubin
        put(module, handle, ctypes.c_size_t)
        return errors.SUCCESS

    cuModuleLoadDataEx = cuModuleLoadData

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        if module not in self._modules:
            return errors.INVALID_HANDLE
        cubin = self._modules[module]
        kernel = cubin.kernels.get(ctypes.string_at(name).decode())
        if kernel is None:
            return errors.NOT_FOUND
        handle = next(self._handles)
        self._functions[handle] = Function(kernel, cubin.capability, self._gpu)
        put(function, handle, ctypes.c_size_t)
        return errors.SUCCESS

    def cuFuncGetAttribute(self, value: int, attribute: int, function: int) -> None:
        attributes = self._function(function).attributes()
        if signed(attribute) not in attributes:
            raise DriverError(errors.INVALID_VALUE)
        put(value, attributes[signed(attribute)])

    def cuFuncSetAttribute(self, function: int, attribute: int, value: int) -> None:
        self._function(function).set_attribute(signed(attribute), signed(value))

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(
        self, blocks: int, function: int, threads: int, shared_memory: int
    ) -> None:
        if signed(threads) < 1:
            raise DriverError(errors.INVALID_VALUE)
        loaded = self._function(function)
        put(blocks, loaded.blocks_per_multiprocessor(signed(threads), shared_memory))

    def cuOccupancyMaxActiveClusters(self, clusters: int, function: int, config: int) -> None:
        put(clusters, self._function(function).clusters_at_once(read_launch_config(config)))

    def cuPointerGetAttribute(self, value: int, attribute: int, pointer: int) -> int:
        if not pointer or pointer in self.host_pointers:
            return errors.INVALID_VALUE
        if signed(attribute) not in (_POINTERS_MEMORY_TYPE, _POINTERS_DEVICE_ADDRESS):
            return self._unsupported("cuPointerGetAttribute(%d)" % signed(attribute))
        return super().cuPointerGetAttribute(value, attribute, pointer)

    def cuTensorMapEncodeTiled(  # type: ignore[override]  # It reads more of the arguments.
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
        # To fail would blame a kernel that may be right.
        self.on_unsupported("the checks of cuTensorMapEncodeIm2col")
        ctypes.memmove(out, TENSOR_MAP, len(TENSOR_MAP))

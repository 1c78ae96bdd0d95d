"""The calls of the simulated runtime that machine code answers: memory, the current device, handles and capture."""

import ctypes

from ..common.job import DriverJob
from . import api
from .calls import keep_forever
from .memory import Memory
from .native import Assembler, Function, Variable
from .work import Work

# These have no outputs, and nothing to do where all work is done at once.
_IDLE_CALLS = """
    __cudaInitModule __cudaRegisterFatBinaryEnd __cudaRegisterFunction __cudaRegisterHostVar __cudaRegisterVar
    __cudaRegisterManagedVar __cudaRegisterUnifiedTable __cudaUnregisterFatBinary __cudaPushCallConfiguration
    cudaGetLastError cudaPeekAtLastError cudaSetDeviceFlags cudaInitDevice cudaDeviceSetLimit cudaDeviceSetCacheConfig
    cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess cudaCtxResetPersistingL2Cache
    cudaStreamDestroy cudaStreamQuery cudaStreamWaitEvent cudaStreamSetAttribute cudaThreadExchangeStreamCaptureMode
    cudaEventDestroy cudaEventQuery cudaEventRecord cudaEventRecordWithFlags cudaEventSynchronize
    cudaGraphDestroy cudaGraphExecDestroy cudaGraphUpload cudaGraphRetainUserObject cudaUserObjectRelease
    cudaFuncSetAttribute cudaFuncSetCacheConfig cudaKernelSetAttributeForDevice cudaProfilerStart cudaProfilerStop
    cudaMemAdvise cudaMemAdvise_v2 cudaMemPrefetchAsync cudaMemPrefetchAsync_v2
    cudaMemPoolSetAttribute cudaMemPoolSetAccess cudaMemPoolTrimTo
""".split()  # noqa: SIM905
# These only put a new handle in their first argument.
_CREATING_CALLS = """
    cudaEventCreate cudaEventCreateWithFlags cudaStreamCreate cudaStreamCreateWithFlags cudaUserObjectCreate
    cudaDeviceGetDefaultMemPool
""".split()  # noqa: SIM905

_HANDLE_STEP = 256
_PRIORITY_STEP = 16
_FIRST_HANDLE = 0x100000
_MAPPING_BYTES = 2 << 20
_CAPTURE_UNSUPPORTED = 900


def priority_of(stream: int) -> int:
    """The priority with which a stream was created."""
    return -(stream % _HANDLE_STEP // _PRIORITY_STEP)


class NativeCalls:
    """Writes the calls. `of_runtime` and `of_driver` have their addresses, by name."""

    def __init__(self, job: DriverJob, version: int, work: Work) -> None:
        self._gpu = job["gpu"]
        self._work = work
        self._handles = keep_forever(ctypes.c_size_t(_FIRST_HANDLE))
        self.visible_gpus = keep_forever(ctypes.c_size_t(job["gpu_count"]))
        # Memory's owners are the GPUs, then the host's pinned memory, then each GPU's reserved addresses.
        self.pinned = job["gpu_count"]
        self.memory = Memory(owners=2 * job["gpu_count"] + 1)

        assembler = Assembler()
        key = ctypes.c_uint()
        assembler.libc.pthread_key_create(ctypes.byref(key), None)
        self._device_key = key.value  # Each thread has a current device.

        self.succeed = assembler.function(lambda f: None)
        self.create = assembler.function(self._create)
        allocate = assembler.function(self._allocate)
        allocate_pinned = assembler.function(self._allocate_pinned)
        free = assembler.function(self.memory.free)
        get_device = assembler.function(self._get_device)
        capture_info = self._capture_info_v3 if version >= 13 else self._capture_info_v1
        self.of_runtime = {
            **dict.fromkeys(_IDLE_CALLS, self.succeed),
            **dict.fromkeys(_CREATING_CALLS, self.create),
            **dict.fromkeys(("cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync"), allocate),
            **dict.fromkeys(("cudaHostAlloc", "cudaMallocHost", "cudaMallocManaged"), allocate_pinned),
            **dict.fromkeys(("cudaFree", "cudaFreeAsync", "cudaFreeHost"), free),
            "__cudaRegisterFatBinary": assembler.function(lambda f: f.leave(ctypes.addressof(self._handles))),
            "__cudaGetKernel": assembler.function(self._get_kernel),
            "__cudaPopCallConfiguration": assembler.function(self._pop_configuration),
            "cudaGetDevice": get_device,
            "cudaSetDevice": assembler.function(self._set_device),
            "cudaMemGetInfo": assembler.function(self._memory_info),
            "cudaStreamCreateWithPriority": assembler.function(self._create_stream),
            "cudaDeviceSynchronize": assembler.function(self._synchronize_all),
            "cudaStreamSynchronize": assembler.function(self._synchronize),
            "cudaStreamIsCapturing": assembler.function(self._is_capturing),
            "cudaStreamGetCaptureInfo": assembler.function(capture_info),
            "cudaStreamGetCaptureInfo_v2": assembler.function(self._capture_info_v2),
            "cudaStreamGetCaptureInfo_v3": assembler.function(self._capture_info_v3),
        }
        self.of_driver = {
            "cuCtxGetDevice": get_device,
            "cuDevicePrimaryCtxGetState": assembler.function(self._context_state),
            "cuMemAlloc_v2": allocate,
            "cuMemFree_v2": free,
            "cuMemGetInfo_v2": self.of_runtime["cudaMemGetInfo"],
            "cuStreamIsCapturing": self.of_runtime["cudaStreamIsCapturing"],
            # For expandable segments. The reserved addresses hold the data, and a handle's block only counts it.
            "cuMemAddressReserve": assembler.function(self._reserve),
            "cuMemAddressFree": free,
            "cuMemCreate": allocate,
            "cuMemRelease": free,
            "cuMemMap": self.succeed,
            "cuMemSetAccess": self.succeed,
            "cuMemUnmap": assembler.function(self.memory.discard),
            "cuMemGetAllocationGranularity": assembler.function(self._granularity),
        }
        assembler.finish()

    # These methods write machine code. They are given the function to write, and the call's arguments.

    def _current(self, f: Function) -> Variable:
        return f.call("pthread_getspecific", self._device_key)

    def _new_handle(self, f: Function) -> Variable:
        return f.call("fetch_add", ctypes.addressof(self._handles), _HANDLE_STEP)

    def _create(self, f: Function, out: Variable) -> None:
        f.call("store", out, self._new_handle(f))

    def _create_stream(self, f: Function, out: Variable, flags: Variable, priority: Variable) -> None:
        """A stream's handle has its priority in its second digit. torch needs the last to be 0, as a pointer's is."""
        level = f.call("low_half", f.call("multiply", priority, -_PRIORITY_STEP))
        f.call("store", out, f.call("add", self._new_handle(f), level))

    def _get_device(self, f: Function, out: Variable) -> None:
        f.call("store_int", out, self._current(f))

    def _set_device(self, f: Function, ordinal: Variable) -> None:
        ordinal = f.call("low_half", ordinal)
        with f.if_above(f.call("load", ctypes.addressof(self.visible_gpus)), ordinal):
            f.call("pthread_setspecific", self._device_key, ordinal)
            f.leave(api.SUCCESS)
        f.leave(api.INVALID_DEVICE)

    def _context_state(self, f: Function, ordinal: Variable, flags: Variable, is_active: Variable) -> None:
        f.call("store_int", flags, 0)
        f.call("store_int", is_active, 1)

    def _allocate(self, f: Function, out: Variable, size: Variable) -> None:
        self.memory.allocate(f, out, size, self._current(f), self._gpu["memory"])

    def _allocate_pinned(self, f: Function, out: Variable, size: Variable) -> None:
        self.memory.allocate(f, out, size, self.pinned)

    def _reserve(self, f: Function, out: Variable, size: Variable) -> None:
        self.memory.allocate(f, out, size, f.call("add", self._current(f), self.pinned + 1))

    def _granularity(self, f: Function, out: Variable) -> None:
        f.call("store", out, _MAPPING_BYTES)

    def _memory_info(self, f: Function, free: Variable, total: Variable) -> None:
        used = f.call("load", self.memory.counter_of(f, self._current(f)))
        f.call("store", free, f.call("add", self._gpu["memory"], f.call("multiply", used, -1)))
        f.call("store", total, self._gpu["memory"])

    def _get_kernel(self, f: Function, out: Variable, function: Variable) -> None:
        f.call("store", out, function)

    def _pop_configuration(
        self, f: Function, grid: Variable, block: Variable, shared_memory: Variable, stream: Variable
    ) -> None:
        """The caller only passes these on to a launch, which does not look at them."""
        for sizes in (grid, block):
            f.call("memset", sizes, 0, 12)
        f.call("store", shared_memory, 0)
        f.call("store", stream, 0)

    def _synchronize_all(self, f: Function) -> None:
        with f.if_above(f.call("load", ctypes.addressof(self._work.graph)), 0):
            f.leave(_CAPTURE_UNSUPPORTED)

    def _synchronize(self, f: Function, stream: Variable) -> None:
        capturing = f.call("load", ctypes.addressof(self._work.capturing_stream))
        with f.if_above(capturing, 0), f.if_above(1, f.call("add", stream, f.call("multiply", capturing, -1))):
            f.leave(_CAPTURE_UNSUPPORTED)

    def _is_capturing(self, f: Function, stream: Variable, status: Variable) -> None:
        f.call("store_int", status, 0)
        # The default stream, which is 0, cannot be captured.
        with f.if_above(stream, 0), f.if_above(f.call("load", ctypes.addressof(self._work.graph)), 0):
            f.call("store_int", status, 1)

    def _capture_info_v1(self, f: Function, stream: Variable, status: Variable, number: Variable) -> None:
        self._is_capturing(f, stream, status)
        f.call("store", number, f.call("load", ctypes.addressof(self._work.graph)))

    def _capture_info_v2(
        self,
        f: Function,
        stream: Variable,
        status: Variable,
        number: Variable,
        graph: Variable,
        nodes: Variable,
        node_count: Variable,
    ) -> None:
        self._capture_info_v1(f, stream, status, number)
        f.call("store", graph, f.call("load", ctypes.addressof(self._work.graph)))
        f.call("store", nodes, 0)
        f.call("store", node_count, 0)

    def _capture_info_v3(
        self,
        f: Function,
        stream: Variable,
        status: Variable,
        number: Variable,
        graph: Variable,
        nodes: Variable,
        edges: Variable,
        node_count: Variable,
    ) -> None:
        self._capture_info_v2(f, stream, status, number, graph, nodes, node_count)
        f.call("store", edges, 0)

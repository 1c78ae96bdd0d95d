"""The one device: its properties and memory, through torch.cuda and torch.accelerator.

The answers go in beneath torch's Python code, where the CUDA bindings would be. So that code checks
its arguments as ever, and no reference that a submodule holds is missed.
"""

import uuid
from typing import Any, Dict, Mapping

from .notes import note, refusal
from .patching import replace, returning, torch

FIRST_GPU = torch.device("cuda", 0)

_DO_NOTHING = (
    "_cuda_init",
    "_cuda_synchronize",
    "_cuda_sleep",
    "_cuda_emptyCache",
    "_cuda_ipc_collect",
    "_cuda_clearCublasWorkspaces",
    "_cuda_resetPeakMemoryStats",
    "_cuda_resetAccumulatedMemoryStats",
    "_cuda_resetPeakHostMemoryStats",
    "_cuda_resetAccumulatedHostMemoryStats",
    "_cuda_cudaCachingAllocator_set_allocator_settings",
    "_host_emptyCache",
    "_accelerator_synchronizeDevice",
    "_accelerator_emptyCache",
    "_accelerator_emptyHostCache",
    "_accelerator_resetPeakStats",
    "_accelerator_resetAccumulatedStats",
    "_accelerator_setAllocatorSettings",
)
_SELECT_A_DEVICE = (
    "_cuda_setDevice",
    "_cuda_exchangeDevice",
    "_cuda_maybeExchangeDevice",
    "_accelerator_setDeviceIndex",
    "_accelerator_exchangeDevice",
    "_accelerator_maybeExchangeDevice",
)
_COUNTED_BY_POOL = (
    "allocation",
    "segment",
    "active",
    "inactive_split",
    "allocated_bytes",
    "reserved_bytes",
    "active_bytes",
    "inactive_split_bytes",
    "requested_bytes",
)
# The GPU's description has no figure for these.
_UNKNOWN_PROPERTIES = ("clock_rate", "memory_clock_rate", "memory_bus_width")


class Properties:
    """What torch.cuda.get_device_properties returns."""

    def __init__(self, gpu: Mapping[str, Any]) -> None:
        self.name = gpu["name"]
        self.gcnArchName = gpu["name"]
        self.major, self.minor = divmod(gpu["capability"], 10)
        self.total_memory = gpu["memory"]
        self.multi_processor_count = gpu["multiprocessors"]
        self.warp_size = gpu["warp_size"]
        self.max_threads_per_block = gpu["threads_per_block"]
        self.max_threads_per_multi_processor = gpu["threads_per_multiprocessor"]
        # One block may take all the registers of its multiprocessor.
        self.regs_per_multiprocessor = gpu["registers_per_block"]
        self.shared_memory_per_block = gpu["shared_memory_per_block"]
        self.shared_memory_per_block_optin = gpu["shared_memory_per_block_on_request"]
        self.shared_memory_per_multiprocessor = gpu["shared_memory_per_multiprocessor"]
        self.L2_cache_size = gpu["l2_cache"]
        self.is_integrated = 0
        self.is_multi_gpu_board = 0
        self.uuid = uuid.UUID(int=0)
        self.pci_bus_id = 0
        self.pci_device_id = 0
        self.pci_domain_id = 0

    def __getattr__(self, name: str) -> int:
        if name not in _UNKNOWN_PROPERTIES:
            raise AttributeError("'_CudaDeviceProperties' object has no attribute %r" % name)
        note("The program read the GPU's %s, which is not known, and was told 1." % name)
        return 1

    def __repr__(self) -> str:
        shown = ("name", "major", "minor", "total_memory", "multi_processor_count")
        fields = ["%s=%r" % (name, getattr(self, name)) for name in shown]
        return "_CudaDeviceProperties(%s)" % ", ".join(fields)


def names_the_gpu(device: Any) -> bool:
    """Whether a `device` argument asks for the GPU. Asking for a second one is refused."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "cuda":
            return False
        device = device.index or 0
    if not isinstance(device, int) or isinstance(device, bool):
        return False
    select(device)
    return True


def select(index: int) -> int:
    """Make a device the current one, and return the one that was. A negative index means none."""
    if index > 0:
        raise refusal("A second GPU (cuda:%d)" % index)
    return max(index, -1)


def install(gpu: Mapping[str, Any]) -> None:
    """Show this GPU."""
    for name, function in _bindings(gpu).items():
        setattr(torch._C, name, function)
    cuda = torch.cuda
    cuda._initialized = True
    cuda._cached_device_count = 1
    cuda._is_in_bad_fork = returning(False)
    cuda._exchange_device = select
    cuda._maybe_exchange_device = select
    cuda._get_device_properties = returning(Properties(gpu))
    cuda._CudaDeviceProperties = Properties
    replace("mem_get_info", torch._C._accelerator_getMemoryInfo, cuda, cuda.memory)
    cuda.nvtx._nvtx = _Ranges()
    # Otherwise a recurrent layer hands its weights to cuDNN.
    torch.backends.cudnn.is_acceptable = returning(False)


def _bindings(gpu: Mapping[str, Any]) -> Dict[str, Any]:
    def free_and_total(device: Any = None) -> Any:
        names_the_gpu(device)
        _note_that_memory_is_not_counted()
        return gpu["memory"], gpu["memory"]

    bindings = {
        **dict.fromkeys(_DO_NOTHING, returning(None)),
        **dict.fromkeys(_SELECT_A_DEVICE, select),
        **_setting("_cuda_get_sync_debug_mode", "_cuda_set_sync_debug_mode", 0),
        **_setting("_cuda_getMemoryFraction", "_cuda_setMemoryFraction", 1.0),
        "_cuda_getDeviceCount": returning(1),
        "_cuda_getDevice": returning(0),
        "_cuda_hasPrimaryContext": returning(True),
        "_cuda_canDeviceAccessPeer": returning(False),
        "_cuda_getCurrentRawStream": returning(0),
        "_cuda_getAllocatorBackend": returning("native"),
        "_cuda_memoryStats": _memory_statistics,
        "_accelerator_getAccelerator": returning(torch.device("cuda")),
        "_accelerator_deviceCount": returning(1),
        "_accelerator_getDeviceIndex": returning(0),
        "_accelerator_isAllocatorInitialized": returning(True),
        "_accelerator_getDeviceStats": _memory_statistics,
        "_accelerator_getMemoryInfo": free_and_total,
    }
    if not hasattr(torch._C, "_cuda_getArchFlags"):
        bindings["_cuda_getArchFlags"] = returning("sm_%d" % gpu["capability"])
    return bindings


def _setting(getter: str, setter: str, default: Any) -> Dict[str, Any]:
    """Two bindings for a value that is only remembered."""
    values = [default]
    return {
        getter: lambda *device: values[-1],
        setter: lambda value, *device: values.append(value),
    }


def _note_that_memory_is_not_counted() -> None:
    note("The GPU's memory is not counted: the program was told that all of it is free.")


def _memory_statistics(index: int) -> Dict[str, Any]:
    _note_that_memory_is_not_counted()
    counts = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
    pools = dict.fromkeys(("all", "small_pool", "large_pool"), counts)
    return {
        **dict.fromkeys(_COUNTED_BY_POOL, pools),
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), counts),
        **dict.fromkeys(("num_alloc_retries", "num_ooms", "max_split_size"), 0),
    }


class _Ranges:
    """NVTX with no profiler listening."""

    def __getattr__(self, name: str) -> Any:
        return returning(0)

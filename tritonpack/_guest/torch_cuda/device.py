"""The one device: its properties and settings, through torch.cuda and torch.accelerator.

The answers go in beneath torch's Python code, where the CUDA bindings would be. So that code checks
its arguments as ever, and no reference that a submodule holds is missed.
"""

import uuid
from typing import Any, Dict, Mapping

from .notes import refusal
from .patching import returning, torch

FIRST_GPU = torch.device("cuda", 0)

_DO_NOTHING = (
    "_cuda_init",
    "_cuda_synchronize",
    "_cuda_sleep",
    "_cuda_emptyCache",
    "_cuda_ipc_collect",
    "_cuda_clearCublasWorkspaces",
    "_cuda_resetPeakHostMemoryStats",
    "_cuda_resetAccumulatedHostMemoryStats",
    "_cuda_cudaCachingAllocator_set_allocator_settings",
    "_host_emptyCache",
    "_accelerator_synchronizeDevice",
    "_accelerator_emptyCache",
    "_accelerator_emptyHostCache",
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
        self.regs_per_multiprocessor = gpu["registers_per_multiprocessor"]
        self.shared_memory_per_block = gpu["shared_memory_per_block"]
        self.shared_memory_per_block_optin = gpu["shared_memory_per_block_on_request"]
        self.shared_memory_per_multiprocessor = gpu["shared_memory_per_multiprocessor"]
        self.L2_cache_size = gpu["l2_cache"]
        self.clock_rate = gpu["clock_khz"]
        self.memory_clock_rate = gpu["memory_clock_khz"]
        self.memory_bus_width = gpu["memory_bus_bits"]
        self.is_integrated = 0
        self.is_multi_gpu_board = 0
        self.uuid = uuid.UUID(int=0)
        self.pci_bus_id = 0
        self.pci_device_id = 0
        self.pci_domain_id = 0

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
    cuda.nvtx._nvtx = _Ranges()
    torch.backends.cuda.is_built = returning(True)
    # Otherwise a recurrent layer hands its weights to cuDNN.
    torch.backends.cudnn.is_acceptable = returning(False)


def _bindings(gpu: Mapping[str, Any]) -> Dict[str, Any]:
    bindings = {
        **dict.fromkeys(_DO_NOTHING, returning(None)),
        **dict.fromkeys(_SELECT_A_DEVICE, select),
        **_setting("_cuda_get_sync_debug_mode", "_cuda_set_sync_debug_mode", 0),
        **_setting("_cuda_getMemoryFraction", "_cuda_setMemoryFraction", 1.0),
        "_get_accelerator": returning(torch.device("cuda")),
        "_cuda_getDeviceCount": returning(1),
        "_cuda_getDevice": returning(0),
        "_cuda_hasPrimaryContext": returning(True),
        "_cuda_canDeviceAccessPeer": returning(False),
        "_cuda_getAllocatorBackend": returning("native"),
        "_accelerator_getAccelerator": returning(torch.device("cuda")),
        "_accelerator_deviceCount": returning(1),
        "_accelerator_getDeviceIndex": returning(0),
        "_accelerator_isAllocatorInitialized": returning(True),
    }
    if not hasattr(torch._C, "_cuda_getArchFlags"):
        bindings["_cuda_getArchFlags"] = returning("sm_%d" % gpu["capability"])
        # Inductor imports these if torch says that it is built for CUDA.
        bindings["_cuda_CUDAAllocator_AllocatorState"] = type("AllocatorState", (), {})
        bindings["_set_cached_tensors_enabled"] = returning(None)
    return bindings


def _setting(getter: str, setter: str, default: Any) -> Dict[str, Any]:
    """Two bindings for a value that is only remembered."""
    values = [default]
    return {
        getter: lambda *device: values[-1],
        setter: lambda value, *device: values.append(value),
    }


class _Ranges:
    """NVTX with no profiler listening."""

    def __getattr__(self, name: str) -> Any:
        return returning(0)

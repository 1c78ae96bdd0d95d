"""What only a real GPU can do. Each of these is refused by name, and noted."""

from .notes import refusing
from .patching import replace, torch

_IN_TORCH_CUDA = (
    "cudart",
    "current_blas_handle",
    "current_solver_handle",
    "caching_allocator_alloc",
    "change_current_allocator",
    "use_mem_pool",
    "memory_snapshot",
    "host_memory_stats",
    "list_gpu_processes",
    "device_memory_used",
    "memory_usage",
    "utilization",
    "temperature",
    "power_draw",
    "clock_rate",
    "_record_memory_history",
    "_snapshot",
    "_compile_kernel",
)


def install() -> None:
    """Refuse them."""
    for name in _IN_TORCH_CUDA:
        replace(name, refusing("torch.cuda." + name), torch.cuda, torch.cuda.memory)

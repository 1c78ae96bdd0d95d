"""What only a real GPU can do. Each of these is refused by name, and noted."""

import functools
from typing import Any

from .notes import refusal, refusing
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
    if torch.distributed.is_available():
        _refuse_nccl(torch.distributed)


def _refuse_nccl(distributed: Any) -> None:
    start = distributed.init_process_group

    @functools.wraps(start)
    def init_process_group(backend: Any = None, *arguments: Any, **options: Any) -> Any:
        if "nccl" in str(backend).lower():
            raise refusal("NCCL")
        return start(backend or "gloo", *arguments, **options)

    replace("init_process_group", init_process_group, distributed, distributed.distributed_c10d)

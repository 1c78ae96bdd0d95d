"""The GPU's memory, counted as the bytes of the tensors that the program holds there."""

from typing import Any, Dict, Mapping, Tuple

from .notes import note
from .patching import replace, torch

# torch's allocator rounds each request up to this.
_BLOCK = 512
_COUNTS_OF_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_OTHER_COUNTS = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_NOTHING = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)

_bytes = dict(_NOTHING)


class _Allocation:
    """It lives as long as the storage that holds it."""

    def __init__(self, size: int) -> None:
        self._size = size + -size % _BLOCK
        # The module's names may be gone by the time that the interpreter frees the last tensors.
        self._bytes = _bytes
        _bytes["current"] += self._size
        _bytes["allocated"] += self._size
        _bytes["peak"] = max(_bytes["peak"], _bytes["current"])

    def __del__(self) -> None:
        self._bytes["current"] -= self._size
        self._bytes["freed"] += self._size


def count(storage: Any) -> None:
    """Count a storage until it is freed."""
    if storage.device.type == "cpu" and not hasattr(storage, "_tritonpack_allocation"):
        storage._tritonpack_allocation = _Allocation(storage.nbytes())


def _note_the_estimate() -> None:
    note("The program asked how much GPU memory it uses, and was told only the size of its tensors.")


def _statistics(index: int) -> Dict[str, Any]:
    _note_the_estimate()
    return {
        **dict.fromkeys(_COUNTS_OF_BYTES, _by_pool(dict(_bytes))),
        **dict.fromkeys(_OTHER_COUNTS, _by_pool(_NOTHING)),
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), _NOTHING),
        **dict.fromkeys(("num_alloc_retries", "num_ooms", "max_split_size"), 0),
    }


def _by_pool(counts: Dict[str, int]) -> Dict[str, Any]:
    return {"all": counts, "large_pool": counts, "small_pool": _NOTHING}


def _reset_peak(index: int) -> None:
    _bytes["peak"] = _bytes["current"]


def _reset_totals(index: int) -> None:
    _bytes.update(allocated=0, freed=0)


def install(gpu: Mapping[str, Any]) -> None:
    """Answer the questions about memory."""

    def free_and_total(device: Any = None) -> Tuple[int, int]:
        _note_the_estimate()
        return max(gpu["memory"] - _bytes["current"], 0), gpu["memory"]

    bindings = torch._C
    bindings._cuda_memoryStats = _statistics
    bindings._cuda_resetPeakMemoryStats = _reset_peak
    bindings._cuda_resetAccumulatedMemoryStats = _reset_totals
    bindings._accelerator_getDeviceStats = _statistics
    bindings._accelerator_resetPeakStats = _reset_peak
    bindings._accelerator_resetAccumulatedStats = _reset_totals
    bindings._accelerator_getMemoryInfo = free_and_total
    replace("mem_get_info", free_and_total, torch.cuda, torch.cuda.memory)

"""Where a tensor would be on a machine with a GPU.

The place is written on the storage, so views share it. A tensor with none counts as on the GPU:
autograd makes gradients out of our sight, and a launch must never be refused on a guess.
"""

from typing import Any, Optional

from . import memory
from .patching import torch

GPU = "gpu"
HOST = "host"
PINNED = "pinned"

_MARK = "_tritonpack_place"


def is_on_gpu(tensor: Any) -> bool:
    """Whether this counts as being in the GPU's memory."""
    return known_place(tensor) in (GPU, None)


def place_of(tensor: Any) -> str:
    """Where the results of an operator on this tensor go."""
    if is_on_gpu(tensor):
        return GPU
    return HOST


def known_place(value: Any) -> Optional[str]:
    """The place of a tensor or a storage, if it has been given one."""
    return getattr(_holder(value), _MARK, None)


def put(value: Any, place: str) -> Any:
    """Give a tensor or a storage its place, and return it."""
    holder = _holder(value)
    setattr(holder, _MARK, place)
    if place == GPU and isinstance(holder, torch.UntypedStorage):
        memory.count(holder)
    return value


def _holder(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        # A typed storage wraps the true one.
        return getattr(value, "_untyped_storage", value)
    try:
        with torch._C.DisableTorchFunction():
            return torch.Tensor.untyped_storage(value)
    except RuntimeError:  # A sparse or batched tensor has no storage.
        return value

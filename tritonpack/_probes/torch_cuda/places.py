"""Where a tensor would be on a machine with a GPU.

The place is written on the storage, so views share it. A tensor with none counts as on the GPU:
autograd makes gradients out of our sight, and a launch must never be refused on a guess.
"""

from typing import Any, Optional

GPU = "gpu"
HOST = "host"
PINNED = "pinned"

_MARK = "_tritonpack_place"


def is_on_host(tensor: Any) -> bool:
    """Whether this is known to be in plain CPU memory, which no kernel can read."""
    return known_place(tensor) == HOST


def is_on_gpu(tensor: Any) -> bool:
    """Whether this counts as being in the GPU's memory."""
    return known_place(tensor) in (GPU, None)


def known_place(value: Any) -> Optional[str]:
    """The place of a tensor or a storage, if it has been given one."""
    return getattr(_holder(value), _MARK, None)


def put(value: Any, place: str) -> Any:
    """Give a tensor or a storage its place, and return it."""
    setattr(_holder(value), _MARK, place)
    return value


def _holder(value: Any) -> Any:
    try:
        return value.untyped_storage()
    except (AttributeError, RuntimeError):
        # A sparse or batched tensor has no storage, and a typed storage wraps the true one.
        return getattr(value, "_untyped_storage", value)

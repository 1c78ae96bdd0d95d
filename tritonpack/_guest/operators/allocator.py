"""Giving out GPU tensors that hold zeros. torch reuses memory, and the kernel that should fill it will not."""

import functools
from typing import Any, List, Sequence, Tuple

from ..cuda import memory
from ..cuda.work import Work
from .host import hide_from_dynamo, plain_dispatch, torch


class Allocator:
    """Takes the place of `torch.empty`, and of the function with which Inductor's code allocates."""

    def __init__(self, work: Work) -> None:
        self._work = work
        guards = torch._C._dynamo.guards
        self._allocate = guards._empty_strided_cuda
        guards._empty_strided_cuda = self._new_zeros
        hide_from_dynamo(self._new_zeros)

    def kernels(self) -> List[Tuple[str, str, Any]]:
        """Each operator, its dispatch key and its kernel."""
        return [("empty.memory_format", "CUDA", self._empty), ("empty_strided", "CUDA", self._empty_strided)]

    def _new_zeros(self, shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
        tensor = self._allocate(tuple(shape), tuple(strides), dtype)
        clear = functools.partial(memory.clear, tensor.data_ptr(), tensor.untyped_storage().nbytes())
        clear()
        if self._work.is_capturing():
            self._work.submit(clear)
        return tensor

    def _empty(self, size: Sequence[int], *, memory_format: Any = None, **options: Any) -> Any:
        with torch._C.DisableTorchFunction(), plain_dispatch():
            strides = torch.empty(size, dtype=torch.bool, device="meta", memory_format=memory_format).stride()
        return self._empty_strided(size, strides, **options)

    def _empty_strided(
        self, size: Sequence[int], strides: Sequence[int], *, dtype: Any = None, device: Any = None, **options: Any
    ) -> Any:
        if options.get("pin_memory"):
            raise RuntimeError("Only dense CPU tensors can be pinned")
        if min(size, default=0) < 0:
            raise RuntimeError("Trying to create tensor with negative dimension: %s" % list(size))
        torch.cuda._lazy_init()
        index = getattr(device, "index", None)
        with torch._C.DisableTorchFunction(), torch.cuda._DeviceGuard(-1 if index is None else index):
            return self._new_zeros(size, strides, dtype or torch.get_default_dtype())

"""Skipping the arithmetic of large matrix products, which takes a CPU minutes.

The kernels sit beneath autograd, so backward passes are spared too.
"""

from typing import Any, Callable

from .notes import note
from .patching import aten_operator, set_aten_kernel, torch
from .places import is_on_gpu
from .tensors import clear

# In multiplications. Many CPUs have no instructions for the 16-bit types.
_MOST_WORK = {torch.float16: 1 << 24, torch.bfloat16: 1 << 24, torch.float32: 1 << 30}


def install() -> None:
    """Take over the products, whose `out` forms still do the true work."""
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        set_aten_kernel(name, "CPU", _kernel(aten_operator(name + ".out")))


def _kernel(compute: Any) -> Callable[..., Any]:
    def kernel(*tensors: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            left, right = tensors[-2:]
            if not _is_too_much(left, right):
                return compute(*tensors, **options, out=left.new_empty(0))
            note("Large matrix products of torch's own were not computed, and gave zeros.")
            result = left.new_empty((*left.shape[:-1], right.shape[-1]))
            clear(result)
            return result

    return kernel


def _is_too_much(left: Any, right: Any) -> bool:
    if left.dtype not in _MOST_WORK or not _fit_together(left, right):
        return False
    is_large = left.numel() * right.shape[-1] > _MOST_WORK[left.dtype]
    return is_large and is_on_gpu(left) and is_on_gpu(right)


def _fit_together(left: Any, right: Any) -> bool:
    """If they do not, torch is left to say so."""
    if left.dtype != right.dtype or left.dim() != right.dim() or left.dim() < 2:
        return False
    return bool(left.shape[:-2] == right.shape[:-2] and left.shape[-1] == right.shape[-2])

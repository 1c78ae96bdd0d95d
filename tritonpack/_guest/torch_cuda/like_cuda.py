"""Operators that take or give other types on CUDA than on the CPU."""

from typing import Any, Callable, Dict

from .calls import run
from .patching import by_name, torch
from .places import is_on_gpu

_NARROW = (torch.float16, torch.bfloat16)


def _histogram(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    """Only CUDA counts integers, which is how mixtures of experts count their tokens."""
    if tensor.is_floating_point() or not is_on_gpu(tensor):
        return run(function, tensor, *arguments, **options)
    return run(lambda values: function(values.double(), *arguments, **options).to(values.dtype), tensor)


def _layer_norm(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    """CUDA keeps the statistics in float32."""
    result, mean, deviation = run(function, tensor, *arguments, **options)
    if mean.dtype in _NARROW and is_on_gpu(tensor):
        return result, run(torch.Tensor.float, mean), run(torch.Tensor.float, deviation)
    return result, mean, deviation


def _softmax(function: Any, tensor: Any, dim: int, half_to_float: bool) -> Any:
    if half_to_float and is_on_gpu(tensor):
        return run(function, run(torch.Tensor.float, tensor), dim, False)
    return run(function, tensor, dim, half_to_float)


HANDLERS: Dict[Any, Callable[..., Any]] = {
    **by_name(_histogram, "histc"),
    torch.native_layer_norm: _layer_norm,
    torch._softmax: _softmax,
    torch._log_softmax: _softmax,
}

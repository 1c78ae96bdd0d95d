"""Operators that torch has for CUDA but not for the CPU.

One of torch's own that can work out its results' shapes gives zeros. Any other is refused.
"""

import re
from typing import Any, Callable, Dict, Set

from .notes import note, refusal
from .patching import aten_operator, set_aten_kernel, torch

_NO_KERNEL = re.compile(r"Could not run '(\w+)::([\w.]+)' with arguments from the 'CPU' backend")
_NO_TYPE = re.compile(r"\"(\w+)\" not implemented for '(Half|BFloat16|Float8\w+)'")

_given_zeros: Set[str] = set()


def call(function: Callable[..., Any], arguments: Any, options: Dict[str, Any]) -> Any:
    """Call a function, and deal with an operator that it finds missing."""
    try:
        return function(*arguments, **options)
    except RuntimeError as error:
        missing_type = _NO_TYPE.match(str(error))
        if missing_type:
            note("torch cannot compute %s for %s on the CPU, so that call failed." % missing_type.groups())
        missing = _NO_KERNEL.match(str(error))
        if missing is None:
            raise
    namespace, name = missing.groups()
    # A backward pass has already changed gradients, and cannot be run again.
    is_backward = getattr(function, "__name__", "") == "backward"
    if namespace != "aten" or name in _given_zeros or is_backward:
        raise _refusal(namespace, name)
    _given_zeros.add(name)
    set_aten_kernel(name, "CPU", _zeros_kernel(name))
    return call(function, arguments, options)


def _refusal(namespace: str, name: str) -> Exception:
    return refusal("The operator %s::%s, which has no kernel for the CPU," % (namespace, name))


def _zeros_kernel(name: str) -> Callable[..., Any]:
    def kernel(*arguments: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            shapes = {key: _each_tensor(_shape_only, value) for key, value in options.items()}
            try:
                results = aten_operator(name)(*_each_tensor(_shape_only, arguments), **shapes)
            except NotImplementedError:
                raise _refusal("aten", name) from None
            note("The operator aten::%s has no kernel for the CPU, so it computed nothing." % name)
            if "out" in options:
                return options["out"].resize_(results.shape)
            return _each_tensor(_zeros, results)

    return kernel


def _each_tensor(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_each_tensor(change, item) for item in value)
    if isinstance(value, torch.Tensor):
        return change(value)
    return value


def _shape_only(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _zeros(tensor: Any) -> Any:
    return torch.zeros_like(tensor, device="cpu")

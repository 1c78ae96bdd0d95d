"""Operators that torch or a compiled extension has for CUDA but not for the CPU.

One that returns nothing, or can work out its results' shapes, computes nothing, like a kernel.
Any other is refused.
"""

import re
from typing import Any, Callable, Dict, Set, Tuple

from .notes import note, refusal
from .patching import find_operator, set_kernel, torch

_NO_KERNEL = re.compile(r"Could not run '(\w+)::([\w.]+)' with arguments from the 'CPU' backend")
_NO_TYPE = re.compile(r"\"(\w+)\" not implemented for '(\w+)'")

_given_zeros: Set[Tuple[str, str]] = set()


def call(function: Callable[..., Any], arguments: Any, options: Dict[str, Any], may_repeat: bool) -> Any:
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
    if (namespace, name) in _given_zeros or not may_repeat:
        raise _refusal(namespace, name)
    _given_zeros.add((namespace, name))
    set_kernel(name, "CPU", _zeros_kernel(namespace, name), namespace)
    return call(function, arguments, options, may_repeat)


def _refusal(namespace: str, name: str) -> Exception:
    return refusal("The operator %s::%s, which has no kernel for the CPU," % (namespace, name))


def _zeros_kernel(namespace: str, name: str) -> Callable[..., Any]:
    operator = find_operator(name, namespace)

    def kernel(*arguments: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            try:
                results = _empty_results(operator, arguments, options)
            except NotImplementedError:
                raise _refusal(namespace, name) from None
        note("The operator %s::%s has no kernel for the CPU, so it computed nothing." % (namespace, name))
        return results

    return kernel


def _empty_results(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    if not operator._schema.returns:
        return None
    if options.get("out") is not None and options["out"].numel() > 0:
        return options["out"]
    shapes = {key: _each_tensor(_shape_only, value) for key, value in options.items()}
    results = operator(*_each_tensor(_shape_only, arguments), **shapes)
    if options.get("out") is not None:
        return options["out"].resize_(results.shape).zero_()
    return _each_tensor(_zeros, results)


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

"""autocast("cuda"), with CUDA's choice of types rather than the CPU's.

torch's own kernels for it pass over a CPU tensor. Ours take their place, for the operators that the
installed release lists in its header, so they also apply inside composite operators.
"""

import functools
import os
import re
from typing import Any, Callable, Dict, List

from .notes import note
from .patching import find_operator, set_kernel, torch
from .places import GPU, is_on_gpu, put

_KEY = torch._C.DispatchKey.AutocastCUDA
_HEADER = os.path.join(os.path.dirname(torch.__file__), "include", "ATen", "autocast_mode.h")

is_enabled = torch.is_autocast_enabled


def applied(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, dispatched as if its tensors carried CUDA's autocast key."""
    _register_kernels()

    def call(*arguments: Any, **options: Any) -> Any:
        with torch._C._IncludeDispatchKeyGuard(_KEY):
            return function(*arguments, **options)

    return call


@functools.lru_cache(maxsize=None)
def _register_kernels() -> None:
    try:
        with open(_HEADER, encoding="utf-8") as file:
            header = file.read().replace("\\\n", " ")
    except OSError:
        header = ""
    for macro, policy in _POLICIES.items():
        names = _listed(header, macro)
        if not names:
            note("This torch has no autocast lists in its headers, so autocast left types as they were.")
        for name in names:
            _register(name, policy)
    _register("norm.Scalar", _norm_in_float32)
    _register("norm.ScalarOpt_dim", _norm_in_float32)


def _listed(header: str, macro: str) -> List[str]:
    """The operators of one list, whose entries are `_(name)` or `_(name, overload)`."""
    definition = re.search(r"#define %s\(_\)(.*)" % macro, header)
    if definition is None:
        return []
    entries = re.findall(r"\b_\(([\w, ]+)\)", definition.group(1))
    return [re.sub(", *", ".", entry) for entry in entries]


def _register(name: str, policy: Callable[..., Any]) -> None:
    operator = find_operator(name)
    if operator is None:
        return

    def kernel(*arguments: Any, **options: Any) -> Any:
        without_autocast = torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY))
        with without_autocast, torch._C.DisableTorchFunction():
            return policy(operator, arguments, options)

    set_kernel(name, "AutocastCUDA", kernel)


def _is_eligible(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or not value.is_cpu:
        return False
    return value.is_floating_point() and value.dtype != torch.float64 and is_on_gpu(value)


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_cast(item, dtype) for item in value]
    if _is_eligible(value):
        return put(value.to(dtype), GPU)
    return value


def _call_in(dtype: Any, operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    options = {name: _cast(value, dtype) for name, value in options.items()}
    return operator(*_cast(arguments, dtype), **options)


def _in_lower_precision(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    return _call_in(torch.get_autocast_dtype("cuda"), operator, arguments, options)


def _in_float32(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    return _call_in(torch.float32, operator, arguments, options)


def _in_widest(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    if any(_is_eligible(value) and value.dtype == torch.float32 for value in arguments):
        return _in_float32(operator, arguments, options)
    return _in_lower_precision(operator, arguments, options)


def _to_float32_unless_told(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    is_told = any(isinstance(value, torch.dtype) for value in [*arguments, *options.values()])
    if _is_eligible(arguments[0]) and not is_told:
        options["dtype"] = torch.float32
    return operator(*arguments, **options)


def _norm_in_float32(operator: Any, arguments: Any, options: Dict[str, Any]) -> Any:
    return operator(_cast(arguments[0], torch.float32), *arguments[1:], **options)


_POLICIES = {
    "AT_FORALL_LOWER_PRECISION_FP": _in_lower_precision,
    "AT_FORALL_FP32": _in_float32,
    "AT_FORALL_FP32_SET_OPT_DTYPE": _to_float32_unless_told,
    "AT_FORALL_PROMOTE": _in_widest,
}

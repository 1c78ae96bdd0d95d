"""Operators that the program defines with torch.library.

Their kernels run on the stand-in. Every tensor reaches the dispatcher as the CPU's, so one kernel
there chooses between those given for the CPU and for CUDA.
"""

import functools
from typing import Any, Callable, Dict

from .calls import tensors_in
from .mode import on_stand_in
from .notes import note
from .patching import torch
from .places import is_on_gpu

_TORCHS_OWN = ("aten", "prims")

_kernels: Dict[str, Dict[str, Callable[..., Any]]] = {}


def install() -> None:
    """Take over Library.impl, through which custom_op and triton_op also register."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        name = _full_name(library, op_name)
        if key == "Meta" or not callable(fn) or fn is torch.library.fallthrough_kernel:
            return register(library, op_name, fn, dispatch_key, **options)
        if library.ns in _TORCHS_OWN or _has_native_cpu_kernel(name, key):
            _note_if_hidden(name, key, fn)
            return register(library, op_name, fn, dispatch_key, **options)
        kernel = on_stand_in(fn)
        if key not in ("CPU", "CUDA"):
            return register(library, op_name, kernel, dispatch_key, **options)
        if key == "CUDA":
            register(library, op_name, fn, key, **options)
        if name not in _kernels or not _has_cpu_kernel(name):
            _kernels[name] = {}
            register(library, op_name, _chooser(name), "CPU", **options)
        _kernels[name][key] = kernel
        return None

    torch.library.Library.impl = impl


def _full_name(library: Any, operator: Any) -> str:
    if not isinstance(operator, str):
        return str(operator.name())
    return "%s::%s" % (library.ns, operator.rpartition("::")[2])


def _has_cpu_kernel(name: str) -> bool:
    try:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU"))
    except RuntimeError:  # A kernel may be registered before its operator is defined.
        return False


def _has_native_cpu_kernel(name: str, key: str) -> bool:
    return key == "CUDA" and name not in _kernels and _has_cpu_kernel(name)


def _note_if_hidden(name: str, key: str, kernel: Any) -> None:
    is_torchs = str(getattr(kernel, "__module__", "")).startswith("torch.")
    if key == "CUDA" and not is_torchs:
        note("The program's CUDA kernel for %s was not seen: the CPU's own ran in its place." % name)


def _chooser(name: str) -> Callable[..., Any]:
    def choose(*arguments: Any, **options: Any) -> Any:
        kernels = _kernels[name]
        tensors = list(tensors_in([*arguments, *options.values()]))
        if "CUDA" in kernels and (not tensors or any(map(is_on_gpu, tensors))):
            return kernels["CUDA"](*arguments, **options)
        if "CPU" not in kernels:
            raise NotImplementedError("%s has a kernel for CUDA, but its tensors are on the CPU." % name)
        return kernels["CPU"](*arguments, **options)

    return choose

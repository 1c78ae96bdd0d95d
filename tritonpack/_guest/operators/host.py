"""Seeing a GPU's tensors as the CPU's. Device memory is host memory, so nothing is copied."""

import ctypes
import functools
from typing import Any, Callable, Dict, Iterator, Sequence

import torch as _torch

from ..cuda import memory

torch: Any = _torch
CPU = torch.device("cpu")
Arguments = Dict[str, Any]

# Below this, looking for zeros saves nothing.
_FEW_BYTES = 1 << 18
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)


def _keys(*names: str) -> Any:
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.Undefined)
    for name in names:
        keys = keys.add(torch._C._parse_dispatch_key(name))
    return keys


_INCLUDED = _keys("BackendSelect")
_AUTOGRAD = ("ADInplaceOrView", "AutogradFunctionality", "AutogradOther", "AutogradNestedTensor")
_EXCLUDED = _keys("AutocastCPU", "AutocastCUDA", *_AUTOGRAD)


def plain_dispatch() -> Any:
    """A context in which an operator goes straight to its kernel, whatever modes the program has entered."""
    return torch._C._ForceDispatchKeyGuard(_INCLUDED, _EXCLUDED)


def hide_from_dynamo(function: Any) -> None:
    """Keep Dynamo from tracing a function or its callees. It sees every Python frame beneath a compiled function."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def find_operator(name: str) -> Any:
    """The overload of aten's with a name such as "add.Tensor"."""
    base, _, overload = name.rpartition("::")[2].partition(".")
    return getattr(getattr(torch.ops.aten, base), overload or "default")


def each_tensor(change: Callable[[Any], Any], value: Any) -> Any:
    """An operator's arguments or results, with each tensor changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list):
        return [each_tensor(change, item) for item in value]
    if isinstance(value, tuple):
        return tuple(each_tensor(change, item) for item in value)
    if isinstance(value, dict):
        return {name: each_tensor(change, item) for name, item in value.items()}
    return value


def tensors_in(value: Any) -> Iterator[Any]:
    """The tensors among an operator's arguments or results."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def is_dense(tensor: Any) -> bool:
    """Whether a tensor is neither sparse nor nested."""
    return bool(tensor.layout == torch.strided and not tensor.is_nested)


def on_host(tensor: Any) -> Any:
    """A tensor of the CPU's over the same memory, which it does not keep alive."""
    if not tensor.is_cuda:
        return tensor
    if not is_dense(tensor):
        return tensor.cpu()
    storage = tensor.untyped_storage()
    view = torch.empty(0, dtype=tensor.dtype, device=CPU)
    view.set_(_storage_at(storage.data_ptr(), storage.nbytes()), tensor.storage_offset(), tensor.shape, tensor.stride())
    view.is_device_memory = True
    if tensor.is_conj():
        torch._C._set_conj(view, True)
    if tensor.is_neg():
        torch._C._set_neg(view, True)
    return view


@functools.lru_cache(maxsize=256)
def _storage_at(address: int, size: int) -> Any:
    """Views of one block share a storage, by which torch sees that they overlap."""
    return torch._C._construct_storage_from_data_pointer(address, CPU, size)


def zeros(shape: Sequence[int]) -> Any:
    """Zeros that take no memory."""
    return torch.zeros((), device=CPU).expand(shape)


def is_zero(tensor: Any) -> bool:
    """Whether every byte from a tensor's first to its last is zero. It reads only as far as the first that is not."""
    size = _span(tensor)
    address = tensor.data_ptr()
    return size == 0 or (ctypes.string_at(address, 1) == b"\0" and _memcmp(address, address + 1, size - 1) == 0)


def store(target: Any, value: Any) -> None:
    """Copy a value into a view of device memory. Many zeros leave that memory untouched."""
    if target.data_ptr() == value.data_ptr() and target.stride() == value.stride() and target.dtype == value.dtype:
        if target.is_conj() == value.is_conj() and target.is_neg() == value.is_neg():
            return
        value = value.clone()
    is_large = hasattr(target, "is_device_memory") and target.nbytes >= _FEW_BYTES
    if is_large and target.nbytes == _span(target) and is_zero(value):
        memory.clear(target.data_ptr(), target.nbytes)
    else:
        target.copy_(value)


def _span(tensor: Any) -> int:
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return int((last + 1) * tensor.element_size())

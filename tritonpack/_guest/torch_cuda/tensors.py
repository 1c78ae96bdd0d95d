"""The functions that ask where a tensor is, move it, or allocate it.

Each handler is given the function that the program called, then that call's arguments.
"""

import ctypes
import mmap
import sys
from typing import Any, Callable, Dict, Optional

from .calls import CPU, moved, place_named, run, tensors_in
from .device import FIRST_GPU, names_the_gpu
from .notes import note
from .patching import torch
from .places import GPU, HOST, PINNED, is_on_gpu, known_place, place_of, put

_Tensor = torch.Tensor
_LARGE_ALLOCATION = 1 << 20
_MADV_DONTNEED = 4


def _seems_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cpu) and is_on_gpu(tensor)


def _on_gpu_answer(answer: Any) -> Callable[..., Any]:
    def ask(function: Any, tensor: Any) -> Any:
        if _seems_on_gpu(tensor):
            return answer
        return function(tensor)

    return ask


def _with_index_as_gpu(function: Any, *arguments: Any, **options: Any) -> Any:
    """A bare number means a GPU, which a torch with no accelerator does not know."""
    if arguments and type(arguments[0]) is int:
        arguments = (torch.device("cuda", arguments[0]), *arguments[1:])
    if type(options.get("device")) is int:
        options["device"] = torch.device("cuda", options["device"])
    return function(*arguments, **options)


def _to(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    target = options.get("device", options.get("other", options.get("tensor")))
    if arguments and not isinstance(arguments[0], torch.dtype):
        target = arguments[0]
    place = _place_of_target(target)
    if place == GPU and not isinstance(target, _Tensor):
        if "device" in options:
            options["device"] = CPU
        else:
            arguments = (CPU, *arguments[1:])
    return _converted(tensor, function(tensor, *arguments, **options), place)


def _place_of_target(target: Any) -> Optional[str]:
    if not isinstance(target, _Tensor):
        return place_named(target)
    if target.is_cpu:
        return place_of(target)
    return None


def _converted(tensor: Any, result: Any, place: Optional[str]) -> Any:
    """Finish a conversion that torch has done as far as types and layouts go."""
    if known_place(result) is None and result is not tensor:
        return put(result, place or place_of(tensor))
    if place is None:
        return result
    return moved(result, place)


def _cuda(function: Any, tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    if device is not None and not names_the_gpu(device):
        raise RuntimeError("Invalid device, must be cuda device")
    return _converted(tensor, tensor.to(CPU, **options), GPU)


def _cpu(function: Any, tensor: Any, **options: Any) -> Any:
    return _converted(tensor, function(tensor, **options), HOST)


def _type(function: Any, tensor: Any, dtype: Any = None, *arguments: Any, **options: Any) -> Any:
    if dtype is None:
        if _seems_on_gpu(tensor):
            return function(tensor).replace("torch.", "torch.cuda.")
        return function(tensor)
    if isinstance(dtype, torch.dtype):
        return run(function, tensor, dtype, *arguments, **options)
    if not isinstance(dtype, str):
        dtype = "%s.%s" % (dtype.__module__, dtype.__name__)
    result = function(tensor, dtype.replace(".cuda.", "."), *arguments, **options)
    if ".cuda." in dtype:
        return _converted(tensor, result, GPU)
    return _converted(tensor, result, HOST)


def _pin_memory(function: Any, tensor: Any, device: Any = None) -> Any:
    if known_place(tensor) == PINNED:
        return tensor
    if known_place(tensor) == GPU:
        raise RuntimeError("Only a tensor on the CPU can be pinned, and this one is on cuda:0.")
    return put(tensor.clone(), PINNED)


def _is_pinned(function: Any, tensor: Any, device: Any = None) -> bool:
    return known_place(tensor) == PINNED


def _to_numpy(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    if known_place(tensor) == GPU and not options.get("force"):
        raise TypeError("A tensor on cuda:0 cannot become a numpy array. Call .cpu() on it first.")
    return function(tensor, *arguments, **options)


def _exported(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    if known_place(tensor) == GPU:
        note("A GPU tensor was offered to another library, which saw it as being on the CPU.")
    return function(tensor, *arguments, **options)


def _as_tensor(function: Any, *arguments: Any, **options: Any) -> Any:
    result = run(function, *arguments, **options)
    if arguments and not isinstance(arguments[0], _Tensor) and _seems_on_gpu(result):
        # On the CPU it shares an array's memory, and so its alignment.
        return put(result.detach().clone(), GPU).requires_grad_(result.requires_grad)
    return result


def _gradients(function: Any, outputs: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
    gradients = function(outputs, inputs, *arguments, **options)
    for tensor, gradient in zip(tensors_in((inputs,)), gradients):
        if isinstance(gradient, _Tensor) and known_place(gradient) is None:
            put(gradient, place_of(tensor))
    return gradients


def _empty(function: Any, *arguments: Any, **options: Any) -> Any:
    """No kernel will fill it, so it is cleared, and every run goes the same way."""
    result = run(function, *arguments, **options)
    is_plain = type(result) is _Tensor and result.layout == torch.strided
    if is_plain and options.get("out") is None and result.is_cpu:
        clear(result)
    return result


def clear(tensor: Any) -> None:
    """Fill a new tensor with zeros. Linux does so for a large one without using any memory."""
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
    except RuntimeError:  # Inside vmap, a tensor has no storage.
        return
    end = start + storage.nbytes()
    if sys.platform == "linux" and end - start >= _LARGE_ALLOCATION:
        first_page = start + -start % mmap.PAGESIZE
        last_page = end - end % mmap.PAGESIZE
        if _drop_pages(first_page, last_page):
            ctypes.memset(last_page, 0, end - last_page)
            end = first_page
    ctypes.memset(start, 0, end - start)


def _drop_pages(start: int, end: int) -> bool:
    madvise = ctypes.CDLL(None).madvise
    return bool(madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_DONTNEED) == 0)


HANDLERS: Dict[Any, Callable[..., Any]] = {
    _Tensor.device.__get__: _on_gpu_answer(FIRST_GPU),
    _Tensor.is_cuda.__get__: _on_gpu_answer(True),
    _Tensor.is_cpu.__get__: _on_gpu_answer(False),
    _Tensor.get_device: _on_gpu_answer(0),
    torch.get_device: _on_gpu_answer(0),
    torch.device: _with_index_as_gpu,
    torch._C._nn._parse_to: _with_index_as_gpu,
    _Tensor.to: _to,
    _Tensor.type_as: _to,
    _Tensor.cuda: _cuda,
    _Tensor.cpu: _cpu,
    _Tensor.type: _type,
    _Tensor.pin_memory: _pin_memory,
    _Tensor.is_pinned: _is_pinned,
    _Tensor.numpy: _to_numpy,
    _Tensor.__array__: _to_numpy,
    _Tensor.__dlpack__: _exported,
    _Tensor.__cuda_array_interface__.__get__: _exported,
    torch.as_tensor: _as_tensor,
    torch.asarray: _as_tensor,
    torch.autograd.grad: _gradients,
    torch.empty: _empty,
    torch.empty_like: _empty,
    torch.empty_strided: _empty,
    torch.empty_permuted: _empty,
    _Tensor.new_empty: _empty,
    _Tensor.new_empty_strided: _empty,
}

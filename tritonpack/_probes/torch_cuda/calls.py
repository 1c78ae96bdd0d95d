"""Running one of torch's functions on the CPU, and giving its results their place."""

import importlib
from typing import Any, Dict, Iterable, Iterator, Optional

from . import autocast, cuda_only
from .device import names_the_gpu
from .patching import torch
from .places import GPU, HOST, PINNED, is_on_gpu, known_place, put

CPU = torch.device("cpu")
# Those that take the default device.
FACTORIES = frozenset(importlib.import_module("torch.utils._device")._device_constructors())

_CONVERTERS = (torch.tensor, torch.as_tensor, torch.asarray)
_Tensor = torch.Tensor


def run(*call: Any, **options: Any) -> Any:
    """Call `call[0]` with the rest. The function has no name here, which an option could share."""
    function = call[0]
    arguments = call[1:]
    asked = _take_place(function, options)
    if autocast.is_enabled() and _place_of_inputs(function, arguments, options) == GPU:
        result = cuda_only.call(autocast.applied(function), arguments, options)
    else:
        result = cuda_only.call(function, arguments, options)
    if asked and isinstance(result, _Tensor) and known_place(result) not in (None, asked):
        return moved(result, asked)
    for tensor in tensors_in((result,)):
        if known_place(tensor) is None:
            asked = asked or _place_of_inputs(function, arguments, options)
            put(tensor, asked)
    return result


def place_named(device: Any) -> Optional[str]:
    """The place that a `device` argument means. There is none for `meta`."""
    if names_the_gpu(device):
        return GPU
    if device is not None and torch.device(device).type == "cpu":
        return HOST
    return None


def place_of(tensor: Any) -> str:
    """Where the results of an operator on this tensor go."""
    if is_on_gpu(tensor):
        return GPU
    return HOST


def moved(tensor: Any, place: str) -> Any:
    """The tensor if it is in that place, and otherwise a copy, through which gradients flow back."""
    origin = place_of(tensor)
    if origin == place:
        return tensor
    copy = put(tensor.clone(), place)
    if copy.grad_fn is not None:
        copy.grad_fn.register_hook(lambda gradients, _: _copies(gradients, origin))
    return copy


def _copies(gradients: Any, place: str) -> Any:
    if gradients[0] is None:
        return None
    return (put(gradients[0].clone(), place),)


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors among these values, and in their lists."""
    for value in values:
        if isinstance(value, _Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from tensors_in(value)


def _take_place(function: Any, options: Dict[str, Any]) -> Optional[str]:
    """The place that the options ask for. They are changed to ask for plain CPU memory."""
    if not options or _is_users_operator(function):
        return None
    place = place_named(options.get("device"))
    if place == GPU:
        options["device"] = CPU
    if options.get("pin_memory"):
        options["pin_memory"] = False
        return PINNED
    return place


def _is_users_operator(function: Any) -> bool:
    """Such an operator runs on the stand-in again, so it gets its arguments as they are."""
    packet = getattr(function, "overloadpacket", function)
    return not getattr(packet, "_qualified_op_name", "aten::").startswith("aten::")


def _place_of_inputs(function: Any, arguments: Any, options: Dict[str, Any]) -> str:
    inputs = [*arguments, *options.values()]
    if function in _CONVERTERS:
        inputs = [value for value in inputs if isinstance(value, _Tensor)]
    elif function in FACTORIES and not function.__name__.startswith("sparse"):
        # A tensor among their arguments is only read as a number.
        return HOST
    if any(map(is_on_gpu, tensors_in(inputs))):
        return GPU
    return HOST

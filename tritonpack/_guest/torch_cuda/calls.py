"""Running one of torch's functions on the CPU, and giving its results their place."""

import importlib
import re
import threading
from typing import Any, Dict, Iterable, Iterator, List, Optional

from . import autocast, cuda_only, generators
from .device import names_the_gpu
from .notes import note
from .patching import torch
from .places import GPU, HOST, PINNED, known_place, place_of, put

CPU = torch.device("cpu")
# Those that take the default device.
FACTORIES = frozenset(importlib.import_module("torch.utils._device")._device_constructors())

_CONVERTERS = (torch.tensor, torch.as_tensor, torch.asarray)
_Tensor = torch.Tensor
# Many functions may mix places. These common ones may not, unless the host's tensor is a scalar.
_NEEDS_ONE_PLACE = re.compile(
    "(add|sub|mul|div|masked_fill)_?|matmul|mm|bmm|addmm|linear|embedding|cat|stack|where"
    "|index_select|gather|equal|cross_entropy|layer_norm"
)


class _Running(threading.local):
    place: Optional[str] = None


_running = _Running()


def run(*call: Any, **options: Any) -> Any:
    """Call `call[0]` with the rest. The function has no name here, which an option could share."""
    function = call[0]
    arguments = call[1:]
    asked = _take_place(function, options)
    place = asked or _place_of_inputs(function, [*arguments, *options.values()])
    result = _compute(function, arguments, options, place)
    if asked and isinstance(result, _Tensor) and known_place(result) not in (None, asked):
        return moved(result, asked)
    _settle(tensors_in((result,)), place)
    return result


def _compute(function: Any, arguments: Any, options: Dict[str, Any], place: Optional[str]) -> Any:
    name = getattr(function, "__name__", "")
    if place in (GPU, None):
        if generators.may_draw(name) and not _is_users_operator(function):
            function = generators.drawing_on_gpu(function)
        if autocast.is_enabled():
            function = autocast.applied(function)
    outer = _running.place
    _running.place = place
    try:
        # A backward pass that stops has already changed gradients.
        return cuda_only.call(function, arguments, options, may_repeat=name != "backward")
    finally:
        _running.place = outer


def _settle(tensors: Iterable[Any], place: Optional[str]) -> None:
    for tensor in tensors:
        if place is not None and known_place(tensor) is None:
            put(tensor, place)


def settle_early(tensor: Any) -> None:
    """Place a result that torch shows to the program before the running call has returned."""
    _settle([tensor], _running.place)


def place_named(device: Any) -> Optional[str]:
    """The place that a `device` argument means. There is none for `meta`."""
    if names_the_gpu(device):
        return GPU
    if device is not None and torch.device(device).type == "cpu":
        return HOST
    return None


def moved(tensor: Any, place: str) -> Any:
    """The tensor if it is in that place, and otherwise a copy, through which gradients flow back."""
    origin = place_of(tensor)
    if origin == place:
        return tensor
    with torch._C.DisableTorchFunction():
        copy = put(tensor.clone(), place)
        if copy.grad_fn is not None:
            copy.grad_fn.register_hook(lambda gradients, _: _copies(gradients, origin))
    if type(copy) is _Tensor and _keeps_its_class(tensor):
        return copy.as_subclass(type(tensor))
    return copy


def _keeps_its_class(tensor: Any) -> bool:
    """An operator on a subclass gives that subclass, except on a parameter."""
    return type(tensor) is not _Tensor and not isinstance(tensor, torch.nn.Parameter)


def _copies(gradients: Any, place: str) -> Any:
    if gradients[0] is None:
        return None
    with torch._C.DisableTorchFunction():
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


def _place_of_inputs(function: Any, inputs: List[Any]) -> Optional[str]:
    """None if it is not known, so that a guess never comes to count as a fact."""
    if function in _CONVERTERS:
        inputs = [value for value in inputs if isinstance(value, _Tensor)]
    elif function in FACTORIES and not function.__name__.startswith("sparse"):
        # A tensor among their arguments is only read as a number.
        return HOST
    tensors = list(tensors_in(inputs))
    places = set(map(known_place, tensors))
    if GPU in places:
        if HOST in places:
            _note_if_refused(function, tensors)
        return GPU
    if None in places or (not tensors and _is_users_operator(function)):
        return None
    return HOST


def _note_if_refused(function: Any, tensors: List[Any]) -> None:
    name = getattr(function, "__name__", "")
    if not _NEEDS_ONE_PLACE.fullmatch(name):
        return
    if any(known_place(tensor) == HOST and tensor.dim() > 0 for tensor in tensors):
        note("torch's %s was given tensors on both the host and the GPU, which a real GPU refuses." % name)

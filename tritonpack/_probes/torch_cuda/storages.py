"""Tensors that come about out of the mode's sight: from files, arrays and the legacy classes."""

import functools
from typing import Any, Callable, Optional

from .calls import place_named
from .patching import torch
from .places import GPU, HOST, known_place, put

# torch asks the lowest number first, and its own for the CPU is 10.
_PRIORITY = 9
_LEGACY_TYPES = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")


def install() -> None:
    """Give each of them its place."""
    torch.serialization.register_package(_PRIORITY, _saved_location, _restored)
    torch.from_numpy = _on_host(torch.from_numpy)
    torch.frombuffer = _on_host(torch.frombuffer)
    for kind in _LEGACY_TYPES:
        name = kind + "Tensor"
        members = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype, "is_cuda": True}
        setattr(torch.cuda, name, _LegacyType(name, (), members))


def _saved_location(storage: Any) -> Optional[str]:
    if storage.device.type == "cpu" and known_place(storage) == GPU:
        return "cuda:0"
    return None


def _restored(storage: Any, location: str) -> Any:
    if not location.startswith(("cpu", "cuda")):
        return None
    return put(storage, place_named(location) or HOST)


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return put(function(*arguments, **options), HOST)

    return call


class _LegacyType(type):
    """torch.cuda.FloatTensor and its like."""

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        return put(getattr(torch, cls.__name__)(*arguments).clone(), GPU)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == "torch.cuda." + cls.__name__

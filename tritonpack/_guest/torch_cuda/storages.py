"""Tensors that come about out of the mode's sight: from files, arrays, workers and old classes."""

import functools
import importlib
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
    loader = importlib.import_module("torch.utils.data.dataloader")._MultiProcessingDataLoaderIter
    loader._next_data = _from_workers(loader._next_data)
    torch.Tensor.__init__ = _place_legacy_tensor
    torch.set_default_tensor_type = _taking_legacy_types(torch.set_default_tensor_type)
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


def _from_workers(receive: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(receive)
    def next_batch(loader: Any) -> Any:
        batch = receive(loader)
        for value in torch.utils._pytree.tree_leaves(batch):
            if torch.is_tensor(value) and known_place(value) is None:
                put(value, HOST)
        return batch

    return next_batch


def _place_legacy_tensor(tensor: Any, *arguments: Any, **options: Any) -> None:
    """torch.Tensor(2, 3) is on the host, but torch.Tensor(other) shares the other's memory."""
    is_new = type(tensor) is torch.Tensor and not any(map(torch.is_tensor, arguments))
    if is_new and known_place(tensor) is None:
        put(tensor, HOST)


def _taking_legacy_types(set_default: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(set_default)
    def set_default_tensor_type(kind: Any) -> None:
        if isinstance(kind, str) and kind.startswith("torch.cuda."):
            kind = getattr(torch.cuda, kind.rpartition(".")[2])
        if isinstance(kind, _LegacyType):
            set_default(getattr(torch, kind.__name__))
            torch.set_default_device("cuda")
        else:
            set_default(kind)
            torch.set_default_device(None)

    return set_default_tensor_type


class _LegacyType(type):
    """torch.cuda.FloatTensor and its like."""

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        return put(getattr(torch, cls.__name__)(*arguments).clone(), GPU)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == "torch.cuda." + cls.__name__

"""Letting code that is written for a GPU run on a real torch without one.

Tensors live on the CPU, and say that they are on cuda:0 if the program put them there. torch
computes its own operators, so indices and lengths are real. What a kernel should have written is not.
"""

import importlib
import sys
from typing import Any, Callable, Mapping

from . import notes

__all__ = ["install", "is_on_host"]

# Each of these imports torch, so none is imported before the program has done so.
_PARTS = ("mode", "operators", "products", "storages", "generators", "streams", "graphs", "distributed", "limits")


def install(torch: Any, gpu: Mapping[str, Any], note: Callable[[str], None]) -> None:
    """Patch torch for the rest of this process. `note` is told what is not supported or not seen."""
    notes.send_to(note)
    _part("device").install(gpu)
    _part("memory").install(gpu)
    for name in _PARTS:
        _part(name).install()
    torch.version.hip = None
    if torch.version.cuda is None:
        torch.version.cuda = _usual_cuda(gpu["capability"])


def is_on_host(value: Any) -> bool:
    """Whether this is a tensor known to be in plain CPU memory, which no kernel can read."""
    places = sys.modules.get(__name__ + ".places")
    if places is None:
        return False
    # triton.reinterpret and tensor descriptors wrap a tensor.
    tensor = getattr(value, "base", value)
    # An empty tensor is a null pointer, which a launch accepts.
    return bool(places.known_place(tensor) == places.HOST and tensor.data_ptr() != 0)


def _part(name: str) -> Any:
    return importlib.import_module("." + name, __name__)


def _usual_cuda(capability: int) -> str:
    """A build for the CPU names no CUDA, so it is given a line that torch has for this GPU."""
    if capability < 70:
        return "12.6"
    if capability <= 100 or capability == 120:
        return "12.8"
    return "13.0"

"""Letting code that is written for a GPU run on a real torch without one.

Tensors live on the CPU, and say that they are on cuda:0 if the program put them there. torch
computes its own operators, so indices and lengths are real. What a kernel should have written is not.
"""

import importlib
from typing import Any, Callable, Mapping

from . import notes
from .places import is_on_host

__all__ = ["install", "is_on_host"]

# Each of these imports torch, so none is imported before the program has done so.
_PARTS = ("mode", "operators", "products", "storages", "generators", "streams", "graphs", "limits")


def install(torch: Any, gpu: Mapping[str, Any], note: Callable[[str], None]) -> None:
    """Patch torch for the rest of this process. `note` is told what is not supported or not seen."""
    notes.send_to(note)
    importlib.import_module(".device", __name__).install(gpu)
    for part in _PARTS:
        importlib.import_module("." + part, __name__).install()
    if torch.version.cuda is None:
        torch.version.cuda = _usual_cuda(gpu["capability"])


def _usual_cuda(capability: int) -> str:
    """A build for the CPU names no CUDA, so it is given a line that torch has for this GPU."""
    if capability < 70:
        return "12.6"
    if capability <= 100 or capability == 120:
        return "12.8"
    return "13.0"

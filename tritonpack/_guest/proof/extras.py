"""Helpers for the proof's extra checks (the `use_*` steps), and the checks of Gluon and libdevice.

Each `use_*(job, machine, gpu)` returns a sentence that says what it did, or raises.
"""

import importlib.util
import inspect
import os
import re
import tempfile
from typing import Any, List, Tuple

from ..common import loading
from ..common.job import Job
from ..common.stubs import Tensor
from ..cuda.machine import SimulatedMachine
from ..cuda.recording import RecordingDriver

Machine = SimulatedMachine[RecordingDriver]

_ADDRESS = 0x7F0700000700

_GENERAL_LIBDEVICE = "language.extra.libdevice"
_NVIDIA_LIBDEVICE = "language.extra.cuda.libdevice"
# Every release ends both lists with this. A fork may add to either list, so they need not be equal.
_LAST_FUNCTION = "isfinited"


class NotTriedError(Exception):
    """Neither a pass nor a failure: this Triton lacks the thing, or it cannot be tried here."""


def has_module(name: str) -> bool:
    """Whether this Triton has a module, working or not."""
    parent, _, child = name.rpartition(".")
    if parent and not has_module(parent):
        return False
    package = loading.import_module(parent)
    if not hasattr(package, "__path__"):
        return False  # The parent is a plain module, so it has no modules in it.
    return importlib.util.find_spec(package.__name__ + "." + child) is not None


def release() -> Tuple[int, ...]:
    """The first two numbers of this Triton's version."""
    numbers = re.findall(r"\d+", loading.import_module().__version__)
    return tuple(map(int, numbers[:2]))


def new_folder(job: Job) -> str:
    """An empty folder, which is deleted when the proof ends."""
    return os.path.abspath(tempfile.mkdtemp(dir=job["folder"]))


def require_equal(what: str, got: Any, wanted: Any) -> None:
    """Raise unless a value is the one wanted."""
    if got != wanted:
        raise RuntimeError("%s: %s, not %s" % (what, got, wanted))


def use_gluon(job: Job, machine: Machine, gpu: str) -> str:
    """Compile a kernel with explicit layouts and shared memory, which only Gluon can ask for."""
    if not has_module("experimental.gluon"):
        raise NotTriedError("this Triton has no Gluon")
    from .gluon_kernel import through_shared_memory  # Importing it needs Gluon.

    tensor = Tensor(_ADDRESS, loading.import_module("language").float32)
    compiled = through_shared_memory.warmup(tensor, grid=(1,), num_warps=1)
    if not bytes(compiled.asm["cubin"]).startswith(b"\x7fELF"):
        raise RuntimeError("the compiler returned bytes that are not a GPU's binary")
    return "a Gluon kernel compiled for %s" % gpu


def use_libdevice(job: Job, machine: Machine, gpu: str) -> str:
    """Compare Triton's two lists of libdevice's functions. A file cut between two functions would still import."""
    if not (has_module(_GENERAL_LIBDEVICE) and has_module(_NVIDIA_LIBDEVICE)):
        raise NotTriedError("this Triton has one list of libdevice's functions")
    general = loading.import_module(_GENERAL_LIBDEVICE)
    nvidias = loading.import_module(_NVIDIA_LIBDEVICE)
    _require_whole(general, nvidias)
    _require_whole(nvidias, general)
    return "neither list of libdevice's functions is cut short"


def _require_whole(module: Any, other: Any) -> None:
    if hasattr(other, _LAST_FUNCTION) and not hasattr(module, _LAST_FUNCTION):
        missing = [name for name in _functions(other) if not hasattr(module, name)]
        example = ", ".join(missing[:3])
        message = "%s lacks %d functions, such as %s" % (module.__name__, len(missing), example)
        raise RuntimeError(message)


def _functions(module: Any) -> List[str]:
    return [name for name, value in vars(module).items() if inspect.isfunction(value)]

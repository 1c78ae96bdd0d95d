"""What the `use_*` probes share. Each has `use(job, machine, gpu)`, which returns what it did, or raises."""

import importlib.util
import os
import re
import tempfile
from typing import Any, Tuple

from . import loading
from .protocol import Job


class NotTriedError(Exception):
    """This Triton lacks the thing, or it cannot be tried here. That is neither a pass nor a failure."""


def has_part(name: str) -> bool:
    """Whether this Triton has a module, working or not."""
    parent, _, child = name.rpartition(".")
    if parent and not has_part(parent):
        return False
    package = loading.part(parent)
    return hasattr(package, "__path__") and importlib.util.find_spec(package.__name__ + "." + child) is not None


def release() -> Tuple[int, ...]:
    """The first two numbers of this Triton's version."""
    numbers = re.findall(r"\d+", loading.part().__version__)
    return tuple(map(int, numbers[:2]))


def new_folder(job: Job) -> str:
    """An empty folder, which goes when the proof ends."""
    return os.path.abspath(tempfile.mkdtemp(dir=job["folder"]))


def require_equal(what: str, got: Any, wanted: Any) -> None:
    """Raise unless a value is the one wanted."""
    if got != wanted:
        raise RuntimeError("%s: %s, not %s" % (what, got, wanted))

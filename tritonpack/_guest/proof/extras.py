"""What the `use_*` probes share.

Each has `use(job, machine, gpu)`, which returns a sentence that says what it did, or raises.
"""

import importlib.util
import os
import re
import tempfile
from typing import Any, Tuple

from ..common import loading
from ..common.protocol import Job


class NotTriedError(Exception):
    """Neither a pass nor a failure: this Triton lacks the thing, or it cannot be tried here."""


def has_part(name: str) -> bool:
    """Whether this Triton has a module, working or not."""
    parent, _, child = name.rpartition(".")
    if parent and not has_part(parent):
        return False
    package = loading.part(parent)
    if not hasattr(package, "__path__"):
        return False  # The parent is a plain module, so it has no modules in it.
    return importlib.util.find_spec(package.__name__ + "." + child) is not None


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

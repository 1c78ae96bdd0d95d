"""Run a kernel in Triton's interpreter.

It alters `triton.language` for good, so nothing can compile after it.
"""

import array
import importlib
import os
import site
import subprocess
import sys
from typing import Any, Iterable, Tuple

from ..common import loading, stubs
from ..common.protocol import Job
from ..cuda.machine import StandInMachine
from .extras import NotTriedError, has_part, release, require_equal

tl = loading.part("language")

_MODULE = "runtime.interpreter"
_FIRST_FOR_NUMPY_2 = (3, 2)
_COUNT = 13
_BLOCK = 8
_UNTOUCHED = -1.0


# It has no loop to a bound that is an argument: with NumPy 2.4, upstream's 3.6 fails at that.
def squares(source, out, count):  # type: ignore[no-untyped-def]  # Triton reads annotations as argument types.
    """Store each value's square, plus the value."""
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    values = tl.load(source + at, mask=at < count)
    tl.store(out + at, values * values + values, mask=at < count)


class _HostTensor:
    """What the interpreter needs of a tensor and of its storage. A copy is the tensor itself."""

    device = "cpu"

    def __init__(self, values: Iterable[float]) -> None:
        self.values = array.array("f", values)
        self.dtype = tl.float32
        self.data = self

    def data_ptr(self) -> int:
        return self.values.buffer_info()[0]

    def storage_offset(self) -> int:
        return 0

    def size(self) -> Tuple[int]:
        return (len(self.values),)

    def stride(self) -> Tuple[int]:
        return (1,)

    def _itself(self, *arguments: Any, **options: Any) -> "_HostTensor":
        return self

    cpu = to = copy_ = untyped_storage = new_empty = set_ = _itself


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """Two programs share the values, and the second masks its last few."""
    if not has_part(_MODULE):
        if has_part("interpreter"):
            raise NotTriedError("this Triton's interpreter computes with torch on a GPU")
        raise NotTriedError("this Triton has no interpreter")
    if job["emulated"]:
        _require_numpy_that_survives()
    numpy_version = _import_numpy()
    os.environ["TRITON_INTERPRET"] = "1"
    source = _HostTensor(number / 2 for number in range(2 * _BLOCK))
    out = _HostTensor([_UNTOUCHED] * 2 * _BLOCK)
    machine.triton.jit(squares)[(2,)](source, out, _COUNT)

    stored_nothing = set(out.values) == {_UNTOUCHED}
    if stored_nothing and release() < _FIRST_FOR_NUMPY_2 and not numpy_version.startswith("1."):
        reason = "like upstream's release, it stores nothing with NumPy %s; it needs numpy<2"
        raise NotTriedError(reason % numpy_version)
    wanted = [value * value + value for value in source.values[:_COUNT]]
    wanted += [_UNTOUCHED] * (2 * _BLOCK - _COUNT)
    require_equal("the kernel stored the wrong numbers", out.values.tolist(), wanted)
    return "a kernel gave the right numbers, with NumPy %s" % numpy_version


def _require_numpy_that_survives() -> None:
    """Under some releases of Wine, importing NumPy 2 ends the process, whatever the wheel."""
    if subprocess.call([sys.executable, "-B", "-c", "import numpy"]) != 0:
        raise NotTriedError("it needs NumPy, which this Python cannot import under its emulator")


def _import_numpy() -> str:
    """Import NumPy, which Triton does not require, from this Python's own packages."""
    stood_in = stubs.withdraw("numpy")
    site.main()  # Those packages were hidden until now.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin.
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        python = "Python %d.%d" % sys.version_info[:2]
        reason = "it needs NumPy, which the %s that ran the proof cannot import" % python
        raise NotTriedError(reason) from None
    if stood_in:  # 2.2 and 2.3 import the interpreter with everything else.
        importlib.reload(loading.part(_MODULE))
    return str(numpy.__version__)

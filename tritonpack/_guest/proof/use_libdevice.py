"""Compare Triton's two lists of libdevice's functions: the one for any vendor, and NVIDIA's."""

import inspect
from typing import Any, List

from ..common import loading
from ..common.protocol import Job
from ..cuda.machine import StandInMachine
from .extras import NotTriedError, has_part

_GENERAL = "language.extra.libdevice"
_NVIDIAS = "language.extra.cuda.libdevice"
# Every release ends both lists with this. A fork may add to either list, so they need not be equal.
_LAST_FUNCTION = "isfinited"


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """Look for a file that was cut between two functions, which would still import."""
    if not (has_part(_GENERAL) and has_part(_NVIDIAS)):
        raise NotTriedError("this Triton has one list of libdevice's functions")
    general = loading.part(_GENERAL)
    nvidias = loading.part(_NVIDIAS)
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

"""Ask an installed triton-windows what it would pick, by running only the functions that choose. One step."""

import ctypes
import os
import runpy
from typing import Any, Callable, Dict, Optional

from .lifting import lift
from .protocol import Job, serve


def run_step(job: Job, step: str) -> Dict[str, Optional[str]]:
    """Find the toolkit that it falls back on, its C compiler, and the C++ runtime that this Python loads."""
    choices = {"runtime": _attempt(_runtime)}
    utilities = os.path.join(job["triton"], "windows_utils.py")
    if job["safe"] and os.path.isfile(utilities):
        scope = runpy.run_path(utilities)
        choices["toolkit"] = _attempt(lambda: scope["find_cuda"]()[0])
        choices["compiler"] = _attempt(lambda: _compiler(os.path.join(job["triton"], "runtime", "build.py"), scope))
    return choices


def _attempt(choose: Callable[[], Any]) -> Optional[str]:
    try:
        return choose() or None
    except Exception:
        return None


def _runtime() -> str:
    library, name = ctypes.CDLL("msvcp140.dll"), ctypes.create_unicode_buffer(32768)
    ctypes.CDLL("kernel32").GetModuleFileNameW(ctypes.c_void_p(library._handle), name, len(name))
    return str(name.value)


def _compiler(path: str, utilities: Dict[str, Any]) -> Any:
    get_cc = lift(path, "get_cc", utilities)
    return get_cc and get_cc()


if __name__ == "__main__":
    serve(run_step)

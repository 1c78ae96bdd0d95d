"""Ask an installed triton-windows what it would pick, by running only the functions that choose.

This probe has one step.
"""

import ctypes
import os
import runpy
from typing import Any, Callable, Dict, Optional

from ..common.job import Job
from ..common.protocol import serve
from .extract_function import extract_function


def run_step(job: Job, step: str) -> Dict[str, Optional[str]]:
    """Find triton-windows's fallback toolkit, its C compiler, and the C++ runtime that this Python loads."""
    choices = {"runtime": _attempt(_runtime)}
    utilities_file = os.path.join(job["triton"], "windows_utils.py")
    build_file = os.path.join(job["triton"], "runtime", "build.py")
    if job["safe"] and os.path.isfile(utilities_file):
        utilities = runpy.run_path(utilities_file)
        choices["toolkit"] = _attempt(lambda: utilities["find_cuda"]()[0])
        choices["compiler"] = _attempt(lambda: _compiler(build_file, utilities))
    return choices


def _attempt(choose: Callable[[], Any]) -> Optional[str]:
    """What a function chooses; None if it finds nothing or fails."""
    try:
        return choose() or None
    except Exception:
        return None


def _runtime() -> str:
    handle = ctypes.c_void_p(ctypes.CDLL("msvcp140.dll")._handle)
    path = ctypes.create_unicode_buffer(32768)
    ctypes.CDLL("kernel32").GetModuleFileNameW(handle, path, len(path))
    return str(path.value)


def _compiler(build_file: str, utilities: Dict[str, Any]) -> Any:
    get_cc = extract_function(build_file, "get_cc", utilities)
    if get_cc is None:
        return None
    return get_cc()


if __name__ == "__main__":
    serve(run_step)

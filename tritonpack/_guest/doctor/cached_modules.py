"""Try the C modules in a Triton cache, over the simulated driver.

Steps: `wanted`, and the path of each module.
"""

import importlib.util
import os
from contextlib import suppress
from typing import Any, Callable, List, Optional

from ..common import loading, stubs
from ..common.job import Job
from ..common.protocol import serve
from ..cuda.recording import RecordingDriver


class _AskedError(BaseException):
    """Stops Triton once it has said which file it wants."""


def run_step(job: Job, step: str) -> Optional[str]:
    """Say where this Triton looks for its driver module, or load one module as it would."""
    RecordingDriver.running(job)
    if step == "wanted":
        return _wanted(os.path.dirname(job["libcuda"]))
    _load(step)
    return None


def _load(path: str) -> None:
    name = os.path.basename(path).partition(".")[0]
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    if hasattr(module, "load_binary"):
        # A module compiled for Python 3.13 loads in earlier ones, and fails on reading bytes.
        with suppress(TypeError):
            module.load_binary("kernel", b"", None, None)


def _wanted(simulator_folder: str) -> Optional[str]:
    """The driver module's path within a cache, found by letting Triton ask its cache for it."""
    # From 3.9 libcuda's folders are part of the key, so Triton's search must find the user's own.
    _remove_from_library_path(simulator_folder)
    stubs.install(["torch", "setuptools", "numpy", "filelock"])
    loading.first_module("backends.nvidia.driver")
    loading.first_module("runtime.cache")
    for module in loading.loaded_modules():
        contents = vars(module)
        if "libcuda_dirs" in contents:
            contents["libcuda_dirs"] = _with_fallback(module.libcuda_dirs, simulator_folder)
        for name in ("FileCacheManager", "CacheManager"):
            if isinstance(contents.get(name), type):
                contents[name].get_file = _stop
                contents[name].has_file = _stop
    try:
        loading.load_driver_module()
    except _AskedError as asked:
        return str(asked)
    return None


def _remove_from_library_path(unwanted: str) -> None:
    folders = os.environ.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
    kept = [folder for folder in folders if folder and os.path.abspath(folder) != unwanted]
    if kept:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(kept)


def _with_fallback(search: Callable[[], List[str]], fallback: str) -> Callable[[], List[str]]:
    try:
        folders = search()
    except Exception:
        folders = [fallback]
    return lambda: folders


def _stop(cache: Any, filename: str) -> None:
    raise _AskedError(os.path.join(os.path.basename(cache.cache_dir), filename))


if __name__ == "__main__":
    serve(run_step)

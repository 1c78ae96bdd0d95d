"""Importing the Triton under test, which a fork may have renamed."""

import importlib
import sys
from typing import Any, Callable, List

from . import stubs, windows
from .job import Job

_package = "triton"


def load(job: Job) -> Any:
    """Import Triton, from the job's `site` if it has one.

    Only the packages in the job's `stub_packages` get stubs.
    """
    global _package
    _package = job.get("package", "triton")
    find_in_site(job)
    stubs.install(job.get("stub_packages", ()))
    return import_module()


def find_in_site(job: Job) -> None:
    """Put the job's `site`, if it has one, first on the search path."""
    if job.get("site") and job["site"] not in sys.path:
        sys.path.insert(0, job["site"])
    if job.get("windows"):
        windows.prepare(job)
        del job["windows"]


def import_module(name: str = "") -> Any:
    """The package, or one of its modules, such as `language`."""
    if not name:
        return importlib.import_module(_package)
    return importlib.import_module(_package + "." + name)


def first_module(*names: str) -> Any:
    """The first of these modules that this Triton has, or None."""
    for name in names:
        try:
            return import_module(name)
        except ImportError:
            continue
    return None


def load_driver_module() -> None:
    """Build and load the C module that Triton needs before its first launch."""
    for module in loaded_modules():
        if "CudaUtils" in vars(module):
            module.CudaUtils()
            return
    raise RuntimeError("this Triton has no CudaUtils")


def loaded_modules() -> List[Any]:
    """Every module of Triton's that has been imported."""
    modules = dict(sys.modules)
    return [modules[name] for name in modules if name.startswith(_package + ".") and modules[name]]


def replace_libcuda_search(answer: Callable[[], List[str]]) -> None:
    """Replace Triton's search for libcuda, which otherwise asks the real machine's ldconfig."""
    for module in loaded_modules():
        if "libcuda_dirs" in vars(module):
            vars(module)["libcuda_dirs"] = answer

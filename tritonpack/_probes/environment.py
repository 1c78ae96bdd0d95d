"""Describe the interpreter that `doctor` inspects. Steps: describe (imports nothing), import, torch, torch-ptxas."""

import getpass
import importlib
import importlib.util
import os
import site
import sys
import sysconfig
from typing import Any, Dict, Optional

from .lifting import lift
from .protocol import Job, serve

_INDUCTOR_FILES = ("runtime/compile_tasks.py", "codecache.py")
_CHOOSES_PTXAS = "_set_triton_ptxas_path"


def run_step(job: Job, step: str) -> Any:
    """Describe this interpreter, or ask its Triton or its torch."""
    if step == "import":
        return importlib.import_module("triton").__version__
    if step == "torch":
        return _architectures(importlib.import_module("torch"))
    if step == "torch-ptxas":
        return _inductors_ptxas(job["torch"])
    paths = _install_paths()
    marker = os.path.join(sysconfig.get_paths().get("stdlib", ""), "EXTERNALLY-MANAGED")
    return {
        "executable": sys.executable,
        "minor": sys.version_info[1],
        "free_threaded": "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version,
        "include": paths["include"],
        "prefix": sys.prefix,
        "scheme": paths,
        "user_scheme": sysconfig.get_paths(os.name + "_user") if getattr(site, "ENABLE_USER_SITE", False) else None,
        "externally_managed": sys.prefix == sys.base_prefix and os.path.isfile(marker),
        "path": sys.path,
        "packages": {name: _place_of(name) for name in job["packages"]},
        "user": _user(),
        "markers": {
            "python_version": "%d.%d" % sys.version_info[:2],
            "python_full_version": "%d.%d.%d" % sys.version_info[:3],
        },
    }


def _install_paths() -> Dict[str, str]:
    """Where packages go, and Python's headers as Triton finds them: Debian names a folder that is not there."""
    paths = dict(sysconfig.get_paths())
    if os.name == "posix" and not os.path.isdir(paths["include"]):
        paths["include"] = sysconfig.get_paths("posix_prefix")["include"]
    return paths


def _place_of(name: str) -> Optional[str]:
    """The folder or the file that an import would take."""
    spec = importlib.util.find_spec(name)
    return next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else None


def _user() -> Optional[str]:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return None


def _architectures(torch: Any) -> Optional[str]:
    """The GPUs that torch has code for. Its public call gives none on a machine with no GPU."""
    flags = getattr(getattr(torch, "_C", None), "_cuda_getArchFlags", None)
    listed = getattr(getattr(torch, "cuda", None), "get_arch_list", list)
    return (flags and flags()) or " ".join(listed()) or None


def _inductors_ptxas(torch: str) -> Optional[str]:
    """The ptxas that Inductor gives Triton, by running that one function of the installed code: releases differ."""
    for name in _INDUCTOR_FILES:
        path = os.path.join(torch, "_inductor", *name.split("/"))
        choose = os.path.isfile(path) and lift(path, _CHOOSES_PTXAS, {"Path": importlib.import_module("pathlib").Path})
        if choose:
            choose()
            break
    return os.environ.get("TRITON_PTXAS_PATH")


if __name__ == "__main__":
    serve(run_step)

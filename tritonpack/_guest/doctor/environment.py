"""Describe the interpreter that `doctor` inspects.

Steps: describe (imports nothing), import, torch and torch-ptxas.
"""

import getpass
import importlib
import importlib.util
import os
import site
import sys
import sysconfig
from typing import Any, Dict, Optional, Sequence

from ..common.job import Job
from ..common.protocol import serve
from .extract_function import extract_function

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
    return _describe(job["packages"])


def _describe(packages: Sequence[str]) -> Dict[str, Any]:
    paths = _install_paths()
    return {
        "executable": sys.executable,
        "minor": sys.version_info[1],
        "free_threaded": "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version,
        "include": paths["include"],
        "prefix": sys.prefix,
        "scheme": paths,
        "user_scheme": _user_install_paths(),
        "externally_managed": _is_externally_managed(),
        "path": sys.path,
        "packages": {name: _location_of(name) for name in packages},
        "user": _user(),
        "markers": {
            "python_version": "%d.%d" % sys.version_info[:2],
            "python_full_version": "%d.%d.%d" % sys.version_info[:3],
        },
    }


def _install_paths() -> Dict[str, str]:
    """Where packages go, and where Triton finds Python's headers."""
    paths = dict(sysconfig.get_paths())
    if os.name == "posix" and not os.path.isdir(paths["include"]):
        # Debian's own scheme names a folder that is not there.
        paths["include"] = sysconfig.get_paths("posix_prefix")["include"]
    return paths


def _user_install_paths() -> Optional[Dict[str, str]]:
    if not getattr(site, "ENABLE_USER_SITE", False):
        return None
    return sysconfig.get_paths(os.name + "_user")


def _is_externally_managed() -> bool:
    marker = os.path.join(sysconfig.get_paths().get("stdlib", ""), "EXTERNALLY-MANAGED")
    in_virtual_environment = sys.prefix != sys.base_prefix
    return not in_virtual_environment and os.path.isfile(marker)


def _location_of(name: str) -> Optional[str]:
    """The folder or the file that an import would take."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    folders = list(spec.submodule_search_locations or ())
    if folders:
        return folders[0]
    return spec.origin


def _user() -> Optional[str]:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return None


def _architectures(torch: Any) -> Optional[str]:
    """The GPUs that torch has code for. Its public call gives none on a machine with no GPU."""
    native = getattr(torch, "_C", None)
    if native is not None and hasattr(native, "_cuda_getArchFlags"):
        flags: Optional[str] = native._cuda_getArchFlags()
        if flags:
            return flags
    cuda = getattr(torch, "cuda", None)
    if cuda is not None and hasattr(cuda, "get_arch_list"):
        return " ".join(cuda.get_arch_list()) or None
    return None


def _inductors_ptxas(torch_folder: str) -> Optional[str]:
    """The ptxas that Inductor gives Triton. Releases differ, so the installed function is run."""
    for name in _INDUCTOR_FILES:
        path = os.path.join(torch_folder, "_inductor", *name.split("/"))
        if not os.path.isfile(path):
            continue
        pathlib = importlib.import_module("pathlib")
        choose = extract_function(path, _CHOOSES_PTXAS, {"Path": pathlib.Path})
        if choose is not None:
            choose()
            break
    return os.environ.get("TRITON_PTXAS_PATH")


if __name__ == "__main__":
    serve(run_step)

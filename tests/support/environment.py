"""A virtual environment named `env` in the working folder, with no pip in it."""

import errno
import hashlib
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from .wheels import PYTHON, Wheel

SITE = Path("env/lib", f"python{PYTHON}", "site-packages")
_CHOOSES_PTXAS = """
import a_module_that_is_not_there

def _set_triton_ptxas_path():
    own = Path(__file__).parents[{folders_up}] / "bin" / "ptxas"
    if own.exists():
        os.environ.setdefault("TRITON_PTXAS_PATH", str(own))
"""
_TORCH = """
class _C:
    _cuda_getArchFlags = staticmethod(lambda: {architectures!r})
"""


def install(wheel):
    command = [sys.executable, "-m", "installer", "--overwrite-existing", "--no-compile-bytecode", "--prefix", "env"]
    subprocess.run([*command, wheel.write(Path("wheels"))], check=True)


def uv_pip(verb, *args, python="env/bin/python"):
    """What a user's own installer does to an environment."""
    uv = Path(sysconfig.get_path("scripts"), "uv")
    command = [uv, "pip", verb, "--no-config", "--offline", "--python", python, *map(str, args)]
    variables = os.environ | {"UV_CACHE_DIR": os.path.abspath("uv-cache"), "UV_LINK_MODE": "copy"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=variables).stdout


def refuse_locks(monkeypatch):
    """From here on this process cannot lock a folder, as on some network file systems."""

    def refuse(*_):
        raise OSError(errno.EBADF, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)


def outside_journals(*folders):
    """A snapshot, less what `fix` keeps in order to undo."""
    return {name: content for name, content in snapshot(*folders).items() if ".tritonpack_undo" not in name}


def install_torch(pin, version="9.0.0", name="triton", ptxas=None, folders_up=2, architectures=None, **built_for):
    """A stub torch. `built_for` is what its version.py says of `cuda` and `hip`."""
    files = {
        "torch/__init__.py": _TORCH.format(architectures=architectures).encode(),
        "torch/version.py": "".join(f"{k}: str = {v!r}\n" for k, v in built_for.items()).encode(),
        "torch/_inductor/runtime/compile_tasks.py": _CHOOSES_PTXAS.format(folders_up=folders_up).encode(),
    }
    torch = Wheel("torch", version, files=files | ({"torch/bin/ptxas": ptxas} if ptxas else {}))
    del torch.files[f"{torch.dist_info}/entry_points.txt"]
    torch.metadata += f"Requires-Dist: {name}=={pin}; platform_system == 'Linux'\n" if pin else ""
    install(torch)


def snapshot(*folders):
    """Every name, mode, link and byte."""

    def content(path):
        if path.is_symlink() or path.is_dir():
            return path.is_symlink() and os.readlink(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    paths = (path for folder in folders or ["env"] for path in Path(folder).rglob("*"))
    return {str(path): (path.lstat().st_mode, content(path)) for path in paths}

"""A uv project whose torch needs Triton on Linux, and what the real uv would install from it on each machine."""

import platform
import re
import subprocess
import sys
from pathlib import Path

from .wheels import Wheel

_PYTHON = f"cp3{sys.version_info.minor}"
_OTHER_CPU = {"x86_64": "aarch64", "aarch64": "x86_64"}[platform.machine()]
OWN_TAG = f"{_PYTHON}-{_PYTHON}-manylinux2014_{platform.machine()}"
_MACHINES = {
    "here": f"{platform.machine()}-manylinux_2_34",
    "another CPU": f"{_OTHER_CPU}-manylinux_2_34",
    "a Mac": "macos",
}


def uv(*arguments):
    command = [sys.executable, "-m", "uv", *arguments, "--no-cache", "--python", sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def write_project(rest):
    """Write pyproject.toml, which goes on with `rest`, and the folder that serves as its usual index."""
    for cpu in ("x86_64", "aarch64"):
        Wheel(tag=f"py3-none-manylinux2014_{cpu}", files={"triton/__init__.py": b""}).write(Path("usual"))
    torch = Wheel("torch", "9.0.0", "py3-none-any", {"torch/__init__.py": b""})
    torch.metadata += "Requires-Dist: triton==9.1.0; sys_platform == 'linux'\n"
    torch.write(Path("usual"))
    project = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"'
    index = '[[tool.uv.index]]\nurl = "usual"\nformat = "flat"\ndefault = true'
    Path("pyproject.toml").write_text(f"{project}\n{rest}\n{index}\n")


def installed_by_uv(*machines):
    """The version of Triton that `uv sync` would install on each machine."""
    uv("lock")
    versions = []
    for machine in machines:
        plan = uv("sync", "--locked", "--dry-run", "--python-platform", _MACHINES[machine])
        assert "+ torch==9.0.0" in plan
        found = re.search(r"\+ triton(?:==| @ \S*/triton-)([\w.+]+)", plan)
        versions.append(found and found.group(1))
    return versions

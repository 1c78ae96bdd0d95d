"""A stand-in for PyPA's manylinux2014 image, put together from Debian and conda-forge packages.

Its setuptools is 49.2.1, as in the image of the incident. It is made once and kept in podman's own store.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

NAME = f"localhost/tritonpack-stand-in:{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
# crun refuses hybrid cgroups, and podman's default limits can exceed the host's. Nothing is ever pulled.
PODMAN_SETTINGS = """\
[engine]
runtime = "runc"
pull_policy = "never"
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
"""
_PREFIXES = {
    "/opt/gcc": ["gcc_linux-64=14", "gxx_linux-64=14", "sysroot_linux-64=2.17"],
    "/opt/python/cp39-cp39": ["python=3.9", "pip"],
    "/opt/python/cp311-cp311": ["python=3.11", "pip"],
}
_TOOLS = {
    "cc": "gcc",
    "gcc": "gcc",
    "c++": "g++",
    "g++": "g++",
    **{n: n for n in ("ar", "ranlib", "ld", "nm", "strip")},
}


def why_unavailable():
    if shutil.which("podman") is None:
        return "podman is not installed"
    if exists():
        return None
    if os.geteuid() != 0 or not (shutil.which("debootstrap") and _conda()):
        return "making the stand-in image needs root, debootstrap and micromamba"
    return None


def exists():
    return subprocess.run(["podman", "image", "exists", NAME]).returncode == 0


def _conda():
    return shutil.which("micromamba")


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def ensure():
    with FileLock(Path(tempfile.gettempdir(), "tritonpack-stand-in.lock")):
        if not exists():
            with tempfile.TemporaryDirectory() as folder:
                _make(Path(folder, "root"))
    return NAME


def _make(root):
    _run("debootstrap", "--variant=minbase", "--include=ca-certificates,make,ccache", "bookworm", root)
    for prefix, packages in _PREFIXES.items():
        place = ["--prefix", f"{root}{prefix}", "--relocate-prefix", prefix]
        _run(_conda(), "create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge", *place, *packages)
    for name, tool in _TOOLS.items():
        (root / "usr/local/bin" / name).symlink_to(f"/opt/gcc/bin/x86_64-conda-linux-gnu-{tool}")

    python, wheels = "/opt/python/cp311-cp311/bin/python", root / "wheels"
    old, repair = ["setuptools==49.2.1", "wheel==0.37.1", "build"], ["auditwheel", "patchelf"]
    _run(f"{root}{python}", "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", wheels, *old, *repair)
    install = ["-m", "pip", "install", "--no-index", "--find-links=/wheels"]
    inside = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "chroot", root]
    _run(*inside, python, *install, *old)
    _run(*inside, python, "-m", "venv", "/opt/repair")
    _run(*inside, "/opt/repair/bin/python", *install, *repair)
    for name in repair:
        (root / "usr/local/bin" / name).symlink_to(f"/opt/repair/bin/{name}")
    for leftover in ("wheels", "var/cache/apt", "usr/share/doc"):
        shutil.rmtree(root / leftover)

    _run("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
    changes = ["--change=ENV AUDITWHEEL_PLAT=manylinux2014_x86_64", "--change=ENV PATH=/usr/local/bin:/usr/bin:/bin"]
    _run("podman", "import", *changes, root.with_suffix(".tar"), NAME)

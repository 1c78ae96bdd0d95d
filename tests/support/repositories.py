"""Local git repositories shaped like Triton's, and recipes that build them."""

import json
import os
import subprocess
from pathlib import Path

from . import binaries, world
from .wheels import ROOT, triton_files

SKELETON = Path(__file__).with_name("source_tree")
SOURCE_SECTION = """
[source]
subfolder = "python"
image = "{image}"
pythons = ["3.11"]
requires = ["setuptools==80.9.0", "wheel==0.45.1", "cmake==3.31.10", "ninja==1.13.0"]
cuda = "12.1"
cuda_folder = "{cuda_folder}"
env = {{ LDFLAGS = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL", QUOTED = "a 'b' $(c)" }}
"""


def git(repository, *args, date="2026-12-01T10:00:00Z"):
    who = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", "tests"), ("EMAIL", "tests@example.org"), ("DATE", date))
    }
    env = os.environ | who | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-c", "core.compression=0", "-C", repository, *args]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout.strip()


def commit(repository, files, **kwargs):
    for name, data in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(data)
    git(repository, "init", "--quiet", "--initial-branch=main")
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--allow-empty", "--message=change", **kwargs)
    return git(repository, "rev-parse", "HEAD")


def settings(version="9.1.0", library="libtriton.so", hook=""):
    return {"python/settings.json": json.dumps({"version": version, "library": library, "hook": hook}).encode()}


def tree_from(wheel_files, **kwargs):
    """A wheel's files less NVIDIA's, where a checkout has them, around the skeleton project."""
    tree = {name: (SKELETON / name).read_bytes() for name in ("CMakeLists.txt", "extension.cc")}
    tree |= {"python/setup.py": (SKELETON / "setup.py").read_bytes(), **settings(**kwargs)}
    for name, data in wheel_files.items():
        payload = name.startswith(("triton/third_party/", f"{ROOT}/bin/", f"{ROOT}/lib/", f"{ROOT}/include/"))
        if name.startswith("triton/") and not payload and not name.endswith("/"):
            tree[name.replace(ROOT, "third_party/nvidia/backend") if name.startswith(ROOT) else f"python/{name}"] = data
    return tree


def small_project(folder, image):
    """A repository of the fake Triton, whose libtriton is the CMake extension. Returns its recipe."""
    head = commit(folder / "repository", tree_from({n: d for n, d in triton_files().items() if "_C/" not in n}))
    recipes, toolkit = folder / "recipes", "schema = 1\n"
    for cuda_version in ("11.8", "12.1", "12.8"):
        nvcc, runtime = world.nvidia_wheel(cuda_version, "nvcc"), world.nvidia_wheel(cuda_version, "runtime")
        nvcc.files["nvidia/bin/ptxas"] = binaries.ptxas(
            cuda_version, flags=("-static",)
        )  # So that it is manylinux2014.
        origins = [f'[{{ path = "{wheel.write(recipes).name}" }}]' for wheel in (nvcc, nvcc, runtime)]
        toolkit += '[lines."{}"]\nptxas = {}\nlibdevice = {}\nheader = {}\n'.format(cuda_version, *origins)
    (recipes / "cuda.toml").write_text(toolkit)
    origin = f'repository = "../repository"\ncommit = "{head}"'
    recipe = world.RECIPE.replace('release = [{ project = "triton", version = "9.1.0" }]', origin)
    recipe += SOURCE_SECTION.format(image=image, cuda_folder="third_party/nvidia/backend")
    (recipes / "triton-9.1.0.toml").write_text(recipe + 'assemblers = ["ptxas", "ptxas-blackwell"]\n')
    return recipes / "triton-9.1.0.toml"

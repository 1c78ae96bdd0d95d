"""A self-contained catalog: recipes for a fake Triton 9.1.0, and the files that they pin."""

import random

from . import binaries
from .wheels import ARCH, Wheel

RECIPE = """\
schema = 1
version = "9.1.0"
layout = "triton/backends/nvidia"
extra_requires = ["setuptools"]
torch = { "9.0.0" = "==9.1.0" }
release = [{ project = "triton", version = "9.1.0" }]

[upstream]
gpus = [80, 89, 90]
features = ["fp8", "bf16"]
lacks = { fp8 = [80] }

[cuda]
"11.8" = { gpus = [80, 89], header = "12.1", lacks = { fp8 = [80, 89] } }
"12.1" = { gpus = [80, 89, 90], lacks = { fp8 = [80] } }
"12.8" = { gpus = [80, 89, 90, 120], lacks = { fp8 = [80] } }
"13.0" = { error = "its ptxas is too new" }
"""
NVIDIA_LICENSE = b"NVIDIA's terms would stand here.\n"


def nvidia_wheel(cuda_version, project):
    files = {
        "nvcc": {
            "nvidia/bin/ptxas": binaries.ptxas(cuda_version),
            "nvidia/nvvm/libdevice.10.bc": binaries.libdevice(cuda_version),
        },
        "runtime": {"nvidia/include/cuda.h": binaries.header(cuda_version)},
    }[project]
    wheel = Wheel(project, binaries.VERSIONS[cuda_version], f"py3-none-manylinux2014_{ARCH}", files)
    wheel.files[f"{wheel.dist_info}/License.txt"] = NVIDIA_LICENSE
    return wheel


def published_triton():
    wheel = Wheel(cuda_version="12.1")
    # Large enough for a download to be cut in the middle, and for scans of it to be shared.
    wheel.files["triton/data.bin"] = random.Random(0).randbytes(1_200_000)
    return wheel


def create(folder):
    published_triton().write(folder / "files")
    toolkit = "schema = 1\n"
    for cuda_version, version in binaries.VERSIONS.items():
        toolkit += f'\n[lines."{cuda_version}"]\n'
        for part, project in (("ptxas", "nvcc"), ("libdevice", "nvcc"), ("header", "runtime")):
            nvidia_wheel(cuda_version, project).write(folder / "files")
            toolkit += f'{part} = [{{ project = "{project}", version = "{version}" }}]\n'
    (folder / "recipes").mkdir()
    (folder / "recipes" / "cuda.toml").write_text(toolkit)
    (folder / "recipes" / "triton-9.1.0.toml").write_text(RECIPE)

"""Environments with real CUDA builds of torch. Their programs are in torch_programs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from . import published
from .cli import run
from .workflow import PROJECT

PROGRAMS = PROJECT / "tests/support/torch_programs"
OLDEST, RECORDED_TORCH, NEWEST = "2.7.1", "2.11.0", "2.16.0"
only_recorded = pytest.mark.parametrize("torch", [RECORDED_TORCH], indirect=True)
_USUAL_IMPORTS = "import torch._inductor.compile_fx, torch._inductor.fx_passes.post_grad, triton, pytest"


class Torch:
    """An environment that has one release of torch, and a copy of the programs."""

    def __init__(self, release, folder, environments):
        self.release = release
        self.folder = shutil.copytree(PROGRAMS, folder / "programs")
        self.python = environments / release / "bin/python"
        # Test processes share an environment, and so its bytecode, which takes 20 s to make.
        with FileLock(environments / f"{release}.lock"):
            made = environments / f"{release}.made"
            if not made.exists():
                published.module("uv", "venv", "--clear", "--python", sys.executable, environments / release)
                self.install(f"torch=={release}", "numpy", "pytest", "setuptools")
                subprocess.run([self.python, "-E", "-c", _USUAL_IMPORTS], check=True)
                made.touch()

    def install(self, *wanted, python=None):
        published.module("uv", "pip", "install", "--python", python or self.python, *wanted)

    def rehearse(self, *args, gpu="A10G", flags=(), expect=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            return run("rehearse", "--gpu", gpu, *flags, "--json", "--", self.python, *args, expect=expect).json

    def rehearse_code(self, code, *args, name="program.py", **options):
        (self.folder / name).write_text(f"import torch\nfrom kernels import plus_one\n{code}\n")
        return self.rehearse(*args, name, **options)


def printed(report):
    lines = Path(report["runs"][0]["log"]).read_text().splitlines()
    return json.loads(next(line for line in reversed(lines) if line.startswith('{"')))

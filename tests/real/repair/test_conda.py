"""conda-forge's own Triton: doctor checks what it really uses, and each remedy works as it is printed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ...support import binaries
from ...support.cli import run

TRITON = Path("env/lib/python3.11/site-packages/triton")
# What a first launch does, short of needing a GPU.
USE_TRITON = """\
import os, sys
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaUtils

@triton.jit
def kernel(x):
    tl.store(x, tl.load(x) + 1)

triton.compile(triton.compiler.ASTSource(kernel, {"x": "*fp32"}), target=GPUTarget("cuda", int(sys.argv[1]), 32))
sys.setdlopenflags(os.RTLD_LAZY)
CudaUtils()
"""


@pytest.fixture(autouse=True)
def environment(in_an_empty_folder, monkeypatch, tmp_path):
    if not shutil.which("micromamba"):
        give_up = pytest.fail if os.environ.get("TRITONPACK_REQUIRE_CONTAINERS") else pytest.skip
        give_up("micromamba is not installed")
    # The test damages a file that is a hard link into the package cache, so that must not be the user's.
    monkeypatch.setenv("CONDA_PKGS_DIRS", str(tmp_path / "pkgs"))
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", tmp_path / "env"]
    subprocess.run([*create, "python=3.11", "triton=3.3.0", "cuda-version=12.6"], check=True)
    driver = binaries.install_driver(tmp_path / "driver", 80, "570.86.10")
    (driver / "libcuda.so").symlink_to("libcuda.so.1")
    monkeypatch.setenv("PATH", f"{tmp_path / 'env/bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(driver))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton-cache"))
    Path("use.py").write_text(USE_TRITON)
    yield
    for folder in ("env", "pkgs"):  # They take 2 GB.
        shutil.rmtree(tmp_path / folder)


def error_on(capability):
    env = os.environ | {"LD_LIBRARY_PATH": os.path.abspath("driver")}
    done = subprocess.run(["python", "-B", "use.py", str(capability)], env=env, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def examine(command, gpu, *flags):
    return run(command, "--python", "env", "--gpu", gpu, "--driver", "570", "--json", *flags)


def paste(hint):
    assert "pip" not in hint.partition("# Or instead")[0]
    done = subprocess.run(["/bin/bash", "-ec", hint], capture_output=True, text=True)
    assert done.returncode == 0, hint + done.stdout + done.stderr


def test_from_a_fresh_environment_to_a_kernel_for_blackwell():
    # As conda leaves it, the package is whole and has a ptxas. It has no cuda.h, and nothing for the newest GPUs.
    fresh = examine("doctor", "sm_100")
    assert {"install.files", "ptxas.used", "payload.libdevice", "fit.ptxas"} <= fresh.with_status("pass")
    assert fresh.checks["ptxas.used"]["message"] == f"CUDA 12.6, from PATH: {Path.cwd()}/env/bin/ptxas"
    assert fresh.with_status("fail") == {"ptxas-blackwell.used", "payload.header"}
    assert "cuda.h" in error_on(80)
    assert error_on(100)
    paste(fresh.checks["ptxas-blackwell.used"]["hint"])

    with (TRITON / "language/core.py").open("r+") as file:
        file.write("?")
    assert "SyntaxError" in error_on(80)
    damaged = examine("fix", "sm_100", "--yes")
    assert not damaged.json["changed"] and not damaged.json["plan"]
    assert damaged.checks["install.files"]["message"] == "triton/language/core.py differs"
    assert "CUDA 12.6's ptxas does not support sm_100" in damaged.checks["fit.gpu"]["message"]
    for check in ("install.files", "payload.header", "fit.gpu"):
        paste(damaged.checks[check]["hint"])

    assert error_on(100) is None
    repaired = examine("doctor", "sm_100")
    assert repaired.code == 0 and not repaired.with_status("warn")

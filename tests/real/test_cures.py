"""Faults planted in a real environment: doctor names each, explain knows Triton's own error, the fix cures it."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from ..support import binaries, published
from ..support.cli import run
from ..support.wheels import PTXAS, Wheel, repack

SITE = Path("env/lib/python3.11/site-packages")
# What a first launch does, short of needing a GPU.
USE_TRITON = """\
import os, sys
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaUtils

@triton.jit
def kernel(x):
    tl.store(x, tl.load(x) + 1)

triton.compile(triton.compiler.ASTSource(kernel, {"x": "*fp32"}), target=GPUTarget("cuda", 80, 32))
sys.setdlopenflags(os.RTLD_LAZY)
CudaUtils()
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    published.triton("3.1.0", folder)
    published.other("setuptools", "setuptools-80.9.0-py3", folder)
    published.other("filelock", "filelock-3.16.1-py3", folder)
    return folder


@pytest.fixture(autouse=True)
def environment(in_an_empty_folder, wheels, python311, monkeypatch, tmp_path):
    subprocess.run([python311, "-m", "venv", "env"], check=True)
    pip("install", "--no-index", "--no-compile", *wheels.iterdir())
    Path("use.py").write_text(USE_TRITON)
    driver = binaries.install_driver(tmp_path / "driver", 80, "535.104.05")
    (driver / "libcuda.so").symlink_to("libcuda.so.1")
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(driver))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton-cache"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))


def pip(*arguments):
    subprocess.run(["env/bin/python", "-m", "pip", "--quiet", *arguments], check=True, capture_output=True)


def use_triton():
    shutil.rmtree("triton-cache", ignore_errors=True)
    env = os.environ | {"LD_LIBRARY_PATH": f"{os.environ.get('LD_LIBRARY_PATH', '')}:{Path('driver').absolute()}"}
    return subprocess.run([Path("env/bin/python").absolute(), "use.py"], env=env, capture_output=True, text=True)


def doctor(expect):
    return run("doctor", "--python", "env/bin/python", "--gpu", "A100", "--driver", "535", "--json", expect=expect)


def paste(fix, monkeypatch):
    """Run it in a shell, and keep the variables as that shell would."""
    show = 'env/bin/python -c \'import json, os; json.dump(dict(os.environ), open("env.json", "w"))\''
    done = subprocess.run(["/bin/bash", "-ec", f"{fix}\n{show}"], capture_output=True, text=True)
    assert done.returncode == 0, fix + done.stdout + done.stderr
    after = json.loads(Path("env.json").read_text())
    for name in os.environ.keys() | after.keys():
        monkeypatch.setenv(name, after[name]) if name in after else monkeypatch.delenv(name)


def remove_payload(monkeypatch):
    shutil.rmtree((SITE / PTXAS).parent)


def ship_without_payload(monkeypatch):
    wheel = next(Path(os.environ["PIP_FIND_LINKS"]).glob("triton-*"))
    pip("install", "--no-index", "--no-deps", "--force-reinstall", repack(wheel, Path("broken"), {PTXAS: None}))


def lose_exec_bit(monkeypatch):
    (SITE / PTXAS).chmod(0o644)


def use_cuda_13(monkeypatch):
    Path("ptxas").write_bytes(published.nvidia_file("13.0", "ptxas"))
    Path("ptxas").chmod(0o755)
    monkeypatch.setenv("TRITON_PTXAS_PATH", os.path.abspath("ptxas"))


def hide_compiler(monkeypatch):
    monkeypatch.setenv("PATH", os.path.abspath("env/bin"))
    monkeypatch.delenv("CC", raising=False)


def install_second_owner(monkeypatch):
    # Some of a newer release's files over the older one's, as two installs at once leave them.
    with zipfile.ZipFile(published.triton("3.6.0", Path())) as newer:
        files = {name: newer.read(name) for name in ("triton/__init__.py", "triton/backends/nvidia/compiler.py")}
    pip("install", "--no-index", Wheel("pytorch-triton", "3.6.0", "py3-none-any", files).write(Path("fork")))


def block_cache(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", os.path.abspath("use.py/cache"))
    monkeypatch.setenv("HOME", os.getcwd())


def lose_libcuda_link(monkeypatch):
    Path("driver/libcuda.so").unlink()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ.get('LD_LIBRARY_PATH', '')}:{Path('driver').absolute()}")
    monkeypatch.setenv("HOME", os.getcwd())


@pytest.mark.parametrize(
    ("plant", "check", "finding"),
    [
        (remove_payload, "ptxas.used", "payload.ptxas-missing"),
        (ship_without_payload, "ptxas.used", "payload.ptxas-missing"),
        (lose_exec_bit, "ptxas.used", "payload.ptxas-not-executable"),
        (use_cuda_13, "fit.ptxas", "ptxas.too-new"),
        (hide_compiler, "system.compiler", "compiler.missing"),
        (install_second_owner, "install.owner", "install.two-owners"),
        (block_cache, "cache.triton", "cache.unusable"),
        (lose_libcuda_link, "system.libcuda", "libcuda.not-linkable"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_named_explained_and_cured(plant, check, finding, monkeypatch):
    plant(monkeypatch)
    broken = use_triton()
    assert broken.returncode != 0
    Path("error.log").write_text(broken.stderr)
    assert [found["id"] for found in run("explain", "error.log", "--json").json["findings"]] == [finding], broken.stderr

    diagnosed = doctor(expect=1).checks[check]
    assert diagnosed["status"] == "fail"
    paste(diagnosed["hint"], monkeypatch)
    assert use_triton().returncode == 0
    assert not doctor(expect=0).with_status("warn")

"""Faults planted in a real environment: explain knows Triton's own error, doctor names each, and `fix` repairs it."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from ...support import binaries, published
from ...support.cli import COMMAND, run
from ...support.environment import snapshot
from ...support.wheels import PTXAS, Wheel, repack

SITE = Path("env/lib/python3.11/site-packages")
TARGET = ("--python", "env/bin/python", "--gpu", "A100", "--driver", "535", "--json")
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
try:
    CudaUtils().load_binary("kernel", b"", None, None)
except TypeError:
    pass
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    published.triton("3.1.0", folder)
    published.other("setuptools", "setuptools-80.9.0-py3", folder)
    published.other("filelock", "filelock-3.16.1-py3", folder)
    return folder


@pytest.fixture(scope="module")
def installed(wheels, python311, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([python311, "-m", "venv", folder / "env"], check=True)
    pip("install", "--no-index", "--no-compile", *wheels.iterdir(), cwd=folder)
    return folder / "env"


@pytest.fixture(autouse=True)
def environment(in_an_empty_folder, installed, wheels, monkeypatch, tmp_path):
    shutil.copytree(installed, "env", symlinks=True)
    Path("use.py").write_text(USE_TRITON)
    driver = binaries.install_driver(tmp_path / "driver", 80, "535.104.05")
    (driver / "libcuda.so").symlink_to("libcuda.so.1")
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(driver))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton-cache"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))


def pip(*args, cwd=None):
    subprocess.run(["env/bin/python", "-m", "pip", "--quiet", *args], check=True, capture_output=True, cwd=cwd)


def use_triton():
    env = os.environ | {"LD_LIBRARY_PATH": f"{os.environ.get('LD_LIBRARY_PATH', '')}:{Path('driver').absolute()}"}
    return subprocess.run([Path("env/bin/python").absolute(), "-B", "use.py"], env=env, capture_output=True, text=True)


def doctor(expect):
    return run("doctor", *TARGET, expect=expect)


def fix(*flags, expect=0):
    return run("fix", "--yes", *TARGET, *flags, expect=expect)


def paste(hint, monkeypatch):
    """Run it in a shell, and keep the variables as that shell would."""
    show = 'env/bin/python -c \'import json, os; json.dump(dict(os.environ), open("env.json", "w"))\''
    done = subprocess.run(["/bin/bash", "-ec", f"{hint}\n{show}"], capture_output=True, text=True)
    assert done.returncode == 0, hint + done.stdout + done.stderr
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
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")))
    monkeypatch.setenv("HOME", os.getcwd())


def lose_libcuda_link(monkeypatch):
    Path("driver/libcuda.so").unlink()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ.get('LD_LIBRARY_PATH', '')}:{Path('driver').absolute()}")
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")))
    monkeypatch.setenv("HOME", os.getcwd())


def leave_a_backend(monkeypatch):
    (SITE / "triton/backends/intel").mkdir()
    (SITE / "triton/backends/intel/compiler.py").write_text("from triton._C.libtriton import intel\n")


def cache_a_module_of_python_313(monkeypatch):
    # From 3.13, headers no longer send a module to the calls that read a length as Py_ssize_t.
    Path("cc").write_text('#!/bin/sh\nsed -i /PY_SSIZE_T_CLEAN/d "$1"\nexec gcc "$@"')
    Path("cc").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("CC", os.path.abspath("cc"))
        use_triton()


def lose_a_cached_cubin(monkeypatch):
    use_triton()
    next(Path("triton-cache").glob("*/kernel.cubin")).unlink()


def shadow(monkeypatch):
    Path("triton.py").touch()


def fault(plant, check, finding, by_fix):
    return pytest.param(plant, check, finding, by_fix, id=plant.__name__)


@pytest.mark.parametrize(
    ("plant", "check", "finding", "by_fix"),
    [
        fault(remove_payload, "ptxas.used", "payload.ptxas-missing", True),
        fault(ship_without_payload, "ptxas.used", "payload.ptxas-missing", True),
        fault(lose_exec_bit, "ptxas.used", "payload.ptxas-not-executable", True),
        fault(hide_compiler, "system.compiler", "compiler.missing", True),
        fault(install_second_owner, "install.owner", "install.two-owners", True),
        fault(lose_libcuda_link, "system.libcuda", "libcuda.not-linkable", True),
        fault(leave_a_backend, "install.leftovers", "install.leftover", True),
        fault(cache_a_module_of_python_313, "cache.contents", "cache.stale", True),
        fault(lose_a_cached_cubin, "cache.contents", "cache.stale", True),
        fault(use_cuda_13, "fit.ptxas", "ptxas.too-new", False),
        fault(block_cache, "cache.triton", "cache.unusable", False),
        fault(shadow, "install.shadowing", "install.shadowed", False),
    ],
)
def test_explained_named_fixed_undone_and_repaired_by_pasting(plant, check, finding, by_fix, monkeypatch):
    plant(monkeypatch)
    broken = use_triton()
    assert broken.returncode != 0
    Path("error.log").write_text(broken.stderr)
    assert [found["id"] for found in run("explain", "error.log", "--json").json["findings"]] == [finding], broken.stderr
    diagnosed, before = doctor(expect=1).checks[check], snapshot()
    assert diagnosed["status"] == "fail"

    if by_fix:
        assert fix().json["changed"] and use_triton().returncode == 0
        assert not fix().json["changed"]
        fix("--undo")
        assert doctor(expect=1).checks[check] == diagnosed
    else:
        assert fix(expect=1).checks[check] == diagnosed
    assert snapshot() == before

    paste(diagnosed["hint"], monkeypatch)
    assert use_triton().returncode == 0
    assert not doctor(expect=0).with_status("warn")


def test_an_empty_libcuda_is_blamed_and_not_the_cache_that_it_spoils():
    driver = Path("driver/libcuda.so.1")
    sound = driver.read_bytes()
    driver.write_bytes(b"")
    use_triton()
    result = fix(expect=1)
    assert result.with_status("fail") == {"system.libcuda"} and not result.json["changed"]

    # The module that was linked against nothing is now what is wrong.
    driver.write_bytes(sound)
    assert "undefined symbol" in doctor(expect=1).checks["cache.contents"]["message"]
    assert [step["checks"] for step in fix().json["plan"]] == [["cache.contents"]]
    assert use_triton().returncode == 0
    assert doctor(expect=0).checks["cache.contents"]["status"] == "pass"


def test_a_v100_on_an_old_driver_gets_a_triton_that_supports_it():
    old_machine = ("--python", "env", "--gpu", "Tesla V100-SXM2-16GB", "--driver", "470.82.01", "--json")
    run("fix", "--yes", *old_machine, expect=0)
    assert (SITE / "triton-3.1.0+cu118.dist-info").is_dir()
    assert {"fit.gpu", "fit.driver"} <= run("doctor", *old_machine, expect=0).with_status("pass")


def test_kills_at_random_points_lose_nothing(monkeypatch):
    install_second_owner(monkeypatch)
    before, chance = snapshot(), random.Random(13)
    command = [*COMMAND, "fix", "--yes", "--python", "env", "--gpu", "A100", "--driver", "470"]
    for _ in range(int(os.environ.get("TRITONPACK_KILLS", "3"))):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as running:
            # Until then it has only read, and built in the cache.
            assert any(line.startswith("Installing") for line in running.stderr)
            if chance.random() < 0.5:
                time.sleep(chance.uniform(0, 3))
            else:  # The moves themselves take a few milliseconds.
                while running.poll() is None and not list(SITE.glob(".tritonpack_undo/*/old-*/*")):
                    pass
                time.sleep(chance.uniform(0, 0.005))
            running.send_signal(signal.SIGKILL)
        fix("--undo")
        assert snapshot() == before

"""What must work on Linux, Windows and macOS alike. These need no compiler, shell or network."""

import os
import subprocess
import sys
import threading
import time
import venv
import zipfile
from pathlib import Path

import pytest

from tritonpack._repair import journal
from tritonpack._system import folders, process
from tritonpack._triton.platform import Platform

from ..support import binaries
from ..support.cli import run
from ..support.environment import refuse_locks, snapshot
from ..support.wheels import HEADER, LIBDEVICE, PTXAS, PYTHON, Wheel, triton_sources

WINDOWS = os.name == "nt"
TAG = f"cp{PYTHON.replace('.', '')}-cp{PYTHON.replace('.', '')}-win_amd64"
RECIPE = """\
schema = 1
name = "triton-windows"
version = "9.1.0.post1"
system = "windows"
layout = "triton/backends/nvidia"
torch = { "9.0.0" = "~=9.1.0" }
release = [{ path = "%s" }]
cuda = { "12.8" = { gpus = [80, 120] } }
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(tmp_path / "cache"))


def windows_wheel():
    files = triton_sources() | {"triton/_C/libtriton.pyd": binaries.windows_program(library=True)}
    files |= {f"{PTXAS}{name}.exe": binaries.windows_program() for name in ("", "-blackwell")}
    return Wheel(
        "triton-windows", "9.1.0.post1", TAG, files | {LIBDEVICE: binaries.libdevice(), HEADER: binaries.header()}
    )


@pytest.fixture
def recipes(monkeypatch):
    """A locked recipe for Windows, whose base wheel and toolchain are files beside it."""
    folder = Path("recipes").absolute()
    (folder / "windows.toml").write_text(RECIPE % windows_wheel().write(folder).name)
    toolkit = 'schema = 1\n[lines."12.8"]\n'
    with zipfile.ZipFile(folder / "cuda-win-amd64.zip", "w") as archive:
        archive.writestr("bin/ptxas.exe", binaries.windows_program())
        archive.writestr("nvvm/libdevice.10.bc", binaries.libdevice("another"))
        archive.writestr("include/cuda.h", binaries.header())
        archive.writestr("LICENSE", "terms")
    toolkit += "".join(f'{part} = [{{ path = "cuda-win-amd64.zip" }}]\n' for part in ("ptxas", "libdevice", "header"))
    (folder / "cuda.toml").write_text(toolkit)
    monkeypatch.setenv("TRITONPACK_RECIPES", str(folder))
    run("lock", "--os", "windows", "--triton", "9.1.0", expect=0)


def test_a_wheel_for_windows_is_built_verified_rebuilt_and_indexed(recipes):
    flags = (
        "--os",
        "windows",
        "--torch",
        "9.0.0",
        "--cuda",
        "12.8",
        "--check",
        "static",
        "--out",
        "a folder",
        "--json",
    )
    wheel = run("build", *flags, expect=0).wheel
    assert (wheel["file"], wheel["oldest_driver"]) == (f"triton_windows-9.1.0.post1+cu128-{TAG}.whl", "527.41")
    assert run("build", *flags, expect=0).wheel["reused"]
    assert run("verify", wheel["path"], "--json", expect=0).wheel["sha256"] == wheel["sha256"]
    assert run("rebuild", wheel["path"], "--json", expect=0).json["identical"]
    run("index", "a folder", "--out", "site", expect=0)
    assert "for torch 9.0.0" in Path("site/index.html").read_text(encoding="utf-8")
    assert sorted(os.listdir("a folder")) == ["SHA256SUMS", wheel["file"]]
    run("build", "--from", wheel["path"], "--cuda", "12.8", "--dry-run", expect=0)


def test_a_broken_wheel_fails():
    wheel = windows_wheel()
    del wheel.files[f"{PTXAS}.exe"]
    assert run("verify", wheel.write(Path()), "--json", expect=1).with_status("fail") == {"payload.ptxas.present"}


def test_the_system_defaults_to_the_running_one():
    pairs = run("matrix", "--triton", "3.6.0", "--json", expect=0).json["pairs"]
    assert {pair["triton"] for pair in pairs} == {"3.6.0.post26" if WINDOWS else "3.6.0"}


@pytest.mark.parametrize("flag", ["--standalone", "--slim", "--minimal", "--from=source"])
def test_what_windows_cannot_have_is_refused_with_the_reason(flag):
    assert "is for Linux: " in run("build", "--os", "windows", "--cuda", "12.8", flag, expect=2).err


def test_explain_writes_for_the_system():
    Path("log").write_text("triton==3.1.0\r\nTriton only support CUDA 10.0 or higher\r\n", encoding="utf-16")
    fix = run("explain", "log", "--json", expect=0).json["findings"][0]["fix"]
    assert ("$env:TRITON_PTXAS_PATH = $null" in fix, "triton-windows==3.1.0.post17+cu" in fix) == (WINDOWS, WINDOWS)


def test_a_held_folder_is_not_swept_and_one_whose_process_died_is(tmp_path):
    script = "import sys, time, pathlib, tritonpack._system.folders as f\n"
    script += "with f.private_folder(pathlib.Path('work')): print(flush=True); time.sleep(60)"
    with process.started([sys.executable, "-c", script], subprocess.PIPE, subprocess.DEVNULL) as child:
        child.stdout.readline()
        folders.sweep(Path("work"))
        assert len(os.listdir("work")) == 1
    while os.listdir("work"):  # The system takes a moment to release a dead process's lock.
        folders.sweep(Path("work"))


@pytest.mark.skipif(WINDOWS, reason="Windows can always lock a folder")
def test_a_folder_that_could_not_be_locked_is_not_swept_by_a_process_that_can_lock(monkeypatch):
    refuse_locks(monkeypatch)
    sweeper = "import pathlib, tritonpack._system.folders as f; f.sweep(pathlib.Path('work'))"
    with folders.private_folder(Path("work")) as folder:
        subprocess.run([sys.executable, "-c", sweeper], check=True)
        assert os.listdir("work") == [folder.name]
    assert not os.listdir("work")


def test_a_folder_in_use_is_not_swept_by_a_process_with_another_temporary_folder(tmp_path):
    sweeper = "import pathlib, tritonpack._system.folders as f; f.sweep(pathlib.Path('work'))"
    another_user = os.environ | {"TMPDIR": str(tmp_path)}
    with folders.private_folder(Path("work")) as folder:
        subprocess.run([sys.executable, "-c", sweeper], env=another_user, check=True)
        assert folder.is_dir()


def test_another_machines_folder_is_swept_only_once_no_run_could_have_lasted():
    theirs = Path("work/.tritonpack.0123abcd-a1b2c3d4")
    theirs.mkdir(parents=True)
    folders.sweep(Path("work"))
    assert theirs.is_dir()
    os.utime(theirs, (time.time() - 8 * 86400,) * 2)
    folders.sweep(Path("work"))
    assert not theirs.exists()


@pytest.mark.parametrize("name", [".tritonpack.bak", ".tritonpack-settings", ".tritonpack.20260101-old"])
def test_a_users_own_folder_is_never_swept(name):
    Path(name).mkdir()
    os.utime(name, (0, 0))
    folders.write_atomically(Path("report.html"), b"")
    assert Path(name).is_dir()


def test_a_second_holder_waits():
    order = []

    def second():
        with folders.held(Path()):
            order.append("second")

    with folders.held(Path()):
        (thread := threading.Thread(target=second)).start()
        time.sleep(0.2)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_no_grandchild_outlives_its_caller():
    sleeper = "[sys.executable, '-c', 'import time; print(flush=True); time.sleep(600)'], stdout=sys.stdout"
    reading, writing = os.pipe()
    with open(reading, "rb") as output:
        with process.started(
            [sys.executable, "-c", f"import subprocess, sys; subprocess.run({sleeper})"], writing, writing
        ):
            os.close(writing)
            output.readline()
        assert output.read() == b""  # It would wait for as long as any process had the pipe.


def test_a_journal_moves_folders_and_puts_them_back():
    Path("site/triton/a").mkdir(parents=True)
    Path("site/triton/a/b").write_text("old")
    before, log = snapshot("site"), journal.Journal.start(Path("site").absolute())
    log.carry_out([journal.Step(os.path.abspath("site/triton"), str(log.new_folder("old") / "triton"))], ["move"])
    assert not Path("site/triton").exists()
    log.undo()
    assert snapshot("site") == before


@pytest.mark.skipif(Platform.running().system != "windows", reason="these are faults of Windows")
def test_doctor_knows_the_faults_of_windows(monkeypatch):
    venv.create("env")
    wheel, site = windows_wheel(), Path("env/Lib/site-packages")
    wheel.files["triton/windows_utils.py"] = b"def find_cuda(): return os.environ.get('CUDA_PATH'),\nimport os"
    wheel.files["triton/runtime/build.py"] = b"def get_cc(): return os.environ['CC']"
    wheel.files["triton/_C/libtriton.pyd"] = binaries.windows_program(library=True, toolset=44)
    del wheel.files[f"{PTXAS}.exe"]
    with zipfile.ZipFile(wheel.write(Path())) as archive:
        archive.extractall(site)
    runtime = bytearray(Path(sys.base_prefix, "vcruntime140.dll").read_bytes())
    runtime[int.from_bytes(runtime[0x3C:0x40], "little") + 27] = 29
    Path("msvcp140.dll").write_bytes(runtime)
    embedded = "import ctypes, sysconfig\nreal = sysconfig.get_paths\nctypes.CDLL('./msvcp140.dll', winmode=0)\n"
    embedded += "sysconfig.get_paths = lambda *a, **k: dict(real(*a, **k), include='nowhere/include')"
    (site / "sitecustomize.py").write_text(embedded.replace("'./msvcp140.dll'", repr(os.path.abspath("msvcp140.dll"))))
    monkeypatch.setenv("CC", "no-such-compiler.exe")
    monkeypatch.setenv("CUDA_PATH", os.path.abspath("toolkit"))
    checks = run("doctor", "--python", "env", "--json", expect=1).checks
    assert "is version 14.29, too old for a libtriton built with 14.44" in checks["system.vc-runtime"]["message"]
    assert "has no include/ and libs/" in checks["system.python-h"]["message"]
    assert checks["system.compiler"]["hint"] == "$env:CC = $null"
    assert "toolkit\\ptxas.exe (a toolkit's) is missing" in checks["ptxas.used"]["message"]

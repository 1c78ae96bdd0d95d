"""Wheels for Windows, proven under Wine; and tritonpack itself as a program for Windows."""

import shutil
from pathlib import Path

import pytest

from tritonpack._system import folders

from ...support import foreign, published
from ...support.cli import run
from ...support.environment import snapshot
from ...support.wheels import PTXAS, repack
from ...support.workflow import PROJECT

PROOF = {"compile.kernel", "compile.header", "compile.launch"}
COMPILE_FOR_SM_120 = """\
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def kernel(x):
    tl.store(x, tl.load(x) + 1)

source = triton.compiler.ASTSource(kernel, {"x": "*fp32"})
print(triton.compile(source, target=GPUTarget("cuda", 120, 32)).asm["cubin"][:4])
"""


@pytest.fixture(scope="module")
def on_windows(tmp_path_factory):
    return foreign.OnWindows(tmp_path_factory.mktemp("tool") / "env")


def test_a_cu118_and_a_cu130_wheel_pass_the_proof_and_broken_ones_fail():
    python = foreign.python("win-64")
    flags = ("--os", "windows", "--torch", "2.10", "--cuda", "11.8", "13.0", "--interpreter", python, "--json")
    old, new = run("build", *flags, expect=0).json["wheels"]
    for wheel, driver in ((old, "452.39"), (new, "580")):
        assert wheel["file"].startswith("triton_windows-3.6.0.post26+cu") and wheel["emulator"] == "Wine"
        assert {check["id"] for check in wheel["checks"] if check["status"] == "pass"} >= PROOF
        assert wheel["oldest_driver"] == driver and not wheel["estimated"]
    assert run("rebuild", old["path"], "--json", expect=0).json["identical"]
    assert "sm_120" in run("diff", old["path"], new["path"], "--json", expect=1).json["gpus_gained"]

    for name, ptxas in (("none", None), ("linux", published.nvidia_file("13.0", "ptxas"))):
        broken = repack(Path(new["path"]), Path(name), {f"{PTXAS}.exe": ptxas})
        assert "compile.kernel" in run("verify", broken, "--interpreter", python, "--json", expect=1).with_status(
            "fail"
        )


def test_a_users_kernel_is_checked_there_as_the_gpu_would():
    shutil.copy(PROJECT / "tests/support/programs/library.py", ".")
    Path("program.py").write_text("from library import *\nmultiply(5)\nfill[(1,)](X, 16)\n")
    choice = ("--os", "windows", "--torch", "2.10", "--cuda", "13.0", "--python", "3.11")
    wheel = run("build", *choice, "--check", "static", "--json", expect=0).wheel["path"]
    flags = ("--kernels", "program.py", "--require-gpu", "RTX 4090", "--interpreter", foreign.python("win-64"))
    matmul, fill = run("verify", wheel, *flags, "--json", expect=1).wheel["kernels"]
    assert "it fits with num_stages=4" in matmul["errors"]["sm_89"]
    assert fill["gpus"] == ["sm_89"]


def test_the_founding_report_from_its_error_to_a_kernel(on_windows):
    python = foreign.windows_environment(Path("env").absolute(), "triton-windows==3.1.0.post17", "setuptools")
    Path("ptxas.exe").write_bytes(published.nvidia_file("13.4", "ptxas", "windows"))
    Path("use.py").write_text(COMPILE_FOR_SM_120)
    variables = {"TRITON_PTXAS_PATH": f"Z:{Path.cwd()}/ptxas.exe", "TRITON_CACHE_DIR": f"Z:{Path.cwd()}/cache"}
    broken = foreign.wine(python, "-B", "use.py", **variables)
    assert "Triton only support CUDA 10.0 or higher, but got CUDA version: 13.4" in broken.err

    Path("error.log").write_text(broken.err, encoding="utf-16")
    (finding,) = on_windows("explain", "error.log", "--json").json["findings"]
    assert finding["id"] == "ptxas.too-new" and "$env:TRITON_PTXAS_PATH = $null" in finding["fix"]

    target, before = ("--python", python, "--gpu", "sm_120", "--json"), snapshot("env")
    assert on_windows("doctor", *target, expect=1, **variables).with_status("fail") == {"fit.ptxas", "fit.gpu"}
    assert on_windows("fix", "--yes", *target, **variables).json["changed"]
    assert "ELF" in foreign.wine(python, "-B", "use.py", **variables).out
    on_windows("fix", "--undo", *target)
    assert snapshot("env") == before


def test_a_folder_in_use_on_linux_is_not_swept_from_windows(on_windows):
    """They share a cache under WSL, and neither sees the other's locks."""
    sweeper = "import pathlib, tritonpack._system.folders as f; f.sweep(pathlib.Path('work'))"
    with folders.private_folder(Path("work")) as folder:
        assert foreign.wine(on_windows.python, "-c", sweeper).code == 0
        assert folder.is_dir()


def test_the_unit_tests_that_apply_pass_there(on_windows):
    result = foreign.wine(on_windows.python, "-m", "pytest", "-q", "-p", "no:cacheprovider", PROJECT / "tests/portable")
    assert result.code == 0, result.out

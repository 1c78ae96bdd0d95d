"""`--check torch`, `doctor` and `fix` with the real torch.compile. test_examples.py runs the newest torch."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ...support import published
from ...support.cli import run
from ...support.environment import snapshot
from ...support.torches import OLDEST, only_recorded
from ...support.wheels import repack

NVIDIA = "triton/backends/nvidia"
LIBDEVICE = "triton/language/extra/cuda/libdevice.py"
only_oldest = pytest.mark.parametrize("torch", [OLDEST], indirect=True)


@pytest.fixture
def two_programs(monkeypatch):
    """Each of the others takes seconds, and would show nothing more."""
    for module in ("_verify.checks.torch_compile", "_repair.doctor.torch_compile"):
        monkeypatch.setattr(f"tritonpack.{module}.NAMES", ("pointwise", "math"))


def gate(wheel, torch, gpu="A100", expect=1):
    flags = ["--check", "torch", "--interpreter", torch.python, "--require-gpu", gpu, "--json"]
    return run("verify", wheel, *flags, expect=expect)


def sources_in(site):
    """Other tests share the environment, and add bytecode."""
    files = snapshot(site / "triton/runtime", site / "torch/_inductor/kernel/flex/templates")
    return {name: content for name, content in files.items() if "__pycache__" not in name}


def without_rsqrt():
    """A nightly that passes the proof."""
    run("build", "--triton", "3.6.0", "--cuda", "12.8", "--minimal", "--check", "static", expect=0)
    [wheel] = Path("dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        renamed = archive.read(LIBDEVICE).replace(b"def rsqrt(", b"def rsqrt_(")
    return repack(wheel, Path("bad"), {LIBDEVICE: renamed})


@only_oldest
def test_what_upstreams_wheel_cannot_do_either_is_a_warning(torch):
    """Triton 3.3 cannot lower a float16 `tl.dot` for a V100, so the proof fails too."""
    result = gate(published.triton("3.3.1", Path()), torch, "V100")
    check = result.checks["torch.compile"]
    assert check["status"] == "warn" and check["message"].startswith("as with upstream's 3.3.1")
    assert {program["name"] for program in result.wheel["programs"] if program["errors"]} == {
        "matmul",
        "flex_attention",
    }


@only_recorded
def test_a_standalone_minimal_wheel_of_another_name_passes_and_the_environment_is_unchanged(torch):
    """The environment's own `triton` registers an AMD backend, which this wheel lacks."""
    site = next(torch.python.parents[1].glob("lib/*/site-packages"))
    before = sources_in(site)
    Path("triton").mkdir()
    Path("triton/__init__.py").write_text("raise ImportError('this is a checkout in the current folder')")
    wheel = ["--triton", "3.6.0", "--cuda", "12.8", "--standalone", "--minimal", "--name", "pytorch-triton"]
    check = ["--check", "torch", "--interpreter", torch.python, "--require-gpu", "H100"]
    result = run("build", *wheel, *check, "--json", expect=0)
    assert "compiled and launched 9 programs for sm_90" in result.checks["torch.compile"]["message"]
    assert sources_in(site) == before


@only_recorded
def test_a_missing_math_function_fails_where_the_proof_passes(torch, two_programs):
    result = gate(without_rsqrt(), torch)
    assert result.checks["compile.kernel"]["status"] == result.checks["compile.launch"]["status"] == "pass"
    check = result.checks["torch.compile"]
    assert check["status"] == "fail"
    for word in ("in math (kernel triton_poi_", "'rsqrt'", "With upstream's 3.6.0 it does not fail"):
        assert word in check["message"]
    assert [program["name"] for program in result.wheel["programs"] if program["errors"]] == ["math"]


@only_recorded
@pytest.mark.parametrize(
    ("lost", "said"),
    [
        (["bin/ptxas", "lib/libdevice.10.bc", "include/cuda.h"], ": cuda_utils.c:1:10: fatal error: cuda.h: No such"),
        (["bin/ptxas"], "Cannot find ptxas"),
    ],
    ids=["the incident", "ptxas alone"],
)
def test_a_wheel_without_nvidias_files_fails_though_torch_has_a_ptxas(torch, two_programs, lost, said):
    assert next(torch.python.parents[1].glob("lib/*/site-packages/torch/bin/ptxas"))
    wheel = repack(published.triton("3.6.0", Path()), Path("bad"), {f"{NVIDIA}/{name}": None for name in lost})
    check = gate(wheel, torch).checks["torch.compile"]
    assert check["status"] == "fail" and said in check["message"]


@only_oldest
def test_a_ptxas_that_is_too_new_fails(torch, two_programs):
    ptxas = published.nvidia_file("13.0", "ptxas")
    wheel = repack(published.triton("3.3.1", Path()), Path("bad"), {f"{NVIDIA}/bin/ptxas": ptxas})
    check = gate(wheel, torch).checks["torch.compile"]
    assert check["status"] == "fail" and "got CUDA version: 13.0" in check["message"]


@only_oldest
def test_another_release_under_the_right_version_fails(torch, two_programs):
    run("build", "--triton", "3.6.0", "--cuda", "12.8", "--minimal", "--wheel-version", "3.3.1", "--check", "static")
    check = gate("dist", torch).checks["torch.compile"]
    assert check["status"] == "fail" and "cannot import name 'triton_key'" in check["message"]


@only_recorded
def test_doctor_finds_what_only_torch_compile_shows_and_fix_confirms_its_repair(torch, two_programs, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(Path("cache").absolute()))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    python = Path("env/bin/python").absolute()
    torch.install(f"torch=={torch.release}", python=python)
    flags = ["--interpreter", python, "--gpu", "A100", "--driver", "580", "--json"]
    sound = run("doctor", *flags, expect=0).checks["torch.compile"]
    assert sound["status"] == "skip" and "the very Triton release that it pins" in sound["message"]

    torch.install("--no-deps", without_rsqrt(), python=python)
    diagnosis = run("doctor", *flags, expect=1)
    assert diagnosis.with_status("fail") == {"torch.compile"} and diagnosis.json["fixable"] == ["torch.compile"]
    assert "'rsqrt'" in diagnosis.checks["torch.compile"]["message"]
    repaired = run("fix", *flags, "--yes", expect=0).checks["torch.compile"]
    assert repaired["status"] == "pass" and "2 programs compiled and launched" in repaired["message"]

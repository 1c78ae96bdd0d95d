"""`doctor` and `fix` in a generated conda environment. tests/real/repair/test_conda.py uses conda-forge's package."""

import json
import os
import shutil
import venv
from pathlib import Path

import pytest

from tritonpack._system.conda import CondaPrefix

from ....support import binaries, conda
from ....support.cli import run
from ....support.environment import SITE, install, install_torch, snapshot
from ....support.wheels import LIBDEVICE, PYTHON, Wheel


@pytest.fixture(autouse=True)
def environment(index, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    conda.create()
    # This machine's own ptxas and conda must not be found.
    Path("programs").mkdir()
    for name in ("gcc", "as", "ld"):
        Path("programs", name).symlink_to(shutil.which(name))
    Path("programs/conda").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{tmp_path}/programs")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CONDA_EXE", "MAMBA_EXE", "CC", "CPATH"):
        monkeypatch.delenv(name, raising=False)


def doctor(*flags):
    return run("doctor", "--python", "env", "--json", *flags)


def commands(check):
    """The lines of a hint that pasting it would run."""
    lines = check["hint"].replace(f"{Path.cwd()}/", "").splitlines()
    return [line for line in lines if not line.startswith("#")]


def conda_install(specs):
    return f"conda install --yes --prefix env --channel conda-forge {specs}"


def test_the_untouched_package_passes_with_the_environments_ptxas_and_header():
    result = doctor("--gpu", "A100", "--driver", "535")
    assert result.code == 0 and not result.with_status("warn")
    assert {"install.files", "fit.ptxas", "fit.gpu", "fit.driver"} <= result.with_status("pass")
    assert result.checks["ptxas.used"]["message"] == f"CUDA 12.8, from PATH: {conda.OWN_PTXAS.absolute()}"
    assert str(conda.OWN_HEADER) in result.checks["payload.header"]["message"]
    assert "estimate" in result.checks["fit.gpu"]["message"]


def test_what_is_damaged_goes_back_to_the_package_that_owns_it_and_fix_changes_nothing():
    cached = Path("pkgs/triton-9.1.0-h0_0", (SITE / LIBDEVICE).relative_to("env"))
    cached.parent.mkdir(parents=True)
    cached.hardlink_to(SITE / LIBDEVICE)
    (SITE / LIBDEVICE).write_bytes(b"")
    conda.OWN_PTXAS.unlink()
    conda.OWN_HEADER.unlink()
    next(Path("env/conda-meta").glob("cuda-cudart-dev*")).unlink()
    before = snapshot()
    result = run("fix", "--yes", "--python", "env", "--json", expect=1)
    assert snapshot() == before and not result.json["plan"]
    again = ["rm -r pkgs/triton-9.1.0-h0_0", conda_install("--force-reinstall triton=9.1.0")]
    assert {check: commands(result.checks[check]) for check in result.with_status("fail")} == {
        "install.files": again,
        "payload.libdevice": again,
        "ptxas.used": [conda_install("--force-reinstall cuda-nvcc-tools=12.8")],
        "payload.header": [conda_install("cuda-cudart-dev")],
    }


def test_a_ptxas_that_does_not_suit_gets_another_cuda_version():
    conda.OWN_PTXAS.write_bytes(binaries.ptxas("13.0"))
    result = doctor("--gpu", "A100", "--driver", "535")
    assert commands(result.checks["fit.ptxas"]) == [conda_install("triton=9.1.0 'cuda-version>=12.1,<13.0'")]
    assert result.json["fixable"] == []


@pytest.mark.slow
def test_for_a_driver_that_needs_cuda_11_conda_has_to_let_go_before_a_wheel_comes():
    result = run("fix", "--dry-run", "--python", "env", "--gpu", "A100", "--driver", "470", "--json", expect=1)
    removal, build, *_ = commands(result.checks["fit.driver"])
    assert removal == "conda remove --yes --prefix env --force triton"
    assert "triton-9.1.0.toml --cuda 11.8" in build and not result.json["plan"]


@pytest.mark.slow
def test_an_environment_that_is_not_active_is_checked_by_the_ptxas_on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.abspath("programs"))
    activate = ['export PATH=env/bin"${PATH:+:$PATH}"']
    result = doctor("--gpu", "A100")
    assert result.with_status("fail") == {"ptxas.used"} and "fit.gpu" in result.with_status("pass")
    assert commands(result.checks["ptxas.used"]) == activate
    Path("programs/ptxas").write_bytes(binaries.ptxas("13.0"))
    Path("programs/ptxas").chmod(0o755)
    result = doctor()
    assert result.with_status("warn") == {"ptxas.used"} and result.with_status("fail") == {"fit.ptxas"}
    assert commands(result.checks["fit.ptxas"]) == activate


@pytest.mark.slow
def test_blackwell_needs_a_second_assembler_and_a_header_may_come_from_the_compiler(monkeypatch):
    conda.OWN_HEADER.rename("programs/cuda.h")
    monkeypatch.setenv("CPATH", os.path.abspath("programs"))
    result = doctor("--gpu", "sm_120")
    assert result.with_status("fail") == {"ptxas-blackwell.used"}
    assert commands(result.checks["ptxas-blackwell.used"]) == ["ln -sf ptxas env/bin/ptxas-blackwell"]
    assert result.checks["payload.header"]["message"].endswith("programs/cuda.h")


@pytest.mark.slow
def test_a_wheel_that_pip_has_put_over_condas_package_is_checked_as_a_wheel():
    shutil.rmtree(SITE / "triton-9.1.0.dist-info")
    install(Wheel())
    result = doctor("--gpu", "A100", "--driver", "470")
    assert "match RECORD" in result.checks["install.files"]["message"]
    assert result.json["fixable"] == ["fit.driver"]


@pytest.mark.slow
def test_a_package_that_pip_has_removed_is_still_condas_and_pixi_gets_its_own_commands():
    project = {"manifest_path": "/my project/pixi.toml", "environment_name": "gpu"}
    Path("env/conda-meta/pixi").write_text(json.dumps(project))
    for folder in SITE.glob("triton*"):
        shutil.rmtree(folder)
    result = doctor()
    assert commands(result.checks["install.files"]) == [
        "pixi reinstall --manifest-path '/my project/pixi.toml' --environment gpu triton"
    ]
    assert result.json["fixable"] == []


@pytest.mark.slow
def test_a_triton_that_hides_condas_is_not_replaced_over_condas():
    (SITE / "first.pth").write_text(f"import sys; sys.path.insert(0, {os.path.abspath('other')!r})\n")
    shutil.unpack_archive(Wheel().write(Path("wheels")), "other", "zip")
    Path("other", LIBDEVICE).unlink()
    result = doctor()
    assert "hides the Triton that conda installed" in result.checks["install.files"]["hint"]
    assert "install.files" not in result.json["fixable"] and "install.shadowing" in result.with_status("warn")


@pytest.mark.skipif(PYTHON not in ("3.11", "3.12"), reason="the advice depends on which Tritons this Python has")
@pytest.mark.slow
def test_condas_torch_is_replaced_by_conda():
    install_torch(None, version="2.11.0", cuda="13.0", architectures="sm_75 sm_80")
    conda.record("pytorch", "2.11.0", conda.files_of("torch"))
    result = doctor("--gpu", "V100", "--driver", "580")
    assert commands(result.checks["torch.gpu"])[0] == conda_install("'pytorch=2.11.0=cuda*' 'cuda-version>=12,<13'")
    assert not any("pip" in line for check in result.checks.values() for line in commands(check))


@pytest.mark.slow
def test_mamba_removes_before_it_installs_and_a_read_only_environment_is_its_owners_to_fix(monkeypatch):
    Path("programs/conda").rename("programs/mamba")
    (SITE / LIBDEVICE).unlink()
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "conda-meta" and access(path, mode))
    check = doctor().checks["install.files"]
    assert "is not yours to write to" in check["hint"]
    assert commands(check) == [
        "mamba remove --yes --prefix env --force triton",
        "mamba install --yes --prefix env --channel conda-forge triton=9.1.0",
    ]


@pytest.mark.slow
def test_a_package_that_condas_triton_imports_comes_from_conda():
    with (SITE / "triton/__init__.py").open("a") as triton:
        triton.write("import filelock\n")
    conda.record("triton", "9.1.0", conda.files_of("triton"))
    result = doctor()
    assert conda_install("filelock") in commands(result.checks["install.import"]) and not result.json["fixable"]


@pytest.mark.parametrize(
    ("logged", "installed", "tool"),
    [
        ("/opt/conda/bin/mamba", "mamba", "mamba"),
        ("micromamba", "micromamba", "micromamba"),
        ("/opt/mamba tools/lib/python3.12/site-packages/conda/__main__.py", "mamba", "conda"),
        ("/opt/conda/bin/mamba", "nothing", "conda"),
    ],
)
def test_the_tool_is_the_one_that_last_changed_the_environment_if_it_is_here(logged, installed, tool):
    with Path("env/conda-meta/history").open("a") as history:
        history.write(f"# cmd: {logged} install -p /opt/micromamba numpy\n")
    Path("programs", installed).touch(0o755)
    assert CondaPrefix(Path("env")).tool == tool


def test_a_damaged_record_is_passed_over():
    Path("env/conda-meta/a-1-0.json").write_text('{"files": ["bin/ptxas"')
    Path("env/conda-meta/b-1-0.json").write_text('{"files": "bin/ptxas"}')
    assert CondaPrefix(Path("env")).owner_of(conda.OWN_PTXAS).name == "cuda-nvcc-tools"

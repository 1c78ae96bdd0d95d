"""`doctor` and `--cuda auto`, with a fake Triton and driver. tests/real/repair/test_remedies.py uses real ones."""

import json
import os
import subprocess
import venv
from pathlib import Path

import pytest

from ....support import binaries
from ....support.cli import run
from ....support.environment import SITE, install, install_torch
from ....support.wheels import HEADER, LIBDEVICE, PTXAS, Wheel


@pytest.fixture(autouse=True)
def environment(index, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    install(Wheel())
    monkeypatch.setenv("HOME", str(tmp_path))


def doctor(*flags):
    return run("doctor", "--python", "env", "--json", *flags)


def test_a_healthy_environment_is_left_untouched_and_no_gpu_is_a_skip(no_gpu, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    before = sorted(Path().rglob("*"))
    result = doctor()
    assert result.code == 0 and not result.with_status("warn")
    assert result.checks["gpu.launch"]["status"] == "skip"
    assert sorted(Path().rglob("*")) == before


def test_with_a_gpu_it_launches_and_fixes_libcuda(gpu, monkeypatch, tmp_path):
    gpu()
    result = doctor()
    assert {"gpu.launch", "fit.gpu", "fit.driver"} <= result.with_status("pass")
    assert result.with_status("fail") == {"system.libcuda"}
    fix = result.checks["system.libcuda"]["hint"] + '\nprintf %s "$TRITON_LIBCUDA_PATH"'
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", subprocess.check_output(["bash", "-ec", fix], text=True))
    assert doctor().code == 0
    (SITE / PTXAS).unlink()
    assert "gpu.launch" in doctor().with_status("fail")


def test_everything_is_reported_even_when_the_import_crashes():
    (SITE / "triton/compiler.py").write_text("import os; os.abort()")
    (SITE / LIBDEVICE).write_bytes(b"")
    (SITE / HEADER).write_bytes(binaries.header("11.8"))
    assert doctor().with_status("fail") == {"install.import", "install.files", "payload.libdevice", "payload.header"}


def test_another_machine_gets_the_exact_build_command():
    result = doctor("--gpu", "sm_80", "--driver", "470")
    assert result.with_status("fail") == {"fit.driver"}
    assert (
        f"tritonpack build --recipe {Path.cwd()}/recipes/triton-9.1.0.toml --cuda 11.8"
        in result.checks["fit.driver"]["hint"]
    )
    assert "uv pip install --python" in result.checks["fit.driver"]["hint"]
    assert "must be 525 or newer" in doctor("--gpu", "sm_90", "--driver", "470").checks["fit.driver"]["hint"]
    assert doctor("--gpu", "sm_121").with_status("fail") == {"fit.gpu"}


def test_a_remedy_does_not_bring_back_a_wheel_that_the_driver_cannot_load():
    install(Wheel("pytorch-triton"))
    assert "triton==9.1.0" in doctor("--gpu", "sm_80", "--driver", "535").checks["install.owner"]["hint"]
    assert "--cuda 11.8" in doctor("--gpu", "sm_80", "--driver", "470").checks["install.owner"]["hint"]


def test_ignored_variables(monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", "/no/such/ptxas")
    assert doctor().checks["ptxas.variables"]["hint"] == "unset TRITON_PTXAS_PATH"
    monkeypatch.setenv("TRITON_PTXAS_PATH", str((SITE / PTXAS).absolute()))
    assert "second assembler" in doctor("--gpu", "sm_120").checks["ptxas.variables"]["message"]


def test_the_second_assembler():
    (SITE / f"{PTXAS}-blackwell").chmod(0o644)
    assert doctor().with_status("fail") == {"ptxas-blackwell.used"}


def test_torchs_pin_and_torchs_own_ptxas():
    install_torch("9.0.7", ptxas=binaries.ptxas("13.0"))
    result = doctor()
    assert result.with_status("fail") == {"install.torch", "ptxas.inductor"}
    assert "triton==9.0.7" in result.checks["install.torch"]["hint"]
    assert result.checks["ptxas.inductor"]["hint"].startswith("export TRITON_PTXAS_PATH=")


def test_torch_hiding_a_broken_wheel_is_pointed_out():
    install_torch("9.1.0", ptxas=binaries.ptxas())
    (SITE / PTXAS).unlink()
    assert "hides the problem" in doctor().checks["ptxas.inductor"]["message"]


def test_a_ptxas_that_this_torch_does_not_look_at_is_no_problem():
    install_torch("9.1.0", ptxas=binaries.ptxas("13.0"), folders_up=1)
    assert doctor().checks["ptxas.inductor"]["message"] == "torch.compile uses the same ptxas as Triton"


def test_missing_headers_and_inductors_cache(monkeypatch):
    (SITE / "sitecustomize.py").write_text("import sysconfig\nsysconfig.get_paths = lambda *_: {'include': '/nowhere'}")
    monkeypatch.setenv("PYTHONPATH", str(SITE.absolute()))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.devnull)
    assert doctor().with_status("fail") == {"system.python-h", "cache.inductor"}


def test_a_plugin_for_another_triton_is_quoted_and_no_reinstall_is_offered_for_it():
    said = "LLVM ERROR: Failed to load plugin from path: /p.so. Error: Wrong TRITON version on plugin"
    (SITE / "triton/compiler.py").write_text(f"import os; os.write(2, b'{said}'); os.abort()")
    result = doctor()
    check = result.checks["install.import"]
    assert said in check["message"] and "unset TRITON_PLUGIN_PATHS" in check["hint"]
    assert "install.import" not in result.json["fixable"]


@pytest.mark.parametrize(
    ("lost", "recompiles", "status"),
    [
        ([], False, "pass"),
        (["k.cubin"], False, "fail"),
        (["k.cubin"], True, "warn"),
        (["k.cubin", "k.json"], False, "pass"),
    ],
)
def test_a_cache_entry_that_has_lost_its_cubin(lost, recompiles, status, monkeypatch):
    entry = Path("cache", "A" * 52).absolute()
    entry.mkdir(parents=True)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(entry.parent))
    paths = {name: str(entry / name) for name in ("k.json", "k.cubin")}
    (entry / "__grp__k.json").write_text(json.dumps({"child_paths": paths}))
    for name in paths.keys() - set(lost):
        (entry / name).write_text("{}")
    if recompiles:
        (SITE / "triton/runtime").mkdir(exist_ok=True)
        (SITE / "triton/runtime/cache.py").write_text("def get_group(p):\n    if not os.path.exists(p): return")
    assert doctor().checks["cache.contents"]["status"] == status


def test_the_malicious_torchtriton_is_named_and_never_imported():
    (SITE / "triton/runtime").mkdir()
    (SITE / "triton/runtime/triton").write_text("a fake")
    result = doctor()
    assert "torchtriton" in result.checks["install.owner"]["message"]
    assert result.checks["install.import"]["status"] == "skip"


def test_no_triton_and_no_python():
    venv.create("empty", symlinks=True)
    assert "Triton is not installed" in run("doctor", "--python", "empty/bin/python", expect=1).out
    assert "no Python at nowhere" in run("doctor", "--python", "nowhere", expect=2).err
    assert "not a working Python" in run("doctor", "--python", "true", expect=2).err


@pytest.mark.parametrize(("capability", "driver", "line"), [(80, "470.82.01", "11.8"), (90, "550.54.15", "12.8")])
def test_cuda_auto_makes_doctors_choice(capability, driver, line, gpu):
    gpu(capability, driver)
    (SITE / PTXAS).unlink()
    (SITE / "triton-9.1.0.dist-info/RECORD").write_text("triton/__init__.py,,\n")
    assert f"--cuda {line} " in doctor().checks["ptxas.used"]["hint"]
    assert (
        run("build", "--triton", "9.1.0", "--cuda", "auto", "--dry-run", "--json", expect=0).json["plans"][0]["cuda"]
        == line
    )


def test_cuda_auto_without_a_gpu(no_gpu):
    assert "--gpu sm_80 --driver 470" in run("build", "--cuda", "auto", expect=5).err
    assert "must be 525" in run("build", "--cuda", "auto", "--gpu", "H100", "--driver", "470", expect=2).err

"""What doctor sees beyond Triton: the active environment, torch's build, the driver's libcuda, caches and names."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tritonpack._explain.remedies import actions as a
from tritonpack._explain.remedies.shells import SHELLS, Terminal

from ....support.cli import run, spawn
from ....support.environment import SITE, install, install_torch
from ....support.wheels import PYTHON, Wheel

pytestmark = pytest.mark.slow

CUDA_13 = {"cuda": "13.0", "architectures": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"}


@pytest.fixture(autouse=True)
def environment(index, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    install(Wheel())
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)


def doctor(*flags):
    return run("doctor", "--python", "env", "--json", *flags)


def test_programs_that_were_asked_for_and_cannot_run_are_a_problem():
    assert "has no torch" in doctor("--check", "torch").checks["torch.compile"]["message"]
    install_torch("9.1.0")
    assert doctor().code == 0
    asked = doctor("--check", "torch")
    assert asked.code == 1 and "needs Linux, and a CUDA build" in asked.checks["torch.compile"]["message"]


def test_it_takes_the_active_environment_in_the_order_that_uv_does(monkeypatch):
    def chosen():
        return Path(run("doctor", "--json").json["python"]).parent.parent.name

    for name in ("conda", ".venv"):
        venv.create(name, symlinks=True)
    monkeypatch.setenv("CONDA_PREFIX", os.path.abspath("conda"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert chosen() == ".venv"
    with monkeypatch.context() as patch:
        Path("own/triton").mkdir(parents=True)
        patch.syspath_prepend("own")
        assert run("doctor", "--json").json["python"] == sys.executable
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "work")
    assert chosen() == "conda"
    monkeypatch.setenv("VIRTUAL_ENV", os.path.abspath("env"))
    assert chosen() == "env" and "since VIRTUAL_ENV names it" in run("doctor").out


@pytest.mark.parametrize(
    ("torch", "gpu", "driver", "check", "advice"),
    [
        ({"version": "2.7.1+cpu", "cuda": None}, "A100", "535", "torch.cuda", "--force-reinstall torch==2.7.1"),
        ({"version": "2.11.0", **CUDA_13}, "V100", "580", "torch.gpu", "cu126 --reinstall-package torch torch==2.11.0"),
        (
            {"version": "2.11.0", **CUDA_13},
            "A100",
            "535",
            "torch.driver",
            "cu129 --reinstall-package torch torch==2.11",
        ),
        (
            {"version": "2.11.0", **CUDA_13},
            "V100",
            "470",
            "torch.driver",
            "cu118 --reinstall-package torch torch==2.5.1",
        ),
        ({"version": "2.11.0", "cuda": "13.0"}, "V100", "580", "torch.gpu", "cu126"),
        ({"version": "2.7.1", "cuda": None, "hip": "6.3"}, "A100", "535", "torch.cuda", "torch==2.7.1"),
        ({"version": "2.7.1", "cuda": "12.6"}, "P100", "535", "torch.inductor", "export TORCHDYNAMO_DISABLE=1"),
    ],
)
def test_a_torch_that_cannot_use_the_machine_gets_the_one_that_can(torch, gpu, driver, check, advice):
    if PYTHON not in ("3.11", "3.12"):
        pytest.skip("the advice depends on which Tritons there are for this Python")
    install_torch("9.1.0", **torch)
    found = doctor("--gpu", gpu, "--driver", driver).checks[check]
    assert found["status"] == "fail"
    assert any(advice in line for line in found["hint"].splitlines() if not line.startswith("#")), found["hint"]


def test_a_torch_that_suits_passes_and_one_that_does_not_import_fails():
    install_torch("9.1.0", **CUDA_13)
    result = doctor("--gpu", "NVIDIA L40S", "--driver", "580")
    assert {"torch.import", "torch.cuda", "torch.gpu", "torch.driver", "torch.inductor"} <= result.with_status("pass")
    (SITE / "torch/__init__.py").write_text("raise ImportError('libcudnn.so.9 is gone')")
    assert doctor().with_status("fail") == {"torch.import"}


def test_torch_compile_is_run_on_a_gpu(gpu, monkeypatch):
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(driver := gpu(80, "580.1")))
    (driver / "libcuda.so").symlink_to("libcuda.so.1")
    install_torch("9.1.0", **CUDA_13)
    with (SITE / "torch/__init__.py").open("a") as torch:
        torch.write("from types import SimpleNamespace as S\nfloat16 = float32 = None\n")
        torch.write("cuda = S(get_device_capability=lambda: (8, 0), current_stream=lambda: S(cuda_stream=0))\n")
    assert "randn" in doctor().checks["torch.compile"]["message"]
    assert doctor().with_status("fail") == {"torch.compile"}


def test_a_torch_with_no_pin_in_its_metadata_is_held_to_the_recipes():
    install_torch(None, version="2.7.1", cuda="12.6")
    assert "is for Triton 3.3.1" in doctor().checks["install.torch"]["message"]


@pytest.mark.parametrize(
    ("nvml", "cuda", "counts_as", "fits"),
    [("470.82.01", 12040, "525", True), ("", 11040, "450.80.02", False), ("535.1", 11040, "450.80.02", False)],
    ids=["cuda-compat", "no NVML", "a stale libcuda"],
)
def test_the_driver_is_checked_by_its_libcuda(nvml, cuda, counts_as, fits, gpu):
    gpu(80, nvml, cuda)
    result = doctor()
    assert (result.json["driver"], result.checks["fit.driver"]["status"] == "pass") == (counts_as, fits)
    assert "its libcuda is CUDA" in result.json["driver_note"]


def test_of_several_drivers_the_oldest_counts():
    for drivers in (["--driver", "470", "--driver", "535"], ["--driver", "535,470"]):
        assert doctor("--gpu", "A100", *drivers).with_status("fail") == {"fit.driver"}


def test_shadowing_by_a_file_in_the_working_folder_or_on_pythonpath(monkeypatch):
    Path("triton.py").touch()
    assert doctor().with_status("fail") == {"install.shadowing"}
    Path("lib").mkdir()
    Path("triton.py").rename("lib/triton.py")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("lib"))
    assert doctor().with_status("fail") == {"install.shadowing"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take another uid")
def test_a_uid_with_no_passwd_entry_and_no_home(monkeypatch):
    install_torch("9.1.0")
    # Only the name is taken away, since another uid could not read this Python.
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text("import os\nos.getuid = lambda: 54321\n")
    env = {name: value for name, value in os.environ.items() if name not in ("HOME", "USER", "LOGNAME", "USERNAME")}
    del env["TRITONPACK_CACHE_DIR"]
    result = spawn("doctor", "--python", "env", "--json", env=env | {"PYTHONPATH": os.path.abspath("hook")}, expect=1)
    assert result.with_status("fail") == {"system.user", "cache.triton"}
    assert result.checks["system.user"]["hint"] == "export USER=uid54321"


def test_an_empty_file_in_inductors_cache_is_stale(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.path.abspath("inductor"))
    Path("inductor/triton/0", "A" * 52).mkdir(parents=True)
    Path("inductor/triton/0", "A" * 52, "add.json").write_text("{}")
    assert doctor().checks["cache.contents"]["status"] == "pass"
    Path("inductor/triton/0", "A" * 52, "add.json").write_text("")
    assert doctor().with_status("warn") == {"cache.contents"}


ODD = "a b'c\"d$e`f!g\\h;i\u2019j"
SHOW = (sys.executable, "-c", "import os, sys; print(ascii([sys.argv[1], *map(os.environ.get, 'ABC')]))", ODD)


@pytest.mark.parametrize(
    ("shell", "program"), [("sh", "bash"), ("fish", "fish"), ("csh", "tcsh"), ("powershell", "pwsh")]
)
def test_each_real_shell_takes_its_commands(shell, program, monkeypatch):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    monkeypatch.setenv("B", "set")
    monkeypatch.setenv("C", "/last")
    steps = (a.Note("one\nfalse"), a.SetVariable("A", ODD), a.UnsetVariable("B"), a.AddToPath("C", "/x y"), a.Run(SHOW))
    script = Path("script.ps1")
    script.write_text(Terminal(SHELLS[shell]).write(steps, (a.Run(("echo", "x\necho y")),)) + "\n", encoding="utf-8")
    done = subprocess.run([program, f"./{script}"], capture_output=True, text=True)
    assert done.stdout.strip() == ascii([ODD, ODD, None, f"/x y{';' if shell == 'powershell' else ':'}/last"]), done


def test_the_users_shell_is_the_default(monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", "/no/such/ptxas")
    monkeypatch.setenv("SHELL", "/usr/bin/tcsh")
    assert doctor().checks["ptxas.variables"]["hint"] == "unsetenv TRITON_PTXAS_PATH"
    assert doctor("--shell", "fish").checks["ptxas.variables"]["hint"] == "set -e TRITON_PTXAS_PATH"

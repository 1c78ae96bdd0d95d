"""Which torch and GPUs `--check torch` chooses, and its verdict. tests/real runs the programs themselves."""

import subprocess
from pathlib import Path

import pytest

from tritonpack._guest.torch_check import NAMES
from tritonpack._verify.proof.torch_programs import Failure, TorchPrograms

from ...support.cli import run
from ...support.server import static_site
from ...support.sites import SITE, publish
from ...support.wheels import ARCH, TAG, Wheel

_TORCH = """
from types import SimpleNamespace
__version__ = {version!r}
version = SimpleNamespace(cuda={cuda!r})
_C = SimpleNamespace(_cuda_getArchFlags=lambda: "sm_50 sm_75 sm_80 sm_90")
"""


class Rehearsals:
    """Takes the place of the rehearsals. `faults` has the cause of each program that fails, for each Triton."""

    def __init__(self):
        self.faults = {"of the wheel": {}, "9.1.0": {}}
        self.runs = []
        self.uses_own_ptxas = True

    def failures(self, programs, names, gpu):
        self.runs.append((programs.triton.version, str(gpu), programs.python))
        if self.uses_own_ptxas:
            subprocess.run([programs.env["TRITON_PTXAS_PATH"], f"--gpu-name={gpu}"], capture_output=True)
        faults = self.faults[programs.triton.version]
        failing = [name for name in names if name in faults]
        return [
            Failure(name, gpu, faults[name], "triton_poi_0", "the.log", faults[name] != "killed") for name in failing
        ]


@pytest.fixture
def rehearsals(index, monkeypatch):
    fake = Rehearsals()
    monkeypatch.setattr(TorchPrograms, "failures", lambda *args: fake.failures(*args))
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("links").absolute()))
    monkeypatch.delenv("UV_CACHE_DIR", raising=False)
    for name in ("setuptools", "filelock"):
        Wheel(name, "1.0", files={f"{name}.py": b""}).write(Path("links"))
    Wheel().write(Path("dist"))
    return fake


def torch_wheel(version="9.0.0+cu128", pin="triton==9.1.0", cuda="12.8", needs="filelock", **options):
    files = {"torch/__init__.py": _TORCH.format(version=version, cuda=cuda).encode()}
    wheel = Wheel("torch", version, files=files, **options)
    wheel.metadata += f"Requires-Dist: {needs}\nRequires-Dist: {pin}\n"
    return wheel.write(Path("torches"))


def gate(*flags, wheels="dist", expect=None):
    return run("verify", wheels, "--check", "torch", "--select", "torch", *flags, "--json", expect=expect)


def test_a_torch_is_installed_once_with_its_dependencies_but_not_its_triton(rehearsals):
    wheel = torch_wheel()
    with static_site(wheel.parent) as url:
        torch = f"{url}/{wheel.name}"
        first = gate("--torch", torch, expect=0)
        assert "Installing torch 9.0.0+cu128" in first.err and "Installing" not in gate("--torch", torch).err
    assert first.checks["torch.compile"]["message"].endswith("9 programs for sm_80, sm_90")
    [python] = {python for _, _, python in rehearsals.runs}
    installed = {path.name for path in Path(python).parents[1].glob("lib/*/site-packages/*")}
    assert {"torch", "filelock.py"} <= installed and "triton" not in installed
    assert Path(python).is_relative_to(Path("cache").absolute())
    run("cache", "prune", "--all", expect=0)
    assert not Path(python).exists()


def test_a_torch_that_has_changed_at_its_url_is_installed_anew(rehearsals):
    wheel = torch_wheel()
    with static_site(wheel.parent) as url:
        gate("--torch", f"{url}/{wheel.name}", expect=0)
        torch_wheel(cuda=None)
        assert "is not a CUDA build" in gate("--torch", f"{url}/{wheel.name}", expect=1).out


@pytest.mark.slow
def test_a_version_gets_that_very_torch_from_todays_sources(rehearsals, monkeypatch):
    def offer(version, cuda):
        torch_wheel(version, cuda=cuda).rename(Path("links", f"torch-{version}-{TAG}.whl"))

    offer("9.0.0+cu128", "12.8")
    assert "Cannot install torch 9.0.0.dev1+cu128" in gate("--torch", "9.0.0.dev1+cu128", expect=3).err
    offer("9.0.0+cu126", "12.8")
    assert "gave torch 9.0.0+cu126 for" in gate("--torch", "9.0.0+cu126", expect=3).err

    gate("--torch", "9.0.0", expect=0)
    monkeypatch.setenv("UV_FIND_LINKS", str(Path("links").absolute()))
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert "Cannot install torch 9.0.0" in gate("--torch", "9.0.0", expect=3).err


def test_a_wheel_for_the_stable_abi_is_run_under_the_python_of_its_torch(rehearsals):
    Wheel(tag=f"cp39-abi3-manylinux_2_28_{ARCH}").write(Path("stable"))
    torches = [torch_wheel(tag=f"cp399-cp399-linux_{ARCH}"), torch_wheel("9.5.0+cu128", "triton==9.5.0")]
    assert "no Python 3.99" in gate("--torch", *torches, wheels="stable", expect=1).checks["torch.compile"]["message"]


def test_an_install_that_fails_is_not_taken_for_whole(rehearsals):
    torch = torch_wheel(needs="nvidia-cublas")
    assert "Cannot install torch 9.0.0+cu128" in gate("--torch", torch, expect=3).err
    Wheel("nvidia-cublas", "1.0", files={"cublas.py": b""}).write(Path("links"))
    gate("--torch", torch, expect=0)


def test_a_wheel_is_run_with_the_torch_that_pins_it_and_has_its_cuda(rehearsals):
    Wheel(version="9.1.0+cu128").write(Path("labelled"))
    torches = [torch_wheel("9.0.0+cu126"), torch_wheel(), torch_wheel("9.5.0+cu128", "triton==9.5.0")]
    result = gate("--torch", *torches, wheels="labelled")
    assert {program["torch"] for program in result.wheel["programs"]} == {"9.0.0+cu128"}
    result = gate("--torch", torch_wheel(), torch_wheel("9.0.1+cu126"), wheels="labelled")
    assert {program["torch"] for program in result.wheel["programs"]} == {"9.0.0+cu128", "9.0.1+cu126"}


def test_a_site_keeps_wheels_for_other_torches(rehearsals):
    publish("9.1.0")
    publish("9.2.0")
    wheels = gate("--torch", torch_wheel(pin="triton==9.2.0"), wheels=SITE).json["wheels"]
    assert {wheel["version"]: bool(wheel["programs"]) for wheel in wheels} == {"9.1.0": False, "9.2.0": True}


def test_required_gpus_are_run_and_one_that_torch_lacks_is_not_the_wheels_fault(rehearsals):
    check = gate("--torch", torch_wheel(), "--require-gpu", "A10G", "B200").checks["torch.compile"]
    assert [gpu for _, gpu, _ in rehearsals.runs] == ["sm_86"]
    assert check["status"] == "warn" and "cannot compile for sm_100 with any Triton" in check["message"]


@pytest.mark.parametrize(
    ("ours", "upstreams", "status", "said"),
    [
        (
            {"math": "no rsqrt"},
            {},
            "fail",
            "in math (kernel triton_poi_0): no rsqrt. With upstream's 9.1.0 it does not",
        ),
        ({"scan": "needs 70 bytes"}, {"scan": "needs 72 bytes"}, "warn", "as with upstream's 9.1.0"),
        ({"scan": "no rsqrt"}, {"scan": "needs 72 bytes"}, "fail", "does not fail that way"),
        ({"scan": "too large", "math": "no rsqrt"}, {"scan": "too large"}, "fail", "on sm_80, in math (kernel"),
        (dict.fromkeys(NAMES[1:], "killed"), dict.fromkeys(NAMES[1:], "killed"), "fail", "and not in the wheel"),
        (dict.fromkeys(NAMES, "no gcc"), dict.fromkeys(NAMES, "no gcc"), "fail", "and not in the wheel"),
    ],
)
@pytest.mark.slow
def test_a_failure_is_compared_with_upstreams_wheel(rehearsals, ours, upstreams, status, said):
    rehearsals.faults = {"of the wheel": ours, "9.1.0": upstreams}
    result = gate("--torch", torch_wheel(), "--require-gpu", "A100", expect=int(status == "fail"))
    check = result.checks["torch.compile"]
    assert check["status"] == status and said in f"{check['message']} {check['hint']}"
    assert {program["name"] for program in result.wheel["programs"] if program["errors"]} == set(ours)


def test_no_release_excuses_the_triton_of_a_nightly_torch(rehearsals):
    rehearsals.faults = {"of the wheel": {"math": "no rsqrt"}, "9.1.0": {"math": "no rsqrt"}}
    check = gate("--torch", torch_wheel(pin="triton==9.1.0+git1a2b3c4d"), expect=1).checks["torch.compile"]
    assert "not compared with upstream's" in check["hint"] and "the.log" in check["hint"]


def test_kernels_that_another_ptxas_assembled_prove_nothing(rehearsals):
    rehearsals.uses_own_ptxas = False
    assert "another ptxas" in gate("--torch", torch_wheel(), expect=1).checks["torch.compile"]["message"]


@pytest.mark.parametrize(
    ("torch", "flags", "said"),
    [
        ({"cuda": None}, [], "is not a CUDA build"),
        ({"tag": f"cp37-cp37m-linux_{ARCH}"}, [], "there is no torch"),
        ({}, ["--require-gpu", "P100"], "can compile for none of sm_60"),
    ],
)
def test_the_check_fails_where_it_cannot_be_run(rehearsals, torch, flags, said):
    check = gate("--torch", torch_wheel(**torch), *flags, expect=1).checks["torch.compile"]
    assert check["status"] == "fail" and said in check["message"] and not rehearsals.runs


def test_a_wheel_for_another_machine_fails_and_an_old_torch_is_refused(rehearsals):
    Wheel(tag="cp311-cp311-manylinux_2_28_s390x").write(Path("foreign"))
    assert gate(wheels="foreign", expect=1).checks["torch.compile"]["status"] == "fail"
    assert "needs torch 2.7 or later" in gate("--torch", torch_wheel("2.6.0"), expect=2).err


def test_the_other_levels_do_not_run_torch(rehearsals):
    check = run("verify", "dist", "--check", "full", "--json").checks["torch.compile"]
    assert (check["status"], check["message"]) == ("skip", "needs --check torch") and not rehearsals.runs

"""Wheels that this machine cannot run by itself. tests/real runs them under Wine and QEMU."""

from pathlib import Path

import pytest

from tritonpack._build import maker
from tritonpack._catalog.catalog import Catalog
from tritonpack._triton.code import TritonCode, read_source
from tritonpack._triton.platform import Platform

from ...portable.test_any_system import windows_wheel
from ...support import binaries
from ...support.cli import run
from ...support.wheels import ARCH, Wheel

pytestmark = pytest.mark.skipif(ARCH != "x86_64", reason="the emulators are for x86_64 machines")


def test_with_no_interpreter_the_hint_says_how_to_get_one():
    wheel = windows_wheel().write(Path())
    shown = run("verify", wheel, "--check", "full", expect=0).out
    assert "skip compile.kernel" in shown and "--platform win-64" in shown and "--interpreter" in shown
    assert "did not run for 1 of 1 wheel" in shown and "Kernels were called" not in shown
    assert "apt install wine" in run("verify", wheel, "--check", "full", "--require-proof", expect=1).out


@pytest.mark.parametrize(
    ("program", "needs"), [(binaries.windows_program, "wine"), (lambda: binaries.for_aarch64(binaries.ptxas()), "qemu")]
)
def test_a_missing_emulator_is_named(program, needs, monkeypatch):
    Path("python.exe").write_bytes(program())
    monkeypatch.setenv("PATH", "")
    assert f"apt install {needs}" in run("build", "--cuda", "12.8", "--interpreter", "python.exe", expect=5).err
    run("build", "--cuda", "12.8", "--interpreter", "python.exe", "--dry-run", expect=5)


def test_a_native_interpreter_cannot_prove_a_wheel_for_windows():
    assert "is for linux" in run("verify", windows_wheel().write(Path()), "--interpreter", "python3", expect=1).out


def test_code_is_read_as_windows_runs_it():
    choice = b'\ndef get_ptxas(arch):\n  if os.name == "nt":\n    n = "ptxas"\n  else:\n'
    choice += b'    n = "ptxas-blackwell" if arch >= 100 else "ptxas"\n'
    knobs = b'binary += sysconfig.get_config_var("EXE")\n        self.binary = binary'
    files = {
        path: read_source(path, text) for path, text in (("backends/nvidia/compiler.py", choice), ("knobs.py", knobs))
    }
    linux, windows = (TritonCode("triton", {f"_C/libtriton{suffix}"}, files) for suffix in (".so", ".pyd"))
    assert (linux.needs.second_ptxas_from, linux.ptxas_variable("ptxas")) == (100, "TRITON_PTXAS_PATH")
    assert (windows.needs.second_ptxas_from, windows.ptxas_variable("ptxas")) == (None, "TRITON_PTXAS.EXE_PATH")


def test_each_windows_series_and_the_newest_two_for_aarch64_are_measured(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    pairs = run("matrix", "--os", "windows", "--json", expect=0).json["pairs"]
    assert {pair["triton"][:3] for pair in pairs} == {f"3.{minor}" for minor in range(1, 9)}
    assert not any(pair["estimated"] for pair in pairs)
    catalog, arm = Catalog(), Platform.linux("aarch64")
    compatibilities = [catalog.release_compatibility(entry, arm) for entry in catalog.recommended[-3:]]
    assert [each.as_published().measured for each in compatibilities] == [False, True, True]


def test_a_feature_that_was_not_measured_is_left_to_the_proof():
    machine = ("--gpu", "H100", "--driver", "580", "--require-feature", "fp8")
    result = run("build", "--triton", "3.9.0", "--arch", "aarch64", *machine, "--dry-run", "--json", expect=0)
    assert [plan["cuda"] for plan in result.json["plans"]] == ["13.4"]
    assert "were not measured" in result.json["plans"][0]["notes"][0]


def test_an_emulated_proof_is_still_reported_once_the_wheel_is_assembled_again(monkeypatch):
    verify_wheel = maker.verify_wheel
    levels = []

    def verify_as_if_emulated(path, criteria, filename):
        verified = verify_wheel(path, criteria, filename)
        levels.append(criteria.level)
        if criteria.level == "full":
            verified.report.emulator = "QEMU"
        return verified

    monkeypatch.setattr(maker, "verify_wheel", verify_as_if_emulated)
    fork = Wheel("fork").write(Path("fork"))
    built = run("build", "--cuda", "12.8", "--from", fork, "--json", expect=0).wheel
    assert (levels, built["emulator"]) == (["full", "static"], "QEMU")

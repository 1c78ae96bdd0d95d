"""An estimate is marked as one wherever it is shown, and is never what refuses a build."""

import re
import venv
from pathlib import Path

import pytest

from ...support import world
from ...support.cli import run
from ...support.wheels import ROOT, Wheel
from ..repair.doctor.test_doctor import install

HERE, RECIPE = Path(), Path("recipes/triton-9.1.0.toml")
STATIC = ("--check", "static")


@pytest.mark.parametrize(("version", "estimated"), [("9.1.0+cu128", False), ("9.1.7+cu128", True)])
def test_every_report_of_a_wheel(version, estimated):
    wheel, other = Wheel(version=version).write(Path("set")), Wheel(cuda_version="12.1").write(HERE)
    shown = run("verify", wheel, "--html", "page.html", "--summary", "summary.md", expect=0).out
    run("index", "set", "--out", "site", expect=0)
    marks = [
        "sm_120 (an estimate)" in shown,
        "sm_120 (an estimate)" in Path("summary.md").read_text(),
        "525?" in Path("page.html").read_text(),
        "By an estimate, it supports sm_80" in Path("site/index.html").read_text(),
        "(estimate)" in Path("site/index.html").read_text(),
        "sm_120 (an estimate)" in run("diff", other, wheel, expect=1).out,
        run("verify", wheel, "--json").wheel["estimated"],
    ]
    assert marks == [estimated] * len(marks)


def test_a_build_is_an_estimate_until_its_proof():
    flags = ("build", "--cuda", "12.8", "--from", Wheel(version="9.1.7").write(HERE))
    assert "sm_120 (an estimate)" in run(*flags, "--dry-run", expect=0).out
    assert "unlike upstream's 9.1.0 (an estimate)" in run(*flags, *STATIC, expect=0).out
    assert "estimate" not in run(*flags, expect=0).out


def test_a_renamed_wheel_of_the_published_base_wheel_is_still_the_one_measured():
    assert not run("build", "--cuda", "12.8", "--name", "other", *STATIC, "--json", expect=0).wheel["estimated"]


def test_borrowed_measurements_are_an_estimate():
    RECIPE.write_text(world.RECIPE.partition("[upstream]")[0] + 'measured_as = "3.6.0"')
    assert "(an estimate)" in run("matrix", "--triton", "9.1.0", "--cuda", "12.8", expect=0).out
    assert "estimate" not in run("matrix", "--triton", "3.6.0", expect=0).out


@pytest.mark.parametrize(("version", "status"), [("9.1.0", "pass"), ("9.1.7", "warn"), ("9.1.0.dev1", "warn")])
def test_doctor(version, status, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    venv.create("env", symlinks=True)
    install(Wheel(version=version))
    shown = run("doctor", "--python", "env", "--gpu", "RTX5090", expect=0).out
    assert re.search(rf"{status} +fit.gpu", shown)
    assert ("No problem found" in shown, "by estimate" in shown) == (status == "pass", status == "warn")


def test_a_fork_whose_code_accepts_a_newer_cuda_is_built_and_proven():
    RECIPE.write_text(RECIPE.read_text().replace("[upstream]", '[upstream]\nptx_rule = "0123456789ab"'))
    flags = ("build", "--cuda", "13.0", "--json", "--from")
    result = run(*flags, Wheel().write(HERE), expect=0)
    assert {"compile.kernel", "payload.manifest", "fit.ptxas"} <= result.with_status("pass")
    assert result.wheel["gpus"] == ["sm_80", "sm_89", "sm_90", "sm_120"]
    closed = Wheel().edit(f"{ROOT}/compiler.py", " or major == 13", "").write(Path("closed"))
    assert "refuses any ptxas newer than CUDA 12" in run(*flags, closed, expect=2).err


def test_a_forks_proof_outranks_what_was_measured_of_the_release():
    flags = ("build", "--cuda", "13.0", "--json", "--from", Wheel("fork").write(HERE))
    assert "an estimate, from Triton 9.1.0" in run(*flags, *STATIC, expect=1).checks["fit.ptxas"]["message"]
    assert run(*flags, expect=0).wheel["gpus"] == ["sm_80", "sm_89", "sm_90", "sm_120"]
    assert "too new" in run("build", "--cuda", "13.0", "--from", Wheel().write(HERE), expect=2).err

"""`fix` writes only where its plan says, and claims a fix only when it has seen one."""

import errno
import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tritonpack._errors import BadWheelError
from tritonpack._repair import journal
from tritonpack._repair.doctor.inspector import Inspector
from tritonpack._repair.doctor.results import CheckResult, skipped
from tritonpack._repair.fix import command as render
from tritonpack._repair.fix import repair
from tritonpack._repair.fix.plan import FixReport, PlannedStep
from tritonpack._report.results import Check

from ....support.cli import run
from ....support.environment import SITE, snapshot, uv_pip
from ....support.wheels import LIBDEVICE, PTXAS, PYTHON, Wheel

USER_SITE = Path("home/.local/lib", f"python{PYTHON}", "site-packages")


@pytest.fixture
def environment(environment_to_fix, monkeypatch, tmp_path):
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("PYTHONNOUSERSITE", "PYTHONUSERBASE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def with_user_site(environment):
    """As in conda's environments, the user site comes before the environment's own."""
    Path("env/pyvenv.cfg").unlink()
    standard = Path(os.__file__).parent
    for path in standard.iterdir():
        if path.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (SITE.parent / path.name).symlink_to(path)
    Path("env/include").rename("unused")
    Path("env/include").symlink_to(Path(sys.base_prefix, "include"))
    Path("env/bin/python").unlink()
    shutil.copy(os.path.realpath(sys.executable), "env/bin/python")


def read_only(monkeypatch):
    """Root can write anywhere, so the answer is planted."""
    access = os.access

    def denying(path, mode):
        return access(path, mode) and not (mode & os.W_OK and Path(path).is_relative_to(Path("env").absolute()))

    monkeypatch.setattr(os, "access", denying)


def fix(*flags, expect=0):
    return run("fix", "--python", "env/bin/python", "--yes", "--json", *flags, expect=expect)


def move_triton(folder):
    folder.mkdir(parents=True)
    for path in SITE.glob("triton*"):
        path.rename(folder / path.name)


def test_a_read_only_environment_is_refused_and_the_user_site_takes_a_flag(with_user_site, monkeypatch):
    (SITE / LIBDEVICE).unlink()
    read_only(monkeypatch)
    before = snapshot("env", "home")
    said = fix(expect=2).err
    assert "not yours to write to" in said and "--user" in said and "python -m venv" in said
    assert snapshot("env", "home") == before

    result = fix("--user")
    step = result.json["plan"][0]["description"]
    assert str(USER_SITE) in step and "hides" in step and "in place of" not in step
    assert "warning: --user" in result.err
    assert (USER_SITE / LIBDEVICE).exists() and snapshot("env").items() <= before.items()
    assert fix("--undo").json["changed"] and not list(USER_SITE.iterdir())


@pytest.mark.slow
def test_a_read_only_environment_can_be_checked_and_planned_for(environment, monkeypatch):
    read_only(monkeypatch)
    assert not fix().json["changed"]
    (SITE / LIBDEVICE).unlink()
    report = fix("--dry-run").json
    assert [step["action"] for step in report["plan"]] == ["install"]
    assert "not yours to write to" in report["notes"][0] and "--user" not in report["notes"][0]
    assert "would have no effect" in fix("--user", expect=2).err


@pytest.mark.slow
def test_a_triton_in_the_user_site_is_fixed_only_with_the_flag(with_user_site):
    (SITE / PTXAS).chmod(0o644)
    move_triton(USER_SITE)
    before = snapshot("env", "home")
    assert "fix --user" in fix(expect=1).checks["ptxas.used"]["hint"]
    assert snapshot("env", "home") == before
    assert [step["action"] for step in fix("--user").json["plan"]] == ["chmod"]


@pytest.mark.parametrize("fault", ["a lost file", pytest.param("no exec bit", marks=pytest.mark.slow)])
def test_a_triton_on_pythonpath_gets_no_copy_that_would_never_be_imported(fault, environment, monkeypatch):
    if fault == "a lost file":
        (SITE / LIBDEVICE).unlink()
    else:
        (SITE / PTXAS).chmod(0o644)
    move_triton(Path("outer"))
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("outer"))
    before = snapshot("env", "outer")
    said = run("fix", "--python", "env", "--yes", expect=1).out
    assert "PYTHONPATH" in said and "Done" not in said
    assert snapshot("env", "outer") == before


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no exec bit", "leftover"])
def test_another_environments_triton_is_hidden_and_never_fixed_in_place(fault, environment):
    if fault == "leftover":
        (SITE / "triton/backends/intel").mkdir()
        (SITE / "triton/backends/intel/compiler.py").touch()
    else:
        (SITE / PTXAS).chmod(0o644)
    move_triton(Path("base"))
    (SITE / "base.pth").write_text(os.path.abspath("base"))
    before = snapshot("base")
    for step in fix().json["plan"]:
        assert step["action"] == "install" and "hides" in step["description"]
    assert snapshot("base") == before
    assert fault == "leftover" or os.access(SITE / PTXAS, os.X_OK)


@pytest.mark.slow
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_shared_with_other_environments_keeps_its_mode(link, environment):
    shared = (SITE / PTXAS).rename("shared").absolute()
    shared.chmod(0o644)
    link(shared, SITE / PTXAS)
    before = snapshot()
    fix()
    assert os.access(SITE / PTXAS, os.X_OK) and not os.access(shared, os.X_OK)
    fix("--undo")
    assert snapshot() == before and shared.samefile(SITE / PTXAS)


@pytest.mark.slow
def test_the_plan_names_a_cache(environment, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", os.path.abspath("kernels"))
    Path("kernels", "0" * 64).mkdir(parents=True)
    Path("kernels", "0" * 64, "add.cubin").touch()
    report = fix().json
    assert f"in the cache {os.path.abspath('kernels')}" in report["plan"][0]["description"]
    assert report["not_cured"] == []


@pytest.mark.slow
def test_a_plan_is_void_once_something_is_installed_while_it_waits(environment, monkeypatch):
    def install_and_agree(*_):
        uv_pip("install", "--no-index", Wheel(version="9.1.1").write(Path("wheels")))
        return True

    (SITE / LIBDEVICE).unlink()
    monkeypatch.setattr("tritonpack._report.console.Console.ask", install_and_agree)
    assert "after the plan was made" in run("fix", "--python", "env", expect=2).err
    assert [path.name for path in SITE.glob("triton-*")] == ["triton-9.1.1.dist-info"]


@pytest.mark.slow
def test_a_check_that_is_skipped_afterwards_fails_the_run(environment, monkeypatch):
    examine = Inspector.examine

    def skipping(self, env, effort):
        found = examine(self, env, effort)
        not_run = skipped("ptxas.used", "it could not be run")
        return [not_run if (one.id, one.status) == ("ptxas.used", "pass") else one for one in found]

    (SITE / PTXAS).chmod(0o644)
    monkeypatch.setattr(Inspector, "examine", skipping)
    said = run("fix", "--python", "env", "--yes", expect=1).out
    assert "Not known to be fixed" in said and "Done" not in said


@pytest.mark.parametrize(
    ("check_id", "before", "after", "is_fixed"),
    [
        ("fit.gpu", "fail", {"fit.gpu": "pass"}, True),
        ("fit.gpu", "fail", {"fit.gpu": "warn"}, True),
        ("fit.gpu", "fail", {"fit.gpu": "skip"}, False),
        ("fit.gpu", "fail", {"fit.gpu": "fail"}, False),
        ("fit.gpu", "fail", {}, False),
        ("install.leftovers", "warn", {"install.leftovers": "warn"}, False),
        ("ptxas-blackwell.used", "fail", {"ptxas.used": "pass"}, True),
        ("ptxas-blackwell.used", "fail", {"ptxas.used": "skip"}, False),
        ("cache.contents", "fail", {"cache.contents": "skip"}, True),
        ("cache.contents", "fail", {"cache.contents": "skip", "system.libcuda": "fail"}, False),
    ],
)
def test_what_counts_as_fixed(check_id, before, after, is_fixed):
    found = [CheckResult(name, status, "") for name, status in after.items()]
    failed, warned = ([check_id], []) if before == "fail" else ([], [check_id])
    assert repair.unfixed_checks(failed, warned, found) == ([] if is_fixed else [check_id])


def test_what_worked_and_can_no_longer_be_tried_is_harm():
    with pytest.raises(BadWheelError, match="passed before"):
        repair.require_no_harm([CheckResult("gpu.launch", "pass", "")], [CheckResult("gpu.launch", "skip", "")])


def test_a_step_whose_check_still_fails_is_not_listed_as_done():
    plan = [PlannedStep("chmod", "the first", ["ptxas.used"]), PlannedStep("install", "the second", ["fit.gpu"])]
    checks = [Check("ptxas.used", "pass", ""), Check("fit.gpu", "fail", "")]
    report = FixReport(ok=False, python="python", changed=True, plan=plan, checks=checks, not_cured=["fit.gpu"])
    done, _, rest = "\n".join(render.fixed(report, dry_run=False)).partition("without fixing fit.gpu")
    assert "the first" in done and "the second" not in done and "the second" in rest


@pytest.mark.slow
def test_a_freeze_after_a_build_can_be_installed(environment):
    fix("--gpu", "A100", "--driver", "470")
    origin = json.loads((SITE / "triton-9.1.0+cu118.dist-info/direct_url.json").read_text())
    uv_pip("install", "--no-index", "--no-deps", "triton==9.1.0")  # torch's pin is still met.
    pip = [sys.executable, "-m", "pip", "--python"]
    by_pip = subprocess.run([*pip, "env/bin/python", "freeze"], check=True, capture_output=True, text=True).stdout
    for name, frozen in (("by-pip", by_pip), ("by-uv", uv_pip("freeze"))):
        (line,) = (line for line in frozen.splitlines() if line.startswith("triton"))
        assert origin["url"].partition("/fixes/")[0] in line
        venv.create(name, symlinks=True)
        subprocess.run([*pip, f"{name}/bin/python", "install", "-q", "--no-index", "--no-deps", line], check=True)
        uv_pip("install", "--no-index", "--no-deps", "--reinstall", line, python=f"{name}/bin/python")
        assert list(Path(name).glob("lib/*/site-packages/triton-9.1.0+cu118.dist-info"))


@pytest.mark.slow
def test_a_wheel_from_the_index_is_frozen_by_its_version(environment):
    (SITE / LIBDEVICE).unlink()
    fix()
    assert "triton==9.1.0\n" in uv_pip("freeze")


def test_on_a_full_disk_undo_says_to_run_undo_again(environment, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    log = journal.Journal.start(SITE.absolute())
    log.carry_out([journal.Step(str(SITE.absolute() / PTXAS), modes=(0o644, 0o755))], ["chmod"])
    log.finish()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "`fix --undo` again" in fix("--undo", expect=2).err
    assert fix("--undo").json["undone"] == ["chmod"]

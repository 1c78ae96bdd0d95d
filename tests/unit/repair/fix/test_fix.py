"""`fix`, with a fake Triton in an environment that has no pip. tests/real/repair/test_remedies.py uses real ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._explain.remedies import actions
from tritonpack._explain.remedies.shells import SHELLS, Terminal

from ....support.cli import run, spawn
from ....support.environment import SITE, install, install_torch, snapshot
from ....support.fixing import OLD_DRIVER, fix, installed, leftover
from ....support.wheels import LIBDEVICE, LIBTRITON, PTXAS, Wheel

pytestmark = pytest.mark.usefixtures("environment_to_fix")


def second_owner():
    fork = Wheel("pytorch-triton", "9.2.0")
    fork.files |= {
        "triton/extra.py": b"",
        "fork_tools/a.py": b"",
        "pytorch_triton-9.2.0.data/scripts/tool": b"#!/bin/sh",
    }
    install(fork)


def inductors_graphs():
    install_torch("9.1.0")
    Path("inductor/fxgraph/ab").mkdir(parents=True)


FAULTS = {
    "no ptxas": (lambda: (SITE / PTXAS).unlink(), (), ["install"]),
    "no exec bit": (lambda: (SITE / PTXAS).chmod(0o644), (), ["chmod"]),
    "no triton folder": (lambda: shutil.rmtree(SITE / "triton"), (), ["install"]),
    "no Triton for torch": (
        lambda: [*map(shutil.rmtree, SITE.glob("triton*")), install_torch("9.1.0")],
        (),
        ["install"],
    ),
    "two owners": (second_owner, (), ["install"]),
    "leftover": (leftover, (), ["set-aside"]),
    "old driver": (inductors_graphs, OLD_DRIVER, ["build", "set-aside"]),
    "all at once": (lambda: [second_owner(), leftover(), (SITE / PTXAS).chmod(0o644)], OLD_DRIVER, None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fix_repairs_it_a_second_does_nothing_and_undo_restores_every_byte(fault):
    plant, machine, actions = FAULTS[fault]
    plant()
    before = snapshot("env", "inductor")
    planned = fix("--dry-run", *machine).json
    assert planned["plan"] and not planned["changed"] and snapshot("env", "inductor") == before

    report = fix(*machine).json
    assert report["changed"] and report["plan"] == planned["plan"]
    assert actions in (None, [step["action"] for step in report["plan"]])
    assert installed() == ["triton-9.1.0+cu118" if machine else "triton-9.1.0"]
    assert not [*SITE.glob("fork_tools"), *Path("env/bin").glob("tool"), *SITE.glob("triton/backends/intel")]
    assert not run("doctor", "--python", "env", "--json", *machine, expect=0).with_status("warn")

    after = snapshot("env", "inductor")
    assert not fix(*machine).json["changed"] and snapshot("env", "inductor") == after
    assert fix("--undo").json["undone"] == [step["description"] for step in report["plan"]]
    assert snapshot("env", "inductor") == before


def test_a_healthy_environment_is_not_touched(index):
    before = snapshot()
    said = run("fix", "--python", "env", expect=0).out
    assert "Nothing to fix" in said and "No kernel was launched" in said
    assert "no `fix` to undo" in run("fix", "--python", "env", "--undo", expect=0).out
    assert snapshot() == before


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("no\n", 1), ("", 2)])
def test_it_shows_its_plan_and_asks(answer, code):
    (SITE / PTXAS).chmod(0o644)
    result = spawn("fix", "--python", "env", input=answer, expect=code)
    assert "executable\nGo ahead?" in result.err
    assert os.access(SITE / PTXAS, os.X_OK) == (code == 0)


@pytest.mark.slow
def test_what_it_installs_is_what_uv_can_list_and_remove():
    fix(*OLD_DRIVER)
    uv = [sys.executable, "-m", "uv", "pip", "uninstall", "--python", "env/bin/python", "triton"]
    assert "triton==9.1.0+cu118" in subprocess.run(uv, capture_output=True, text=True).stderr
    assert not (SITE / "triton").exists()
    assert "would mix two installs" in fix("--undo", expect=2).err


@pytest.mark.slow
def test_a_missing_package_comes_from_the_index():
    for path in SITE.glob("setuptools*"):
        shutil.rmtree(path)
    for version, tag in (("2.0", "py3-none-any"), ("3.0", "py2-none-any")):
        Wheel("setuptools", version, tag, {"setuptools.py": b""}).write(Path("mirror/setuptools"))
    run("build", "--cuda", "11.8", "--check", "static", expect=0)
    fix(*OLD_DRIVER, "--index-url", os.path.abspath("mirror"))
    assert (SITE / "setuptools-2.0.dist-info").is_dir()


@pytest.mark.slow
def test_a_nightly_keeps_its_own_code_and_torchs_pin():
    for path in SITE.glob("triton*"):
        shutil.rmtree(path)
    nightly = Wheel("pytorch-triton", "9.1.0+git0123abc")
    nightly.files = {name: data for name, data in nightly.files.items() if name not in (PTXAS, LIBDEVICE)}
    nightly.files["triton/only_in_the_nightly.py"] = b""
    install(nightly)
    install_torch("9.1.0+git0123abc", name="pytorch-triton")
    assert "from its installed files" in fix().json["plan"][0]["description"]
    assert installed() == ["pytorch_triton-9.1.0+git0123abc"]
    assert (SITE / PTXAS).exists() and (SITE / "triton/only_in_the_nightly.py").exists()

    (SITE / LIBTRITON).unlink()
    before, result = snapshot(), fix(expect=1)
    assert "pytorch-triton==9.1.0+git0123abc" in result.checks["install.files"]["hint"] and snapshot() == before


@pytest.mark.slow
def test_a_plug_in_and_a_chosen_cuda_version_survive():
    fix(*OLD_DRIVER)
    install(Wheel("plug-in", "1.0", "py3-none-any", {"triton/backends/other/compiler.py": b"kept"}))
    (SITE / LIBDEVICE).unlink()
    fix()
    assert installed() == ["triton-9.1.0+cu118"] and (SITE / "triton/backends/other/compiler.py").read_text() == "kept"


def test_torch_is_never_replaced_and_nothing_is_changed_until_it_has_been():
    install_torch("9.1.0", version="2.7.1+cpu", cuda=None)
    (SITE / PTXAS).unlink()
    before, result = snapshot(), run("fix", "--python", "env", "--yes", "--gpu", "A100", expect=1)
    assert "so make it yourself" in result.out and "torch==2.7.1" in result.out and snapshot() == before


def test_what_only_the_user_can_do_is_named_and_the_rest_is_done(monkeypatch):
    Path("triton.py").write_text("mine")
    (SITE / PTXAS).chmod(0o644)
    result = fix(expect=1)
    assert result.json["changed"] and result.with_status("fail") == {"install.shadowing"}
    assert Path("triton.py").read_text() == "mine"


def test_the_malicious_torchtriton_is_left_as_evidence():
    (SITE / "triton/runtime").mkdir()
    (SITE / "triton/runtime/triton").touch()
    (SITE / PTXAS).unlink()
    assert not fix(expect=1).json["changed"]


def test_an_externally_managed_python_is_refused(monkeypatch):
    Path("system").mkdir()
    Path("system/EXTERNALLY-MANAGED").touch()
    hook = "import sys, sysconfig\nsys.base_prefix = sys.prefix\npaths = sysconfig.get_paths()\n"
    Path("system/sitecustomize.py").write_text(
        f"{hook}sysconfig.get_paths = lambda *_: {{**paths, 'stdlib': 'system'}}"
    )
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("system"))
    assert "python -m venv" in fix(expect=2).err


def test_a_triton_outside_the_environment_is_hidden_and_not_touched():
    (SITE / PTXAS).unlink()
    Path("outer").mkdir()
    for path in SITE.glob("triton*"):
        path.rename(Path("outer", path.name))
    (SITE / "outer.pth").write_text(os.path.abspath("outer"))
    before = snapshot("outer")
    fix()
    assert (SITE / PTXAS).exists() and snapshot("outer") == before


def test_nothing_is_removed_before_the_new_wheel_is_proven(monkeypatch):
    (SITE / LIBDEVICE).unlink()
    before = snapshot()
    assert "is not in the cache" in fix("--offline", expect=3).err
    Path("cc").write_text('#!/bin/sh\ncase "$*" in *driver.c*) echo "x.c: error: no" >&2; exit 1;; esac\nexec gcc "$@"')
    Path("cc").chmod(0o755)
    monkeypatch.setenv("CC", os.path.abspath("cc"))
    assert "failed compile.header" in fix(expect=1).err
    assert snapshot() == before


def test_a_change_that_breaks_what_worked_is_taken_back():
    (SITE / "triton/mine.py").touch()
    install_torch("9.1.0")
    (SITE / "torch/__init__.py").write_text("import triton.mine")
    before = snapshot()
    assert "torch.import passed before" in fix(*OLD_DRIVER, expect=1).err
    assert snapshot() == before


def test_a_dry_run_fails_for_what_its_plan_does_not_fix():
    install_torch("9.1.0")
    (SITE / "torch/__init__.py").write_text("raise OSError('libcudnn.so.9: cannot open shared object file')")
    (SITE / PTXAS).chmod(0o644)
    assert "torch.import" in fix("--dry-run", expect=1).with_status("fail")


def test_other_folders_beside_a_cache_are_left_alone(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", os.path.abspath("scratch"))
    for name in ("run1", "0" * 64):
        Path("scratch", name).mkdir(parents=True)
        Path("scratch", name, "metrics.json").touch()
    fix()
    assert sorted(os.listdir("scratch")) == [f"{'0' * 64}.set-aside-1", "run1"]


def test_a_machine_can_be_named_as_build_takes_it():
    assert fix("--dry-run", "--machine", "A100:470").json == fix("--dry-run", *OLD_DRIVER).json
    assert "like V100:470" in fix("--machine", "A100", expect=2).out


def test_what_follows_a_step_of_the_users_is_left_to_a_second_fix():
    way = (actions.Pip("uninstall", ("other",)), actions.InstallPublished(name="triton", version="9.1.0"))
    by_hand, by_fix = (Terminal(SHELLS["sh"], flags=OLD_DRIVER, fixing=fixing).write(way) for fixing in (False, True))
    assert by_hand.endswith("triton==9.1.0")
    assert by_fix.splitlines() == [by_hand.splitlines()[0], "tritonpack fix --gpu A100 --driver 470"]


@pytest.mark.slow
def test_a_slim_wheel_stays_slim():
    shutil.rmtree(SITE / "triton")
    shutil.rmtree(SITE / "triton-9.1.0.dist-info")
    built = run("build", "--cuda", "11.8", "--slim", "--check", "static", "--json", expect=0).wheel["path"]
    subprocess.run([sys.executable, "-m", "installer", "--prefix", "env", built], check=True)
    libtriton = (SITE / LIBTRITON).read_bytes()
    (SITE / PTXAS).unlink()
    assert "--slim" in run("doctor", "--python", "env", expect=1).out
    assert "slim as before" in fix().json["plan"][0]["description"]
    assert (SITE / LIBTRITON).read_bytes() == libtriton and (SITE / PTXAS).exists()

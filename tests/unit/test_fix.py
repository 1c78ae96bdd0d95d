"""`fix`, with a stand-in Triton in an environment that has no pip. tests/real/test_cures.py uses real ones."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tritonpack._repair import journal
from tritonpack._repair.cures import actions
from tritonpack._repair.cures.shells import SHELLS, Terminal

from ..support import binaries, world
from ..support.cli import run, spawn
from ..support.environment import SITE, install, install_torch, outside_journals, snapshot
from ..support.wheels import CORE, LIBDEVICE, PTXAS, Wheel

OLD_DRIVER = ("--gpu", "A100", "--driver", "470")


@pytest.fixture(autouse=True)
def environment(index, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    install(world.published_triton())
    install(Wheel("setuptools", "1.0", "py3-none-any", {"setuptools/__init__.py": b""}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))


def fix(*flags, expect=0):
    return run("fix", "--python", "env", "--yes", "--json", *flags, expect=expect)


def installed():
    return sorted(path.name.removesuffix(".dist-info") for path in SITE.glob("*triton*.dist-info"))


def second_owner():
    fork = Wheel("pytorch-triton", "9.2.0")
    fork.files |= {
        "triton/extra.py": b"",
        "fork_tools/a.py": b"",
        "pytorch_triton-9.2.0.data/scripts/tool": b"#!/bin/sh",
    }
    install(fork)


def leftover():
    (SITE / "triton/backends/intel").mkdir()
    (SITE / "triton/backends/intel/compiler.py").touch()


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
def test_one_fix_cures_it_a_second_does_nothing_and_undo_restores_every_byte(fault):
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

    (SITE / CORE).unlink()
    before, result = snapshot(), fix(expect=1)
    assert "pytorch-triton==9.1.0+git0123abc" in result.checks["install.files"]["hint"] and snapshot() == before


@pytest.mark.slow
def test_a_plug_in_and_a_chosen_line_survive():
    fix(*OLD_DRIVER)
    install(Wheel("plug-in", "1.0", "py3-none-any", {"triton/backends/other/compiler.py": b"kept"}))
    (SITE / LIBDEVICE).unlink()
    fix()
    assert installed() == ["triton-9.1.0+cu118"] and (SITE / "triton/backends/other/compiler.py").read_text() == "kept"


def test_torch_is_never_replaced_and_nothing_is_changed_until_it_has_been():
    install_torch("9.1.0", version="2.7.1+cpu", cuda=None)
    (SITE / PTXAS).unlink()
    before, result = snapshot(), run("fix", "--python", "env", "--yes", "--gpu", "A100", expect=1)
    assert "Only you can fix" in result.out and "torch==2.7.1" in result.out and snapshot() == before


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


def test_undo_keeps_what_was_changed_since():
    before = snapshot()
    fix(*OLD_DRIVER)
    (SITE / "triton/mine.py").write_text("mine")
    assert "is kept in" in fix("--undo").json["notes"][0]
    assert outside_journals() == before and [path.read_text() for path in SITE.rglob("mine.py")] == ["mine"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames_folders", [True, False], ids=["one file system", "an image's layer"])
@pytest.mark.parametrize("during", ["change", "undo"])
def test_a_journal_that_stops_at_any_point_is_undone_by_the_next(during, renames_folders, monkeypatch):
    for name in ("site/triton/a/b", "site/triton/c", "site/info/RECORD"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    site, before, replace, left = Path("site").absolute(), snapshot("site"), os.replace, [-1]

    def failing_replace(source, target):
        if not renames_folders and (os.path.isdir(source) or Path(source).name == "c"):
            raise OSError(errno.EXDEV, "another device")
        left[0] -= 1
        if left[0] == 0:
            raise Killed
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing_replace)
    for point in itertools.count(1):
        left[0] = point if during == "change" else -1
        try:
            log = journal.Journal.start(site)
            old, new = log.new_folder("old"), log.new_folder("new")
            (new / "c").write_text("new")
            steps = [journal.Step(str(site / name), str(old / name)) for name in ("info", "triton")]
            log.carry_out([*steps, journal.Step(str(new), str(site / "triton"), None, journal.contents_of(new))], ["x"])
            log.finish()
            left[0] = point if during == "undo" else -1
            log.undo()
            break
        except Killed:
            journal.Journal.last(site).undo()
            assert snapshot("site") == before, point
    assert point > 6 and snapshot("site") == before


def test_what_was_installed_after_a_kill_is_kept(monkeypatch):
    site, move = SITE.absolute(), journal._move
    original = (site / "triton/__init__.py").read_bytes()
    log = journal.Journal.start(site)

    def move_and_die(source, target):
        move(source, target)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(journal, "_move", move_and_die)
        log.carry_out([journal.Step(str(site / "triton"), str(log.new_folder("old") / "triton"))], ["x"])
    (site / "triton").mkdir()
    (site / "triton/__init__.py").write_text("installed since")
    since = outside_journals()
    assert "would mix two installs" in fix("--undo", expect=2).err and outside_journals() == since
    assert [step["action"] for step in fix().json["plan"]] == ["abandon", "install"]
    kept = [path.read_bytes() for path in site.glob(f"{journal.FOLDER}/**/*triton/__init__.py")]
    assert sorted(kept) == sorted([b"installed since", original])


def test_undo_in_a_copy_of_the_environment_touches_neither():
    leftover()
    fix()
    shutil.copytree("env", "copy", symlinks=True)
    before = snapshot("env"), snapshot("copy")
    assert "moved or copied" in run("fix", "--undo", "--python", "copy", expect=2).err
    assert (snapshot("env"), snapshot("copy")) == before


def test_without_locks_an_unfinished_fix_may_be_running_and_is_left_alone(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EBADF, "as on NFS")

    leftover()
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "finish", lambda self: None)
        fix()
    monkeypatch.setattr("fcntl.flock", refuse)
    before = snapshot()
    assert "no locks" in fix(expect=2).err and snapshot() == before


def test_a_dry_run_fails_for_what_its_plan_does_not_mend():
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


@pytest.mark.slow
def test_doctor_names_a_fix_that_was_cut_short_and_the_next_completes_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "finish", lambda self: None)
        fix(*OLD_DRIVER)
    assert "cut short" in run("doctor", "--python", "env", "--json", expect=1).checks["install.journal"]["message"]
    assert "was cut short" in fix(*OLD_DRIVER).err and installed() == ["triton-9.1.0+cu118"]


@pytest.mark.slow
def test_uv_sync_undoes_it_until_the_advice_is_followed(index, monkeypatch):
    def shell(script):
        subprocess.run(["bash", "-ec", script], check=True)

    project = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["triton==9.1.0"]\n'
    Path("pyproject.toml").write_text(project + '[tool.uv]\nexclude-dependencies = ["setuptools"]\n')
    settings = {"PROJECT_ENVIRONMENT": "env", "DEFAULT_INDEX": index.url, "NO_CACHE": "1", "PYTHON": "env/bin/python"}
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    for name, value in settings.items():
        monkeypatch.setenv(f"UV_{name}", value)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    shell("uv sync --inexact")
    (note,) = fix(*OLD_DRIVER).json["notes"]
    shell("uv sync --inexact")
    assert "`uv sync`" in note and installed() == ["triton-9.1.0"]
    shell(note.partition("\n")[2] + "\nuv sync")
    assert installed() == ["triton-9.1.0+cu118"]


@pytest.mark.slow
def test_a_requirements_file_gets_the_line_with_its_hash():
    Path("requirements.txt").write_text("tritonclient==2.0\n")
    (SITE / PTXAS).write_bytes(binaries.ptxas("13.0"))
    Path("requirements-gpu.txt").write_text("triton==9.1.0 \\\n  --hash=sha256:00\n", encoding="utf-16")
    assert fix().json["notes"] == []
    (note,) = fix(*OLD_DRIVER).json["notes"]
    assert "requirements-gpu.txt" in note and ".whl --hash=sha256:" in note
    fix("--undo")
    Path("requirements-gpu.txt").write_text("triton==9.1.0\nfilelock\n")
    assert fix(*OLD_DRIVER).json["notes"][0].endswith(".whl")


def test_a_machine_can_be_named_as_build_takes_it():
    assert fix("--dry-run", "--machine", "A100:470").json == fix("--dry-run", *OLD_DRIVER).json
    assert "like V100:470" in fix("--machine", "A100", expect=2).out


def test_undo_as_a_command_points_at_the_flag():
    assert "fix --undo" in run("undo", expect=2).err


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
    core = (SITE / CORE).read_bytes()
    (SITE / PTXAS).unlink()
    assert "--slim" in run("doctor", "--python", "env", expect=1).out
    assert "slim as before" in fix().json["plan"][0]["description"]
    assert (SITE / CORE).read_bytes() == core and (SITE / PTXAS).exists()

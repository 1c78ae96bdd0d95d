"""`fix` is stopped at any moment, the user does something next, and then runs it again."""

import errno
import hashlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

import pytest

from tritonpack._errors import UsageError
from tritonpack._repair import journal
from tritonpack._repair.fix.site_packages import Changes
from tritonpack._repair.fix.undo import undo_last
from tritonpack._wheels.installed import installed_into

from ....support import stopping, world
from ....support.cli import run, spawn
from ....support.environment import SITE, install, outside_journals, snapshot, uv_pip
from ....support.wheels import LIBDEVICE, PTXAS, Wheel

FIX = ("fix", "--python", "env", "--json")
# Replacing one Triton takes four moves, each saved first, and three more saves.
RENAMES = 11
NEXT = ("nothing", "another", "a fork", "the same", "uninstall")
QUICK_SEED = 7
SEEDS = range(int(os.environ.get("TRITONPACK_KILLS", "8")))
COMMANDS = ("no input", "no", "yes", "yes once", "dry run", "undo", "dry undo", "stopped again", "undo stopped")


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))


def tiny(name, version):
    files = {"triton/__init__.py": version.encode(), f"triton/only_{name[0]}{version[2]}.py": b""}
    return Wheel(name, version, "py3-none-any", files).write(Path("wheels"))


def user_does(what, wheels):
    """Whether that changed the environment."""
    before = outside_journals()
    if what == "uninstall":
        uv_pip("uninstall", "triton")
    elif what != "nothing":
        uv_pip("install", "--no-index", "--no-deps", "--reinstall", wheels[what])
    return outside_journals() != before


def stopped(stop, moment, *flags):
    command = [sys.executable, stopping.__file__, stop, str(moment), *FIX, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode


def bytes_kept():
    return {content for _, content in snapshot().values()}


def broken_triton():
    install(world.published_triton())
    install(Wheel("setuptools", "1.0", "py3-none-any", {"setuptools/__init__.py": b""}))
    uv_pip("uninstall", "nothing")  # uv leaves a lock file on its first visit.
    (SITE / LIBDEVICE).unlink()
    (SITE / "triton/mine.py").write_text("the user's own")


class Killed(BaseException):
    pass


def kill():
    raise Killed


def replace_triton(wheel):
    site = SITE.absolute()
    scheme = {"platlib": site, "purelib": site, "scripts": Path("env/bin").absolute(), "data": Path("env").absolute()}
    log = journal.Journal.start(site)
    changes = Changes(log, {name: str(folder) for name, folder in scheme.items()}, "python")
    changes.uninstall(installed_into(site, "triton"))
    changes.install(wheel, is_on_index=True)
    log.carry_out(changes.steps, ["replace it"])
    log.finish()
    return log


def slow_but_for(quick, cases):
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]


@pytest.mark.parametrize("what", slow_but_for(["nothing", "another"], NEXT))
@pytest.mark.parametrize("during", slow_but_for(["change"], ["change", "undo"]))
def test_at_every_moment_a_journal_is_undone_only_if_nothing_has_come_since(during, what, monkeypatch):
    wheels = {
        "another": tiny("triton", "9.2"),
        "a fork": tiny("pytorch-triton", "9.3"),
        "the same": tiny("triton", "9.1"),
    }
    new = tiny("triton", "9.4")
    uv_pip("install", "--no-index", wheels["the same"])
    (SITE / "triton/__init__.py").write_text("damaged")
    shutil.copytree(SITE, "pristine")
    original = snapshot()
    outcomes = set()
    for moment in itertools.count(1):
        shutil.rmtree(SITE)
        shutil.copytree("pristine", SITE)
        finished = replace_triton(new) if during == "undo" else None
        is_stopped = True
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(os, "replace", stopping.stopping_at(moment, kill))
            if finished:
                finished.undo()
            else:
                replace_triton(new)
            is_stopped = False
        has_acted = user_does(what, wheels)
        users = outside_journals()
        with suppress(UsageError):
            undo_last(SITE.absolute(), "python", dry_run=False)
        if has_acted:
            assert outside_journals() == users, moment
        else:
            assert snapshot() == original, moment
        outcomes.add(has_acted)
        if not is_stopped:
            break
    assert moment > RENAMES
    assert (True in outcomes) == (what != "nothing")


@pytest.mark.slow
def test_moving_by_copies_does_not_look_like_a_later_install(monkeypatch):
    """A container cannot rename a folder of its image."""
    uv_pip("install", "--no-index", tiny("triton", "9.1"))
    original = snapshot()
    replace = os.replace

    def files_only(source, target):
        if os.path.isdir(source):
            raise OSError(errno.EXDEV, "another device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", files_only)
    for moment in range(1, 30):
        replace_triton(tiny("triton", "9.2"))
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(os, "replace", stopping.stopping_at(moment, kill))
            replace_triton(tiny("triton", "9.3"))
        for _ in range(2):
            undo_last(SITE.absolute(), "python", dry_run=False)
        assert snapshot() == original, moment


def test_a_mode_is_not_restored_on_a_triton_that_came_later():
    install(world.published_triton())
    (SITE / PTXAS).chmod(0o644)
    log = journal.Journal.start(SITE.absolute())
    log.carry_out([journal.Step(str(SITE.absolute() / PTXAS), modes=(0o644, 0o755))], ["chmod"])
    log.finish()
    uv_pip("install", "--no-index", Wheel("other", "1", "py3-none-any", {"other.py": b""}).write(Path("wheels")))
    assert undo_last(SITE.absolute(), "python", dry_run=True).undone == ["chmod"]
    uv_pip("install", "--no-index", Wheel(version="9.1.1").write(Path("wheels")))
    assert "installed or removed triton-9.1.1" in run(*FIX, "--undo", expect=2).err
    assert os.access(SITE / PTXAS, os.X_OK)


def test_conda_links_an_old_record_and_is_still_seen_to_have_come_later():
    uv_pip("install", "--no-index", tiny("triton", "9.1"))
    log = replace_triton(tiny("triton", "9.2"))
    folder = SITE / "triton-9.2.dist-info"
    (folder / "INSTALLER").write_text("conda")
    os.utime(folder, ns=(log.saved_at + 10**9,) * 2)
    with pytest.raises(UsageError, match="would mix two installs"):
        undo_last(SITE.absolute(), "python", dry_run=False)


def run_next(command, chance):
    answers = {"no input": "", "no": "n\n", "yes once": "y\n"}
    flags = {"yes": ["--yes"], "dry run": ["--dry-run"], "undo": ["--undo"], "dry undo": ["--undo", "--dry-run"]}
    if command in answers:
        return spawn(*FIX, input=answers[command])
    if command in flags:
        return run(*FIX, *flags[command])
    stopped("SIGKILL", chance.randint(1, RENAMES), "--undo" if command == "undo stopped" else "--yes")
    return None


@pytest.mark.parametrize("seed", slow_but_for([QUICK_SEED], SEEDS))
def test_whatever_follows_an_interruption_the_users_triton_stays_and_nothing_is_lost(seed):
    chance = random.Random(seed)
    broken_triton()
    original = outside_journals()
    wheels = {
        "another": Wheel(version="9.1.1", cuda_version="12.1").write(Path("wheels")),
        "a fork": Wheel("pytorch-triton", "9.1.2", cuda_version="12.1").write(Path("wheels")),
        "the same": world.published_triton().write(Path("wheels")),
    }
    assert stopped("SIGKILL", chance.randint(3, RENAMES), "--yes") == -signal.SIGKILL
    what = chance.choice(NEXT)
    has_acted = user_does(what, wheels)
    users = outside_journals()
    is_unfinished = True

    for command in chance.choices(COMMANDS, k=2):
        before = snapshot()
        result = run_next(command, chance)
        is_unchanged = snapshot() == before
        if command in ("no input", "no", "dry run", "dry undo"):
            assert is_unchanged, command
        if result is not None and "Nothing was changed" in result.err:
            assert is_unchanged, command
        if result is not None and "changed" in result.json:
            assert result.json["changed"] != is_unchanged, command
        if is_unfinished and command in ("no", "dry run", "yes"):
            assert result.json["plan"][0]["action"] == ("abandon" if has_acted else "take-back"), command
        if is_unfinished and command == "undo":
            assert result.code == (2 if has_acted else 0)
            assert outside_journals() == (users if has_acted else original)
        is_unfinished = is_unfinished and is_unchanged

    # There is always a way forward, and it ends with one Triton that works.
    assert run(*FIX, "--yes", expect=0).json["not_cured"] == []
    assert not journal.is_unfinished(SITE)
    (owner,) = installed_into(SITE, "triton")
    if what == "another":
        assert owner.version == "9.1.1"
    if what in ("another", "the same"):
        assert outside_journals() == users
    assert hashlib.sha256(b"the user's own").hexdigest() in bytes_kept()


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["SIGHUP", "SIGTERM"])
def test_a_signal_that_can_be_caught_rolls_back(stop):
    broken_triton()
    original = snapshot()
    assert stopped(stop, RENAMES - 1, "--yes") == 130
    assert snapshot() == original


@pytest.mark.slow
def test_under_nohup_a_hang_up_is_ignored():
    broken_triton()
    command = ["nohup", sys.executable, stopping.__file__, "SIGHUP", "5", *FIX, "--yes"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert (SITE / LIBDEVICE).exists()


@pytest.mark.slow
def test_an_error_after_taking_back_does_not_say_that_nothing_was_changed():
    broken_triton()
    original = snapshot()
    stopped("SIGKILL", RENAMES, "--yes")
    said = spawn("fix", "--python", "env", input="y\n", expect=2).err
    assert "take back the `fix` that was cut short" in said and "nothing else was changed" in said
    assert "Nothing was changed" not in said and snapshot() == original


@pytest.mark.slow
def test_an_unfinished_fix_in_a_copy_of_the_environment_can_be_closed():
    broken_triton()
    stopped("SIGKILL", RENAMES, "--yes")
    shutil.copytree("env", "copy", symlinks=True)
    before = snapshot()
    plan = run("fix", "--python", "copy", "--yes", "--json", expect=0).json["plan"]
    assert [step["action"] for step in plan] == ["abandon"] and snapshot() == before

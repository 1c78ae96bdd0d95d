"""The journal of `fix`: what `--undo` and the next run make of it."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from tritonpack._repair import journal

from ....support.cli import run
from ....support.environment import SITE, outside_journals, refuse_locks, snapshot
from ....support.fixing import OLD_DRIVER, fix, installed, leftover

pytestmark = pytest.mark.usefixtures("environment_to_fix")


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
    leftover()
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "finish", lambda self: None)
        fix()
    refuse_locks(monkeypatch)
    before = snapshot()
    assert "no locks" in fix(expect=2).err and snapshot() == before


@pytest.mark.slow
def test_doctor_names_a_fix_that_was_cut_short_and_the_next_completes_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "finish", lambda self: None)
        fix(*OLD_DRIVER)
    assert "cut short" in run("doctor", "--python", "env", "--json", expect=1).checks["install.journal"]["message"]
    assert "was cut short" in fix(*OLD_DRIVER).err and installed() == ["triton-9.1.0+cu118"]


def test_undo_as_a_command_points_at_the_flag():
    assert "fix --undo" in run("undo", expect=2).err

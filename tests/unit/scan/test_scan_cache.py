"""What is remembered or shared between scans, and that nothing stale or foreign is ever taken from it."""

import itertools
import os
import random
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tritonpack._scan import shared as scans
from tritonpack._system import parallel
from tritonpack._system.store import Store
from tritonpack._wheels import file_facts

from ...support import world
from ...support.cli import run
from ...support.wheels import Wheel

BUILD = ("build", "--cuda", "12.8", "--check", "static", "--json")
LARGE = "triton/data.bin"
TWINS = ("triton/one.bin", "triton/other.bin")


def flip_a_bit(wheel, member):
    with zipfile.ZipFile(wheel) as archive:
        middle = archive.getinfo(member).header_offset + 5000
    data = bytearray(wheel.read_bytes())
    data[middle] ^= 1
    wheel.write_bytes(data)


@pytest.fixture
def inflated(monkeypatch):
    """The members that have been scanned since a first build."""
    run(*BUILD, expect=0)
    names, gather = [], file_facts.gather
    monkeypatch.setattr(file_facts, "gather", lambda name, *rest: names.append(name) or gather(name, *rest))
    return names


def test_a_second_build_inflates_no_large_member_and_reports_the_same(inflated):
    first, second = (run(*BUILD, "--out", out, expect=0).wheel for out in ("dist", "again"))
    assert inflated and LARGE not in inflated
    assert (first["sha256"], first["checks"]) == (second["sha256"], second["checks"])


@pytest.fixture
def parsed(monkeypatch):
    """One entry for each time that Python files were parsed."""
    calls = []
    read = scans.read_modules
    monkeypatch.setattr(scans, "read_modules", lambda sources: calls.append(sources) or read(sources))
    return calls


def broken_base_wheel():
    base = world.published_triton()
    base.files["triton/broken.py"] = b"def ("
    return base.write(Path("core"))


def notes_of_parses():
    return [note for note in Store().home.glob("scans/*/*") if b'"__version__"' in note.read_bytes()]


def test_verify_always_reads_and_parses(inflated, parsed):
    run("verify", "dist", expect=0)
    assert LARGE in inflated
    assert len(parsed) == 1


def test_verify_keeps_no_scan():
    run("verify", Wheel().write(Path()), expect=0)
    assert not list(Store().home.glob("scans/*/*"))


def test_build_parses_equal_python_files_once_and_changed_ones_again(parsed):
    first = run(*BUILD, expect=0).wheel
    second = run(*BUILD, "--out", "again", expect=0).wheel
    assert first["checks"] == second["checks"]
    assert len(parsed) == 1
    changed = run(*BUILD, "--from", broken_base_wheel(), "--out", "changed", expect=1)
    assert "payload.syntax" in changed.with_status("fail")


@pytest.mark.parametrize("damage", [lambda text: b"[]", lambda text: text.replace(b'"__version__"', b'"__vintage__"')])
def test_a_damaged_scan_is_not_reused(damage):
    before = run(*BUILD, expect=0).wheel["checks"]
    (note,) = notes_of_parses()
    whole = note.read_bytes()
    assert damage(whole) != whole
    note.write_bytes(damage(whole))
    assert run(*BUILD, "--out", "again", expect=0).wheel["checks"] == before
    assert note.read_bytes() != damage(whole)


def test_a_parse_that_failed_is_not_kept_and_the_others_can_be_pruned():
    run(*BUILD, "--from", broken_base_wheel(), expect=1)
    assert not notes_of_parses()
    run(*BUILD, expect=0)
    assert notes_of_parses()
    (folder,) = Store().home.glob("scans/*")
    os.utime(folder, (0, 0))
    run("cache", "prune", expect=0)
    assert not folder.exists()


def test_duplicates_in_a_wheel_are_inflated_once_unless_one_is_damaged(inflated):
    wheel = Wheel()
    wheel.files |= dict.fromkeys(TWINS, random.Random(0).randbytes(2 << 20))
    path = wheel.write(Path())
    run("verify", path, expect=0)
    assert sum(name in TWINS for name in inflated) == 1
    flip_a_bit(path, TWINS[1])
    assert "zip.integrity" in run("verify", path, "--json", expect=1).with_status("fail")


def test_a_large_member_that_two_threads_read_is_still_checked(monkeypatch):
    monkeypatch.setattr("tritonpack._scan.contents._WORTH_TWO_THREADS_BYTES", 0)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)
    started, ahead = [], parallel.ahead
    monkeypatch.setattr(parallel, "ahead", lambda items: started.append(items) or ahead(items))
    path = world.published_triton().write(Path())
    run("verify", path, expect=0)
    assert len(started) == 1
    flip_a_bit(path, LARGE)
    assert "zip.integrity" in run("verify", path, "--json", expect=1).with_status("fail")


def test_items_made_ahead_stop_when_they_are_not_wanted():
    counter = itertools.count()
    with closing(parallel.ahead(counter)) as items:
        assert [next(items), next(items)] == [0, 1]
    assert next(counter) < 10


def test_another_version_of_the_checks_reuses_no_scan(inflated, monkeypatch):
    monkeypatch.setattr(scans, "version_of_checks", lambda: "later")
    run(*BUILD, "--out", "again", expect=0)
    assert LARGE in inflated


def test_other_bytes_under_the_same_header_are_seen(inflated):
    base = world.published_triton().write(Path("core"))
    flip_a_bit(base, LARGE)
    assert "zip.integrity" in run(*BUILD, "--from", base, "--out", "again", expect=1).with_status("fail")

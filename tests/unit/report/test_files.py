"""A report's file that cannot be written is refused before the command does its work."""

import os
import stat
from pathlib import Path

import pytest

from tritonpack._errors import StorageError
from tritonpack._report.files import ReportFiles

from ...support.cli import run

# Each would fail for another reason as soon as it began its work.
VERIFY = ("verify", "absent.whl")
DIFF = ("diff", "absent.whl", "absent.whl")
REHEARSE = ("rehearse", "--gpu", "T4", "--baseline", "absent.json")
FLAGS = ("--junit", "--html", "--summary")


@pytest.fixture
def report(monkeypatch):
    """An earlier report. Root may write anything, so `os.access` answers as it does for an owner who is not root."""
    access = os.access

    def as_owner(path, mode):
        return access(path, mode) and (mode != os.W_OK or bool(os.stat(path).st_mode & stat.S_IWUSR))

    monkeypatch.setattr(os, "access", as_owner)
    file = Path("reports/earlier")
    file.parent.mkdir()
    file.write_text("earlier")
    yield file
    file.parent.chmod(0o755)


@pytest.mark.parametrize(
    ("command", "flag"), [(DIFF, "--summary"), *((command, flag) for command in (VERIFY, REHEARSE) for flag in FLAGS)]
)
def test_a_read_only_file_is_refused_before_the_run(report, command, flag):
    report.chmod(0o444)
    argv = ["--", "true"] if command == REHEARSE else []
    assert (
        f"Cannot write {report}: the file is read-only."
        in run(*command, flag, report, *argv, expect=StorageError.exit_code).err
    )
    assert report.read_text() == "earlier"


@pytest.mark.parametrize("flag", FLAGS)
def test_a_file_in_a_read_only_folder_can_be_appended_to_but_not_replaced(report, flag):
    report.parent.chmod(0o555)
    is_refused = "is not writable" in run(*VERIFY, flag, report).err
    assert is_refused == (flag != "--summary")


def test_a_link_is_written_through_and_not_replaced(report):
    link = report.with_name("link")
    link.symlink_to(report.name)
    ReportFiles(html=link).write("page", html=str.encode, summary=str)
    assert link.is_symlink() and report.read_text() == "page"

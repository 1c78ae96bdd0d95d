"""Upstream's 3.6.0 with a file lost in packaging, and its RECORD put right."""

import zipfile
from pathlib import Path

import pytest

from ...support import published
from ...support.cli import run
from ...support.wheels import record_of

LIBDEVICE = "triton/language/extra/cuda/libdevice.py"


def changed_copy(source, change):
    """`change` gives a member's new bytes, or None to drop it."""
    with zipfile.ZipFile(source) as old:
        record = next(name for name in old.namelist() if name.endswith(".dist-info/RECORD"))
        members = [member for member in old.infolist() if member.filename != record and not member.is_dir()]
        files = {member.filename: change(member.filename, old.read(member)) for member in members}
    files = {name: data for name, data in files.items() if data is not None}
    Path("changed").mkdir()
    with zipfile.ZipFile(Path("changed", source.name), "w") as new:
        for member in members:
            if member.filename in files:
                new.writestr(member, files[member.filename], zipfile.ZIP_STORED)
        new.writestr(record, record_of(files, record.removesuffix("/RECORD")))
    return Path("changed", source.name)


def lose_files(name, data):
    if name.startswith(("triton/tools/extra/", "triton/backends/nvidia/lib/cupti/")):
        return None
    if name == "triton/tools/link.py":
        return b""
    if name == LIBDEVICE:
        return data.partition(b"@core.extern\ndef erf(")[0]
    if name.endswith("entry_points.txt"):
        return data.replace(b"amd = triton.backends.amd\n", b"")
    return data


def test_each_loss_is_named_without_running_anything():
    wheel = changed_copy(published.triton("3.6.0", Path()), lose_files)
    result = run("verify", wheel, "--require-gpu", "gfx942", "--json", expect=1)
    assert result.with_status("fail") == {"payload.files", "fit.gpu"}
    said = result.checks["payload.files"]["message"]
    for words in ("triton/tools/extra/ (", "nvidia/lib/cupti/ (", "emptied: triton/tools/link.py", LIBDEVICE):
        assert words in said


@pytest.mark.parametrize(
    "fork", [("fbtriton", "fbtriton-3.8.0rc3-cp311"), ("triton-pascal", "triton_pascal-3.1.0-cp311")], ids=min
)
def test_a_whole_fork_is_not_warned(fork):
    assert "payload.files" in run("verify", published.other(*fork, Path()), "--json", expect=0).with_status("pass")

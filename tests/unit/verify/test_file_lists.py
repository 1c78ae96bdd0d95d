"""The gate knows a whole Triton: by its release's list of files, or by the tree that it was compiled from."""

import json
from pathlib import Path

import pytest

from tritonpack._build.source.tree import check_against_tree
from tritonpack._errors import SourceBuildError
from tritonpack._events import Listener

from ...support import binaries, repositories, world
from ...support.cli import run
from ...support.wheels import LIBTRITON, PTXAS, ROOT, Wheel, amd_files, read_all, repack

FILE_LIST = Path("manifests/files/triton-9.1.0.json")
TOOL, TEMPLATE = "triton/tools/link.py", "triton/tools/extra/cuda/compile.c"
TOOLS = {TOOL: b"def link():\n    return 1\n", TEMPLATE: b"// C\n", "triton/tools/extra/cuda/compile.h": b"// H\n"}
CUPTI = f"{ROOT}/lib/cupti/libcupti.so"


def release(name="triton", version="9.1.0"):
    wheel = Wheel(name, version, cuda_version="12.1")
    wheel.files |= {"triton/data.bin": world.published_triton().files["triton/data.bin"], **TOOLS}
    return wheel


@pytest.fixture
def published(index):
    path = release().write(Path("published"))
    index.files[path.name] = path.read_bytes()
    return path


@pytest.fixture
def locked(published):
    run("lock", "--triton", "9.1.0", expect=0)
    return published


def verdict(wheel, *flags):
    check = run("verify", wheel, "--json", *flags).checks["payload.files"]
    return check["status"], check["message"]


def test_lock_reads_only_the_end_of_a_wheel_and_only_once(published, index):
    assert run("lock", "--triton", "9.1.0", "--json", expect=0).json["file_lists"] == [str(FILE_LIST.absolute())]
    starts = [int(asked[len("bytes=") :].split("-")[0]) for name, asked in index.downloads if name == published.name]
    assert min(starts) > 1_000_000
    index.downloads.clear()
    assert run("lock", "--triton", "9.1.0", "--json", expect=0).json["file_lists"] == []
    assert not index.count(published.name)


def test_a_server_without_ranges_gives_the_same_list(locked, index):
    from_ranges = FILE_LIST.read_bytes()
    FILE_LIST.write_text("damaged")
    index.ignores_ranges = True
    run("lock", "--triton", "9.1.0", expect=0)
    assert FILE_LIST.read_bytes() == from_ranges and json.loads(from_ranges)["schema"] == 1


def test_a_release_that_is_no_wheel_is_named_and_nothing_is_written(published, index):
    index.files[published.name] = b"<html>"
    before = Path("manifests/triton-9.1.0.json").read_bytes()
    assert f"Cannot list the files of {published.name}" in run("lock", "--triton", "9.1.0", expect=1).err
    assert Path("manifests/triton-9.1.0.json").read_bytes() == before


def test_without_a_list_the_check_says_how_to_get_one(published):
    status, message = verdict(published)
    assert status == "skip" and "tritonpack lock" in message


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ({}, "pass", "has the files of the published Triton 9.1.0"),
        (dict.fromkeys(TOOLS), "fail", "missing: triton/tools/ (3 files)"),
        ({CUPTI: None}, "fail", f"missing: {CUPTI}"),
        ({TOOL: b""}, "fail", f"emptied: {TOOL}"),
        ({TEMPLATE: b"// another\n"}, "fail", f"altered: {TEMPLATE}"),
        ({PTXAS: binaries.ptxas("12.8")}, "fail", f"altered: {PTXAS}"),
        ({"start.pth": b"import os\n"}, "warn", "does not have start.pth"),
    ],
)
def test_a_published_wheel_is_held_to_its_own_files(locked, changes, status, said):
    found = verdict(repack(locked, Path("changed"), changes))
    assert found[0] == status and said in found[1]


@pytest.mark.parametrize("flags", [(), ("--slim",), ("--minimal",)], ids=str)
def test_what_a_record_declares_passes_and_nothing_else_does(locked, flags):
    built = run("build", "--cuda", "11.8", "--check", "static", "--json", *flags, expect=0)
    assert "payload.files" in built.with_status("pass")
    changed = repack(Path(built.wheel["path"]), Path("changed"), {TOOL: None, TEMPLATE: b"// another\n"})
    assert verdict(changed) == ("fail", f"against the published Triton 9.1.0, missing: {TOOL}; altered: {TEMPLATE}")


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({PTXAS: binaries.ptxas("12.8")}, "pass"),
        ({TOOL: None}, "fail"),
        ({TOOL: b""}, "fail"),
        ({TOOL: b"patched = True\n"}, "warn"),
        ({CUPTI: None}, "warn"),
    ],
)
def test_another_compile_of_that_version_is_held_to_its_source(locked, changes, status):
    own_base = {LIBTRITON: binaries.library("-DELSEWHERE", source="int other;")}
    assert verdict(repack(locked, Path("changed"), own_base | changes))[0] == status


def test_a_patched_release_can_be_built_from_and_one_that_lost_code_cannot(locked):
    def build_from(changes):
        base = repack(locked, Path("changed"), changes)
        return run("build", "--from", base, "--cuda", "12.8", "--check", "static", "--json").checks["payload.files"]

    assert build_from({TOOL: b"patched = True\n"})["status"] == "warn"
    assert build_from({TOOL: None})["status"] == "fail"


@pytest.mark.parametrize("fork", [("triton", "9.1.0+git1a2b3c4d"), ("triton", "9.2.0.dev1"), ("my-triton", "9.1.0")])
def test_a_fork_or_a_nightly_is_only_warned_of_what_it_lost(locked, fork):
    wheel = release(*fork)
    wheel.files["triton/linker/link.py"] = wheel.files.pop(TOOL)
    wheel.files[TEMPLATE] = b"// another\n"
    del wheel.files[CUPTI]
    assert verdict(wheel.write(Path("fork")))[0] == "pass"
    del wheel.files[TEMPLATE]
    status, message = verdict(wheel.write(Path("fork")))
    assert status == "warn" and message.endswith(f"the nearest release, missing: {TEMPLATE}")


@pytest.mark.parametrize(
    ("requirement", "check", "status"),
    [
        ("filelock @ file:///build/filelock-3.0-py3-none-any.whl", "wheel.metadata", "fail"),
        ("filelock @ git+file:///build/filelock", "wheel.metadata", "fail"),
        ("filelock @ https://example.org/filelock-3.0-py3-none-any.whl", "wheel.resolution", "warn"),
    ],
)
def test_a_requirement_by_address(requirement, check, status):
    wheel = Wheel()
    wheel.metadata += f"Requires-Dist: {requirement}\n"
    assert check in run("verify", wheel.write(Path()), "--json").with_status(status)


def test_a_backend_that_is_not_registered_supports_nothing():
    wheel = Wheel()
    wheel.files |= amd_files()
    wheel.registers_amd = False
    result = run("verify", wheel.write(Path()), "--require-gpu", "gfx942", "--json", expect=1)
    assert "payload.backend" in result.with_status("warn") and result.with_status("fail") == {"fit.gpu"}
    assert "no AMD backend" not in result.checks["payload.amd"]["message"] and not result.wheel["amd_gpus"]


class Warnings(Listener):
    def __init__(self):
        self.heard = []

    def warn(self, message):
        self.heard.append(message)


def hold_against_tree(changes, in_release):
    """The tree has the tool's templates where Triton's does, and a profiler that the build has switched off."""
    wheel = release().write(Path("compiled"))
    tree = repositories.tree_from({name: data for name, data in read_all(wheel).items() if "/extra/cuda/c" not in name})
    tree |= {"third_party/nvidia/tools/cuda/compile.c": TOOLS[TEMPLATE], "third_party/proton/proton/api.py": b"1"}
    repositories.commit(Path("tree"), tree)
    listener = Warnings()
    check_against_tree(repack(wheel, Path("changed"), changes), Path("tree"), in_release, listener)
    return listener.heard


def test_a_whole_compile_passes_the_file_check():
    assert hold_against_tree({}, [*TOOLS, "triton/profiler/api.py"]) == []


@pytest.mark.parametrize("changes", [{TEMPLATE: None}, {TOOL: None}, {TOOL: b""}], ids=str)
def test_a_compile_that_lost_a_file_of_its_tree_fails(changes):
    with pytest.raises(SourceBuildError, match=f"lost from the wheel: {next(iter(changes))}"):
        hold_against_tree(changes, TOOLS)


@pytest.mark.parametrize(("content", "said"), [(None, "not in the wheel"), (b"other", "changed these files")])
def test_code_that_no_release_ships_or_that_the_build_changed_is_a_warning(content, said):
    (warning,) = hold_against_tree({TOOL: content}, ())
    assert said in warning and TOOL in warning

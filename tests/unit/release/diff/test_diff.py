"""`diff` on folders and sites, and each kind of regression."""

import json
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

import tritonpack
from tritonpack._release.diff.regressions import REGRESSIONS

from ....support import binaries, server
from ....support.cli import run
from ....support.tiny_packs import Pack, digest, variant
from ....support.wheels import ABI, ARCH, LIBTRITON, ROOT, TAG, Wheel, amd_files, repack, standalone_wheel

OLD = Path("old")
NEW = Path("new")
GATE = ("--fail-on", "regression")
OTHER_PYTHON = f"cp39-cp39-manylinux_2_34_{ARCH}"


def having(files, **options):
    wheel = Wheel(**options)
    wheel.files |= files
    return wheel


def requiring(*requirements, python=">=3.9", **options):
    wheel = Wheel(**options)
    wheel.metadata = wheel.metadata.replace(">=3.9", python)
    wheel.metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    return wheel


def ids(result):
    return {regression["id"] for regression in result.json["regressions"]}


def gate(old, new, *flags):
    """The regressions between two wheels, once the exit code has been seen to agree."""
    result = run("diff", old.write(OLD), new.write(NEW), *GATE, *flags, "--json")
    assert result.code == int(bool(ids(result)))
    return ids(result)


PLANTED = {
    "wheel.lost": lambda: (Wheel(), Wheel(tag=OTHER_PYTHON)),
    "gpu.lost": lambda: (Wheel(cuda_version="12.8"), Wheel(cuda_version="12.1")),
    "feature.lost": lambda: (Wheel(cuda_version="12.1"), Wheel(cuda_version="11.8")),
    "kernel.lost": lambda: (Pack(), Pack(kernels={"other": [digest("a source")]})),
    "file.lost": lambda: (having({"triton/tools/disasm.py": b""}), Wheel()),
    "driver.newer": lambda: (Wheel(cuda_version="11.8"), Wheel(cuda_version="12.8")),
    "glibc.newer": lambda: (Wheel(), Wheel(tag=TAG.replace("2_34", "2_39"))),
    "compiler.needed": lambda: (standalone_wheel(), Wheel()),
    "requirement.new": lambda: (Wheel(), requiring("numpy")),
    "requirement.narrower": lambda: (requiring("numpy"), requiring("numpy>=2")),
    "size.grown": lambda: (Wheel(), having({"triton/data": bytes(100_000)})),
}


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_each_regression_fails_until_it_is_accepted(kind):
    old, new = PLANTED[kind]()
    wheels = (old.write(OLD), new.write(NEW))
    found = ids(run("diff", *wheels, *GATE, "--json", expect=1))
    assert kind in found
    run("diff", *wheels, *GATE, "--accept", *(REGRESSIONS.keys() - {kind}), expect=1)
    assert f"accepted  {kind}" in run("diff", *wheels, *GATE, "--accept", ",".join(found), expect=0).out


def test_a_gain_is_a_change_but_no_regression():
    Wheel(version="9.1.0.dev1", tag=TAG.replace("2_34", "2_39")).write(OLD)
    having(amd_files(), version="9.1.0.dev2").write(NEW)
    Wheel(version="9.1.0.dev2", tag=OTHER_PYTHON).write(NEW)
    changed = run("diff", OLD, NEW, "--json", expect=1).json
    assert [pair["new"] for pair in changed["pairs"]] == [f"triton-9.1.0.dev2-{TAG}.whl"]
    assert changed["wheels_added"] == [f"triton-9.1.0.dev2-{OTHER_PYTHON}.whl"]
    assert "Passed: no regression." in run("diff", OLD, NEW, *GATE, expect=0).out
    assert "hold the same files" in run("diff", NEW, NEW, expect=0).out


def test_two_wheels_are_not_told_of_regressions_unless_asked():
    shown = run("diff", Wheel().write(OLD), requiring("numpy").write(NEW), expect=1).out
    assert "now requires" in shown and "requirement.new" not in shown and "Failed" not in shown


def test_names_that_change_harmlessly_are_not_lost():
    renamed = {
        "triton.libs/libz-1a2b3c4d.so.1.2.11": "our_triton.libs/libz-99ffee00.so.1.3",
        "triton.libs/libblas-r0-11223344.3.21.so": "triton.libs/libblas-r0-55667788.3.21.so",
        "triton/_C/libplugin.so.23.0git": "triton/_C/libplugin.so.24.0git",
        "triton/_C/fast.cpython-311-x86_64-linux-gnu.so": "triton/_C/fast.abi3.so",
        "triton/knobs.py": "triton/knobs/__init__.py",
        "triton/__pycache__/gone.cpython-311.pyc": "triton/other.txt",
        "triton-9.1.0.dist-info/LICENSE": "triton-9.1.1.dist-info/licenses/LICENSE",
    }
    old = having(dict.fromkeys(renamed, b""))
    assert gate(old, having(dict.fromkeys(renamed.values(), b""), version="9.1.1")) == set()
    assert gate(having({"triton.libs/libz-1a2b3c4d.so": b""}), having({"triton.libs/libm-1a2b3c4d.so": b""})) == {
        "file.lost"
    }


def test_a_program_that_is_no_longer_executable_is_lost():
    new = Wheel()
    new.modes[f"{ROOT}/bin/cuobjdump"] = 0o100644
    assert gate(Wheel(), new) == {"file.lost"}


def test_the_glibc_that_the_binaries_need_counts_under_any_tag():
    tag = f"{ABI}-{ABI}-linux_{ARCH}"
    source = "#define _GNU_SOURCE\n#include <unistd.h>\nint core(void) { return gettid(); }"
    old = Wheel(tag=tag, files={LIBTRITON: binaries.library(source='#include <stdio.h>\nvoid f(void) { puts(""); }')})
    new = Wheel(tag=tag, files={LIBTRITON: binaries.library(source=source)})
    assert "needs glibc 2.30" in run("diff", old.write(OLD), new.write(NEW), *GATE, expect=1).out


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("Set_Tools >= 40.8.0", "set-tools>=40.8", None),
        ("a>=2,<3", "a>=1", None),
        ("a~=1.4", "a>=1.4,<2", None),
        ("a", "b; extra == 'tests'", None),
        ("a", "b; python_version < '3.10' or sys_platform == 'win32'", None),
        ("a", f"b; python_full_version >= '3.{sys.version_info.minor}.1'", "requirement.new"),
        ("a", f"b; python_full_version < '3.{sys.version_info.minor}.3'", "requirement.new"),
        ("a; extra == 'tests'", "a", "requirement.new"),
        ("a", "a[fast]", "requirement.new"),
        ("a", "not a requirement!", "requirement.new"),
        ("a>=1", "a>=1,!=1.5", "requirement.narrower"),
        ("a>1", "a>=1.0.1", "requirement.narrower"),
        ("a~=1.4", "a~=1.4.0", "requirement.narrower"),
        ("a==1", "a==2", "requirement.narrower"),
    ],
)
def test_a_requirement_hurts_only_if_it_asks_for_more(old, new, kind):
    assert gate(requiring(old), requiring(new)) == {kind} - {None}


def test_requires_python_counts_only_for_the_pythons_that_the_wheel_is_for():
    assert gate(Wheel(), requiring(python=">=3.10")) == set()
    stable = f"cp39-abi3-manylinux_2_34_{ARCH}"
    assert gate(Wheel(tag=stable), requiring(python=">=3.10", tag=stable)) == {"requirement.narrower"}


def test_the_share_of_growth_can_be_stated():
    old, new = PLANTED["size.grown"]()
    assert gate(old, new, "--max-growth", "1000%") == set()
    assert gate(Wheel(), having({"triton/data": b"x"}), "--max-growth", "0") == {"size.grown"}


def test_wheels_pair_by_their_recorded_cuda_version_and_not_by_their_label():
    run("build", "--cuda", "11.8,12.8", "--check", "static", "--out", OLD, expect=0)
    for_118, for_128 = sorted(OLD.glob("*.whl"))
    NEW.mkdir()
    shutil.copy(for_128, NEW / for_118.name)
    found = run("diff", OLD, NEW, *GATE, "--json", expect=1)
    assert [pair["old"] for pair in found.json["pairs"]] == [for_128.name]
    assert found.json["wheels_removed"] == [for_118.name] and ids(found) == {"wheel.lost"}

    for_128.unlink()
    assert "no longer a wheel for triton, CUDA 11.8" in run("diff", OLD, NEW, *GATE, expect=1).out


def test_a_wheel_with_no_record_pairs_with_a_successor_that_has_another_toolchain():
    Wheel(cuda_version="12.1").write(OLD)
    Wheel(version="9.1.1", cuda_version="12.8").write(NEW)
    assert len(run("diff", OLD, NEW, *GATE, "--json", expect=0).json["pairs"]) == 1


def test_one_wheel_for_the_stable_abi_replaces_several_but_not_the_reverse():
    Wheel().write(OLD)
    Wheel(tag=OTHER_PYTHON).write(OLD)
    Wheel(tag=f"cp39-abi3-manylinux_2_34_{ARCH}").write(NEW)
    assert len(run("diff", OLD, NEW, *GATE, "--json", expect=0).json["pairs"]) == 2
    assert ids(run("diff", NEW, OLD, *GATE, "--json", expect=1)) == {"wheel.lost"}


def test_a_pack_may_follow_its_triton_and_rename_its_variants():
    Pack(triton="9.1.0", files=variant("d" * 64)).write(OLD)
    Pack(triton="9.1.1+cu128", version="0.2.0", files=variant("e" * 64)).write(NEW)
    assert ids(run("diff", OLD, NEW, *GATE, "--json", expect=1)) == {"requirement.narrower"}
    Wheel(version="9.1.1+cu128").write(NEW)
    run("diff", OLD, NEW, *GATE, expect=0)


def test_a_pack_that_loses_what_was_measured_regresses():
    shown = run("diff", Pack.measured(torch="2.9.0").write(OLD), Pack().write(NEW), *GATE, expect=1).out
    assert "autotuners' choices" in shown and "torch.compile's cache" in shown


def test_a_folders_highest_version_counts_unless_the_names_do_not_say():
    Wheel(version="9.1.9").write(OLD)
    newest = Wheel(version="9.1.10+git0").write(OLD)
    found = run("diff", OLD, OLD, "--json", expect=0).json
    assert ([pair["old"] for pair in found["pairs"]], found["passed_over"]) == ([newest.name], 2)
    Wheel(version="9.1.10+git1").write(OLD)
    assert "neither name says which is newer" in run("diff", OLD, OLD, expect=2).err


def test_a_sites_newest_wheel_that_is_not_yanked_counts_and_no_other_is_fetched():
    days = {"9.1.0+gitf1b2c3d4": 1, "9.1.0+gita1b2c3d4": 2, "9.1.0+gitc1b2c3d4": 3}
    for version in days:
        Wheel(version=version).write(OLD)
    run("index", OLD, "--out", "site", expect=0)
    file = Path("site/tritonpack-index.json")
    listing = json.loads(file.read_text())
    for wheel in listing["wheels"]:
        wheel["uploaded"] = f"2026-12-0{days[wheel['version']]}T03:00:00Z"
        if wheel["version"] == "9.1.0+gitc1b2c3d4":
            wheel["yanked"] = "it crashes"
    file.write_text(json.dumps(listing))
    Wheel(version="9.1.0+gitb1b2c3d4").write(NEW)

    requests = []
    current = f"triton-9.1.0+gita1b2c3d4-{TAG}.whl"
    with server.static_site(Path("site").absolute(), requests) as url:
        for site in ("site", url):
            found = run("diff", site, NEW, *GATE, "--json", expect=0).json
            assert ([pair["old"] for pair in found["pairs"]], found["passed_over"]) == ([current], 2)
        assert {Path(path).name for path in requests} == {file.name, current}
        assert f"the top of a site: {url}/" in run("diff", f"{url}/cu128", NEW, expect=3).err
        assert "the top of the site, site." in run("diff", "site/cu128", NEW, expect=2).err

        served = Path("site/cu128/triton", current)
        repack(served, served.parent, {"triton/more.py": b""})
        shutil.rmtree("cache")
        assert "SHA-256" in run("diff", url, NEW, expect=3).err
    served.unlink()
    assert "is absent" in run("diff", "site", NEW, expect=2).err


def release_of(version, *cuda_versions, name="triton"):
    folders = [Path(name, version, cuda) for cuda in cuda_versions]
    for folder in folders:
        Wheel(name, version, cuda_version=folder.name).write(folder)
    return folders


def lost_from_site(*folders, flags=GATE):
    shutil.rmtree(NEW, ignore_errors=True)
    run("index", *folders, "--out", NEW, expect=0)
    return len(run("diff", "site", NEW, *flags, "--json").json["wheels_removed"])


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("9.1.0+gitffff", "9.1.0+gitaaaa", "triton"),
        ("9.1.0", "9.1.1", "triton"),
        ("9.2.0.dev1", "9.1.0+gitaaaa", "fork"),
    ],
)
def test_a_retired_cuda_version_is_lost_only_once(first, second, name):
    run("index", *release_of(first, "12.1", "12.8"), "--out", "site", expect=0)
    narrower = release_of(second, "12.8", name=name)
    assert lost_from_site(*narrower)
    run("index", *narrower, "--out", "site", expect=0)
    assert not lost_from_site(*narrower)
    assert lost_from_site(*narrower, flags=())
    returned = release_of("9.3.0", "12.1")[0]
    assert len(run("diff", "site", returned, *GATE, "--json").json["pairs"]) == 1
    run("index", "--out", "site", "--yank", second, "--reason", "slow", expect=0)
    assert lost_from_site(*narrower)


def test_neither_a_fleet_nor_a_backport_retires_a_cuda_version():
    old, new = release_of("9.0.0", "12.1"), release_of("9.1.0", "12.8")
    run("index", *old, *new, "--out", "site", expect=0)
    assert lost_from_site(*new) == 1
    run("index", *release_of("9.0.1", "12.1"), "--out", "site", expect=0)
    assert lost_from_site(*old) == 1


def test_every_report_marks_an_estimate_and_shows_what_was_accepted(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    having({"triton/gone.py": b""}, version="9.7.0").write(OLD)
    Wheel(version="9.7.1", cuda_version="12.1").write(NEW)
    result = run("diff", OLD, NEW, *GATE, "--accept", "file.lost", expect=1)
    summary = Path("step.md").read_text()
    for report in (result.out, result.err, summary):
        (line,) = [line for line in report.splitlines() if "no longer supports" in line]
        assert "(an estimate)" in line
    assert "::error title=gpu.lost::" in result.err and "::warning title=file.lost (accepted)::" in result.err
    assert "| file.lost | accepted |" in summary and "--accept file.lost,gpu.lost" in summary


def test_a_program_gets_what_the_command_prints(capsys):
    having({"<b>|.py": b""}).write(OLD)
    Wheel().write(NEW)
    found = tritonpack.diff(OLD, NEW, fail_on="regression", accept=["file.lost"], max_growth=2.5, summary="diff.md")
    assert isinstance(found, tritonpack.SetDifference) and found.ok and not found.identical
    assert capsys.readouterr() == ("", "")
    assert "&#60;b&#62;&#124;.py" in Path("diff.md").read_text()
    assert run("diff", OLD, NEW, *GATE, "--accept", "file.lost", "--json", expect=0).json == msgspec.to_builtins(found)


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (("old", "old", *GATE, "--accept", "gpus.lost"), "Did you mean 'gpu.lost'?"),
        (("old", "old", "--accept", "gpu.lost"), "Add --fail-on regression"),
        (("old", "old", "--max-growth", "5MB"), "Give a percentage"),
        (("old", "old", "--fail-on", "loss"), "change, regression"),
        (("old", "absent"), "There is no folder absent"),
        (("old", "recipes"), "no .whl file in recipes"),
    ],
)
def test_bad_input_is_explained(argv, said):
    Wheel().write(OLD)
    assert said in run("diff", *argv, expect=2).err

import json
import random
import struct
import tracemalloc
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

import tritonpack

from ...support import binaries
from ...support.cli import run
from ...support.wheels import ABI, HEADER, LIBDEVICE, LIBTRITON, PTXAS, ROOT, SECOND_PTXAS, Wheel, read_all

HERE = Path()
SCHEMA = Path(__file__).parents[3] / "docs" / "verify.schema.json"


def test_static_runs_nothing_and_says_what_it_left_out(tmp_path):
    wheel = Wheel().edit("triton/__init__.py", "__all__", f"open({str(tmp_path / 'ran')!r}, 'w')\n__all__").write(HERE)
    result = run("verify", wheel, expect=0)
    assert not (tmp_path / "ran").exists()
    assert "Nothing from the wheels was run" in result.out
    assert run("verify", wheel, "--json").checks["compile.kernel"]["status"] == "skip"


def test_every_problem_is_reported_in_one_run():
    wheel = Wheel()
    for name in (PTXAS, LIBDEVICE, HEADER):
        del wheel.files[name]
    result = run("verify", wheel.write(HERE), expect=1)
    for text in (PTXAS, LIBDEVICE, HEADER, "Cannot find ptxas", "cuda.h: No such file", "tritonpack build --from"):
        assert text in result.out


def test_versions_gpus_and_driver_are_read_from_the_bytes():
    wheel = Wheel(cuda_version="12.1")
    wheel.files[PTXAS], wheel.files[SECOND_PTXAS] = binaries.ptxas("11.8"), binaries.ptxas("12.8")
    path = wheel.write(HERE)
    report = run("verify", path, "--json", "--max-driver", "470", "--require-gpu", "sm_80,8.9", expect=0).wheel
    assert report["tools"] == {
        "ptxas": "11.8.89",
        "ptxas-blackwell": "12.8.93",
        "libdevice": "12.1.105",
        "cuda.h": "12.1",
    }
    assert report["drivers"] == {"sm_80": "450.80.02", "sm_89": "450.80.02", "sm_120": "525"}
    assert run("verify", path, "--json", "--max-driver", "470").with_status("fail") == {"fit.driver"}


def test_an_unknown_release_is_estimated_and_then_measured():
    wheel = Wheel(version="9.7.0", cuda_version="12.8").edit(
        f"{ROOT}/compiler.py", "    name = get", "    assert arch < 120\n    name = get"
    )
    path = wheel.write(HERE)
    assert run("verify", path, "--json", expect=0).with_status("warn") == {"fit.ptxas"}
    full = run("verify", path, "--json", "--check", "full", expect=0)
    assert full.wheel["gpus"] == ["sm_80", "sm_89", "sm_90"]
    assert full.with_status("warn") == {"compile.kernel"}
    assert run("verify", path, "--json", "--check", "full", "--require-gpu", "sm_120").with_status("fail") == {
        "fit.gpu",
        "compile.kernel",
    }


def test_a_windows_wheel_is_checked_but_not_run():
    wheel = Wheel("triton-windows", tag=f"{ABI}-{ABI}-win_amd64")
    for name in (PTXAS, SECOND_PTXAS, f"{ROOT}/bin/cuobjdump"):
        del wheel.files[name]
        wheel.files[f"{name}.exe"], wheel.modes[f"{name}.exe"] = binaries.windows_program(), 0o100666
    del wheel.files[LIBTRITON]
    wheel.files["triton/_C/libtriton.pyd"] = binaries.windows_program(library=True)
    path = wheel.write(HERE)
    assert run("verify", path, "--json", expect=0).wheel["oldest_driver"] == "527.41"
    assert run("verify", path, "--max-driver", "526", "--json").with_status("fail") == {"fit.driver"}
    assert "skip compile.kernel: this machine cannot run" in run("verify", path, "--check", "full", expect=0).out
    assert run("verify", path, "--check", "full", "--require-proof", "--json").with_status("fail") == {"compile.kernel"}


def test_the_proof_ignores_the_users_variables(monkeypatch, tmp_path):
    (tmp_path / "ptxas").write_bytes(binaries.ptxas())
    (tmp_path / "ptxas").chmod(0o755)
    (tmp_path / "cuda.h").write_bytes(binaries.header())
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(tmp_path / "ptxas"))
    monkeypatch.setenv("CPATH", str(tmp_path))
    wheel = Wheel()
    del wheel.files[PTXAS], wheel.files[HEADER]
    failed = run("verify", wheel.write(HERE), "--check", "full", "--require-gpu", "80", "--json").with_status("fail")
    assert {"compile.kernel", "compile.header"} <= failed


def test_missing_programs_are_exit_5(monkeypatch, no_gpu):
    wheel = Wheel().write(HERE)
    assert "needs an NVIDIA GPU" in run("verify", wheel, "--check", "gpu", expect=5).err
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in run("verify", wheel, "--check", "full", expect=5).err


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>503</title>", "web page"),
        (random.Random(1).randbytes(999), "not a ZIP"),
    ],
    ids=["empty", "html", "noise"],
)
def test_a_file_that_is_no_wheel(content, said):
    Path(Wheel().filename).write_bytes(content)
    result = run("verify", Wheel().filename, "--check", "full", "--json", expect=1)
    assert said in result.checks["zip.readable"]["message"]
    assert not result.with_status("pass")
    run("verify", Wheel().filename, "--select", "payload", expect=1)


@pytest.mark.parametrize("name", ["../../../escaped", "{tmp}/escaped", "triton\\..\\..\\escaped", "C:/escaped"])
def test_nothing_is_unpacked_from_a_wheel_whose_paths_escape(name, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a" / "b"))
    wheel = Wheel()
    wheel.files[name.format(tmp=tmp_path)] = b"x"
    result = run("verify", wheel.write(HERE), "--check", "full", "--json", expect=1)
    assert result.checks["compile.kernel"]["message"] == "the wheel is not safe to unpack"
    assert not list(tmp_path.rglob("*escaped"))


def test_a_bomb_that_lies_about_its_size_is_not_inflated(monkeypatch):
    wheel = Wheel()
    wheel.files["triton/bomb"] = bytes(50 << 20)
    path = wheel.write(HERE)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 50 << 20), struct.pack("<I", 1000)))
    del wheel
    tracemalloc.start()
    result = run("verify", path, "--json", expect=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "more than the 1000 bytes it declares" in result.checks["zip.integrity"]["message"]
    assert peak < 25 << 20


@pytest.mark.parametrize(
    "limit", ["zip_rules.MAX_MEMBERS", "zip_rules.MAX_UNPACKED_BYTES", "zip_reader.MAX_DIRECTORY_BYTES"]
)
def test_each_stated_limit_refuses(limit, monkeypatch):
    path = Wheel().write(HERE)
    monkeypatch.setattr(f"tritonpack._wheels.{limit}", 10 if "MEMBERS" in limit else 1000)
    assert run("verify", path, "--json", expect=1).with_status("fail") == {"zip.limits"}


def test_checks_are_selected_and_ignored_by_id():
    wheel = Wheel()
    del wheel.files[PTXAS]
    path = wheel.write(HERE)
    assert (
        run("verify", path, "--ignore", "payload.ptxas", "--json", expect=0).checks["payload.ptxas.present"]["status"]
        == "skip"
    )
    assert run("verify", path, "--select", "zip.paths,wheel.rec*", "--json", expect=0).with_status("pass") == {
        "zip.paths",
        "wheel.record",
    }
    assert "Did you mean 'wheel.record'?" in run("verify", path, "--ignore", "wheel.recrod", expect=2).err


def test_a_run_in_which_no_check_ran_does_not_pass():
    assert "No check ran" in run("verify", Wheel().write(HERE), "--select", "compile", expect=2).err


def test_reports_agree_and_keep_hostile_text_as_text(monkeypatch):
    hostile = "triton/<script>alert(1)</script>|[x](y)\x1b[2J\n::error::x"
    wheel = Wheel()
    wheel.after_record[hostile] = b""
    path = wheel.write(HERE)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    text = run("verify", path, "--junit", "out/junit.xml", "--html", "out/page.html", expect=1).out
    assert "\x1b" not in text and "\n::" not in text
    suites = ElementTree.parse("out/junit.xml").getroot()
    assert {case.get("name") for case in suites.iter("testcase") if case.find("failure") is not None} == {
        "wheel.record",
        "zip.paths",
    }
    assert suites.get("failures") == "2"
    page, summary = Path("out/page.html").read_text(), Path("summary.md").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http" not in page
    assert "sm_120" in page and "compiled core" in page
    assert "wheel.record" in summary and "<script" not in summary and "[x](y)" not in summary


def test_json_follows_the_published_schema():
    Wheel().write(Path("set"))
    Path("set", Wheel(version="9.1.1").filename).write_bytes(b"")
    jsonschema.validate(run("verify", "set", "--json", expect=1).json, json.loads(SCHEMA.read_text()))


def test_a_report_never_overwrites_a_wheel():
    first, second = Wheel().write(HERE), Wheel(version="9.1.1").write(HERE)
    run("verify", "--html", first, second, expect=2)
    assert zipfile.is_zipfile(first)


def test_diff_names_what_changed():
    old = Wheel(cuda_version="12.1").write(Path("old"))
    new = Wheel(version="9.1.1")
    new.metadata += "Requires-Dist: filelock\n"
    new.files["triton/added.py"] = b"1"
    new.modes[LIBTRITON] = 0o100755
    del new.files[f"{ROOT}/bin/cuobjdump"]
    found = run("diff", old, new.write(HERE), "--json", expect=1).json
    assert [change["name"] for change in found["added"] + found["removed"] + found["modes"]] == [
        "triton/added.py",
        f"{ROOT}/bin/cuobjdump",
        LIBTRITON,
    ]
    assert {PTXAS, "*.dist-info/METADATA"} <= {change["name"] for change in found["changed"]}
    assert {"name": "ptxas", "old": "12.1.105", "new": "12.8.93"} in found["tools"]
    assert (found["gpus_gained"], found["requirements_added"]) == (["sm_120"], ["filelock"])
    assert "12.1.105 -> 12.8.93" in run("diff", old, new.filename, expect=1).out
    assert "same files" in run("diff", old, old, expect=0).out
    Path("half.whl").write_bytes(old.read_bytes()[:999])
    assert "cut short" in run("diff", old, "half.whl", expect=1).err


def test_the_python_api_builds_and_verifies_in_silence(capfd):
    report = tritonpack.build("cu118", out="wheels")
    (wheel,) = report.wheels
    assert (
        report.ok and isinstance(wheel, tritonpack.BuiltWheel) and read_all(wheel.path)[PTXAS] == binaries.ptxas("11.8")
    )
    assert tritonpack.verify("wheels", max_driver=470).ok
    assert not tritonpack.verify(wheel.path, require_gpu="sm_90").ok
    with pytest.raises(tritonpack.TritonpackError, match="too new") as refused:
        tritonpack.build("13.0", triton="9.1.0")
    assert refused.value.exit_code == 2
    assert capfd.readouterr() == ("", "")

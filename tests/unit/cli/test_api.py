"""The public functions do what the commands do, and the commands share one set of habits."""

import inspect
import pydoc
import re
import venv
from pathlib import Path

import msgspec
import pytest

import tritonpack
from tritonpack._options import values

from ...support import world
from ...support.cli import run, spawn
from ...support.environment import install
from ...support.wheels import Wheel

STATIC = ("--check", "static")
# These choose how a result is printed, and a function prints nothing.
ONLY_TYPED = {"--quiet", "--no-config", "--help", "--json", "--verbose"}
RENAMED = {"--from": "core", "--os": "system"}


@pytest.mark.parametrize("command", ["build", "verify", "rehearse", "pack", "doctor", "explain", "diff"])
def test_each_flag_is_a_parameter_of_the_same_name(command):
    usage = spawn(command, "--help", expect=0).out.partition("\n\n")[0]
    flags = set(re.findall(r"--[a-z-]+", usage)) - ONLY_TYPED
    parameters = inspect.signature(getattr(tritonpack, command)).parameters
    assert flags and {RENAMED.get(flag, flag[2:].replace("-", "_")) for flag in flags} <= parameters.keys()


def test_a_program_gates_as_the_command_does(capsys):
    built = tritonpack.build(machine=["A100:470"], name="our-triton", build_number=2, check="static", out="out")
    assert [wheel.file.split("-")[:3] for wheel in built.wheels] == [["our_triton", "9.1.0+cu118", "2"]]
    report = tritonpack.verify("out", require_proof=True, machine="H100:535", offline=True, junit="junit.xml")
    assert (report.ok, report.level) == (False, "full") and "release.fleet" in Path("junit.xml").read_text()
    assert capsys.readouterr() == ("", "")
    typed = run("verify", "out", "--require-proof", "--machine", "H100:535", "--offline", "--json", expect=1)
    assert typed.json == msgspec.json.decode(msgspec.json.encode(report))


def test_several_values_may_come_from_a_generator():
    report = tritonpack.build((cuda for cuda in ("11.8", "12.8")), dry_run=True)
    assert [plan.cuda for plan in report.plans] == ["11.8", "12.8"]


def test_build_shows_and_takes_only_its_flags():
    assert "build(cuda" in pydoc.render_doc(tritonpack.build, renderer=pydoc.plaintext)
    assert inspect.signature(tritonpack.build).parameters["out"].default == "dist"
    with pytest.raises(TypeError):
        tritonpack.build("11.8", labelled=False)


def test_a_dry_run_plans_and_writes_nothing():
    report = tritonpack.build("11.8", dry_run=True)
    assert report.ok and [plan.cuda for plan in report.plans] == ["11.8"]
    assert not report.wheels and not Path("dist").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"check": "ful"}, "--check cannot be 'ful'"),
        ({"timeout": 0}, "--timeout cannot be 0"),
        ({"max_size": "big"}, "--max-size cannot be 'big'"),
        ({"check": "static", "require_proof": True}, "runs no proof"),
        ({"triton": 9.1}, "triton cannot be 9.1"),
        ({"triton": ["9.1.0"]}, "triton cannot be"),
        ({"kernels": ""}, "A path is empty"),
        ({"junit": True}, "junit cannot be True"),
        ({"junit": "a" * 300}, "File name too long"),
    ],
)
def test_a_bad_argument_is_refused_as_on_the_command_line(options, said):
    with pytest.raises(tritonpack.TritonpackError, match=said):
        tritonpack.verify(Wheel().write(Path()), **options)


def test_doctor_explain_and_diff(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    venv.create("env", symlinks=True)
    install(world.published_triton())
    assert tritonpack.doctor(Path("env"), machine="A100:470").fixable == ["fit.driver"]

    log = "triton==3.1.0\nRuntimeError: Cannot find ptxas\n"
    Path("error.log").write_text(log)
    assert tritonpack.explain(text=log).findings and tritonpack.explain(text=log) == tritonpack.explain("error.log")

    old, new = Wheel(cuda_version="12.1").write(Path("old")), Wheel().write(Path("new"))
    assert tritonpack.diff(old, old).identical and tritonpack.diff(old, new).gpus_gained == ["sm_120"]


@pytest.mark.parametrize(
    "argv",
    [
        "dist --cuda 11.8 12.8 --require-gpu A100 sm_89",
        "--require-gpu A100 sm_89 --cuda 11.8 12.8 dist",
        "--cuda 11.8,12.8 dist --require-gpu A100,sm_89",
        "--cuda 11.8 --cuda 12.8 --require-gpu A100 --require-gpu=sm_89 dist",
        "--cuda 11.8 12.8 --require-gpu A100 sm_89 -- dist",
        "--require-gpu A100 sm_89 dist --cuda 11.8 12.8 --require-feature bf16 bf16",
    ],
)
def test_several_values_by_spaces_or_commas_on_either_side_of_the_wheels(argv):
    for line in ("11.8", "12.8"):
        wheel = Wheel(version=f"9.1.0+cu{line.replace('.', '')}", cuda_version=line)
        wheel.files["triton/backends/nvidia/include/cuda.h"] = world.binaries.header("12.8")
        wheel.write(Path("dist"))
    checks = run("verify", "--json", *argv.split(), expect=0).checks
    assert "cu118, cu128" in checks["release.complete"]["message"] and "sm_80, sm_89" in checks["fit.gpu"]["message"]


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        ("verify --cuda 11.8 nowhere", "nowhere is not a file or folder"),
        ("verify --cuda 11.8", "arguments are required"),
        ("verify x.whl -o y", "verify does not take -o y.\nhint: See `tritonpack verify --help`"),
        ("doctor --python a --interpreter b", "Give one of them"),
        ("build --cuda 11.8 --python env/bin/python", "Name an interpreter with --interpreter"),
        ("--json build", "Name the command first"),
    ],
)
def test_a_misplaced_word_is_named(argv, said):
    assert said in run(*argv.split(), expect=2).err


def test_what_is_on_the_disk_does_not_change_what_the_words_mean():
    Wheel().write(Path("dist"))
    before = run("verify", "--json", "--select", "zip", "wheel", "dist", expect=0).json
    Path("wheel").mkdir()
    assert run("verify", "--json", "--select", "zip", "wheel", "dist", expect=0).json == before


def test_out_has_a_short_form_and_the_summary_says_what_to_do_next():
    summary = run("build", "--cuda", "11.8", *STATIC, "-o", "wheels", expect=0).out
    assert "Install it with: pip install wheels/triton-9.1.0+cu118-" in summary
    assert re.search(r"lacks +fp8 on sm_89.*\n +not for +sm_90 \(H100", summary)
    run("index", "wheels", "-o", "site", expect=0)
    assert Path("site/index.html").exists()


def test_a_check_that_was_not_selected_is_not_said_to_have_failed_to_run():
    shown = run("verify", Wheel().write(Path()), "--check", "full", "--select", "compile.launch", expect=0).out
    assert "did not run" not in shown and "compile.kernel is not among them" in shown


def test_none_is_the_default_and_any_collection_is_several_values():
    report = tritonpack.build({"11.8", "12.8"}, out=None, check=None, dry_run=True)
    assert sorted(plan.cuda for plan in report.plans) == ["11.8", "12.8"]
    assert {"build", "verify", "rehearse", "pack", "doctor", "explain", "diff"} <= set(dir(tritonpack))


def test_a_positional_argument_of_the_wrong_type_is_refused():
    with pytest.raises(tritonpack.TritonpackError, match=r"interpreter cannot be 3\.11"):
        tritonpack.doctor(3.11)
    with pytest.raises(tritonpack.TritonpackError, match="must be a string"):
        tritonpack.explain(text=b"Cannot find ptxas")


def test_a_stray_comma_among_paths_does_not_name_the_working_folder():
    assert values.paths(["a.py,", "b.py, c.py"]) == [Path("a.py"), Path("b.py"), Path("c.py")]


def test_commas_separate_names_whatever_is_on_the_disk_but_never_split_a_path_object():
    Path("a,b").mkdir()
    assert values.names("a,b") == ["a", "b"]
    assert values.names(Path("a,b")) == values.names([Path("a,b")]) == ["a,b"]


@pytest.mark.parametrize("argv", [("--cuda", "11.8", "12.8"), ("--require-gpu", "H100", "A100")])
def test_values_with_no_wheel_after_them_ask_for_one(argv):
    assert "name a wheel too" in run("verify", *argv, expect=2).err

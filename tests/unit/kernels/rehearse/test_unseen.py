"""What a rehearsal says that it did not see: skipped tests, unlaunched kernels, and what a baseline had."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tritonpack._kernels.rehearse import schema
from tritonpack._kernels.rehearse.baseline import apply_baseline
from tritonpack._kernels.rehearse.coverage import with_coverage
from tritonpack._kernels.rehearse.report import formats
from tritonpack._report.results import SourceLocation

from ....support.cli import run
from ....support.rehearsals import PREAMBLE, loadable, report, variant
from ....support.wheels import Wheel

KERNELS = f"""{PREAMBLE}
@triton.jit
def helper(x): ...

@triton.jit
def used(x):
    if False:
        helper(x)

@triton.jit
def optional(x): ...

def launch(kernel):
    kernel[(1, 1, 1)](Tensor())
"""
NEVER_IMPORTED = """
import numba
from triton import jit

@autotune(configs=[])
@jit(do_not_specialize=["x"])
def softmax(x):
    tl.softmax(x)

@jit
def unused_helper(x):
    return x

@numba.jit
def on_the_cpu(x): ...
"""
TESTS = """
import os, pytest
from library.kernels import launch, optional, used

def test_used(): launch(used)

def test_optional():
    if os.environ.get("LOST"):
        pytest.importorskip("a_reference_library")
    launch(optional)

@pytest.mark.skip(reason="too slow")
def test_slow(): ...

@pytest.mark.xfail(reason="a known fault")
def test_known(): raise KeyError
"""


@pytest.fixture
def library():
    files = {
        "src/library/__init__.py": "",
        "src/library/kernels.py": KERNELS,
        "src/library/extra/more.py": NEVER_IMPORTED,
        "test_library.py": TESTS,
        "test_whole_file.py": "import pytest\npytest.importorskip('absent')",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    wheel = loadable(Wheel()).write(Path())

    def rehearse(*flags, expect):
        command = [sys.executable, "-m", "pytest", "-o", "pythonpath=src", "test_library.py", "test_whole_file.py"]
        return run("rehearse", "--gpu", "H100", "--triton", wheel, *flags, "--", *command, expect=expect)

    return rehearse


def test_every_report_counts_the_tests_and_kernels_that_were_not_seen(library):
    files = ["--junit", "report.xml", "--html", "report.html", "--summary", "report.md"]
    text = library("--cover", "library", "--cover-fail-under", "66%", *files, expect=0).out
    for shown in (text, Path("report.html").read_text(), Path("report.md").read_text()):
        assert "Of 5 tests, 2 skipped and 1 stopped early. Launched 2 of 3 kernels in library (66%)." in shown
        assert "softmax (src/library/extra/more.py:7)" in shown and "too slow" in shown
    assert ElementTree.parse("report.xml").getroot().get("skipped") == "4"


def test_a_lost_launch_and_too_little_coverage_fail(library, monkeypatch):
    Path("known.json").write_text(library("--json", expect=0).out)
    monkeypatch.setenv("LOST", "1")
    result = library(
        "--baseline", "known.json", "--cover", "src/library/kernels.py", "--cover-fail-under", 51, expect=1
    )
    assert "test_library.py::test_optional: optional, on H100" in result.out
    assert "Failed: 1 test lost a kernel; --cover-fail-under 51 is not met." in result.out


def test_a_package_with_no_kernel_meets_no_limit(library):
    result = library("--cover", "librar", "--cover-fail-under", 0, expect=1)
    assert "No kernel was found in librar" in result.out


def test_neither_a_kernel_that_never_runs_nor_a_file_that_cannot_be_read_is_covered():
    Path("kernels.py").write_text("@triton.jit\ndef matmul(): ...")
    source = SourceLocation("kernels.py", 2)
    assert with_coverage(report(variant(source=source)), ["kernels"], {}, 100).ok
    assert not with_coverage(report(variant(source=source, status="skipped")), ["kernels"], {}, 100).ok
    Path("kernels").mkdir()
    Path("kernels/newer.py").write_text("@triton.jit\ndef (")
    unread = with_coverage(report(variant(source=source)), ["kernels"], {}, 0)
    assert not unread.ok and "kernels/newer.py" in formats.markdown(unread)


@pytest.mark.parametrize(
    ("source", "kernels"),
    [
        ("from triton import jit as triton_jit\n@triton_jit\ndef a(): ...", ["a"]),
        ("def a(): ...\nkernel = triton.jit(a)", ["a"]),
        ("from numba import jit\n@jit(nopython=True)\ndef a(): ...", []),
        ("@triton.jit\ndef scale(): ...\n@triton.jit\ndef a(scale): scale + 1", ["scale", "a"]),
        ("from . import store as _store\n@triton.jit\ndef store(): ...\n@triton.jit\ndef a(): _store()", ["a"]),
    ],
)
def test_kernels_are_found_by_what_their_names_mean(source, kernels):
    Path("kernels.py").write_text(source)
    (coverage,) = with_coverage(report(), ["kernels"], {}, None).coverage
    assert [each.kernel for each in coverage.unlaunched] == kernels


@pytest.mark.parametrize(
    ("launched", "is_covered"), [("env/site-packages/ml/ops.py", True), ("other/ml/ops.py", False)]
)
def test_a_checkout_is_covered_by_the_launches_of_its_installed_copy(launched, is_covered):
    Path("src/ml").mkdir(parents=True)
    Path("src/ml/ops.py").write_text("@triton.jit\ndef matmul(): ...")
    assert with_coverage(report(variant(source=SourceLocation(launched, 2))), ["src/ml"], {}, 100).ok == is_covered


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--cover-fail-under", "50"], "Add --cover"),
        (["--cover", "library", "--cover-fail-under", "101"], "from 0 to 100"),
        (["--cover", "library", "--cover-fail-under", "0.9"], "such as 90"),
        (["--cover", "liger-kernel"], "the name that it is imported by"),
    ],
)
def test_a_bad_cover_is_refused_before_anything_runs(flags, said):
    assert said in run("rehearse", "--gpu", "T4", *flags, "--", "false", expect=2).err


def launches(**kernels_by_test):
    return [schema.TestKernels(test=test, kernels=kernels) for test, kernels in kernels_by_test.items()]


@pytest.mark.parametrize(
    ("now", "skipped", "is_lost"),
    [
        ({"tests/test_mm.py::test_a": ["matmul", "new"]}, [], False),
        ({"tests/test_mm.py::test_b": ["matmul"]}, [], False),
        ({"tests/test_other.py::test_a": []}, [], False),
        ({"test_mm.py::test_a": ["other"]}, [], True),
        ({"tests/test_mm.py": []}, ["tests/test_mm.py"], True),
        ({"tests": []}, ["tests"], True),
        ({"test": []}, ["test"], False),
    ],
)
def test_only_a_test_that_is_still_there_can_lose_a_kernel(now, skipped, is_lost):
    before = report(variant(), test_kernels=launches(**{"tests/test_mm.py::test_a": ["matmul"]}))
    skips = [schema.StoppedTest(test=test, reason="no scipy") for test in skipped]
    after = report(variant(), test_kernels=launches(**now), skipped_tests=skips)
    assert apply_baseline(after, before, Path("old.json")).ok != is_lost


@pytest.mark.parametrize(
    ("test", "stopped"), [("test_mm.py::test_a", "test_mm.py"), ("mm.Tests.test_a", "setUpClass (mm.Tests)")]
)
def test_a_file_or_class_that_stops_at_an_assertion_loses_its_kernels(test, stopped):
    before = report(variant(), test_kernels=launches(**{test: ["matmul"]}))
    stops = [schema.StoppedTest(test=stopped, reason="AssertionError")]
    after = report(variant(), test_kernels=launches(**{stopped: []}), stopped_tests=stops)
    assert not apply_baseline(after, before, Path("old.json")).ok


def test_tests_whose_ids_were_hidden_alike_lose_nothing():
    same = report(variant(), test_kernels=[*launches(hidden=["matmul"]), *launches(hidden=["other"])])
    assert apply_baseline(same, same, Path("old.json")).ok


@pytest.mark.parametrize(
    ("before", "after", "starts"),
    [
        ({4: 0}, {4: 766}, True),
        ({4: 0}, {8: 766}, True),
        ({4: 0, 8: 12}, {4: 2, 8: 12}, True),
        ({4: 0, 8: 12}, {4: 0, 8: 14, 16: 6}, False),
        ({}, {4: 766}, False),
    ],
)
def test_a_kernel_fails_if_it_starts_to_spill(before, after, starts):
    def with_spills(by_warps):
        return report(*(variant(num_warps=warps, registers=255, spills=spills) for warps, spills in by_warps.items()))

    result = apply_baseline(with_spills(after), with_spills(before), Path("old.json"))
    assert result.ok != starts
    assert ("and none in the baseline" in formats.junit(result).decode()) == starts


def test_the_worst_figures_of_each_kernel_are_shown():
    figures = {"registers": 96, "spills": 0, "shared_memory": 98304, "shared_memory_limit": 232448}
    tight = figures | {"registers": 255, "spills": 12, "shared_memory_limit": 101376}
    shown = formats.markdown(report(variant(gpu="H100", **figures), variant(**tight)))
    assert "| matmul | 255 | 12 | 3,072 bytes, on RTX 4090 |" in shown


def test_many_notes_of_one_cause_are_counted():
    notes = [f"cudaCall{number} is not simulated." for number in range(433)]
    shown = "\n".join(formats.show_rehearsal(report(variant(), notes=notes), verbose=False))
    assert shown.count("is not simulated") == 3 and "and 430 more" in shown


def test_a_kernel_from_generated_files_has_one_row():
    code = f"""
import runpy, tempfile
for _ in range(3):
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print({KERNELS!r}, file=file, flush=True)
        module = runpy.run_path(file.name)
        module["launch"](module["used"])
"""
    flags = ["--gpu", "H100", "--triton", loadable(Wheel()).write(Path()), "--json"]
    variants = run("rehearse", *flags, "--", sys.executable, "-c", code, expect=0).json["variants"]
    assert {(variant["kernel"], variant["source"]) for variant in variants} == {("used", None)}

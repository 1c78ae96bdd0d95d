"""Rehearsals with real Tritons. The programs need no torch, which test_torch.py covers."""

import shutil
import sys
from pathlib import Path

import pytest

from ...support import published
from ...support.cli import run
from ...support.workflow import PROJECT

PROGRAMS = PROJECT / "tests/support/programs"
RTX_4090_BYTES = 101_376
STAGE_BYTES = 32_768


@pytest.fixture(autouse=True)
def installed(installed_triton, monkeypatch, in_an_empty_folder):
    monkeypatch.setenv("PYTHONPATH", str(installed_triton("3.6.0")))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(Path("users-cache").absolute()))
    for program in PROGRAMS.glob("*.py"):
        shutil.copy(program, ".")


@pytest.fixture
def empty_cache(monkeypatch):
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(Path("cache").absolute()))


def rehearse(code, *flags, gpu=("RTX 4090",), expect=None):
    Path("program.py").write_text(f"from library import *\n{code}\n")
    return run("rehearse", "--gpu", *gpu, *flags, "--json", "--", sys.executable, "program.py", expect=expect).json


def statuses(report, field="num_stages"):
    return {variant[field]: variant["status"] for variant in report["variants"]}


def test_a_kernel_fails_only_where_it_does_not_fit_and_hides_no_other():
    report = rehearse("multiply(5)\nfill[(1,)](X, 16)", gpu=("RTX 4090", "A100"), expect=1)
    assert [(v["gpu"], v["kernel"], v["status"]) for v in report["variants"]] == [
        ("RTX 4090", "matmul", "fail"),
        ("RTX 4090", "fill", "ok"),
        ("A100", "matmul", "ok"),
        ("A100", "fill", "ok"),
    ]
    failure = report["variants"][0]
    assert (failure["shared_memory"], failure["shared_memory_limit"]) == (4 * STAGE_BYTES, RTX_4090_BYTES)
    assert failure["fits_with"] == {"num_stages": 4, "shared_memory": 3 * STAGE_BYTES, "kernel_options": {}}
    assert failure["constants"] == {"BM": "32", "BN": "32", "BK": "256"}
    assert "def matmul" in Path(failure["source"]["file"]).read_text().splitlines()[failure["source"]["line"] - 1]
    assert report["variants"][2]["registers"] > 0
    assert [each["problem"] for each in report["runs"]] == [None, None]
    assert not Path("users-cache").exists()


def test_an_autotuner_drops_what_does_not_fit_and_fails_with_nothing_left():
    assert statuses(rehearse("multiply_tuned(5, 4)", expect=0)) == {5: "skipped", 4: "ok"}
    assert statuses(rehearse("multiply_tuned(5, 6)", expect=1)) == {5: "fail", 6: "skipped"}


FALLBACK = """
def first_that_fits(*choices):
    for stages in choices:
        try:
            return multiply(stages)
        except triton.OutOfResources:
            if stages == choices[-1]:
                raise

for choices in {}:
    first_that_fits(*choices)
"""


def test_an_error_that_the_program_handles_is_no_failure():
    assert statuses(rehearse(FALLBACK.format([(5, 4)]), expect=0)) == {5: "skipped", 4: "ok"}
    report = rehearse(FALLBACK.format([(6, 5), (7, 4)]), expect=1)
    assert statuses(report) == {6: "skipped", 5: "fail", 7: "skipped", 4: "ok"}


ESCAPES = {
    "thread": "import threading; threading.Thread(target=multiply, args=(5,)).start()",
    "process": "import multiprocessing; multiprocessing.Process(target=multiply, args=(5,)).start()",
    "logged": "import sys\ntry: multiply(5)\nexcept Exception: sys.exit(2)",
    "pool": "import multiprocessing\ndef work(): multiply(5)\nmultiprocessing.Pool(1).apply(work)",
    "wrapped": "try: multiply(5)\nexcept Exception as error: raise ValueError('no') from error",
    "own environment": (
        "import os, subprocess, sys\n"
        "site = os.path.dirname(triton.__path__[0])\n"
        "env = {'PYTHONPATH': site, 'PATH': os.defpath}\n"
        "subprocess.run([sys.executable, '-c', 'import library; library.multiply(5)'], env=env)"
    ),
    "compiled first": (
        "kernel = matmul.warmup(X, X, X, 4096, num_stages=5, grid=(1,), **TILE)\n"
        "kernel[1, 1, 1](X, X, X, 4096, 32, 32, 256)"
    ),
}


@pytest.mark.parametrize("code", ESCAPES.values(), ids=ESCAPES)
def test_an_unhandled_error_is_seen_wherever_it_comes_out(code):
    report = rehearse(code, expect=1)
    assert statuses(report) == {5: "fail"}
    assert report["runs"][0]["problem"] is None


def test_every_kind_of_failure_in_one_program():
    code = """
fill[(1, 100_000)](X, 16)
fill[(1,)](X, 17)
bad_assembly[(1,)](X)
fill[(1,)](X, 32, num_warps=64)
multiply(5)
multiply(6)
fill[(1,)](X, 64)
"""
    report = rehearse(code, expect=1)
    grid, front_end, assembler, threads, *too_large, last = report["variants"]
    assert (grid["problem"]["resource"], grid["problem"]["needs"], grid["problem"]["allowed"]) == (
        "grid y",
        100_000,
        65_535,
    )
    assert "power of 2\n  at: tl.store(x + tl.arange(0, N), 1.0)" in front_end["problem"]["error"]
    assert "nonsense" in assembler["problem"]["error"]
    assert (threads["problem"]["resource"], threads["problem"]["needs"]) == ("threads", 2048)
    assert [variant["status"] for variant in too_large] == ["fail", "fail"]
    assert last["status"] == "ok"
    assert "So many launches failed" in report["runs"][0]["notes"][-1]


def test_the_largest_grid_is_reported_in_any_order():
    (launched,) = rehearse("for y in (70000, 200000, 90000): fill[(1, y)](X, 16)", expect=1)["variants"]
    assert launched["problem"]["needs"] == 200000


CRASHING = """
import os, time, triton.compiler.compiler as compiler
make_ir = compiler.ASTSource.make_ir
compiler.ASTSource.make_ir = lambda source, *rest: {} if 128 in source.constants.values() else make_ir(source, *rest)
fill[(1,)](X, 128)
fill[(1,)](X, 16)
"""


@pytest.mark.parametrize(("end", "said"), [("os.abort()", "crashed (SIGABRT)"), ("time.sleep(99)", "hung")])
def test_a_compiler_that_dies_hides_no_kernel(end, said, empty_cache):
    crashed, later = rehearse(CRASHING.format(end), "--timeout", "30", expect=1)["variants"]
    assert (crashed["problem"]["kind"], later["status"]) == ("crash", "ok")
    assert said in crashed["problem"]["error"]


def test_a_signal_during_a_compile_is_not_kept_as_the_kernels_failure(empty_cache):
    leave = "import signal, sys\nsignal.signal(signal.SIGTERM, lambda *_: sys.exit(0))\n"
    rehearse(leave + CRASHING.format("os.kill(os.getpid(), signal.SIGTERM)"), expect=None)
    again = rehearse(CRASHING.format("make_ir(source, *rest)"))
    assert [variant["status"] for variant in again["variants"]] == ["ok", "ok"]


def test_a_rerun_compiles_nothing_and_keeps_no_timing(empty_cache, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "1")
    code = (
        "triton.autotune([triton.Config({'N': 8}), triton.Config({'N': 16})], key=[])(fill)[(1,)](X)\n"
        "bad_assembly[(1,)](X)"
    )
    first = rehearse(code, expect=1)
    again = rehearse(code, expect=1)
    assert (first["runs"][0]["compiled"], again["runs"][0]["compiled"]) == (3, 0)
    assert again["variants"] == first["variants"]
    assert not list(Path("cache").rglob("*.autotune.json"))

    next(Path("cache").rglob("fill.cubin")).write_bytes(b"cut")
    assert rehearse(code, expect=1)["runs"][0]["compiled"] == 1


SLOW_COMPILER = """
import os, time, triton.compiler.compiler as compiler
make_ir = compiler.ASTSource.make_ir
def wait_for_the_next(source, *rest):
    open(f"began-{max(source.constants.values())}", "w").close()
    while not os.path.exists("began-32"):
        time.sleep(0.05)
    return make_ir(source, *rest)
compiler.ASTSource.make_ir = wait_for_the_next
fill[(1,)](X, 16)
print("registers", fill[(1,)](X, 32).n_regs)
"""


def test_a_program_that_waits_for_the_compiler_goes_ahead_and_is_run_again(empty_cache, monkeypatch):
    """The first compile ends only once the second has begun, so they must run side by side."""
    monkeypatch.setattr("tritonpack._kernels.rehearse.rounds._workers", lambda: 2)
    report = rehearse(SLOW_COMPILER, "--timeout", "60", expect=0)
    assert [variant["registers"] > 0 for variant in report["variants"]] == [True, True]
    assert Path(report["runs"][0]["log"]).read_text().count("registers") == 2


@pytest.mark.parametrize("flags", [("-x",), ("-n", "2")], ids=["stops at the first", "xdist"])
def test_a_suite_is_reported_test_by_test(flags):
    command = (sys.executable, "-m", "pytest", "suite.py", *flags)
    report = run("rehearse", "--gpu", "RTX 4090", "--json", "--", *command, expect=1).json
    (result,) = report["runs"]
    assert (result["tests"], result["problem"]) == (5, None)
    assert [test["test"] for test in result["stopped_tests"]] == ["suite.py::test_checks_values"]
    assert [test["reason"] for test in result["broken_tests"]] == ["KeyError: 'absent'"]
    by_test = {(variant["test"].partition("::")[2], variant["kernel"]): variant for variant in report["variants"]}
    assert by_test["test_expects_a_refusal", "matmul"]["status"] == "skipped"
    assert by_test["test_too_large", "matmul"]["status"] == "fail"
    assert by_test["test_too_large", "matmul"]["launched_from"]["file"] == "suite.py"
    assert by_test["test_too_large", "fill"]["status"] == "ok"


IN_A_THREAD = """
import threading
from library import *

def work():
    multiply(5)
    fill[(1,)](X, 16)

def test_thread():
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""


def test_an_error_in_a_tests_thread_is_a_failure_though_pytest_only_warns():
    Path("threaded.py").write_text(IN_A_THREAD)
    command = (sys.executable, "-m", "pytest", "threaded.py")
    report = run("rehearse", "--gpu", "RTX 4090", "--json", "--", *command, expect=1).json
    assert statuses(report, "kernel") == {"matmul": "fail", "fill": "ok"}


def test_a_kernel_that_always_falls_back_is_not_called_ok():
    code = "from library import *\ntry: multiply(5)\nexcept Exception: pass"
    shown = run("rehearse", "--gpu", "RTX 4090", "--", sys.executable, "-c", code, expect=0).out
    assert "matmul  never runs" in shown
    assert "131,072 bytes" in shown


def test_a_tests_own_assertion_is_no_failure():
    command = (sys.executable, "-m", "pytest", "suite.py", "-k", "values")
    assert "test_checks_values" in run("rehearse", "--gpu", "T4", "--", *command, expect=0).out


HIDDEN = """
import pytest, subprocess, sys
import library

def test_reworded():
    try:
        library.fill[(1, 70_000)](library.X, 16)
    except Exception as error:
        pytest.fail(str(error))

def test_in_a_child():
    code = "from library import *; multiply(5); fill[(1,)](X, 64)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

def test_quoted():
    try:
        library.fill[(1, 80_000)](library.X, 8)
    except Exception as error:
        said = str(error)
    assert False, said

def test_a_refusal_of_what_also_works():
    library.fill[(1,)](library.X, 128)
    with pytest.raises(RuntimeError):
        library.fill[(1, 70_000)](library.X, 128)

def test_a_slip():
    library.fill[(1,)](library.X, 32, num_warps=8 / 2)

def test_the_librarys_assertion():
    library.require_blackwell()
"""


def test_a_failure_that_ends_in_an_assertion_is_still_one():
    Path("test_hidden.py").write_text(HIDDEN)
    command = (sys.executable, "-m", "pytest", "test_hidden.py")
    report = run("rehearse", "--gpu", "RTX 4090", "--json", "--", *command, expect=1).json
    found = {variant["constants"].get("N"): variant["status"] for variant in report["variants"]}
    assert found == {"16": "fail", None: "fail", "8": "fail", "32": "fail", "64": "ok", "128": "ok"}
    assert [test["test"] for test in report["runs"][0]["broken_tests"]] == [
        "test_hidden.py::test_the_librarys_assertion"
    ]


def test_a_test_whose_child_went_ahead_is_run_again(empty_cache, monkeypatch):
    monkeypatch.setattr("tritonpack._kernels.rehearse.rounds._workers", lambda: 2)
    Path("child.py").write_text(f"from library import *\n{SLOW_COMPILER}\nfill[(1, 70_000)](X, 16)")
    Path("test_child.py").write_text("import os, sys\ndef test(): assert os.system(sys.executable + ' child.py') == 0")
    run("rehearse", "--gpu", "T4", "--", sys.executable, "-m", "pytest", "test_child.py", expect=1)


def test_each_release_is_rehearsed_in_place_of_the_installed_one():
    releases = ("2.1.0", "3.0.0", "3.3.1", "3.9.0")
    report = rehearse("multiply_tuned(6, 2)\nmultiply(7)\nprint(triton.__version__)", "--triton", *releases, expect=1)
    for release, result in zip(releases, report["runs"], strict=True):
        found = {v["num_stages"]: v["status"] for v in report["variants"] if v["triton"] == release}
        assert found == {6: "skipped", 2: "ok", 7: "fail"}, release
        assert release in Path(result["log"]).read_text()


def test_triton_2_0_reuses_the_first_variant_that_was_launched_and_no_other():
    """Its key for a variant in memory has no stages, so the last call runs what the autotuner has launched."""
    report = rehearse("multiply(7)\nmultiply_tuned(6, 2)\nmultiply(8)", "--triton", "2.0.0", expect=1)
    assert statuses(report) == {7: "fail", 6: "skipped", 2: "ok"}
    assert report["variants"][0]["fits_with"] == {
        "num_stages": 3,
        "shared_memory": 3 * STAGE_BYTES,
        "kernel_options": {},
    }


def test_verify_checks_a_script_and_a_cache_as_each_gpu_would(tmp_path, monkeypatch):
    rehearsed = rehearse("multiply(5)", gpu=("A100",), expect=0)
    (kept,) = published._STORE.folder("kernels").glob(f"v2-triton-3.6.0-*/{rehearsed['variants'][0]['key']}*")
    shutil.copytree(kept, "real-cache/key")
    Path("program.py").write_text("import sys\nfrom library import *\nmultiply_tuned(*map(int, sys.argv[1:]))\n")
    monkeypatch.delenv("PYTHONPATH")
    sources = ("program.py 5 4", "program.py 5 6", "real-cache")
    flags = ("--kernels", *sources, "--require-gpu", "A100,RTX 4090,gfx942", "--interpreter", sys.executable)
    kernels = run("verify", published.triton("3.6.0", tmp_path), *flags, "--json", expect=1).wheel["kernels"]
    assert [list(kernel["errors"]) for kernel in kernels] == [[], ["sm_89"], ["sm_89"]]
    assert all("gfx942" in kernel["gpus"] for kernel in kernels)
    assert "it fits with num_stages=4" in kernels[1]["errors"]["sm_89"]


def test_a_kernel_that_only_a_fallback_gets_past_is_lost(installed_triton, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed_triton("3.6.0")))
    source = """
import triton, triton.language as tl

@triton.jit
def kernel(size: tl.constexpr):
    tl.arange(0, size)

def test_with_a_fallback():
    try:
        kernel[(1,)]({})
    except triton.CompilationError:
        pass
"""
    command = ["--gpu", "T4", "--json", "--", sys.executable, "-m", "pytest", "test_fallback.py"]
    Path("test_fallback.py").write_text(source.format(4))
    Path("known.json").write_text(run("rehearse", *command, expect=0).out)
    Path("test_fallback.py").write_text(source.format(15))
    [result] = run("rehearse", "--baseline", "known.json", *command, expect=1).json["runs"]
    assert [lost["kernels"] for lost in result["lost_launches"]] == [["kernel"]]

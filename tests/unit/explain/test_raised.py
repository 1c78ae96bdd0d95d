"""An error of Triton's or Inductor's that no rule knows is quoted, and nothing is guessed."""

import pytest

from ...support.logs import LINES, SITE, explained, frame, ids

HEADER = "Traceback (most recent call last):\n"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
LAUNCH = frame("/app/train.py", "scale[grid](x, BLOCK=5)")
JIT = frame(f"{SITE}/triton/runtime/jit.py")
INDUCTOR = frame(f"{SITE}/torch/_inductor/compile_fx.py")
PREFIXES = pytest.mark.parametrize(
    "prefix",
    ["", "[rank3]: ", "web-1  | ", "E0102 03:10:15.355000 31 torch/_inductor/runtime/triton_heuristics.py:874] [0/0] "],
)


def rejected(kernel, source, reason=""):
    header = f"triton.compiler.errors.CompilationError: at 2:4:\ndef {kernel}(x):\n"
    return f"{header}    {source}\n    ^\n{reason}\n"


def only_finding(log, prefix=""):
    (finding,) = explained("".join(prefix + line for line in log.splitlines(keepends=True))).findings
    assert not finding.candidates
    return finding


@PREFIXES
def test_the_front_ends_reason_comes_with_the_kernel_and_its_line(prefix):
    finding = only_finding(HEADER + LAUNCH + JIT + rejected("scale", "y = x[0]", "no such index"), prefix)
    assert finding.cause == "Triton rejected a kernel, at `y = x[0]` in scale. Its reason: no such index"


@PREFIXES
def test_a_chain_is_one_error_with_the_innermost_reason(prefix):
    inner = HEADER + frame(f"{SITE}/triton/language/semantic.py") + "ValueError: odd shape\n"
    outer = HEADER + LAUNCH + JIT + rejected("scale", "helper(x)")
    finding = only_finding(inner + CAUSED + rejected("helper", "tl.reshape(x)") + CAUSED + outer, prefix)
    assert "`tl.reshape(x)` in helper, called from `helper(x)` in scale" in finding.cause
    assert finding.cause.endswith("ValueError: odd shape")


@PREFIXES
def test_an_error_at_launch_comes_with_the_launch(prefix):
    finding = only_finding((HEADER + LAUNCH + JIT + "KeyError: 'BLOCK'\n") * 3, prefix)
    assert finding.cause.endswith("Triton, at `scale[grid](x, BLOCK=5)`: KeyError: 'BLOCK'")
    assert (finding.line_number, finding.count, finding.packaging) == (8, 3, None)


@pytest.mark.parametrize(
    "log",
    [
        f"{SITE}/triton/runtime/jit.py:41: in run\n    step()\nE   KeyError: 'odd'\n",
        f"File {SITE}/triton/runtime/jit.py:41, in run(self)\n---> 41 step()\n\nKeyError: 'odd'\n",
        f"[{SITE}/triton/runtime/jit.py](link) in run(self)\n---> 41 step()\n\nKeyError: 'odd'\n",
        frame(r"C:\py\Lib\site-packages\triton\runtime\jit.py") + "KeyError: 'odd'\n",
        JIT + frame("/usr/lib/python3.11/json/decoder.py") + "KeyError: 'odd'\n",
        INDUCTOR + frame(f"{SITE}/sympy/core/expr.py") + "KeyError: 'odd'\n",
        "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nKeyError: 'odd'\n",
        f"InductorError: An exception occurred in a subprocess:\n\n{HEADER}{INDUCTOR}KeyError: 'odd'\n",
        "InductorError: C++ compile error\n\nCommand:\ng++ k.cpp\n\nk.cpp:3:1: error: KeyError: 'odd'\n",
    ],
)
def test_each_form_of_traceback_gives_the_message(log):
    assert only_finding(log).cause.endswith("KeyError: 'odd'")


@pytest.mark.parametrize(
    ("above", "kernel"),
    [
        (HEADER + LAUNCH + JIT, "`scale[grid](x, BLOCK=5)`"),
        ("Triton compilation failed: triton_poi_0\n", "triton_poi_0"),
    ],
)
def test_a_long_kernel_is_named_by_its_launch(above, kernel):
    log = above + rejected("scale", "y = x[0]", "no such index").replace("def scale(x):", "    x += 1")
    assert f"`y = x[0]`, called from {kernel}." in only_finding(log).cause


def test_a_bare_assertion_is_quoted():
    log = frame(f"{SITE}/torch/_inductor/ir.py", "assert size > 0") + "AssertionError\n"
    assert only_finding(log).cause.endswith("Inductor: AssertionError from `assert size > 0`")


def test_a_reason_that_is_not_in_the_log_is_not_guessed():
    finding = only_finding(rejected("scale", "tl.load(x)") + "Set TORCHDYNAMO_VERBOSE=1 for more\n")
    assert finding.id == "raised.no-reason" and "`tl.load(x)` in scale" in finding.cause


@pytest.mark.parametrize(
    "log",
    [
        HEADER + JIT + frame("/app/grid.py") + "KeyError: 'mine'\n",
        HEADER + frame(f"{SITE}/library/ops/triton/norm.py") + "KeyError: 'theirs'\n",
        "Exception ignored in: <function __del__>\n" + HEADER + JIT + "KeyError: 'harmless'\n",
        JIT + "step ok\n" * 100 + "ConnectionError: lost\n",
    ],
)
def test_anothers_error_is_not_called_tritons(log):
    assert ids(log) == []


def test_a_rule_replaces_the_quote_of_its_own_error_and_of_no_other():
    known = HEADER + JIT + rejected("scale", "x.to(kind)", LINES["gpu.lacks-fp8"])
    unknown = HEADER + JIT + "KeyError: 'odd'\n"
    assert ids(known) == ["gpu.lacks-fp8"]
    assert ids(unknown + known) == ["gpu.lacks-fp8", "raised.triton"]
    assert ids(f"{LINES['compile.while-serving']}\n{unknown}") == ["raised.triton", "compile.while-serving"]


def test_a_compilers_own_line_is_shown_and_not_the_exception_that_reports_it():
    said = "/app/k.py:9:4: error: 'tt.dot' op has no layout"
    assert only_finding(f"{said}\n{HEADER}{JIT}RuntimeError: PassManager::run failed\n").line == said
    log = f"{HEADER}{JIT}PTXASError: Internal Triton PTX codegen error\n{LINES['compile.ptxas-rejected']}\n"
    assert only_finding(log).line == LINES["compile.ptxas-rejected"]


def test_a_message_stays_text():
    assert only_finding(JIT + "KeyError: {where} {library} \\1\n").cause.endswith("KeyError: {where} {library} \\1")

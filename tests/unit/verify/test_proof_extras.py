"""The proof's use of what a Triton offers besides one kernel call."""

import sys
import venv
from pathlib import Path

from ...support.cli import run
from ...support.extras import INTERPRETER, wheel_with_extras
from ...support.wheels import ROOT, Wheel

EXTRAS = {"compile.aot", "compile.interpreter", "compile.gluon", "compile.descriptors", "compile.profiler"}


def verify(wheel, *flags, expect=0):
    return run("verify", wheel.write(Path()), "--check", "full", *flags, "--json", expect=expect)


def test_each_extra_is_used():
    result = verify(wheel_with_extras())
    assert result.with_status("pass") >= EXTRAS | {"compile.launch"}
    assert "on sm_90" in result.checks["compile.descriptors"]["message"]
    assert f"{ROOT}/lib/cupti/libcupti.so" in result.checks["compile.profiler"]["message"]


def test_what_a_triton_lacks_is_skipped():
    checks = verify(Wheel()).checks
    assert {(checks[name]["status"], checks[name]["message"][:18]) for name in EXTRAS} == {
        ("skip", "this Triton has no")
    }


def test_the_extras_move_to_a_gpu_that_works():
    wheel = wheel_with_extras().edit(f"{ROOT}/compiler.py", "    name = get", "    assert arch != 90\n    name = get")
    result = verify(wheel, expect=1)
    assert result.with_status("fail") == {"compile.kernel"}
    assert "sm_89" in result.checks["compile.gluon"]["message"]


def test_a_python_without_numpy_skips_the_interpreter():
    venv.create("bare", symlinks=True)
    check = verify(wheel_with_extras(), "--interpreter", "bare").checks["compile.interpreter"]
    assert check["status"] == "skip"
    assert f"needs NumPy, which the Python 3.{sys.version_info.minor}" in check["message"]


def test_an_interpreter_that_stores_nothing_fails_in_a_new_release():
    wheel = wheel_with_extras().edit(INTERPRETER, "memory(address).value = value", "pass")
    assert verify(wheel, expect=1).with_status("fail") == {"compile.interpreter"}

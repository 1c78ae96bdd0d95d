"""Finding the kernel errors that the program does not handle, and the outcome of each test."""

import functools
import os
import re
import sys
import traceback
from types import FrameType
from typing import Any, Callable, Dict, Optional, Sequence, Set

from . import events
from .stack import drop_own_frames, location, package_of

_TAG = "_tritonpack_raised"
# tritonpack truncates the reason further, after redacting secrets.
_REASON_CHARACTERS = 20000
_TAG_IN_TEXT = re.compile(r"\[variant (?P<key>\w+) at (?P<site>\w+)\]")
_OF_VALUES = (IndexError, ValueError, ArithmeticError)
_FOR_TESTS = re.compile(r"tests?|testing|conftest|test_\w+")
_FOR_ASSERTING = re.compile(r"_?assert\w*")


class TestState:
    """The running test, and the error of this process's last launch, if that launch had one."""

    def __init__(self) -> None:
        self.test: Optional[str] = None
        self.test_file: Optional[str] = None
        self.test_process = 0
        # What a test does after a launch that should have raised is not the test's fault.
        self.test_is_past_a_failure = False
        self.has_read_unwritten = False
        self.is_past_an_assertion = False
        self.test_result: Dict[str, Any] = {}
        self.test_kernels: Set[str] = set()
        self.last_raised: Optional[Dict[str, str]] = None
        self.last_message = ""


state = TestState()


def mark(error: BaseException, key: str, site: str) -> None:
    """Mark a kernel's error, so that it is recognised wherever it ends up."""
    state.last_raised = {"key": key, "site": site}
    state.last_message = str(error).partition("\n")[0]
    setattr(error, _TAG, state.last_raised)


def mark_as_last_raised(error: BaseException, in_text: bool) -> None:
    """Mark an error that stands for the last kernel's. Only its text survives the way out of Inductor's workers."""
    if state.last_raised is not None:
        setattr(error, _TAG, state.last_raised)
        if in_text:
            raise RuntimeError("%s [variant %s at %s]" % (_reason(error), *state.last_raised.values())) from error


def is_kernels(error: BaseException) -> bool:
    """Whether an exception is a kernel's error, or was raised for one."""
    return _tag_of(error) is not None


def variant_of(error: BaseException) -> str:
    """The key of the variant that an exception is about, or an empty string."""
    return (_tag_of(error) or {}).get("key", "")


def report_uncaught(error: BaseException) -> None:
    """Report the exception that ends the program."""
    if not _report_kernel_error(error):
        events.emit("uncaught", reason=_reason(error))


def watch_main_thread() -> None:
    """Report an exception that ends the program."""
    show = sys.excepthook

    def report_and_show(kind: Any, error: BaseException, trace: Any) -> None:
        report_uncaught(error)
        drop_own_frames(error)
        show(kind, error, error.__traceback__)

    sys.excepthook = report_and_show


def watch_threads(threading: Any) -> None:
    """Report an exception that ends a thread. Python 3.7 has no way to.

    `threading.excepthook` would not do, since pytest and many programs replace it.
    """
    make_hook = getattr(threading, "_make_invoke_excepthook", None)
    if make_hook is not None:
        threading._make_invoke_excepthook = lambda: functools.partial(_report_thread_error, make_hook())


def watch_processes(process: Any) -> None:
    """Report a multiprocessing child that fails, which prints its own traceback."""
    run = process.BaseProcess._bootstrap

    @functools.wraps(run)
    def run_and_report(*args: Any, **kwargs: Any) -> Any:
        state.last_raised = None
        code = run(*args, **kwargs)
        if code and state.last_raised:
            events.emit("unhandled", in_test=is_running_a_test(), **state.last_raised)
        return code

    process.BaseProcess._bootstrap = run_and_report


def begin_test(name: str, file: Optional[str]) -> None:
    """Attribute the events that follow to this test."""
    state.test = name
    state.test_file = file
    state.test_process = os.getpid()
    state.test_is_past_a_failure = False
    state.has_read_unwritten = False
    state.is_past_an_assertion = False
    state.test_result = {"outcome": "whole"}
    state.test_kernels = set()


def cut_test_short(outcome: str, reason: str) -> None:
    """Note that the running test was "skipped", or "stopped" at a failure that it expects."""
    if state.test_result.get("outcome") == "whole":
        state.test_result = {"outcome": outcome, "reason": reason[:_REASON_CHARACTERS]}


def skip_outside_test(name: str, reason: str) -> None:
    """Report a skipped file or class as a test of its own."""
    events.emit("test", name=name, outcome="skipped", reason=reason[:_REASON_CHARACTERS])


def is_running_a_test() -> bool:
    """Whether this process reports the test that is running. A child that was forked from it does not."""
    return state.test is not None and state.test_process == os.getpid()


def stop_test(error: BaseException) -> None:
    """Note the exception that the running test did not get past."""
    result: Dict[str, Any] = {"outcome": "broken", "reason": _reason(error)}
    frames = list(traceback.walk_tb(error.__traceback__))
    in_test = [(frame, line) for frame, line in frames if frame.f_code.co_filename == state.test_file]
    for frame, line in (in_test or frames)[-1:]:
        result["at"] = location(frame.f_code.co_filename, line)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        result["at"] = location(error.filename, error.lineno)
    is_own = _is_tests_own_assertion(error, [frame for frame, _ in frames])
    # After a fallback has launched, the error that led to it is only the assertion's context.
    has_recovered = is_own and state.last_raised is None
    if not has_recovered and (_report_kernel_error(error) or _report_if_quoted(error)):
        result["outcome"] = "kernel"
    elif is_own or state.test_is_past_a_failure:
        result["outcome"] = "stopped"
    if state.test_result.get("outcome") in ("whole", "stopped", "skipped"):  # A subtest may have been skipped.
        state.test_result = result


def end_test() -> None:
    """Report the running test."""
    if events.is_ahead():
        state.test_result = {"outcome": "ahead"}
    events.emit("test", name=state.test, kernels=sorted(state.test_kernels), **state.test_result)
    state.test = None
    state.test_file = None


def fail_outside_test(name: str, error: BaseException) -> None:
    """Report a failed collection or set-up as a test of its own."""
    begin_test(name, None)
    stop_test(error)
    end_test()


def follow_unittest(runner: Any) -> None:
    """Have unittest's own runner report each test, and let no failure end the run. pytest does not use that runner."""

    class Result(runner.TextTestResult):  # type: ignore[misc]
        def startTest(self, test: Any) -> None:
            self.failfast = False
            module = sys.modules.get(type(test).__module__)
            begin_test(test.id(), getattr(module, "__file__", None))
            super().startTest(test)

        def stopTest(self, test: Any) -> None:
            super().stopTest(test)
            end_test()

        def addError(self, test: Any, raised: Any) -> None:
            _report_unittest_error(test, raised)
            super().addError(test, raised)

        def addFailure(self, test: Any, raised: Any) -> None:
            _report_unittest_error(test, raised)
            super().addFailure(test, raised)

        def addSubTest(self, test: Any, subtest: Any, raised: Any) -> None:
            if raised is not None:
                _report_unittest_error(test, raised)
            super().addSubTest(test, subtest, raised)

        def addSkip(self, test: Any, reason: str) -> None:
            if state.test is None:  # Its id is like "setUpClass (module.Tests)".
                skip_outside_test(test.id().rpartition("(")[2].rstrip(")"), reason)
            else:
                cut_test_short("skipped", reason)
            super().addSkip(test, reason)

        def addExpectedFailure(self, test: Any, raised: Any) -> None:
            cut_test_short("stopped", "it is expected to fail")
            super().addExpectedFailure(test, raised)

        def wasSuccessful(self) -> bool:
            return True

    runner.TextTestRunner.resultclass = Result


def _report_thread_error(show: Callable[[Any], None], thread: Any) -> None:
    if _report_kernel_error(sys.exc_info()[1]) and is_running_a_test():
        state.test_result = {"outcome": "kernel"}
    show(thread)


def _is_tests_own_assertion(error: BaseException, frames: Sequence[FrameType]) -> bool:
    """Whether a test or its helper has checked something. A library's assertion may be a GPU's true verdict."""
    is_assertion = isinstance(error, AssertionError) or type(error).__name__ == "Failed"  # That is pytest's.
    # An assertion that was let pass may have guarded what the test did next.
    was_guarded = state.is_past_an_assertion and isinstance(error, _OF_VALUES)
    return (is_assertion or was_guarded) and is_in_test_code(frames)


def is_in_test_code(frames: Sequence[FrameType]) -> bool:
    """Whether the innermost of these frames is a test's, or a helper's for tests.

    A function such as `assert_close` checks on behalf of its caller, which may be the library itself.
    """
    for frame in reversed(frames):
        file = frame.f_code.co_filename
        words = (*str(frame.f_globals.get("__name__")).split("."), frame.f_code.co_name)
        if package_of(frame) in ("_pytest", "unittest"):
            continue
        if file == state.test_file or os.path.basename(os.path.dirname(file)) in ("test", "tests"):
            return True
        if any(map(_FOR_TESTS.fullmatch, words)):
            return True
        if not any(map(_FOR_ASSERTING.fullmatch, words)):
            return False
    return True


def _report_kernel_error(error: Optional[BaseException]) -> bool:
    """Report the kernel's error that this exception is, or that it was raised for."""
    tag = _tag_of(error)
    if tag is not None:
        events.emit("unhandled", in_test=is_running_a_test(), **tag)
    return tag is not None


def _tag_of(error: Optional[BaseException]) -> Optional[Dict[str, str]]:
    seen = set()
    while error is not None and id(error) not in seen:
        if hasattr(error, _TAG):
            return dict(getattr(error, _TAG))
        in_text = _TAG_IN_TEXT.search(str(error))
        if in_text:
            return in_text.groupdict()
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def _report_if_quoted(error: BaseException) -> bool:
    """Report the last launch's error if this exception only repeats its message."""
    if state.last_raised is None or not state.last_message or state.last_message not in str(error):
        return False
    events.emit("unhandled", in_test=is_running_a_test(), **state.last_raised)
    return True


def _reason(error: BaseException) -> str:
    lines = [line for line in str(error).splitlines() if re.search(r"\w", line)]  # Some begin with a rule.
    first_line = "".join(lines[:1]).strip()
    return ("%s: %s" % (type(error).__name__, first_line)).rstrip(": ")[:_REASON_CHARACTERS]


def _report_unittest_error(test: Any, raised: Any) -> None:
    if state.test is None:  # The set-up of a class or a module runs between tests.
        fail_outside_test(test.id(), raised[1])
    else:
        stop_test(raised[1])

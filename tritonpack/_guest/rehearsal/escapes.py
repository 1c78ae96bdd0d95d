"""Seeing which of a kernel's errors the program does not handle, and why a test stops."""

import functools
import os
import re
import sys
import traceback
from types import FrameType
from typing import Any, Callable, Dict, Optional, Sequence

from . import events
from .events import Events
from .stack import package_of, place

_TAG = "_tritonpack_raised"
# tritonpack cuts it shorter, once it has taken any secrets out.
_REASON_CHARACTERS = 20000
_FOR_TESTS = re.compile(r"tests?|testing|conftest|test_\w+|_?assert\w*")


class Now:
    """The test that is running, and the error of this process's last launch, if that had one."""

    test: Optional[str] = None
    test_file: Optional[str] = None
    test_process = 0
    # What a test does after a launch that should have raised is no fault of its own.
    test_is_past_a_failure = False
    test_ending: Dict[str, Any] = {}
    last_raised: Optional[Dict[str, str]] = None
    last_words = ""


def mark(error: BaseException, key: str, site: str) -> None:
    """Mark a kernel's error, so that it is known wherever it comes out."""
    Now.last_raised = {"key": key, "site": site}
    Now.last_words = str(error).partition("\n")[0]
    setattr(error, _TAG, Now.last_raised)


def report_uncaught(error: BaseException) -> None:
    """Report the exception that ends the program."""
    if not _report_if_a_kernels(error):
        events.tell("uncaught", reason=_reason(error))


def watch_main_thread() -> None:
    """Hear of an exception that ends the program."""
    show = sys.excepthook

    def hear(kind: Any, error: BaseException, trace: Any) -> None:
        report_uncaught(error)
        show(kind, error, trace)

    sys.excepthook = hear


def watch_threads(threading: Any) -> None:
    """Hear of an exception that ends a thread. Python 3.7 has no way to.

    `threading.excepthook` would not do, since pytest and many programs replace it.
    """
    make_shower = getattr(threading, "_make_invoke_excepthook", None)
    if make_shower is not None:
        threading._make_invoke_excepthook = lambda: functools.partial(_hear_of_thread, make_shower())


def _hear_of_thread(show: Callable[[Any], None], thread: Any) -> None:
    if _report_if_a_kernels(sys.exc_info()[1]) and is_running_a_test():
        Now.test_ending = {"ending": "kernel"}
    show(thread)


def watch_processes(process: Any) -> None:
    """Hear of a process of multiprocessing's that fails, which prints its own traceback."""
    run = process.BaseProcess._bootstrap

    @functools.wraps(run)
    def run_and_hear(*arguments: Any, **options: Any) -> Any:
        Now.last_raised = None
        code = run(*arguments, **options)
        if code and Now.last_raised:
            events.tell("unhandled", in_test=is_running_a_test(), **Now.last_raised)
        return code

    process.BaseProcess._bootstrap = run_and_hear


def begin_test(name: str, file: Optional[str]) -> None:
    """Put what follows down to this test."""
    Now.test = name
    Now.test_file = file
    Now.test_process = os.getpid()
    Now.test_is_past_a_failure = False
    Now.test_ending = {"ending": "whole"}


def is_running_a_test() -> bool:
    """Whether this process reports the test that is running. A child that was forked from it does not."""
    return Now.test is not None and Now.test_process == os.getpid()


def stop_test(error: BaseException) -> None:
    """Note the exception that the running test did not get past."""
    ending: Dict[str, Any] = {"ending": "broken", "reason": _reason(error)}
    frames = list(traceback.walk_tb(error.__traceback__))
    in_test = [(frame, line) for frame, line in frames if frame.f_code.co_filename == Now.test_file]
    for frame, line in (in_test or frames)[-1:]:
        ending["at"] = place(frame.f_code.co_filename, line)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        ending["at"] = place(error.filename, error.lineno)
    is_own = _is_tests_own_assertion(error, [frame for frame, _ in frames])
    # After a fallback has launched, the error that led to it is only the assertion's context.
    has_recovered = is_own and Now.last_raised is None
    if not has_recovered and (_report_if_a_kernels(error) or _report_if_quoted(error)):
        ending["ending"] = "kernel"
    elif is_own or Now.test_is_past_a_failure:
        ending["ending"] = "stopped"
    if Now.test_ending.get("ending") in ("whole", "stopped"):
        Now.test_ending = ending


def end_test() -> None:
    """Report the running test."""
    if Events.is_ahead:
        Now.test_ending = {"ending": "ahead"}
    events.tell("test", name=Now.test, **Now.test_ending)
    Now.test = None
    Now.test_file = None


def _is_tests_own_assertion(error: BaseException, frames: Sequence[FrameType]) -> bool:
    """Whether a test or its helper has checked something. A library's assertion may be a GPU's true verdict."""
    if not isinstance(error, AssertionError) and type(error).__name__ != "Failed":  # That is pytest's.
        return False
    callers = [frame for frame in frames if package_of(frame) not in ("_pytest", "unittest")]
    if not callers or callers[-1].f_code.co_filename == Now.test_file:
        return True
    code = callers[-1].f_code
    module = str(callers[-1].f_globals.get("__name__"))
    if os.path.basename(os.path.dirname(code.co_filename)) in ("test", "tests"):
        return True
    return any(_FOR_TESTS.fullmatch(word) for word in (*module.split("."), code.co_name))


def _report_if_a_kernels(error: Optional[BaseException]) -> bool:
    """Report the kernel's error that this exception is, or that it was raised for."""
    seen = set()
    while error is not None and id(error) not in seen:
        if hasattr(error, _TAG):
            events.tell("unhandled", in_test=is_running_a_test(), **getattr(error, _TAG))
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _report_if_quoted(error: BaseException) -> bool:
    """Report the last launch's error if this exception only repeats its words."""
    if Now.last_raised is None or not Now.last_words or Now.last_words not in str(error):
        return False
    events.tell("unhandled", in_test=is_running_a_test(), **Now.last_raised)
    return True


def _reason(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return ("%s: %s" % (type(error).__name__, first_line)).rstrip(": ")[:_REASON_CHARACTERS]

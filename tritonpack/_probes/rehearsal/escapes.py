"""Seeing which of a kernel's errors the program does not handle, and why a test stops."""

import functools
import sys
import traceback
from typing import Any, Dict, Optional

from . import events
from .events import Events
from .stack import package_of, place

_TAG = "_tritonpack_raised"
_REASON_CHARACTERS = 300


class Now:
    """The test that is running, and the last error of a kernel that this process was given."""

    test: Optional[str] = None
    test_file: Optional[str] = None
    test_ending: Dict[str, Any] = {}
    last_raised: Optional[Dict[str, str]] = None


def mark(error: BaseException, key: str, site: str) -> None:
    """Mark a kernel's error, so that it is known wherever it comes out."""
    Now.last_raised = {"key": key, "site": site}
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
    """Hear of an exception that ends a thread. Python 3.7 has no way to."""
    show = getattr(threading, "excepthook", None)
    if show is None:
        return

    def hear(failure: Any) -> None:
        _report_if_a_kernels(failure.exc_value)
        show(failure)

    threading.excepthook = hear


def watch_processes(process: Any) -> None:
    """Hear of a process of multiprocessing's that fails, which prints its own traceback."""
    run = process.BaseProcess._bootstrap

    @functools.wraps(run)
    def run_and_hear(*arguments: Any, **options: Any) -> Any:
        Now.last_raised = None
        code = run(*arguments, **options)
        if code and Now.last_raised:
            events.tell("unhandled", **Now.last_raised)
        return code

    process.BaseProcess._bootstrap = run_and_hear


def begin_test(name: str, file: Optional[str]) -> None:
    """Put what follows down to this test."""
    Now.test = name
    Now.test_file = file
    Now.test_ending = {"ending": "whole"}


def stop_test(error: BaseException) -> None:
    """Note the exception that the running test did not get past."""
    ending: Dict[str, Any] = {"ending": "broken", "reason": _reason(error)}
    frames = list(traceback.walk_tb(error.__traceback__))
    in_test = [(frame, line) for frame, line in frames if frame.f_code.co_filename == Now.test_file]
    for frame, line in (in_test or frames)[-1:]:
        ending["at"] = place(frame.f_code.co_filename, line)
    if not hasattr(error, _TAG) and frames and _is_tests_own_assertion(error, frames[-1][0]):
        ending["ending"] = "stopped"
    elif _report_if_a_kernels(error):
        ending["ending"] = "kernel"
    if Now.test_ending.get("ending") in ("whole", "stopped"):
        Now.test_ending = ending


def end_test() -> None:
    """Report the running test."""
    if Events.is_ahead:
        Now.test_ending = {"ending": "ahead"}
    events.tell("test", name=Now.test, **Now.test_ending)
    Now.test = None
    Now.test_file = None


def _is_tests_own_assertion(error: BaseException, frame: Any) -> bool:
    if not isinstance(error, AssertionError) and type(error).__name__ != "Failed":  # That is pytest's.
        return False
    # torch also raises AssertionError for what it cannot do.
    is_in_a_tool = package_of(frame) in ("torch", "triton", __name__.partition(".")[0])
    return not is_in_a_tool or "testing" in frame.f_code.co_filename or "comparisons" in frame.f_code.co_filename


def _report_if_a_kernels(error: Optional[BaseException]) -> bool:
    """Report the kernel's error that this exception is, or that it was raised for."""
    seen = set()
    while error is not None and id(error) not in seen:
        if hasattr(error, _TAG):
            events.tell("unhandled", **getattr(error, _TAG))
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _reason(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return ("%s: %s" % (type(error).__name__, first_line)).rstrip(": ")[:_REASON_CHARACTERS]

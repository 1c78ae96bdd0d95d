"""Running each program that is named, and reporting it as a test."""

import importlib
import re
import sys
import traceback

from ..rehearsal import events, unhandled_errors

_FRAME = re.compile(r'File ".*?/((?:torch|triton)/[^"]*)", line (\d+)')
_ERROR_LINE = re.compile(r"(?m)^(?:\w+\.)*(\w+(?:Error|Exception)\b.*)")


def main() -> None:
    """No error ends the process, so that the rehearsal does not run it again."""
    for name in sys.argv[1:]:
        unhandled_errors.begin_test(name, None)
        try:
            # torch hides why Triton does not import.
            importlib.import_module("triton")
            getattr(importlib.import_module(".programs", __package__), name)()
        except Exception as error:
            traceback.print_exc()
            variant = unhandled_errors.variant_of(error)
            events.emit("test", name=name, outcome="broken", reason=_cause(error), variant=variant)
        else:
            events.emit("test", name=name, outcome="whole")


def _cause(error: BaseException) -> str:
    """The error that torch has wrapped, and where it was raised. One from a worker arrives as its traceback's text."""
    inner = getattr(error, "inner_exception", None) or error.__cause__
    if isinstance(error, ImportError) and isinstance(error.__context__, ImportError):
        inner = error.__context__  # torch has fallen back on an older Triton's name.
    if inner is not None:
        return _cause(inner)
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__, chain=False))
    cause = (_ERROR_LINE.findall(text) or [repr(error)])[-1]
    for file, line in _FRAME.findall(text)[-1:]:
        cause += " (%s:%s)" % (file, line)
    return str(cause)

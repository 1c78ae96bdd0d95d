"""Telling tritonpack what happens: every process adds JSON lines to one file.

`_kernels/rehearse/events.py` reads them, and describes each kind.
"""

import json
import os
from contextlib import suppress
from typing import Any, Set

# What a process that has gone ahead still has to say.
_TRUE_WHEN_AHEAD = ("ahead", "compiled", "test", "environment")


class Events:
    """Where this process reports. Once it `is_ahead` of the compiler, what it sees does not count."""

    path = ""
    is_ahead = False
    notes: Set[str] = set()


def tell(event: str, **fields: Any) -> None:
    """Report one event."""
    if Events.is_ahead and event not in _TRUE_WHEN_AHEAD:
        return
    line = json.dumps({"event": event, **fields}) + "\n"
    # One write to a file that is opened to append, so that the lines of two processes do not mix.
    file = os.open(Events.path, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(file, line.encode())
    finally:
        os.close(file)


def note(text: str) -> None:
    """Say, once, that something is not supported or was not seen."""
    if text not in Events.notes:
        Events.notes.add(text)
        tell("note", text=text)


def watch_environment() -> None:
    """Report the variables, and each that is set later, so that tritonpack can keep their secrets out of reports."""
    environ: Any = type(os.environ)
    set_variable = environ.__setitem__

    def set_and_tell(variables: Any, name: Any, value: Any) -> None:
        set_variable(variables, name, value)
        with suppress(OSError):  # The process may outlive the rehearsal.
            tell("environment", variables={os.fsdecode(name): os.fsdecode(value)})

    tell("environment", variables=dict(os.environ))
    environ.__setitem__ = set_and_tell


def go_ahead(in_test: bool) -> None:
    """Stop waiting for the compiler. The command will be run again, to see what it truly does."""
    Events.is_ahead = True
    tell("ahead", in_test=in_test)

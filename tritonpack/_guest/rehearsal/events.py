"""Reporting to tritonpack: every process appends JSON lines to one file.

`_kernels/rehearse/events.py` reads them, and describes each kind.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn, Set

# The events that still count once a process has stopped waiting for the compiler.
_TRUE_WHEN_AHEAD = (
    "ahead",
    "compiling",
    "compiled",
    "test",
    "environment",
    "busy",
    "origin",
    "unsuitabletorch",
    "package",
)


class _Stream:
    """Where this process reports. Once the process `is_ahead` of the compiler, what it sees does not count."""

    def __init__(self) -> None:
        self.path = ""
        self.is_ahead = False
        self.notes: Set[str] = set()


_stream = _Stream()


def send_to(path: str) -> None:
    """Append this process's events to a file."""
    _stream.path = path


def is_ahead() -> bool:
    """Whether this process has stopped waiting for the compiler."""
    return _stream.is_ahead


def emit(event: str, **fields: Any) -> None:
    """Report one event."""
    if _stream.is_ahead and event not in _TRUE_WHEN_AHEAD:
        return
    line = json.dumps({"event": event, **fields}) + "\n"
    # One write to a file that is opened to append, so that the lines of two processes do not mix.
    file = os.open(_stream.path, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(file, line.encode())
    finally:
        os.close(file)


def note(text: str) -> None:
    """Say, once, that something is not supported or was not seen."""
    if text not in _stream.notes:
        _stream.notes.add(text)
        emit("note", text=text)


def note_unsupported(call: str) -> None:
    """Name a call of CUDA's that is not simulated."""
    if call == "cuGetExportTable":
        note("A library with its own copy of the CUDA runtime found no GPU.")
    else:
        note("%s is not simulated." % call)


def refuse_torch(fault: str, version: str = "") -> NoReturn:
    """End a process whose torch cannot be rehearsed. The program could catch an exception, and go on without a GPU."""
    emit("unsuitabletorch", fault=fault, version=version, python=sys.executable)
    os._exit(1)


def watch_environment() -> None:
    """Report environment variables, and each one set later, so that tritonpack can redact their secrets."""
    environ: Any = type(os.environ)
    set_variable = environ.__setitem__

    def set_and_emit(variables: Any, name: Any, value: Any) -> None:
        set_variable(variables, name, value)
        with suppress(OSError):  # The process may outlive the rehearsal.
            emit("environment", variables={os.fsdecode(name): os.fsdecode(value)})

    emit("environment", variables=dict(os.environ))
    environ.__setitem__ = set_and_emit


def go_ahead(in_test: bool) -> None:
    """Stop waiting for the compiler. The command will be run again, to see what it truly does."""
    _stream.is_ahead = True
    emit("ahead", in_test=in_test)

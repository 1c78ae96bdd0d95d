"""Compiling one kernel in a copy of the program's process, and what is kept if that fails.

The copy is forked where Triton finds the kernel missing, and goes on from there. So it compiles
exactly what the program would have, and a crash of the compiler ends only the copy.
"""

import gc
import os
import pickle
import resource
import signal
import sys
import warnings
from contextlib import suppress
from typing import NamedTuple, NoReturn, Optional, Sequence

from . import events
from .kept import KeptFiles, write_whole

_FAILURE = "failure"
_OUTPUT = "output"
_OUTPUT_BYTES = 1 << 16


class Failure(NamedTuple):
    """How a compile ended: by a `crash`, or with a pickled `error`.

    With neither, the error is one that the program's own process finds again at once.
    """

    crash: str = ""
    error: bytes = b""


class Task(NamedTuple):
    """One kernel to compile. `scratch` takes what holds only for this rehearsal."""

    files: KeptFiles
    scratch: str
    seconds: int

    def failure(self) -> Optional[Failure]:
        """How an earlier compile of it failed, if one did."""
        for path in (self._failure_path(is_lasting=True), self._failure_path(is_lasting=False)):
            with suppress(OSError, EOFError, pickle.UnpicklingError), open(path, "rb") as file:
                return Failure(*pickle.load(file))
        return None

    def output(self) -> str:
        """The start of what the compiler printed. Causes come first, and a dump may follow."""
        with suppress(OSError), open(self.files.path(_OUTPUT), errors="replace") as file:
            return file.read(_OUTPUT_BYTES)
        return ""

    def keep(self, failure: Failure, is_lasting: bool) -> None:
        """Save the next run a compile that is known to fail."""
        write_whole(self._failure_path(is_lasting), pickle.dumps(tuple(failure)))

    def _failure_path(self, is_lasting: bool) -> str:
        if is_lasting:
            return self.files.path(_FAILURE)
        return os.path.join(self.scratch, self.files.key + "." + _FAILURE)


def start(task: Task, locks: Sequence[int]) -> int:
    """Fork, as os.fork does. The process that the parent is told of watches the one that goes on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns of threads, none of which the compiler needs.
        watcher = os.fork()
    if watcher:
        return watcher
    try:
        _leave_program(task, locks)
        worker = os.fork()
        if worker == 0:
            signal.alarm(task.seconds)
            return 0
        _keep_crash(task, os.waitpid(worker, 0)[1])
    except BaseException:  # Nothing may unwind into the program's code, which would then run twice.
        os._exit(1)
    os._exit(0)


def fail(task: Task, error: BaseException) -> NoReturn:
    """End a worker whose compile raised."""
    try:
        sys.stdout.flush()
        # A full disk, or a ptxas that was killed for memory, says nothing of the kernel.
        is_lasting = not isinstance(error, (OSError, MemoryError)) and "error code -9" not in str(error)
        pickled = _pickled(error)
        task.keep(Failure(error=pickled), is_lasting)
        events.tell("compiled", key=task.files.key)
    finally:
        os._exit(0)


def _pickled(error: BaseException) -> bytes:
    # The front end's errors come at once, and hold the syntax tree and the errors behind them.
    if any(kind.__name__ == "CompilationError" for kind in type(error).__mro__):
        return b""
    with suppress(Exception):
        pickled = pickle.dumps(error)
        if str(pickle.loads(pickled)) == str(error):
            return pickled
    return b""


def _leave_program(task: Task, locks: Sequence[int]) -> None:
    """Let go of the program's pipes, sockets and signals, since a worker may outlive it."""
    os.setsid()
    gc.disable()  # A collection would touch, and so copy, every page of the program.
    for number in (signal.SIGALRM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in locks:
            os.dup2(nothing, descriptor)
    output = os.open(task.files.path(_OUTPUT), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = open(1, "w", errors="replace", closefd=False)  # noqa: SIM115
    sys.stderr = sys.stdout


def _keep_crash(task: Task, status: int) -> None:
    if status == 0:
        return
    if not os.WIFSIGNALED(status):
        how = "exit status %d" % os.WEXITSTATUS(status)
        task.keep(Failure("the compiler crashed (%s)" % how), is_lasting=True)
    elif os.WTERMSIG(status) == signal.SIGALRM:
        task.keep(Failure("the compiler hung: no result in %d s" % task.seconds), is_lasting=False)
    elif os.WTERMSIG(status) in (signal.SIGKILL, signal.SIGTERM):
        return  # It was stopped from outside, most often for memory, and is tried again.
    else:
        how = signal.Signals(os.WTERMSIG(status)).name
        task.keep(Failure("the compiler crashed (%s)" % how), is_lasting=True)
    events.tell("compiled", key=task.files.key)

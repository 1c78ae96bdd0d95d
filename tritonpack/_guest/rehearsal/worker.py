"""Compiling one kernel in a copy of the program's process, and what is kept if that fails.

The copy is forked where Triton finds the kernel missing, and goes on from there. So it compiles
exactly what the program would have, and a crash of the compiler ends only the copy.
"""

import gc
import os
import pickle
import re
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
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGILL, signal.SIGFPE)
_MACHINES_FAULT = re.compile(r"(?i)MemoryError|out of memory|bad_alloc|allocation fail|no space|could not open|code -9")


class Failure(NamedTuple):
    """How a compile ended: by a `crash`, or with an `error`.

    With neither, the error is one that the program's own process finds again at once.
    """

    crash: str = ""
    error: Optional[BaseException] = None


class Task(NamedTuple):
    """One kernel to compile. `scratch` takes what holds only for this rehearsal."""

    files: KeptFiles
    scratch: str
    seconds: int
    is_last_try: bool = False

    def failure(self) -> Optional[Failure]:
        """How an earlier compile of it failed, if one did."""
        for path in (self._failure_path(is_lasting=True), self._failure_path(is_lasting=False)):
            with suppress(Exception), open(path, "rb") as file:
                return Failure(*pickle.load(file))
        return None

    def output(self) -> str:
        """The start of what the compiler printed. Causes come first, and a dump may follow."""
        with suppress(OSError), open(self.files.path(_OUTPUT), errors="replace") as file:
            return file.read(_OUTPUT_BYTES)
        return ""

    def keep(self, failure: Failure, may_last: bool = True) -> None:
        """Save the next run a compile that is known to fail, unless the machine may have been at fault."""
        is_lasting = may_last and not _MACHINES_FAULT.search(repr(failure) + self.output())
        write_whole(self._failure_path(is_lasting), pickle.dumps(tuple(failure)))

    def _failure_path(self, is_lasting: bool) -> str:
        if is_lasting:
            return self.files.path(_FAILURE)
        return os.path.join(self.scratch, os.path.basename(self.files.cache_dir))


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
        task.keep(Failure(error=_worth_keeping(error)), may_last=not isinstance(error, OSError))
        events.tell("compiled", key=task.files.key)
    finally:
        os._exit(0)


def _worth_keeping(error: BaseException) -> Optional[BaseException]:
    # The front end's errors come at once, and hold the syntax tree and the errors behind them.
    if any(kind.__name__ == "CompilationError" for kind in type(error).__mro__):
        return None
    with suppress(Exception):
        if str(pickle.loads(pickle.dumps(error))) == str(error):
            return error
    return None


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
        task.keep(Failure("the compiler crashed (exit status %d)" % os.WEXITSTATUS(status)))
    elif os.WTERMSIG(status) in _CRASHES:
        task.keep(Failure("the compiler crashed (%s)" % signal.Signals(os.WTERMSIG(status)).name))
    elif os.WTERMSIG(status) == signal.SIGALRM:
        task.keep(Failure("the compiler hung: no result in %d s" % task.seconds), may_last=False)
    elif task.is_last_try:
        task.keep(Failure("the compiler was killed twice, most likely for want of memory"), may_last=False)
    else:
        return
    events.tell("compiled", key=task.files.key)

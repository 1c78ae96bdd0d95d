"""Starting the tracer, and then exec'ing the command under it, so that the command's status is this process's."""

import ctypes
import json
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from . import Job, tracee
from .calls import Calls
from .syscalls import seccomp_filter
from .tracee import Tracee, checked, libc, ptrace
from .view import RefusedError, View

# Mark a call's return; follow fork, vfork, clone and exec; get seccomp events; and kill all if the tracer dies.
_TRACE_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EVENT_SECCOMP, _EVENT_STOP = 7, 128
_RETURNED = signal.SIGTRAP | 0x80
_ALL_THREADS = 0x40000000
_POLLS = 200
_SET_SECCOMP, _SET_NO_NEW_PRIVS, _SET_PTRACER, _FILTER_MODE = 22, 38, 0x59616D61, 2
_LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 444, 445, 446
# Every right that changes a file or a folder, and those of them that a file alone can have.
_WRITE_RIGHTS, _TRUNCATE_RIGHT, _FILE_RIGHTS = 0x3FF2, 0x4000, 0x4002


def main() -> NoReturn:
    """The arguments are a job as JSON, and the command."""
    job = Job(*json.loads(sys.argv[1]))
    journal = job.journal
    try:
        if not tracee.IS_SUPPORTED:
            raise OSError(0, "this CPU is neither x86_64 nor aarch64")
        _start_tracer(job)
        checked(libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        # Python has changed these two signals' handlers, and may have added to the environment.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        with open("/proc/self/environ", "rb") as file:
            env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        _forbid_writes_outside([job.upper, job.sockets, journal, "/dev", "/proc", *job.exempt])
        _install_filter()
    except OSError as error:
        _report(journal, "untraceable", error)
        os._exit(1)
    try:
        os.execve(sys.argv[2], sys.argv[2:], env)
    except OSError as error:
        _report(journal, "unstartable", error)
        os._exit(1)


def _report(journal: str, event: str, error: OSError) -> None:
    with open(journal, "a") as file:
        file.write(json.dumps({"event": event, "path": error.filename, "reason": error.strerror}) + "\n")


def _start_tracer(job: Job) -> None:
    """Fork the tracer. It is no child of the command, which might wait for it, and lasts as long as any descendant."""
    command = os.getpid()
    owner = os.getppid()
    from_tracer, to_command = os.pipe()
    from_command, to_tracer = os.pipe()
    child = os.fork()
    if child == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(to_command, b"%d" % os.getpid())
            os.read(from_command, 1)
            failed = libc.ptrace(tracee.SEIZE, command, 0, _TRACE_OPTIONS)
            os.write(to_command, b"%d" % (failed and ctypes.get_errno()))
            threading.Thread(target=_end_with, args=(owner,), daemon=True).start()
            _trace(job)
        os._exit(0)
    os.close(to_command)
    os.waitpid(child, 0)
    # Ubuntu lets a process be traced only by an ancestor, or by one that it names.
    libc.prctl(_SET_PTRACER, int(os.read(from_tracer, 16)), 0, 0, 0)
    os.write(to_tracer, b".")
    if number := int(os.read(from_tracer, 16)):
        raise OSError(number, os.strerror(number))


def _end_with(owner: int) -> None:
    """If tritonpack is killed, end the tracer, and so the command."""
    with suppress(ProcessLookupError):
        while True:
            os.kill(owner, 0)
            time.sleep(0.5)
    os._exit(1)


def _forbid_writes_outside(paths: Sequence[str]) -> None:
    """Have Landlock block what the tracer misses. ABI 1 is not used: it refuses every rename between two folders."""
    version = libc.syscall(_LANDLOCK_CREATE, None, 0, 1)
    if version < 2:
        return
    rights = _WRITE_RIGHTS | (_TRUNCATE_RIGHT if version > 2 else 0)
    rules = checked(libc.syscall(_LANDLOCK_CREATE, struct.pack("Q", rights), 8, 0))
    for path in paths:
        allowed = rights if os.path.isdir(path) else rights & _FILE_RIGHTS
        checked(libc.syscall(_LANDLOCK_ADD_RULE, rules, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)), 0))
    checked(libc.syscall(_LANDLOCK_RESTRICT, rules, 0))


def _install_filter() -> None:
    instructions = ctypes.create_string_buffer(seccomp_filter())
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))
    checked(libc.prctl(_SET_SECCOMP, _FILTER_MODE, program, 0, 0))


def _trace(job: Job) -> None:
    view = View(os.fsencode(job.upper), [os.fsencode(path) for path in (job.journal, *job.exempt)])
    calls = Calls(view, os.fsencode(job.sockets))
    sys.setrecursionlimit(10_000)  # A path may have 2,048 parts.
    in_calls: dict[int, Tracee] = {}
    with suppress(ChildProcessError):  # The last thread has ended.
        while True:
            thread, status = _next_stop()
            stopped = in_calls.pop(thread, None)
            if not os.WIFSTOPPED(status):
                continue
            number, event = os.WSTOPSIG(status), status >> 16
            with suppress(ProcessLookupError, FileNotFoundError):  # The thread was killed meanwhile.
                if event == _EVENT_SECCOMP:
                    stopped = Tracee(thread)
                    _handle(calls, stopped, job.journal)
                    if stopped.resume():
                        in_calls[thread] = stopped
                elif number == _RETURNED and stopped is not None:
                    stopped.finish()
                elif event == _EVENT_STOP and number != signal.SIGTRAP:
                    ptrace(tracee.LISTEN, thread)  # A signal has stopped the thread, which stays stopped.
                else:
                    ptrace(tracee.CONTINUE, thread, data=0 if event else number)


def _next_stop() -> tuple[int, int]:
    """Wait for a thread to stop, polling first: calls come in bursts, and waking a core costs more than a call."""
    for _ in range(_POLLS):
        thread, status = os.waitpid(-1, _ALL_THREADS | os.WNOHANG)
        if thread:
            return thread, status
    return os.waitpid(-1, _ALL_THREADS)


def _handle(calls: Calls, stopped: Tracee, journal: str) -> None:
    try:
        calls.handle(stopped)
    except OSError as error:
        stopped.answer(-(error.errno or 1))
        if isinstance(error, RefusedError):
            _report(journal, "refused", error)

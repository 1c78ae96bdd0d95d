"""Compiling on all cores, for a program that asks for one kernel at a time.

A worker is forked where Triton finds a kernel missing, and goes on from there. So the worker compiles
exactly what the program would have, and a crash of the compiler ends only the worker.
All processes of a rehearsal share the worker slots, each of which is a lock on a file.

A program that spends most of its time waiting for the compiler goes ahead: its launches start their
compiles and return. The program is then run again, and finds its kernels ready.
"""

import fcntl
import gc
import os
import pickle
import re
import resource
import signal
import sys
import time
import warnings
from contextlib import suppress
from typing import Any, Callable, List, NamedTuple, NoReturn, Optional, Sequence

from ..common.job import RehearsalJob
from . import events, unhandled_errors
from .cache import CacheEntry, CompilePendingError, Compiler, CrashError, write_atomically
from .stack import Stack

_FAILURE = "failure"
_OUTPUT = "output"
_OUTPUT_BYTES = 1 << 16
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGILL, signal.SIGFPE)
_MACHINES_FAULT = re.compile(
    r"(?i)MemoryError|out of memory|bad_alloc|allocation fail|no space|could not open|code -(1|2|9|15)\b"
)

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 2
_SPARE_MEMORY_KIB = 1 << 20
_MAX_TRIES = 2


class Failure(NamedTuple):
    """How a compile ended: by a `crash`, or with an `error`.

    With neither, the error is one that the program's own process finds again at once.
    """

    crash: str = ""
    error: Optional[BaseException] = None


class Task(NamedTuple):
    """One kernel to compile. `scratch` takes what holds only for this rehearsal."""

    files: CacheEntry
    scratch: str
    seconds: int
    is_last_try: bool = False

    def failure(self) -> Optional[Failure]:
        """How an earlier compile of this kernel failed, if one did."""
        for path in (self._failure_path(is_persistent=True), self._failure_path(is_persistent=False)):
            with suppress(Exception), open(path, "rb") as file:
                return Failure(*pickle.load(file))
        return None

    def output(self) -> str:
        """The start of what the compiler printed. Causes come first, and a dump may follow."""
        with suppress(OSError), open(self.files.path(_OUTPUT), errors="replace") as file:
            return file.read(_OUTPUT_BYTES)
        return ""

    def save(self, failure: Failure, may_persist: bool = True) -> None:
        """Record a failure, so that later rehearsals skip the compile unless the machine may have been at fault."""
        is_persistent = may_persist and not _MACHINES_FAULT.search(repr(failure) + self.output())
        write_atomically(self._failure_path(is_persistent), pickle.dumps(tuple(failure)))

    def _failure_path(self, is_persistent: bool) -> str:
        if is_persistent:
            return self.files.path(_FAILURE)
        return os.path.join(self.scratch, os.path.basename(self.files.cache_dir))


class Pool(Compiler):
    """Has each missing kernel compiled by a worker."""

    survives_crashes = True

    def __init__(self, job: RehearsalJob, started: float) -> None:
        super().__init__()
        self._job = job
        self._slots = job["worker_slots"]
        self._started = started
        self._waited = 0.0
        self._watchers: List[int] = []
        self._own_task: Optional[Task] = None  # Only a worker has one.

    def compile(self, work: Callable[[], Any], may_go_on_without: bool = False) -> Any:
        """The result of `work`. A worker that was forked within it ends here."""
        try:
            compiled = super().compile(work, may_go_on_without)
        except BaseException as error:
            if self._own_task is not None:
                _end_failed_worker(self._own_task, error)
            raise
        finally:
            if self.request.is_compiled_here:
                events.emit("compiled", key=self.request.key)
        if self._own_task is not None:
            self._finish(self._own_task, compiled)
        return compiled

    def on_request(self, files: CacheEntry, filename: str) -> None:
        """Return once the kernel is there, or in whichever process is to compile it."""
        if not self.request.is_open or self._own_task is not None:
            return
        task = Task(files, self._job["scratch"], self._job["compile_seconds"])
        if self.request.is_inductors and not self._job["forks_for_inductor"] and task.failure() is None:
            # Inductor compiles on all cores by itself, and a fork of torch for each kernel would add a fifth.
            self.request.is_compiled_here = files.complete_group(filename) is None
            if self.request.is_compiled_here:
                events.emit("compiling", key=files.key)
            return
        tries = 0
        waited_before = self._waited
        while files.complete_group(filename) is None:
            lock = _try_lock(files.lock_path)
            if lock is None:
                self._wait(is_own_worker=tries > 0, waited_before=waited_before)
                continue
            try:
                # Under the lock, no worker is compiling it, so the files on disk are final.
                failure = task.failure()
                if failure is not None:
                    self._repeat(failure, task)
                    return
                if files.complete_group(filename) is not None or tries == _MAX_TRIES:
                    return
                tries += 1
                with suppress(RuntimeError):  # filelock forbids a fork while another thread is within it.
                    self._start_worker(task._replace(is_last_try=tries == _MAX_TRIES), lock)
                if self._own_task is not None:
                    return
            finally:
                os.close(lock)

    def on_missing_module(self, files: CacheEntry) -> None:
        """Of the workers whose kernels share a launcher, let only the first compile it."""
        if self._own_task is not None and _try_lock(files.lock_path) is None:
            os._exit(0)

    def _finish(self, task: Task, compiled: Any) -> NoReturn:
        try:
            events.emit("compiled", key=task.files.key)
            if events.is_ahead() and not self._job["compile_only"]:
                # This compiles its launcher, which the next run will need.
                sys.modules[self._job["package"]].runtime.driver.active.launcher_cls(compiled.src, compiled.metadata)
        finally:
            os._exit(0)

    def _repeat(self, failure: Failure, task: Task) -> None:
        """Raise the worker's error in the program, with the compiler's output."""
        if not failure.crash and failure.error is None:
            return
        self.request.output = task.output()
        sys.stderr.write(self.request.output)
        raise failure.error or CrashError(failure.crash)

    def _start_worker(self, task: Task, lock: int) -> None:
        self._watchers = [pid for pid in self._watchers if _is_running(pid)]
        slot = self._free_slot()
        try:
            watcher = _fork_worker(task, (lock, slot))
        finally:
            os.close(slot)  # The watcher's copy of the slot's lock stays open until the worker has ended.
        if watcher == 0:
            self._own_task = task
        else:
            self._watchers.append(watcher)

    def _free_slot(self) -> int:
        while True:
            slots = self._slots
            if not _has_spare_memory():
                slots = slots[:1]
            for path in slots:
                slot = _try_lock(path)
                if slot is not None:
                    return slot
            time.sleep(_POLL_SECONDS)

    def _wait(self, is_own_worker: bool, waited_before: float) -> None:
        if self.request.may_go_on_without:
            if not events.is_ahead() and self._is_worth_going_ahead(self._waited - waited_before):
                events.go_ahead(in_test=unhandled_errors.is_running_a_test())
            if events.is_ahead():
                raise CompilePendingError
        began = time.monotonic()
        time.sleep(_POLL_SECONDS)
        if is_own_worker:
            self._waited += time.monotonic() - began
        else:
            # Going ahead would not hasten a compile that another process or round began.
            self._started += time.monotonic() - began

    def _is_worth_going_ahead(self, waited_for_this: float) -> bool:
        """Whether compiling side by side should save more than running the program twice costs."""
        own_time = time.monotonic() - self._started - self._waited
        # An autotuner's other configurations will take about as long as this one.
        in_sight = self._waited + waited_for_this * (Stack().configurations() - 1)
        cost = 0 if self._job["only_fills_cache"] else max(_PATIENCE_SECONDS, own_time / 3)
        if not self._job["may_go_ahead"] or in_sight < cost:
            return False
        idle = [slot for slot in map(_try_lock, self._slots) if slot is not None]
        for slot in idle:
            os.close(slot)
        return len(idle) * 2 >= len(self._slots) > 1


def _fork_worker(task: Task, locks: Sequence[int]) -> int:
    """Fork a watcher, which forks the worker. Returns the watcher's pid in the parent, and 0 in the worker."""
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
        _save_crash(task, os.waitpid(worker, 0)[1])
    except BaseException:  # Nothing may unwind into the program's code, which would then run twice.
        os._exit(1)
    os._exit(0)


def _end_failed_worker(task: Task, error: BaseException) -> NoReturn:
    """End a worker whose compile raised."""
    try:
        sys.stdout.flush()
        is_of_the_kernel = isinstance(error, Exception) and not isinstance(error, OSError)
        task.save(Failure(error=_worth_saving(error)), may_persist=is_of_the_kernel)
        events.emit("compiled", key=task.files.key)
    finally:
        os._exit(0)


def _worth_saving(error: BaseException) -> Optional[BaseException]:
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
    for number in (signal.SIGALRM, signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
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


def _save_crash(task: Task, status: int) -> None:
    if status == 0:
        return
    if not os.WIFSIGNALED(status):
        task.save(Failure("the compiler crashed (exit status %d)" % os.WEXITSTATUS(status)))
    elif os.WTERMSIG(status) in _CRASHES:
        task.save(Failure("the compiler crashed (%s)" % signal.Signals(os.WTERMSIG(status)).name))
    elif os.WTERMSIG(status) == signal.SIGALRM:
        task.save(Failure("the compiler hung: no result in %d s" % task.seconds), may_persist=False)
    elif task.is_last_try:
        task.save(Failure("the compiler was killed twice, most likely for want of memory"), may_persist=False)
    else:
        return
    events.emit("compiled", key=task.files.key)


def _try_lock(path: str) -> Optional[int]:
    """A descriptor that holds the lock on a file, unless another holds it."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _has_spare_memory() -> bool:
    with open("/proc/meminfo") as file:
        sizes = dict(line.split()[:2] for line in file)
    return int(sizes["MemAvailable:"]) > _SPARE_MEMORY_KIB


def _is_running(pid: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    return False

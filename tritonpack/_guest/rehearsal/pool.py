"""Compiling on all cores, for a program that asks for one kernel at a time.

A program that spends most of its time waiting for the compiler goes ahead: its launches start their
compiles and return. It is then run again, and finds its kernels ready.
All processes of a rehearsal share the workers' places, each of which is a lock on a file.
"""

import fcntl
import os
import sys
import time
from contextlib import suppress
from typing import Any, Callable, List, NoReturn, Optional

from ..common.protocol import Job
from . import escapes, events, worker
from .compiling import Compiler, CrashError, NotYetError
from .events import Events
from .kept import KeptFiles
from .stack import Stack
from .worker import Failure, Task

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 2
_SPARE_MEMORY_KIB = 1 << 20
_MAX_TRIES = 2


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


class Pool(Compiler):
    """Has each missing kernel compiled by a worker."""

    survives_crashes = True

    def __init__(self, job: Job, started: float) -> None:
        super().__init__()
        self._job = job
        self._places: List[str] = job["places"]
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
                worker.fail(self._own_task, error)
            raise
        if self._own_task is not None:
            self._finish(self._own_task, compiled)
        return compiled

    def on_request(self, files: KeptFiles, filename: str) -> None:
        """Return once the kernel is there, or in whichever process is to compile it."""
        if not self.request.is_open or self._own_task is not None:
            return
        task = Task(files, self._job["scratch"], self._job["compile_seconds"])
        tries = 0
        waited_before = self._waited
        while files.whole_group(filename) is None:
            lock = _try_lock(files.lock_path)
            if lock is None:
                self._wait(is_own_worker=tries > 0, waited_before=waited_before)
                continue
            try:
                # Under the lock, no worker is at it, so what is on disk is the whole story.
                failure = task.failure()
                if failure is not None:
                    self._repeat(failure, task)
                    return
                if files.whole_group(filename) is not None or tries == _MAX_TRIES:
                    return
                tries += 1
                self._start_worker(task._replace(is_last_try=tries == _MAX_TRIES), lock)
                if self._own_task is not None:
                    return
            finally:
                os.close(lock)

    def on_missing_module(self, files: KeptFiles) -> None:
        """Of the workers whose kernels share a launcher, let only the first compile it."""
        if self._own_task is not None and _try_lock(files.lock_path) is None:
            os._exit(0)

    def _finish(self, task: Task, compiled: Any) -> NoReturn:
        try:
            events.tell("compiled", key=task.files.key)
            if Events.is_ahead and not self._job["compile_only"]:
                compiled._init_handles()  # This compiles its launcher, which the next run will need.
        finally:
            os._exit(0)

    def _repeat(self, failure: Failure, task: Task) -> None:
        """Let the program meet what the worker met."""
        if not failure.crash and failure.error is None:
            return
        self.request.output = task.output()
        sys.stderr.write(self.request.output)
        raise failure.error or CrashError(failure.crash)

    def _start_worker(self, task: Task, lock: int) -> None:
        self._watchers = [pid for pid in self._watchers if _is_running(pid)]
        place = self._free_place()
        try:
            watcher = worker.start(task, (lock, place))
        finally:
            os.close(place)  # The watcher's copy of it stays open until the worker has ended.
        if watcher == 0:
            self._own_task = task
        else:
            self._watchers.append(watcher)

    def _free_place(self) -> int:
        while True:
            places = self._places
            if not _has_spare_memory():
                places = places[:1]
            for path in places:
                place = _try_lock(path)
                if place is not None:
                    return place
            time.sleep(_POLL_SECONDS)

    def _wait(self, is_own_worker: bool, waited_before: float) -> None:
        if self.request.may_go_on_without:
            if not Events.is_ahead and self._is_worth_going_ahead(self._waited - waited_before):
                events.go_ahead(in_test=escapes.is_running_a_test())
            if Events.is_ahead:
                raise NotYetError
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
        if not self._job["may_go_ahead"] or in_sight < max(_PATIENCE_SECONDS, own_time / 3):
            return False
        idle = [place for place in map(_try_lock, self._places) if place is not None]
        for place in idle:
            os.close(place)
        return len(idle) * 2 >= len(self._places) > 1


def _is_running(pid: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    return False

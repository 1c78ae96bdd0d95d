"""Joining a rehearsal. Nothing large is loaded until the program imports torch or Triton."""

import atexit
import functools
import json
import os
import sys
import time
from typing import Any

from ..common.protocol import Job
from ..pack_runtime import imports
from . import bytecode, children, escapes, events, unittests
from .events import Events

JOB_VARIABLE = "TRITONPACK_REHEARSAL"


class Joined:
    """The rehearsal that this process is part of, and since when."""

    job: Job = {}
    since = 0.0


def join() -> None:
    """Join the rehearsal that the environment names, unless it is over."""
    path = os.environ.get(JOB_VARIABLE, "")
    if os.path.isfile(path):
        with open(path, encoding="utf-8") as file:
            begin(json.load(file))


def begin(job: Job) -> None:
    """Prepare this process for whatever it imports later."""
    Joined.job = job
    Joined.since = time.monotonic()
    Events.path = job["events"]
    events.tell("python")
    events.watch_environment()
    if job.get("site") and job["site"] not in sys.path:
        sys.path.insert(0, job["site"])

    imports.after("subprocess", functools.partial(children.follow, job))
    escapes.watch_main_thread()
    if "libcuda" not in job:
        from . import on_gpu  # A rehearsal's processes need none of it.

        on_gpu.begin(job)
        return

    atexit.register(_end_at_once_if_ahead)  # It is the first to be registered, and so runs last.
    children.name_pytest_plugin()
    imports.after("threading", escapes.watch_threads)
    imports.after("multiprocessing.process", escapes.watch_processes)
    imports.after("unittest.runner", unittests.follow)
    if sys.platform == "linux":
        bytecode.keep_in(job["cache"] + "-bytecode")
    imports.before("torch", stage)
    imports.before(job["package"], stage)


def _end_at_once_if_ahead() -> None:
    """Tearing torch down takes seconds, and how such a process ends does not count."""
    if Events.is_ahead:
        os._exit(0)


@functools.lru_cache(maxsize=None)
def stage() -> Any:
    """This process's stand-in GPU, which is set up when it is first asked for."""
    from .stage import Stage

    return Stage(Joined.job, Joined.since)

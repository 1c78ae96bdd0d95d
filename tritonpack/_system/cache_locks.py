"""Which runs are using a cache, so that pruning can leave alone all that they have touched."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .folders import private_folder, sweep

_RUNS_FOLDER = "running"


class _Run(NamedTuple):
    """The caches that a run has registered in, and what removes its markers from them as it ends."""

    cleanup: ExitStack
    caches: set[Path]


_runs: list[_Run] = []
_guard = threading.Lock()


@contextmanager
def keeping_what_is_used() -> Iterator[None]:
    """Make the block one run. It leaves no mark in a cache that it does not use."""
    with ExitStack() as cleanup:
        run = _Run(cleanup, caches=set())
        _runs.append(run)
        try:
            yield
        finally:
            _runs.remove(run)


def register_run(cache: Path) -> None:
    """Mark a cache as used by the runs of this process. The marker expires with the process."""
    with _guard:
        for run in list(_runs):
            if cache not in run.caches:
                run.caches.add(cache)
                with suppress(OSError):  # Nothing can be pruned from a read-only cache either.
                    run.cleanup.enter_context(private_folder(cache / _RUNS_FOLDER))


def in_use_since(cache: Path) -> float | None:
    """When the earliest run that is still using a cache began to."""
    sweep(cache / _RUNS_FOLDER)
    starts = []
    for marker in (cache / _RUNS_FOLDER).glob(".*"):
        with suppress(FileNotFoundError):
            starts.append(marker.stat().st_mtime)
    return min(starts, default=None)

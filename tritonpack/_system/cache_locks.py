"""Which runs are using a cache, so that pruning can leave alone all that they have touched."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .folders import private_folder, sweep

_FOLDER = "running"


class _Run(NamedTuple):
    """The caches that a run has signed in to, and what removes its notes from them as it ends."""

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


def sign_in(cache: Path) -> None:
    """Note in a cache that the runs of this process use it. The note dies with its process."""
    with _guard:
        for run in list(_runs):
            if cache not in run.caches:
                run.caches.add(cache)
                with suppress(OSError):  # Nothing can be pruned from a read-only cache either.
                    run.cleanup.enter_context(private_folder(cache / _FOLDER))


def in_use_since(cache: Path) -> float | None:
    """When the earliest run that is still using a cache began to."""
    sweep(cache / _FOLDER)
    starts = []
    for note in (cache / _FOLDER).glob(".*"):
        with suppress(FileNotFoundError):
            starts.append(note.stat().st_mtime)
    return min(starts, default=None)

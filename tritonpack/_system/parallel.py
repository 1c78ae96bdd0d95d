"""Threads, for work that releases the GIL: inflating, hashing, downloading, waiting."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WIND_DOWN_SECONDS = 3
_ITEMS_AHEAD = 4
_interrupted = threading.Event()


def cpu_count() -> int:
    """The CPUs that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_all(work: Callable[[T], R], items: Sequence[T], workers: int | None = None) -> list[R]:
    """Do the work for each item, and give the results in order, or raise the first error.

    Items are started in order. ThreadPoolExecutor would keep a future for each, and would make
    Ctrl-C wait for every download.
    """
    count = min(len(items), workers or cpu_count())
    if count <= 1:
        return [work(item) for item in items]
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    indexes = iter(range(len(items)))  # The workers share this, so each item goes to one of them.

    def worker(finished: threading.Event) -> None:
        try:
            for index in indexes:
                stop_if_interrupted()
                if not errors:
                    results[index] = work(items[index])
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    # Events, since a Thread.join() that Ctrl-C cut short cannot be repeated.
    done_events = [threading.Event() for _ in range(count)]
    try:
        for done in done_events:
            threading.Thread(target=worker, args=(done,), daemon=True).start()
        for done in done_events:
            done.wait()
    except KeyboardInterrupt as interrupt:
        errors.append(interrupt)
        _wind_down(done_events)
        raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def both(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Do two pieces of work side by side."""
    works: list[Callable[[], Any]] = [first, second]
    first_result, second_result = run_all(lambda work: work(), works)
    return first_result, second_result


def ahead(items: Iterable[T]) -> Iterator[T]:
    """Yield the same items, or raise the same error, with another thread producing a few items ahead."""
    # SimpleQueue, unlike Queue, is safe when Ctrl-C arrives in the middle of a call. It has no
    # limit, so the producer waits for a True in `go_on` after each item.
    made: queue.SimpleQueue[T | _End] = queue.SimpleQueue()
    go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()
    for _ in range(_ITEMS_AHEAD):
        go_on.put(True)

    def make() -> None:
        try:
            for item in items:
                made.put(item)
                if not go_on.get():
                    return
            made.put(_End())
        except BaseException as error:
            made.put(_End(error))

    maker = threading.Thread(target=make, daemon=True)
    try:
        maker.start()
        while True:
            item = made.get()
            if isinstance(item, _End):
                if item.error is not None:
                    raise item.error
                return
            go_on.put(True)
            yield item
    finally:
        go_on.put(False)
        if maker.is_alive():
            maker.join()


class _End(NamedTuple):
    """The sentinel after the last item, with the error that cut the items short, if one did."""

    error: BaseException | None = None


def stop_if_interrupted() -> None:
    """Raise in a worker once Ctrl-C has been pressed, which itself reaches only the main thread."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _wind_down(done_events: Sequence[threading.Event]) -> None:
    """Give the workers a moment in which to remove their scratch folders."""
    _interrupted.set()
    deadline = time.monotonic() + _WIND_DOWN_SECONDS
    try:
        for done in done_events:
            done.wait(max(0, deadline - time.monotonic()))
    finally:
        _interrupted.clear()

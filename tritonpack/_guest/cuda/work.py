"""What becomes of the work that a program gives to the GPU: it is done at once, captured in a graph, or dropped."""

import ctypes
import threading
from contextlib import contextmanager
from typing import Callable, Iterator, List, Optional

from .calls import keep_forever

Job = Callable[[], object]


class DryRun:
    """A run of one of torch's own CUDA operators, for its checks and the layout of its results alone.

    Its kernels and copies do nothing. A call that would have to answer with a value fails, and so ends the run.
    """

    was_stopped = False


class _Thread(threading.local):
    dry_run: Optional[DryRun] = None
    drops_work = False


class Work:
    """Every stream of a process. Work is done in the order of the calls, so no stream ever waits for another."""

    def __init__(self) -> None:
        self.thread = _Thread()
        self.on_read: Callable[[int], object] = lambda address: None  # The address is 0 within an operator.
        self._captured: List[Job] = []
        self._capturer: Optional[threading.Thread] = None
        # Machine code reads these. They are 0 unless a graph is being captured.
        self.graph = keep_forever(ctypes.c_size_t())
        self.capturing_stream = keep_forever(ctypes.c_size_t())

    def submit(self, job: Job) -> None:
        """Do a job when the GPU would."""
        if self.thread.dry_run is not None or self.thread.drops_work:
            return
        if self.is_capturing():
            self._captured.append(job)
        else:
            job()

    def is_capturing(self) -> bool:
        """Whether this thread's work goes to a graph. So does that of a backward pass, whose thread is not Python's."""
        if not self.graph.value:
            return False
        thread = threading.current_thread()
        return thread is self._capturer or type(thread).__name__ == "_DummyThread"

    def begin_capture(self, stream: int, graph: int) -> None:
        """Keep this thread's jobs for a graph, whichever stream they are on."""
        self._captured = []
        self._capturer = threading.current_thread()
        self.capturing_stream.value = stream
        self.graph.value = graph

    def end_capture(self) -> List[Job]:
        """The jobs that were captured."""
        self.graph.value = 0
        self.capturing_stream.value = 0
        return self._captured

    @contextmanager
    def dropped(self) -> Iterator[None]:
        """Drop this thread's jobs, whose results nothing will read."""
        before = self.thread.drops_work
        self.thread.drops_work = True
        try:
            yield
        finally:
            self.thread.drops_work = before

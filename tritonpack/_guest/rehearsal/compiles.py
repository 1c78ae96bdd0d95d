"""The compiles of torch.compile's that are under way in a process, and what keeps each out of a pack."""

from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Optional

from ..pack_runtime import graph_identity
from ..pack_runtime.constants import Step
from ..pack_runtime.padding import Guess

# The attribute in which a rehearsal keeps what it reports of one of Inductor's kernels.
VARIANT_FACTS = "_tritonpack_call"
_TRACE = "_tritonpack_trace"


class Padding:
    """The guess for each of a trace's misaligned matmuls, and how many kernels one run of its graphs launches."""

    def __init__(self) -> None:
        self.guesses: Dict[Any, Guess] = {}
        self.kernels = 0


class Compile:
    """The work that a hit in one of torch's caches skips. All that came before that work is in its key.

    The compile of a graph's code is part of that of its `trace`.
    `steps` led to the values that it read from a simulated GPU. `known` is for `made_up.py`.
    """

    def __init__(self, name: str, trace: Optional["Compile"] = None) -> None:
        self.name = name
        self.trace = trace
        self.has_begun = trace is not None  # A trace exists from Dynamo's start, for its constants.
        self.foreign_code: Optional[str] = None
        self.was_timed = False
        self.has_read_unknown = False
        self.steps: Dict[str, Step] = {}
        self.padding = Padding()
        self.known: Dict[int, Any] = {}
        self.is_making_key = False
        self.is_unsaved = False


# Those of all threads, since Inductor uses several for one compile.
under_way: List[Compile] = []


def trace_of_this_frame() -> Compile:
    """The trace of the frame that Dynamo is compiling."""
    notes = graph_identity.notes_on_frame()
    if _TRACE not in notes:
        notes[_TRACE] = Compile("the tracing of " + graph_identity.graph_name())
    trace: Compile = notes[_TRACE]
    return trace


@contextmanager
def during(*compiles: Compile) -> Iterator[None]:
    """Count whatever happens as part of these compiles."""
    new = [each for each in compiles if each not in under_way]
    under_way.extend(new)
    try:
        yield
    finally:
        for each in new:
            under_way.remove(each)


def on_timing() -> None:
    """A made-up time has been given out."""
    for each in under_way:
        each.was_timed = True


def on_kernel() -> None:
    """A kernel has done nothing, so any tensor may lack what it should have written."""
    for each in under_way:
        each.known.clear()

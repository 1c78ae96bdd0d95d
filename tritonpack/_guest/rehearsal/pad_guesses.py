"""Recording how a rehearsal guessed whether to pad each matmul, so that the real GPU can check the guess."""

import functools
import inspect
import sys
from contextlib import contextmanager
from typing import Any, Iterator, List, Optional, Sequence

from ..cuda.work import Work
from ..pack_runtime import identity, imports, padding
from ..pack_runtime.graph_identity import CODE_CACHE
from . import compiles

_DECIDERS = ("_should_pad", "_should_pad_bench")  # The second is its name in older releases.


class _Decision:
    """The operators of each function that Inductor has timed for one matmul. None between such decisions."""

    timed: Optional[List[List[padding.Call]]] = None
    is_timing = False


_decision = _Decision()


def watch(work: Work) -> None:
    """Follow Inductor's decisions. Any other use of a time, even one that was saved earlier, counts as made up."""
    for name in _DECIDERS:
        imports.around("torch._inductor.fx_passes.pad_mm", name, functools.partial(_decide, work), lambda: None)
    for cache in ("LocalCache", "PersistentCache"):
        imports.around(CODE_CACHE, cache + ".lookup", _look_up_timing)


@contextmanager
def timing() -> Iterator[None]:
    """Inductor is timing a function."""
    if _decision.timed is not None:
        _decision.timed.append([])
        _decision.is_timing = True
    elif identity.locals_of("bench", "self", "launcher") is None:  # A kernel's configuration is no part of the code.
        compiles.on_timing()
    try:
        yield
    finally:
        _decision.is_timing = False


def on_operator(operator: Any, args: Sequence[Any], kwargs: Any) -> None:
    """An operator is about to run on the simulated GPU."""
    if _decision.timed and _decision.is_timing:
        torch = sys.modules["torch"]
        given = torch.utils._pytree.tree_map_only(torch.Tensor, padding.layout_of, (args, kwargs))
        _decision.timed[-1].append((str(operator), given))


def _decide(work: Work, original: Any, *args: Any, **kwargs: Any) -> Any:
    timed: List[List[padding.Call]] = []
    _decision.timed = timed
    try:
        with work.dropped():
            is_padded = inspect.unwrap(original)(*args, **kwargs)  # Its decorator may remember a decision.
    finally:
        _decision.timed = None
    if len(timed) == 2:
        guess = (*timed, bool(is_padded))
        for each in compiles.under_way:
            each.guesses[repr(guess)] = guess
    elif timed:
        compiles.on_timing()
    return is_padded


def _look_up_timing(original: Any, *args: Any, **kwargs: Any) -> Any:
    if _decision.timed is not None:
        return None  # Each decision is to time both ways, so that both are recorded.
    compiles.on_timing()
    return original(*args, **kwargs)

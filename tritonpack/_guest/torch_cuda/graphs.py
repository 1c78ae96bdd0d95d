"""CUDA graphs and torch.compile. Both run their code eagerly, which is how its kernels are found."""

import functools
import itertools
from typing import Any, Tuple

from .notes import note
from .patching import replace, torch

_pools = itertools.count(1)


def _new_pool() -> Tuple[int, int]:
    return 0, next(_pools)


class CUDAGraph:
    """Takes the place of torch.cuda.CUDAGraph."""

    captures = 0

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._pool = _new_pool()

    def capture_begin(self, *arguments: Any, **options: Any) -> None:
        """What follows runs as ever."""
        CUDAGraph.captures += 1

    def capture_end(self) -> None:
        """End the capture."""
        CUDAGraph.captures -= 1

    def replay(self) -> None:
        """Its kernels were seen as it was captured."""
        note("CUDA graphs ran once, as they were captured. Replaying them did nothing.")

    def pool(self) -> Tuple[int, int]:
        """A handle that another graph can be given."""
        return self._pool

    def reset(self, *arguments: Any) -> None:
        """It holds nothing."""

    instantiate = reset
    enable_debug_mode = reset
    register_generator_state = reset


def is_capturing() -> bool:
    """Whether a graph is being captured."""
    return CUDAGraph.captures > 0


def _graphed_callables(callables: Any, *arguments: Any, **options: Any) -> Any:
    note("make_graphed_callables captured nothing: its functions ran eagerly.")
    return callables


def _note_compile() -> None:
    note("torch.compile ran its functions eagerly, so Inductor's own kernels were not seen.")


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:
        return _compile
    if isinstance(model, (torch.nn.Module, type)):
        _note_compile()
        return model

    # Libraries compile at import much that is never called, so the note waits for a call.
    @functools.wraps(model)
    def eagerly(*arguments: Any, **keywords: Any) -> Any:
        _note_compile()
        return model(*arguments, **keywords)

    return eagerly


def install() -> None:
    """Put these in the place of torch's."""
    modules = (torch.cuda, torch.cuda.graphs)
    replace("CUDAGraph", CUDAGraph, *modules)
    replace("make_graphed_callables", _graphed_callables, *modules)
    torch.cuda.graphs._graph_pool_handle = _new_pool
    torch.cuda.graphs._cuda_isCurrentStreamCapturing = is_capturing
    torch._C._cuda_isCurrentStreamCapturing = is_capturing
    torch.compile = functools.wraps(torch.compile)(_compile)

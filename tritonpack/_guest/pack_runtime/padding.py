"""Having the real GPU decide whether a matmul is padded, as it would in a compile.

Inductor times a misaligned matmul with and without padding. A rehearsal has to guess, and records the operators that
it would have timed. Its trace is used only if the GPU, timing those, finds the guess as good as its own choice.
"""

import functools
import importlib
import sys
from types import SimpleNamespace
from typing import Any, List, NamedTuple, Sequence, Tuple

from . import constants, identity
from .graph_identity import CODE_CACHE

# An operator's name and its (args, kwargs). Each tensor is there as `layout_of` gives it.
Call = Tuple[str, Any]

# Inductor pads only if that is this many times faster.
_WORTH_PADDING = 1.1
# A guess that is slower by no more than this share is as good.
_AS_GOOD = 1.02
_WARM_UP_MILLISECONDS = 5


class Guess(NamedTuple):
    """The two ways to do one matmul, and the one that is in the graph."""

    plain: List[Call]
    padded: List[Call]
    is_padded: bool


def layout_of(tensor: Any) -> SimpleNamespace:
    """All of a tensor that its operator's speed depends on."""
    where = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
    elements = tensor.untyped_storage().nbytes() // tensor.element_size()
    return SimpleNamespace(where=where, elements=elements, dtype=tensor.dtype, device=tensor.device.type)


def is_good(guess: Guess) -> bool:
    """Whether this GPU would choose the same, or would gain at most 2% of this matmul's time by choosing otherwise."""
    # Inductor keeps its own decisions there too, for this GPU model, so that every start gets the same.
    verdicts = sys.modules[CODE_CACHE].LocalCache()
    key = "pack " + identity.digest(guess)
    verdict = verdicts.lookup(key)
    if verdict is None:
        verdict = _measure(guess)
        verdicts.set_value(key, value=verdict)
    return bool(verdict)


def _measure(guess: Guess) -> bool:
    with constants.plain_torch():
        plain, padded = _milliseconds(guess.plain), _milliseconds(guess.padded)
    if guess.is_padded:
        return padded <= plain * _AS_GOOD
    return plain <= padded * _WORTH_PADDING


def _milliseconds(calls: Sequence[Call]) -> float:
    tree_map_only = sys.modules["torch"].utils._pytree.tree_map_only
    ready = []
    for name, given in calls:
        args, kwargs = tree_map_only(SimpleNamespace, _tensor_like, given)
        ready.append(functools.partial(constants.operator_named(name), *args, **kwargs))

    def run_all() -> None:
        for call in ready:
            call()

    benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
    return float(benchmarker.benchmark_gpu(run_all, warmup=_WARM_UP_MILLISECONDS))


def _tensor_like(layout: SimpleNamespace) -> Any:
    ones = sys.modules["torch"].ones(layout.elements, dtype=layout.dtype, device=layout.device)
    return ones.as_strided(*layout.where)

"""Having the real GPU decide whether a matmul is padded, as it would in a compile.

Inductor times a misaligned matmul with and without padding. A rehearsal has to guess, and records the operators that
it would have timed. Its trace is used only if the GPU, timing those, would gain at most 2% by its own choices.
"""

import functools
import importlib
import math
import sys
from types import SimpleNamespace
from typing import Any, Iterator, List, Sequence, Tuple

from . import constants, identity
from .graph_identity import CODE_CACHE

# An operator's name and its (args, kwargs). Each tensor is there as `layout_of` gives it.
Call = Tuple[str, Any]
# The plain and the padded way to do one matmul, and whether the second is in the graph.
Guess = Tuple[List[Call], List[Call], bool]

# By default, Inductor pads only if that is this many times faster.
WORTH_PADDING = 1.1
_SHARE_THAT_MAY_BE_LOST = 0.02
# Even in a CUDA graph, an H100 takes longer for an empty kernel.
_LEAST_MILLISECONDS_OF_A_KERNEL = 0.00075
# Each time is the least of its runs.
_RUNS = 15
# If the GPU has to wait for the host, that counts in a run's time. So the host gets a head start of this many of the
# GPU's cycles a run, and more before a rejection.
_HEAD_START_OF_EACH_TRY = (500_000, 5_000_000)


def layout_of(tensor: Any) -> SimpleNamespace:
    """All of a tensor that its operator's speed depends on."""
    where = {"shape": tuple(tensor.shape), "strides": tensor.stride(), "offset": tensor.storage_offset()}
    elements = tensor.untyped_storage().nbytes() // tensor.element_size()
    return SimpleNamespace(**where, elements=elements, dtype=tensor.dtype, device=tensor.device.type)


def allows_tf32() -> bool:
    """Whether matmuls of float32 run on tensor cores."""
    settings = sys.modules["torch"].backends.cuda.matmul
    if hasattr(settings, "fp32_precision"):  # From torch 2.9, where the older name may raise.
        return bool(settings.fp32_precision == "tf32")
    return bool(settings.allow_tf32)


def are_good(guesses: Sequence[Guess], kernels: int) -> bool:
    """Whether this GPU would gain at most 2% by its own choices, in graphs that launch this many kernels."""
    # Inductor keeps its own decisions there too, for this GPU model, so that every start gets the same.
    verdicts = sys.modules[CODE_CACHE].LocalCache()
    options = sys.modules["torch._inductor.config"].post_grad_fusion_options
    worth_padding = options.get("shape_padding_multiplier", {}).get("value", WORTH_PADDING)
    key = "pack " + identity.digest(guesses, kernels, worth_padding, allows_tf32())
    verdict = verdicts.lookup(key)
    if verdict is None:
        verdict = any(lose_little(timed, kernels, worth_padding) for timed in _tries(guesses))
        verdicts.set_value(key, value=verdict)
    return bool(verdict)


def lose_little(timed: Sequence[Tuple[float, float, bool]], kernels: int, worth_padding: float = WORTH_PADDING) -> bool:
    """Judge guesses by their milliseconds. Each other kernel counts for the least that it can take."""
    guessed = sum(padded if is_padded else plain for plain, padded, is_padded in timed)
    chosen = sum(padded if plain > padded * worth_padding else plain for plain, padded, _ in timed)
    others = max(kernels - len(timed), 0) * _LEAST_MILLISECONDS_OF_A_KERNEL
    return guessed - chosen <= (chosen + others) * _SHARE_THAT_MAY_BE_LOST


def _tries(guesses: Sequence[Guess]) -> Iterator[List[Tuple[float, float, bool]]]:
    """The least times so far, after each try."""
    distinct = {repr(calls): calls for plain, padded, _ in guesses for calls in (plain, padded)}
    least = dict.fromkeys(distinct, math.inf)
    for head_start in _HEAD_START_OF_EACH_TRY:
        with constants.plain_torch():
            least = {text: min(least[text], _milliseconds(calls, head_start)) for text, calls in distinct.items()}
        yield [(least[repr(plain)], least[repr(padded)], is_padded) for plain, padded, is_padded in guesses]


def _milliseconds(calls: Sequence[Call], head_start: int) -> float:
    tree_map_only = sys.modules["torch"].utils._pytree.tree_map_only
    ready = []
    for name, given in calls:
        args, kwargs = tree_map_only(SimpleNamespace, _tensor_like, given)
        ready.append(functools.partial(constants.operator_named(name), *args, **kwargs))

    def run_all() -> None:
        for call in ready:
            call()

    return float(_benchmarker(head_start).benchmark_gpu(run_all, benchmark_iters=_RUNS))


def _benchmarker(head_start: int) -> Any:
    """Inductor's own, which asks for its events just before it queues a batch of runs."""
    benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").InductorBenchmarker()
    new_events = benchmarker.get_event_pairs

    def hold_gpu_first(runs: int, **options: Any) -> Any:
        sys.modules["torch"].cuda._sleep(runs * head_start)
        return new_events(runs, **options)

    benchmarker.get_event_pairs = hold_gpu_first
    return benchmarker


def _tensor_like(layout: SimpleNamespace) -> Any:
    ones = sys.modules["torch"].ones(layout.elements, dtype=layout.dtype, device=layout.device)
    return ones.as_strided(layout.shape, layout.strides, layout.offset)

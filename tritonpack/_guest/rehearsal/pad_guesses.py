"""Guessing whether to pad a matmul, and recording the guess, so that the real GPU can check it."""

import functools
import inspect
import math
import sys
from typing import Any, Callable, List, Optional, Sequence

from ..pack_runtime import identity, imports, padding
from ..pack_runtime.graph_identity import CODE_CACHE
from . import compiles

_DECIDERS = ("_should_pad", "_should_pad_bench")  # The second is its name in older releases.
_MATMULS = ("aten.mm.default", "aten.addmm.default", "aten.bmm.default")
_ALIGNMENT_BYTES = 16
# In milliseconds. The last three are fitted to an H100's answers to benchmarks/padding.py.
_TIE = 1.0
_FOR_A_KERNEL = 2e-3
_FOR_A_COPIED_BYTE = 7e-9
_FOR_A_MISALIGNED_MULTIPLICATION = 5.5e-11


class _Decision:
    """The operators of each function that Inductor has timed for one matmul. None between such decisions."""

    timed: Optional[List[List[padding.Call]]] = None


_decision = _Decision()


def watch(cuda: Any) -> None:
    """Follow Inductor's decisions. Any other use of a time, even one that was saved earlier, counts as made up."""
    for name in _DECIDERS:
        imports.around("torch._inductor.fx_passes.pad_mm", name, functools.partial(_decide, cuda), lambda: None)
    for cache in ("LocalCache", "PersistentCache"):
        imports.around(CODE_CACHE, cache + ".lookup", _look_up_timing)


def milliseconds(function: Callable[[], Any], operators: Any) -> float:
    """Run a function once, and make up its time. Every choice ties, except the two ways to do a misaligned matmul."""
    if _decision.timed is None:
        if identity.locals_of("bench", "self", "launcher") is None:  # A kernel's configuration is no part of the code.
            compiles.on_timing()
        function()
        return _TIE
    calls: List[padding.Call] = []
    observe = operators.observe
    operators.observe = functools.partial(_record, calls, observe)
    try:
        function()
    finally:
        operators.observe = observe
    _decision.timed.append(calls)
    return sum(_FOR_A_KERNEL + _extra_time(name, args) for name, (args, _) in calls)


def _record(calls: List[padding.Call], observe: Any, operator: Any, args: Sequence[Any], kwargs: Any, run: Any) -> Any:
    torch = sys.modules["torch"]
    calls.append((str(operator), torch.utils._pytree.tree_map_only(torch.Tensor, padding.layout_of, (args, kwargs))))
    return observe(operator, args, kwargs, run)


def _extra_time(name: str, args: Sequence[Any]) -> float:
    """What only one of the two ways spends. cuBLAS is slow with rows that do not start every 16 bytes."""
    if name == "aten.copy_.default":
        return float(math.prod(args[0].shape) * args[0].dtype.itemsize * _FOR_A_COPIED_BYTE)
    if name not in _MATMULS:
        return 0.0
    left, right = args[-2:]
    pitches = (max(left.strides[-2:]), max(right.strides[-2:]), right.shape[-1])
    is_aligned = not any(pitch * left.dtype.itemsize % _ALIGNMENT_BYTES for pitch in pitches)
    uses_tensor_cores = left.dtype.itemsize == 2 or padding.allows_tf32()
    if is_aligned or not uses_tensor_cores:
        return 0.0
    return float(math.prod(left.shape) * right.shape[-1] * _FOR_A_MISALIGNED_MULTIPLICATION)


def _decide(cuda: Any, original: Any, match: Any, *args: Any, **kwargs: Any) -> Any:
    timed: List[List[padding.Call]] = []
    _decision.timed = timed
    try:
        with cuda.runtime.work.dropped():
            is_padded = inspect.unwrap(original)(match, *args, **kwargs)  # Its decorator may remember a decision.
    finally:
        _decision.timed = None
    if len(timed) == 2:
        for each in compiles.under_way:
            each.padding.guesses[match.output_node()] = (timed[0], timed[1], bool(is_padded))
    elif timed:
        compiles.on_timing()
    return is_padded


def _look_up_timing(original: Any, *args: Any, **kwargs: Any) -> Any:
    if _decision.timed is not None:
        return None  # Each decision is to time both ways, so that both are recorded.
    compiles.on_timing()
    return original(*args, **kwargs)

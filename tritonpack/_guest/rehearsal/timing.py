"""Benchmarks with no GPU: the function is run once, and every time is the same."""

import functools
from typing import Any, Callable, Optional, Sequence

from . import events
from .stack import Stack

_MILLISECONDS = 1.0


def replace_benchmarks(testing: Any) -> None:
    """Replace each `do_bench` of `triton.testing`."""
    for name, function in dict(vars(testing)).items():
        if name.startswith("do_bench"):
            setattr(testing, name, _running_once(function))


def _running_once(benchmark: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(benchmark)
    def run_once(
        fn: Callable[[], Any],
        *arguments: Any,
        quantiles: Optional[Sequence[float]] = None,
        return_mode: str = "mean",
        **options: Any,
    ) -> Any:
        if not Stack().autotuner_methods():
            events.note("do_bench ran its function once. The times that it gave are made up.")
        fn()
        if quantiles is not None and len(quantiles) > 1:
            return [_MILLISECONDS] * len(quantiles)
        if return_mode == "all":
            return [_MILLISECONDS]
        return _MILLISECONDS

    return run_once

"""Which Triton works with which CUDA line, for `matrix` and `measure`."""

from collections.abc import Iterator, Sequence

from ..._pipeline.matrix import Pair
from ..._text import qualified
from ..._triton.features import feature_list
from .layout import table


def show_pairs(pairs: Sequence[Pair]) -> Iterator[str]:
    """Give each pair a row. A release is named only on its first."""
    rows = [["Triton", "torch", "CUDA", "driver", "GPUs (sm_)"]]
    named = set()
    for pair in pairs:
        release = ["", ""]
        if pair.triton not in named:
            release = [pair.triton, ", ".join(pair.torch)]
            named.add(pair.triton)
        if pair.error:
            rows.append([*release, pair.cuda, "", f"refused: {pair.error}"])
        else:
            driver_branch = str(pair.oldest_driver).partition(".")[0]
            rows.append([*release, pair.cuda, f"{driver_branch}+", _gpus(pair)])
    return table(rows)


def _gpus(pair: Pair) -> str:
    numbers = " ".join(gpu.removeprefix("sm_") for gpu in pair.gpus)
    text = qualified(numbers, pair.estimated)
    if pair.header:
        text += f"  (with cuda.h {pair.header})"
    if pair.losses:
        text += f"  lacks {feature_list(pair.losses)}"
    return text

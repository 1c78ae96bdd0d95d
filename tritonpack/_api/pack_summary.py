"""What a pack holds and for whom, in words."""

from collections.abc import Iterator

from .._model.pack import PackRecord
from .._text import count


def pack_summary(pack: PackRecord) -> Iterator[str]:
    """A few lines, for `pack` and `verify` alike."""
    triton = f"{pack.triton.distribution} {pack.triton.version}"
    yield f"{count(len(pack.kernels), 'kernel')} in {count(pack.variants, 'variant')}, for {triton}"
    for gpu in pack.gpus:
        yield f"{gpu.product} ({gpu.target}): {count(gpu.variants, 'variant')}"
    if pack.measured_on is None:
        yield "made with no GPU, so autotuners time these variants at their first call"
    if pack.choices:
        yield f"{count(pack.choices, 'choice')} of autotuners, for the {pack.measured_on} alone"
    if pack.torch:
        yield f"torch.compile's cache, for torch {pack.torch} on the {pack.measured_on} alone"

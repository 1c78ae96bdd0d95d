"""A library of one kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def _normalize(source, target, size, block: tl.constexpr):
    columns = tl.arange(0, block)
    offsets = tl.program_id(0) * size + columns
    row = tl.load(source + offsets, mask=columns < size, other=0.0)
    tl.store(target + offsets, row / tl.sqrt(tl.sum(row * row)), mask=columns < size)


def normalize(rows: torch.Tensor) -> torch.Tensor:
    """Each row of a contiguous matrix, divided by its length."""
    count, size = rows.shape
    out = torch.empty_like(rows)
    _normalize[(count,)](rows, out, size, triton.next_power_of_2(size))
    return out

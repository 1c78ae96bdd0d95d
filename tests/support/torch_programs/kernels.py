"""A kernel for the programs in this folder."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(x, out, N: tl.constexpr):
    offsets = tl.arange(0, N)
    tl.store(out + offsets, tl.load(x + offsets) + 1)


def plus_one(x):
    """Only a size that is a power of two compiles."""
    out = torch.empty_like(x)
    add_one[(1,)](x, out, x.numel())
    return out

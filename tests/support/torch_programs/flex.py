"""Flex attention with heads of 192, which does not fit an A10G. Its argument is `kernel_options`, as JSON."""

import json
import sys

import torch
from kernels import plus_one
from torch.nn.attention.flex_attention import flex_attention

if __name__ == "__main__":
    query, key, value = (torch.randn(1, 2, 256, size, device="cuda").bfloat16() for size in (192, 192, 128))
    torch.compile(flex_attention)(query, key, value, kernel_options=json.loads(sys.argv[1]))  # flex
    plus_one(torch.ones(4, device="cuda"))

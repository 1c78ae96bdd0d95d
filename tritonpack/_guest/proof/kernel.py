"""The kernel that every proof compiles: `tl.dot`, a libdevice call and a reduction."""

import math
from typing import List

from ..common import loading

triton = loading.import_module()
tl = loading.import_module("language")
# libdevice's functions have moved twice.
libdevice = loading.first_module("language.extra.cuda.libdevice", "language.libdevice", "language.math")
# This module supports both vendors, but in its first releases only with a driver.
any_libdevice = loading.first_module("language.extra.libdevice")

# 64 rows is the least for which Hopper and Blackwell use their own matrix instructions.
ROWS = 64
INNER = 16
COLUMNS = 16
SIGNATURE = {"a": "*fp16", "b": "*fp16", "out": "*fp32", "shift": "i32", "scale": "fp32", "wide": "i64"}
# Each scalar changes the result, and `wide` does so only through its upper half.
SHIFT = -3
SCALE = 0.75
WIDE = (5 << 40) + 7


@triton.jit
def proof(a, b, out, shift, scale, wide):  # type: ignore[no-untyped-def]  # Triton reads annotations as argument types.
    """Multiply two matrices, and store each row's sum of asinh, scaled and shifted."""
    rows = tl.arange(0, 64)
    inner = tl.arange(0, 16)
    left = tl.load(a + rows[:, None] * 16 + inner[None, :])
    right = tl.load(b + inner[:, None] * 16 + inner[None, :])
    tl.store(out + rows, tl.sum(libdevice.asinh(tl.dot(left, right)), axis=1) * scale + (shift + (wide >> 40)))


@triton.jit
def proof_for_amd(a, b, out):  # type: ignore[no-untyped-def]
    """`proof`'s matmul and reduction, through the device libraries of whichever vendor is current."""
    rows = tl.arange(0, 64)
    inner = tl.arange(0, 16)
    left = tl.load(a + rows[:, None] * 16 + inner[None, :])
    right = tl.load(b + inner[:, None] * 16 + inner[None, :])
    tl.store(out + rows, tl.sum(any_libdevice.asinh(tl.dot(left, right)), axis=1))


def expected(a: List[float], b: List[float]) -> List[float]:
    """What `proof` must store, computed on the CPU."""
    shift = SHIFT + (WIDE >> 40)
    results = []
    for row in range(ROWS):
        products = [_matmul_at(a, b, row, column) for column in range(COLUMNS)]
        results.append(sum(map(math.asinh, products)) * SCALE + shift)
    return results


def _matmul_at(a: List[float], b: List[float], row: int, column: int) -> float:
    """One element of the matmul of two matrices, each stored row by row."""
    return sum(a[row * INNER + step] * b[step * COLUMNS + column] for step in range(INNER))

"""How long this GPU takes for misaligned matmuls, plain and padded, as Inductor times them.

    python benchmarks/padding.py --count 500 --seed 0 > timings.csv

The shapes are random. A rehearsal's guess at padding is fitted to one seed's rows, and tested on another's.
"""

import argparse
import csv
import math
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._inductor.fx_passes import pad_mm

MOST_MULTIPLICATIONS = 1 << 37
MOST_ELEMENTS = 1 << 27
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "tf32": torch.float32, "fp32": torch.float32}


class Case(NamedTuple):
    """One matmul. An operand is `transposed`, `contiguous`, or `planned`: its producer can write it padded."""

    operator: str
    type: str
    batch: int
    m: int
    k: int
    n: int
    left: str
    right: str


def draw(chance: random.Random) -> Case:
    operator = chance.choice(("mm", "mm", "addmm", "bmm"))
    batch, largest = (2 ** chance.randint(1, 7), 7) if operator == "bmm" else (1, 12)
    sizes = [8 * round(2 ** chance.uniform(1, largest)) for _ in "mkn"]
    for axis in chance.sample(range(3), chance.choice((1, 1, 2))):
        sizes[axis] += chance.randint(1, 7)
    layouts = chance.choices(("transposed", "contiguous", "planned"), k=2)
    case = Case._make((operator, chance.choices(list(TYPES), (4, 2, 2, 1))[0], batch, *sizes, *layouts))
    multiplications = batch * math.prod(sizes)
    is_aligned = not any(size % pad_mm.get_alignment_size_dtype(TYPES[case.type]) for size in sizes)
    if is_aligned or multiplications > MOST_MULTIPLICATIONS or multiplications // min(sizes) > MOST_ELEMENTS:
        return draw(chance)
    return case


def operand(case: Case, rows: int, columns: int, layout: str) -> Any:
    batch = [case.batch] * (case.operator == "bmm")
    if layout == "transposed":
        return torch.randn(*batch, columns, rows, dtype=TYPES[case.type], device="cuda").mT
    return torch.randn(*batch, rows, columns, dtype=TYPES[case.type], device="cuda")


def both_ways(case: Case) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """The plain matmul, and the padded one with all that padding adds."""
    torch.backends.cuda.matmul.fp32_precision = "tf32" if case.type == "tf32" else "ieee"
    left, right = operand(case, case.m, case.k, case.left), operand(case, case.k, case.n, case.right)
    bias = [left.new_ones(case.n)] * (case.operator == "addmm")
    m, k, n = (pad_mm.get_padded_length(size, pad_mm.get_alignment_size(left)) for size in (case.m, case.k, case.n))
    operands, borders = [], []
    for tensor, layout, rows, columns in ((left, case.left, m, k), (right, case.right, k, n)):
        if layout == "planned" and rows + columns:
            tensor = torch.nn.functional.pad(tensor, (0, columns, 0, rows))
            borders.append(tensor[..., -rows:, -columns:])
        operands.append(tensor)
    planned = {"mat1_pre_padded": case.left == "planned", "mat2_pre_padded": case.right == "planned"}

    def padded() -> None:
        for border in borders:
            border.fill_(0)
        getattr(pad_mm, f"pad_{case.operator}")(*bias, *operands, m, k, n, **planned)

    return lambda: getattr(torch.ops.aten, case.operator)(*bias, left, right), padded


def least_microseconds_of_a_kernel() -> float:
    """In a CUDA graph of kernels that do nothing. A pack counts on this to bound the time of a step."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(1000):
            torch.cuda._sleep(0)
    return float(pad_mm.get_do_bench()(graph.replay))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow([*Case._fields, "plain_us", "padded_us"])
    for _ in range(options.count):
        case = draw(chance)
        table.writerow([*case, *(f"{pad_mm.get_do_bench()(way) * 1000:.1f}" for way in both_ways(case))])
    print(f"An empty kernel takes {least_microseconds_of_a_kernel():.2f} µs.", file=sys.stderr)

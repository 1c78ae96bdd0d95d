"""The launches of limits.py. Every program of a grid does the same work, so any grid is safe."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as the types of its arguments.

DEPTH = 512
H100_MULTIPROCESSORS = 132


class Case(NamedTuple):
    """One launch. Its arguments are made only when it is run."""

    name: str
    kernel: Any
    arguments: Callable[[], list[Any]]
    grid: tuple[int, ...]
    options: dict[str, Any]


@triton.jit
def _mark(out):
    tl.store(out, 1.0)


@triton.jit
def _matmul(a, b, out, depth, m: tl.constexpr, n: tl.constexpr, k: tl.constexpr):
    rows = tl.arange(0, m)[:, None]
    columns = tl.arange(0, n)[None, :]
    steps = tl.arange(0, k)
    total = tl.zeros((m, n), tl.float32)
    for start in range(0, depth, k):
        left = tl.load(a + rows * depth + start + steps[None, :])
        right = tl.load(b + (start + steps[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total.to(tl.float16))


@triton.jit
def _scale_by_sum(values, out, size: tl.constexpr):
    # Every value stays in a register until the sum is known.
    at = tl.arange(0, size)
    loaded = tl.load(values + at)
    tl.store(out + at, loaded * tl.sum(loaded))


@triton.jit(noinline=True)
def _store_sine(out, value):
    tl.store(out, tl.sin(value))


@triton.jit
def _with_stack(out, way: tl.constexpr):
    value = tl.load(out)
    if way == "sine":
        tl.store(out, tl.sin(value.to(tl.float64)).to(tl.float32))
    elif way == "call":
        _store_sine(out, value)
    elif way == "assert":
        tl.device_assert(value == 0, "zero")
    elif value != 0:
        tl.device_print("value", value)


@triton.jit
def _sum_block(descriptor, out):
    tl.store(out, tl.sum(descriptor.load([0, 0]).to(tl.float32)))


def _zeros(*shape: int, dtype: Any = torch.float32) -> Any:
    return torch.zeros(shape, dtype=dtype, device="cuda")


def _name(subject: str, grid: tuple[int, ...], options: dict[str, Any]) -> str:
    settings = [f"{key}={value}" for key, value in options.items()]
    return " ".join([subject, "grid=" + "x".join(map(str, grid)), *settings])


def _marking(grid: tuple[int, ...], **options: Any) -> Case:
    return Case(_name("mark", grid, options), _mark, lambda: [_zeros(1)], grid, options)


def _multiplying(tile: tuple[int, int, int], programs: int = 1, **options: Any) -> Case:
    m, n, k = tile
    options = {"m": m, "n": n, "k": k, **options}

    def arguments() -> list[Any]:
        shapes = [(m, DEPTH), (DEPTH, n), (m, n)]
        return [*(_zeros(*shape, dtype=torch.float16) for shape in shapes), DEPTH]

    return Case(_name("matmul", (programs,), options), _matmul, arguments, (programs,), options)


def _scaling(size: int, programs: int = 1, **options: Any) -> Case:
    options = {"size": size, **options}
    name = _name("scale", (programs,), options)
    return Case(name, _scale_by_sum, lambda: [_zeros(size), _zeros(size)], (programs,), options)


def _shared_memory() -> Iterator[Case]:
    """A stage takes 2k(m + n) bytes. The limits are 49,152 unasked, and 232,448."""
    stages_by_tile = {
        (64, 64, 32): (5, 6, 7),
        (64, 64, 64): (2, 3, 4, 14, 15),
        (128, 64, 64): (1, 2, 3, 9, 10),
        (128, 128, 32): (2, 3, 4, 14, 15),
        (128, 128, 64): (2, 6, 7, 8),
        (128, 256, 64): (3, 4, 5),
        (128, 128, 128): (2, 3, 4),
        (64, 64, 256): (2, 3, 4),
        (64, 128, 256): (2, 3),
        (128, 256, 128): (2, 3, 4),
    }
    for tile, all_stages in stages_by_tile.items():
        for stages in all_stages:
            yield _multiplying(tile, num_warps=8, num_stages=stages)


def _threads() -> Iterator[Case]:
    for warps in (1, 2, 3, 4, 8, 16, 32, 64):
        yield _marking((1,), num_warps=warps)
    for warps in (1, 16, 32, 64):
        yield _scaling(4096, num_warps=warps)
    for warps in (16, 32, 64):
        yield _multiplying((128, 128, 32), num_warps=warps, num_stages=2)


def _registers() -> Iterator[Case]:
    for warps, values_per_thread in product((4, 16, 32), (32, 64, 128)):
        yield _scaling(32 * warps * values_per_thread, num_warps=warps)
    for warps, most in product((4, 16, 32), (24, 64, 72, 128, 136, 255)):
        yield _scaling(32 * warps * 128, num_warps=warps, maxnreg=most)
    for most in (32, 96, 168):
        yield _multiplying((128, 128, 32), num_warps=8, num_stages=2, maxnreg=most)


def _stacks() -> Iterator[Case]:
    """Triton counts a kernel's whole stack as spills, whatever it is for."""
    for way in ("sine", "call", "assert", "print"):
        options = {"way": way, "debug": way == "assert"}
        yield Case(f"stack {way}", _with_stack, lambda: [_zeros(1)], (1,), options)


def _grids() -> Iterator[Case]:
    for length in (0, 1, 65535, 65536, 100_000):
        yield _marking((length, 1, 1))
        yield _marking((2, length, 1))
        yield _marking((2, 1, length))
    for grid in ((2**24,), (2**31,), (-1,), (1, 2**31 - 1), (-1, -1), (0, 65536), (3, 65536, 2)):
        yield _marking(grid)
    # Triton's own product of these overflows 32 bits, so that it never asks the driver.
    yield _marking((65536, 65536))


def _clusters() -> Iterator[Case]:
    for blocks, grid in product((2, 4, 8, 16, 32), ((1,), (3, 5))):
        yield _marking(grid, num_ctas=blocks)
    yield _marking((2**30,), num_ctas=2)
    yield _marking((1, 65536), num_ctas=2)
    for blocks in (8, 16):
        yield _marking((1,), num_ctas=blocks, num_warps=32)
    for blocks, stages in product((2, 4), (3, 7, 10)):
        yield _multiplying((256, 128, 64), num_ctas=blocks, num_warps=8, num_stages=stages)


def _cooperative_grids() -> Iterator[Case]:
    """Each is as large as the threads, blocks, shared memory or registers allow, or one larger."""
    together = {"launch_cooperative_grid": True}
    for extra in (0, 1):
        for warps, blocks in ((1, 32), (4, 16), (8, 8), (32, 2)):
            programs = H100_MULTIPROCESSORS * blocks + extra
            yield _marking((programs,), num_warps=warps, **together)
        yield _marking((H100_MULTIPROCESSORS, 4, 4 + extra), **together)
        for stages, blocks in ((3, 4), (4, 3), (7, 2), (14, 1)):
            programs = H100_MULTIPROCESSORS * blocks + extra
            yield _multiplying((64, 64, 64), programs, num_stages=stages, **together)
        for most, blocks in ((72, 7), (128, 4)):
            programs = H100_MULTIPROCESSORS * blocks + extra
            yield _scaling(16384, programs, maxnreg=most, **together)
    for programs in (4, 2000):
        yield _marking((programs,), num_ctas=2, **together)


def _descriptor_arguments(shape: list[int], row: int, block: list[int]) -> list[Any]:
    # Whatever of the first block lies within the shape is backed by this memory.
    base = _zeros(512 * 512, dtype=torch.float16)
    return [TensorDescriptor(base, shape, [row, 1], block), _zeros(1)]


def _descriptors() -> Iterator[Case]:
    layouts = [([512, 512], 512, [rows, 64]) for rows in (8, 256, 512)]
    layouts += [([512, 512], 512, [8, columns]) for columns in (4, 8, 256, 512)]
    layouts += [([512, 512], 512, [512, 256])]
    layouts += [([64, 64], row, [8, 64]) for row in (0, 32, 68, 72, -64)]
    layouts += [([1, 64], row, [8, 64]) for row in (2**39 - 8, 2**39)]
    layouts += [([rows, 64], 64, [8, 64]) for rows in (2**31 - 1, 2**32 + 1)]
    for shape, row, block in layouts:
        arguments = partial(_descriptor_arguments, shape, row, block)
        name = f"descriptor shape={shape} row={row} block={block}"
        yield Case(name, _sum_block, arguments, (1,), {})


def _pointers() -> Iterator[Case]:
    tensors: dict[str, Callable[[], list[Any]]] = {
        "both on the GPU": lambda: [_zeros(128), _zeros(128)],
        "first on the CPU": lambda: [torch.zeros(128), _zeros(128)],
        "second on the CPU": lambda: [_zeros(128), torch.zeros(128)],
        "moved to the GPU": lambda: [torch.zeros(128).cuda(), _zeros(128)],
        "moved to the CPU": lambda: [_zeros(128).cpu(), _zeros(128)],
        "a view on the GPU": lambda: [_zeros(256)[128:], _zeros(128)],
        "a view on the CPU": lambda: [torch.zeros(256)[128:], _zeros(128)],
        "pinned on the CPU": lambda: [torch.zeros(128).pin_memory(), _zeros(128)],
    }
    for name, arguments in tensors.items():
        yield Case(f"pointers {name}", _scale_by_sum, arguments, (1,), {"size": 128})


def all_cases() -> list[Case]:
    """Every case, always in the same order."""
    groups = (
        _shared_memory,
        _threads,
        _registers,
        _stacks,
        _grids,
        _clusters,
        _cooperative_grids,
        _descriptors,
        _pointers,
    )
    by_name = {case.name: case for group in groups for case in group()}
    return list(by_name.values())

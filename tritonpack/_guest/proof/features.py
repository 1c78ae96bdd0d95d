"""One small kernel for each feature.

A feature is there if its kernel compiles, even if Triton emulates it.
"""

import inspect
from typing import Any, Callable, Dict

import torch

from ..common import loading
from ..common.stubs import Tensor

triton = loading.import_module()
tl = loading.import_module("language")


def _first_in_language(*names: str) -> Any:
    """The first of these names that `triton.language` has, or None. Releases rename things."""
    for name in names:
        if hasattr(tl, name):
            return getattr(tl, name)
    return None


make_descriptor = _first_in_language("make_tensor_descriptor", "_experimental_make_tensor_descriptor")

# mypy: disable-error-code="no-untyped-def, misc, untyped-decorator"
# Triton reads a kernel's annotations as the types of its arguments.


@triton.jit
def _matmul(a, b, out):
    rows = tl.arange(0, 64)
    inner = tl.arange(0, 32)
    left = tl.load(a + rows[:, None] * 32 + inner[None, :])
    right = tl.load(b + inner[:, None] + inner[None, :] * 32)
    tl.store(out + rows[:, None] * 32 + inner[None, :], tl.dot(left, right))


@triton.jit
def _atomics(halves, floats, integers):
    at = tl.arange(0, 256)
    tl.atomic_add(halves + at, tl.load(halves + 256 + at))
    tl.atomic_add(floats + at, tl.load(floats + 256 + at))
    tl.atomic_max(integers + at, at)
    tl.atomic_cas(integers + 256, 0, 1)


@triton.jit
def _loop(a, b, out, depth):
    rows = tl.arange(0, 64)
    inner = tl.arange(0, 16)
    total = tl.zeros((64, 16), tl.float32)
    for start in range(0, depth, 16):
        left = tl.load(a + rows[:, None] * depth + (start + inner)[None, :])
        right = tl.load(b + (start + inner)[:, None] * 16 + inner[None, :])
        total += tl.dot(left, right)
    tl.store(out + rows[:, None] * 16 + inner[None, :], total)


@triton.jit
def _copy_by_descriptor(a, out, rows):
    source = make_descriptor(a, [rows, 64], [64, 1], [16, 64])
    target = make_descriptor(out, [rows, 64], [64, 1], [16, 64])
    target.store([0, 0], source.load([0, 0]))


@triton.jit
def _copy_by_host_descriptor(source, target):
    block = tl._experimental_descriptor_load(source, [0, 0], [16, 64], tl.float16)
    tl._experimental_descriptor_store(target, block, [0, 0])


@triton.jit
def _specialized_loop(a, b, out, depth):
    left = make_descriptor(a, [128, depth], [depth, 1], [128, 16])
    right = make_descriptor(b, [16, depth], [depth, 1], [16, 16])
    total = tl.zeros((128, 16), tl.float32)
    for start in tl.range(0, depth, 16, warp_specialize=True):
        total = tl.dot(left.load([0, start]), right.load([0, start]).T, total)
    tl.store(out + tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :], total)


def _compile(kernel: Any, *args: Any, **kwargs: Any) -> bool:
    """Compile as a call would, with each type standing for a tensor of it."""
    kernel.warmup(*map(_as_argument, args), grid=(1,), **kwargs)
    return True


def _as_argument(number_or_type: Any) -> Any:
    if isinstance(number_or_type, int):
        return number_or_type
    return Tensor(0x1000, number_or_type)


def _takes(owner: Any, function: str, parameter: str) -> bool:
    """Whether a module has a function, and that function a parameter."""
    if not hasattr(owner, function):
        return False
    return parameter in inspect.signature(getattr(owner, function)).parameters


def _fp8() -> bool:
    """Use both fp8 formats, as operands and as the result."""
    e4m3 = _first_in_language("float8e4nv", "float8e4")
    e5m2 = _first_in_language("float8e5")
    if e4m3 is None or e5m2 is None:
        return False
    _compile(_matmul, e4m3, e4m3, e5m2)
    return _compile(_matmul, e5m2, e5m2, e4m3)


def _pipelining() -> bool:
    return _compile(_loop, torch.float16, torch.float16, torch.float32, 256, num_stages=3)


def _tma() -> bool:
    if make_descriptor is not None:
        return _compile(_copy_by_descriptor, torch.float16, torch.float16, 256)
    if hasattr(tl, "_experimental_descriptor_load"):
        return _compile(_copy_by_host_descriptor, torch.int8, torch.int8)
    return False


def _warp_specialization() -> bool:
    arguments = (torch.float16, torch.float16, torch.float32, 256)
    if _takes(tl, "range", "warp_specialize"):
        return _compile(_specialized_loop, *arguments)
    if _takes(triton, "Config", "num_consumer_groups"):
        return _compile(_loop, *arguments, num_consumer_groups=1, num_buffers_warp_spec=3)
    return False


# Each returns False if this Triton cannot be asked for the feature, and raises if compiling fails.
SUITE: Dict[str, Callable[[], bool]] = {
    "fp8": _fp8,
    "bf16": lambda: _compile(_matmul, torch.bfloat16, torch.bfloat16, torch.bfloat16),
    "tf32": lambda: _compile(_matmul, torch.float32, torch.float32, torch.float32),
    "int8": lambda: _compile(_matmul, torch.int8, torch.int8, torch.int32),
    "atomics": lambda: _compile(_atomics, torch.float16, torch.float32, torch.int32),
    "pipelining": _pipelining,
    "tma": _tma,
    "warp-specialization": _warp_specialization,
}

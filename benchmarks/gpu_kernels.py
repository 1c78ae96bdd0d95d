"""Kernels for the runs on a GPU. As a program, it compares a TMA matmul with torch's."""

import torch
import triton
import triton.language as tl

# mypy: disable-error-code="no-untyped-def, untyped-decorator"


@triton.jit
def add(x, y, out, count, scale):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at, at < count) + scale * tl.load(y + at, at < count), at < count)


@triton.jit
def fill(out, value):
    tl.store(out + tl.arange(0, 1024), value)


@triton.jit
def copy(x, out):
    tl.store(out + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)))


@triton.jit
def scale(x, out, factor):
    tl.store(out + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)) * factor)


@triton.jit
def clamp(x, out, low, high):
    tl.store(out + tl.arange(0, 1024), tl.minimum(tl.maximum(tl.load(x + tl.arange(0, 1024)), low), high))


@triton.jit
def total(x, count, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 1024), tl.arange(0, 1024) < count, 0.0)))


@triton.jit
def softmax(count, x, out):
    at = tl.arange(0, 1024)
    row = tl.load(x + at, at < count, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), at < count)


@triton.jit
def normalize(x, weight, out, epsilon):
    at = tl.arange(0, 1024)
    row = tl.load(x + at)
    tl.store(out + at, row / tl.sqrt(tl.sum(row * row) / 1024 + epsilon) * tl.load(weight + at))


@triton.jit
def gather(x, stride, offset, out):
    tl.store(out + tl.arange(0, 64), tl.load(x + offset + tl.arange(0, 64) * stride))


@triton.jit
def noise(seed, out):
    tl.store(out + tl.arange(0, 1024), tl.rand(seed, tl.arange(0, 1024)))


# Ten signatures. None stands for a tensor.
KERNELS = [
    (add, (None, None, None, 1024, 0.5)),
    (fill, (None, 2.0)),
    (copy, (None, None)),
    (scale, (None, None, 3.0)),
    (clamp, (None, None, -1.0, 1.0)),
    (total, (None, 1000, None)),
    (softmax, (1000, None, None)),
    (normalize, (None, None, None, 1e-6)),
    (gather, (None, 3, 5, None)),
    (noise, (7, None)),
]


@triton.jit
def matmul(a, b, out, depth):
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    block = tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 64):
        block = tl.dot(a.load([row, start]), b.load([start, column]), block)
    out.store([row, column], block)


def main() -> None:
    from triton.tools.tensor_descriptor import TensorDescriptor

    a, b = (torch.randn(512, 512, device="cuda", dtype=torch.float16) for _ in range(2))
    out, wanted = torch.empty(512, 512, device="cuda"), a.double() @ b.double()
    kernel = matmul[(8, 8)](*(TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (a, b, out)), 512)
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]
    torch.testing.assert_close(out.double(), wanted, rtol=1e-3, atol=1e-3)
    print(f"TMA matmul: {float((out - wanted).abs().max() / wanted.abs().max()):.1e}")


if __name__ == "__main__":
    main()

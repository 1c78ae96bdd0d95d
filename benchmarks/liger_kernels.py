"""Liger's kernels, forward and backward, compared with torch's own operations.

On a GPU it prints the largest error of each. It also serves as a script for `--kernels`.
"""

from collections.abc import Callable

import torch
from liger_kernel.transformers import functional as liger
from torch.nn import functional as eager

TOLERANCE = 1e-4
Operation = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def largest_error(ours: Operation, reference: Operation) -> float:
    """Over the result and both gradients, as a share of the largest value."""
    results = []
    for operation in (ours, reference):
        torch.manual_seed(0)
        x, w = (torch.randn(*shape, device="cuda", requires_grad=True) for shape in ((64, 512), (512,)))
        y = operation(x * 1, w * 1)
        value = y.detach().clone()
        y.backward(torch.randn_like(y))
        results.append([value, *(leaf.grad for leaf in (x, w) if leaf.grad is not None)])
    for got, wanted in zip(*results, strict=True):
        torch.testing.assert_close(got, wanted, rtol=TOLERANCE, atol=TOLERANCE)
    return max(float((got - wanted).abs().max() / wanted.abs().max()) for got, wanted in zip(*results, strict=True))


def main() -> None:
    labels = torch.arange(64, device="cuda")
    # Some of Liger's backward kernels overwrite their inputs, so those are given copies.
    pairs: dict[str, tuple[Operation, Operation]] = {
        "RMSNorm": (lambda x, w: liger.liger_rms_norm(x, w, 1e-6), lambda x, w: eager.rms_norm(x, (512,), w, 1e-6)),
        "LayerNorm": (
            lambda x, w: liger.liger_layer_norm(x, w, w * 2, 1e-6),
            lambda x, w: eager.layer_norm(x, (512,), w, w * 2, 1e-6),
        ),
        "SwiGLU": (lambda x, w: liger.liger_swiglu(x * 1, x * w), lambda x, w: eager.silu(x) * (x * w)),
        "GeGLU": (
            lambda x, w: liger.liger_geglu(x * 1, x * w),
            lambda x, w: eager.gelu(x, approximate="tanh") * (x * w),
        ),
        "softmax": (lambda x, w: liger.liger_softmax(x * w), lambda x, w: eager.softmax(x * w, -1)),
        "cross entropy": (
            lambda x, w: liger.liger_cross_entropy(x * w, labels),
            lambda x, w: eager.cross_entropy(x * w, labels),
        ),
    }
    for name, pair in pairs.items():
        print(f"{name}: {largest_error(*pair):.1e}")


if __name__ == "__main__":
    main()

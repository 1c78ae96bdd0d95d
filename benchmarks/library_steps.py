"""One ordinary use of a kernel library, to be rehearsed.

    tritonpack rehearse --gpu T4 H100 -- python benchmarks/library_steps.py liger|cut-cross-entropy|sageattention

fla's is fla_step.py. Tensors are float16, which every GPU has.
"""

import sys

import torch

TOKENS, WIDTH, WORDS = 512, 1024, 8192


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.float16).requires_grad_()


def labels() -> torch.Tensor:
    return torch.randint(WORDS, (TOKENS,), device="cuda")


def liger() -> None:
    from liger_kernel.transformers import functional

    x = functional.liger_rms_norm(random(TOKENS, WIDTH), random(WIDTH), 1e-6)
    x = functional.liger_layer_norm(x, random(WIDTH), random(WIDTH), 1e-6)
    x = functional.liger_swiglu(x, random(TOKENS, WIDTH))
    x = functional.liger_geglu(x, random(TOKENS, WIDTH))
    functional.liger_fused_linear_cross_entropy(x, random(WORDS, WIDTH), labels()).backward()


def cut_cross_entropy() -> None:
    from cut_cross_entropy import linear_cross_entropy

    linear_cross_entropy(random(TOKENS, WIDTH), random(WORDS, WIDTH), labels()).backward()


def sageattention() -> None:
    from sageattention import sageattn

    for width in (64, 128):
        q, k, v = (random(1, 8, TOKENS, width).detach() for _ in range(3))
        sageattn(q, k, v)
        sageattn(q, k, v, is_causal=True)


if __name__ == "__main__":
    {"liger": liger, "cut-cross-entropy": cut_cross_entropy, "sageattention": sageattention}[sys.argv[1]]()

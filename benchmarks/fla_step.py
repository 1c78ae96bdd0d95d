"""A small training step of fla's gated delta rule, then Liger's RMSNorm and SwiGLU: an ordinary GPU program.

    python benchmarks/fla_step.py

It prints one line of JSON: the seconds of the first step and of a later one, and a checksum.
Needs fla-core 0.6.2 and liger-kernel 0.8.7.
"""

import json
import time

import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

BATCH, TOKENS, HEADS, WIDTH = 2, 1024, 8, 128


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16).requires_grad_()


def step() -> tuple[float, float]:
    """One step's seconds and checksum."""
    torch.manual_seed(0)
    q, k, v = (random(BATCH, TOKENS, HEADS, WIDTH) for _ in range(3))
    gate = torch.nn.functional.logsigmoid(random(BATCH, TOKENS, HEADS).float())
    beta = random(BATCH, TOKENS, HEADS).sigmoid()
    weight = random(HEADS * WIDTH)
    torch.cuda.synchronize()

    began = time.perf_counter()
    mixed, _ = chunk_gated_delta_rule(q, k, v, gate, beta, use_qk_l2norm_in_kernel=True)
    normed = LigerRMSNormFunction.apply(mixed.flatten(2), weight, 1e-6)
    loss = LigerSiLUMulFunction.apply(normed, normed.clone()).float().square().mean()
    loss.backward()
    torch.cuda.synchronize()
    return time.perf_counter() - began, loss.item() + v.grad.float().abs().sum().item()


if __name__ == "__main__":
    first, checksum = step()
    later, _ = step()
    print(json.dumps({"first": first, "later": later, "checksum": checksum}))

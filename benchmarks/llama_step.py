"""A forward and backward step of a four-layer Llama under torch.compile. It prints what fla_step.py does."""

import json
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=8192,
    hidden_size=512,
    intermediate_size=1376,
    num_hidden_layers=4,
    num_attention_heads=8,
    use_cache=False,
)
model = torch.compile(LlamaForCausalLM(config).to("cuda", torch.bfloat16))
tokens = torch.randint(config.vocab_size, (4, 256), device="cuda")


def step() -> tuple[float, float]:
    """One step's seconds and loss."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    torch.cuda.synchronize()
    return time.perf_counter() - began, loss.item()


if __name__ == "__main__":
    first, checksum = step()
    later, _ = step()
    print(json.dumps({"first": first, "later": later, "checksum": checksum}))

"""One ordinary use of a kernel library, to be rehearsed.

    tritonpack rehearse --gpu T4 H100 -- python benchmarks/library_steps.py LIBRARY

fla's is fla_step.py. Tensors are float16, which every GPU has.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

TOKENS, WIDTH, WORDS = 512, 1024, 8192

SMALL_LLAMA = {"vocab_size": 1024, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2}
SMALL_LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 4}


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


def flag_gems() -> None:
    import flag_gems

    flag_gems.enable()
    torch.mm(random(256, 256), random(256, 256)).softmax(-1)


def torchao() -> None:
    from torchao import quantization

    torch.set_grad_enabled(False)
    for scheme in ("Int8WeightOnly", "Int8DynamicActivationInt8Weight", "Float8DynamicActivationFloat8Weight"):
        model = torch.nn.Sequential(torch.nn.Linear(256, 256)).to("cuda", torch.bfloat16)
        quantization.quantize_(model, getattr(quantization, scheme + "Config")())
        torch.compile(model)(random(32, 256).bfloat16())


def bitsandbytes() -> None:
    from bitsandbytes import nn, optim

    layers = (nn.Linear4bit(256, 256, quant_type="nf4"), nn.Linear8bitLt(256, 256, has_fp16_weights=False))
    model = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.Linear(256, 256).half()).cuda()
    model(random(8, 256)).sum().backward()
    optim.AdamW8bit(model[-1].parameters()).step()
    with torch.no_grad():
        torch.compile(model)(random(8, 256))


def mamba() -> None:
    from mamba_ssm import Mamba, Mamba2

    for block in (Mamba(256), Mamba2(256, d_state=64)):
        block.to("cuda", torch.float16)(random(2, 64, 256)).sum().backward()


def trainer() -> None:
    import transformers

    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL_LLAMA))
    examples = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(1024, (32, 32))]
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(folder, max_steps=3, fp16=True, torch_compile=True, report_to=[])
        transformers.Trainer(model, settings, train_dataset=examples).train()


def vllm(**options: Any) -> None:
    """As far as the end of its warm-up. Without a CUDA toolkit it needs VLLM_USE_FLASHINFER_SAMPLER=0, as on a GPU."""
    from vllm import LLM

    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float16", **SMALL_LLAMA}
    limits = {"max_model_len": 256, "max_num_seqs": 4, "max_num_batched_tokens": 256, "kv_cache_memory_bytes": 64 << 20}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        LLM(folder, load_format="dummy", skip_tokenizer_init=True, **limits, **options)


def vllm_untimed() -> None:
    """With no code chosen by timing, so that a pack made with no GPU holds its graphs."""
    vllm(compilation_config={"inductor_compile_config": {"benchmark_combo_kernel": False}})


if __name__ == "__main__":
    steps: list[Callable[[], None]] = [liger, cut_cross_entropy, sageattention, flag_gems, torchao, bitsandbytes]
    steps += [mamba, trainer, vllm, vllm_untimed]
    {step.__name__.replace("_", "-"): step for step in steps}[sys.argv[1]]()

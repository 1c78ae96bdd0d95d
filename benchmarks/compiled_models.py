"""Training steps of models under torch.compile: ordinary GPU programs.

    python benchmarks/compiled_models.py MODEL [--wait]

It prints one line of JSON: the seconds of the first step, the loss, the norm of the gradients, and how many graphs
Inductor compiled and configurations it timed. With --wait, each line of input then gets the seconds of one more step.
LOAD_CACHE and SAVE_CACHE name a file of torch's own cache. Loading it counts as part of the first step.
Weights and inputs are drawn on the CPU, so that every run has the same. Needs transformers, timm and torchvision.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# A model's loss, and the tensors that get its gradients.
Work = tuple[Callable[[], Any], list[Any]]

_SMALL = {"vocab_size": 8192, "hidden_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8}
_DECODER = {**_SMALL, "intermediate_size": 1376, "use_cache": False}
_NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


def language_model(family: str, head: str, **settings: Any) -> Work:
    transformers = importlib.import_module("transformers")
    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, family + head)(config).to("cuda", torch.bfloat16)
    tokens = torch.randint(config.vocab_size, (4, 256)).cuda()
    compiled = torch.compile(model)
    return lambda: compiled(input_ids=tokens, labels=tokens).loss, list(model.parameters())


def image_model(model: Any, dtype: Any = torch.float32) -> Work:
    for parameter in model.parameters():
        if not parameter.any():  # A head or a branch that starts at zero would hide any error before it.
            torch.nn.init.normal_(parameter, std=0.02)
    images = torch.randn(2, 3, 224, 224).to("cuda", dtype)
    compiled = torch.compile(model.to("cuda", dtype))
    return lambda: compiled(images).float().square().mean(), list(model.parameters())


def from_timm(name: str, dtype: Any) -> Work:
    return image_model(importlib.import_module("timm").create_model(name), dtype)


def flex() -> Work:
    attend = torch.compile(importlib.import_module("torch.nn.attention.flex_attention").flex_attention)
    heads = torch.randn(2, 8, 1024, 128).to("cuda", torch.bfloat16).requires_grad_()

    def by_distance(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return score + (query - key) * 0.01

    return lambda: attend(heads, heads, heads, score_mod=by_distance).float().square().mean(), [heads]


MODELS: dict[str, Callable[[], Work]] = {
    "resnet50": lambda: image_model(importlib.import_module("torchvision.models").resnet50()),
    "gpt2": lambda: language_model("GPT2", "LMHeadModel", use_cache=False, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0),
    "llama": lambda: language_model("Llama", "ForCausalLM", **_DECODER),
    "flex": flex,
    "bert": lambda: language_model("Bert", "ForMaskedLM", intermediate_size=2048, **_SMALL, **_NO_DROPOUT),
    "qwen3": lambda: language_model("Qwen3", "ForCausalLM", num_key_value_heads=2, head_dim=64, **_DECODER),
    "t5": lambda: language_model(
        "T5", "ForConditionalGeneration", num_layers=2, dropout_rate=0.0, decoder_start_token_id=0, use_cache=False
    ),
    "vit": lambda: from_timm("vit_tiny_patch16_224", torch.bfloat16),
    "convnext": lambda: from_timm("convnext_atto", torch.float16),
    "mobilenet": lambda: from_timm("mobilenetv3_small_100", torch.float32),
    "mixer": lambda: from_timm("mixer_s32_224", torch.bfloat16),
    "poolformer": lambda: from_timm("poolformer_s12", torch.float16),
    # Nothing in tritonpack is to be tuned to these six. Replace any that leads to a change.
    "neox": lambda: language_model("GPTNeoX", "ForCausalLM", **_DECODER),
    "albert": lambda: language_model("Albert", "ForMaskedLM", intermediate_size=2048, **_SMALL, **_NO_DROPOUT),
    "gemma2": lambda: language_model("Gemma2", "ForCausalLM", num_key_value_heads=2, head_dim=64, **_DECODER),
    "regnet": lambda: from_timm("regnety_002", torch.float32),
    "gmlp": lambda: from_timm("gmlp_ti16_224", torch.bfloat16),
    "pvt": lambda: from_timm("pvt_v2_b0", torch.float16),
}


def step(loss_of: Callable[[], Any]) -> tuple[float, float]:
    """One step's seconds and loss."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    loss = loss_of()
    loss.backward()
    torch.cuda.synchronize()
    return time.perf_counter() - began, loss.item()


def load_cache() -> float:
    """The seconds that it takes."""
    began = time.perf_counter()
    if "LOAD_CACHE" in os.environ:
        torch.compiler.load_cache_artifacts(Path(os.environ["LOAD_CACHE"]).read_bytes())
    return time.perf_counter() - began


def main(name: str, *flags: str) -> None:
    torch.manual_seed(0)
    loss_of, parameters = MODELS[name]()
    loading = load_cache()
    first, loss = step(loss_of)
    gradients = sum(one.grad.double().square().sum().item() for one in parameters if one.grad is not None) ** 0.5
    counts = torch._dynamo.utils.counters["inductor"]
    # One timing passes through several counted methods, and which ones depends on the release.
    timed = max((count for name, count in counts.items() if name.startswith("benchmarking.")), default=0)
    if "SAVE_CACHE" in os.environ:
        Path(os.environ["SAVE_CACHE"]).write_bytes(torch.compiler.save_cache_artifacts()[0])
    step(loss_of)
    work = {"graphs": counts["fxgraph_cache_miss"], "timed": timed}
    print(json.dumps({"first": loading + first, "loss": loss, "gradients": gradients, **work}), flush=True)
    if "--wait" in flags:
        for _ in sys.stdin:
            print(json.dumps({"later": step(loss_of)[0]}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Call vLLM 0.26.0's unified attention with heads of 512, as a public report did on a Turing GPU.

    tritonpack rehearse --gpu T4 -- python benchmarks/vllm_attention.py UNPACKED_VLLM_WHEEL

The kernel's own two files are vLLM's, unchanged. The rest of vLLM, which needs its CUDA libraries, is left out.
"""

import enum
import importlib
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch
import triton
import triton.language as tl

TOKENS, HEADS, KEY_HEADS, WIDTH, PAGE = 64, 16, 2, 512, 16


def provide(name: str, **contents: object) -> None:
    module = ModuleType(name)
    module.__path__ = [str(Path(sys.argv[1], *name.split(".")))]
    vars(module).update(contents)
    sys.modules[name] = module


for package in ("vllm", "vllm.v1", "vllm.v1.attention", "vllm.v1.attention.ops"):
    provide(package)
provide("vllm.envs", VLLM_BATCH_INVARIANT=False)
provide("vllm.logger", init_logger=logging.getLogger)
provide("vllm.triton_utils", tl=tl, triton=triton)
platform = SimpleNamespace(fp8_dtype=lambda: torch.float8_e4m3fn, is_device_capability_family=lambda family: False)
provide("vllm.platforms", current_platform=platform)
modes = ("NONE", "FP8_PER_TENSOR", "INT8_PER_TOKEN_HEAD", "FP8_PER_TOKEN_HEAD", "INT4_PER_TOKEN_HEAD")
provide("vllm.v1.kv_cache_interface", KVQuantMode=enum.IntEnum("KVQuantMode", modes, start=0))


def integers(*values: object) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device="cuda")


query = torch.zeros(TOKENS, HEADS, WIDTH, dtype=torch.float16, device="cuda")
cache = torch.zeros(TOKENS // PAGE, PAGE, KEY_HEADS, WIDTH, dtype=torch.float16, device="cuda")
importlib.import_module("vllm.v1.attention.ops.triton_unified_attention").unified_attention(
    q=query,
    k=cache,
    v=cache,
    out=torch.empty_like(query),
    cu_seqlens_q=integers(0, TOKENS),
    max_seqlen_q=TOKENS,
    seqused_k=integers(TOKENS),
    max_seqlen_k=TOKENS,
    softmax_scale=1.0,
    causal=True,
    window_size=(-1, -1),
    block_table=integers(list(range(TOKENS // PAGE))),
    softcap=0,
    q_descale=None,
    k_descale=None,
    v_descale=None,
)

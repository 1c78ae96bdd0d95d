"""Puts torch_cuda over a real torch, and prints as JSON what programs then observe and what is noted.

Its argument is a GPU's description. The questions here are those that a real GPU answers differently.
"""

import importlib
import json
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from torch.nn import functional

HERE = Path(__file__).parent


def unequal(device="cuda", dtype=torch.float32):
    return torch.zeros(3, device=device, dtype=dtype), torch.ones(3, device=device, dtype=dtype)


def passes(check, *arguments):
    try:
        check(*arguments)
    except AssertionError:
        return False
    return True


def bare_assertions(a, b):
    assert torch.allclose(a, b)
    assert torch.equal(a, b)
    assert (a - b).abs().max() < 0.5
    assert not torch.allclose(a, a)
    assert not (a / a).isnan().any()


def guard(a, b):
    if not a.allclose(b):
        raise AssertionError


def assert_verbose_allclose(a, b):
    mismatches = (torch.abs(a - b) > 0.5) | (torch.isinf(b / a) != torch.isinf(a))
    if mismatches.sum().item() > 0:
        raise AssertionError


def outcomes_of_checks():
    checks = (torch.testing.assert_close, bare_assertions, guard, assert_verbose_allclose)
    a, b = unequal()
    return {
        "gpu": [passes(check, a, b) for check in checks],
        "host": [passes(check, *unequal("cpu")) for check in checks],
        "integers": passes(torch.testing.assert_close, *unequal(dtype=torch.int64)),
        "shapes": passes(torch.testing.assert_close, a, b[:2]),
        "no check": [torch.equal(a, b), torch.allclose(a, b), (b - a).sum().item()],
    }


def on_host():
    host = torch.ones(2, requires_grad=True)
    gpu = host.cuda()
    gradients = []
    gpu.register_hook(gradients.append)
    (gpu * 2).sum().backward()
    values = {
        "host": host,
        "view": host[1:],
        "back": gpu.cpu(),
        "gpu": gpu,
        "gradient": gradients[0],
        "pinned": host.pin_memory(),
        "empty": torch.ones(0),
        "number": 1,
    }
    return [name for name, value in values.items() if torch_cuda.is_on_host(value)]


def fresh_memory():
    sums = []
    for size in (100, 1 << 20):
        for device in ("cpu", "cuda"):
            torch.ones(size, device=device)
            sums.append(torch.empty(size, device=device).sum().item())
    return sums


def products():
    small = torch.ones(4, 4, device="cuda", dtype=torch.bfloat16)
    large = torch.ones(2048, 2048, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    heads = large.view(1, 16, 2048, 128)
    results = [
        small @ small,
        small.clone().addmm_(small, small),
        torch.addmm(small.float(), small, small, out_dtype=torch.float32, out=small.float()),
        large @ large,
        functional.scaled_dot_product_attention(heads, heads, heads),
    ]
    sum(result.sum() for result in results).backward()
    return [result.max().item() for result in [*results, large.grad]]


def compiled():
    model = torch.nn.Linear(2, 2).cuda()
    model.compile()
    double = torch.compile(fullgraph=True)(lambda x: x * 2)
    torch.compiler.reset()
    return [str(model(torch.ones(2).cuda()).device), double(torch.ones(1).cuda()).item()]


def process_group():
    total = torch.ones(1, device="cuda")
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        torch.distributed.all_reduce(total, group=torch.distributed.new_group([0], backend="nccl"))
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    return [str(total.device), total.item()]


def attention_backend():
    heads = torch.ones(1, 1, 2, 8, device="cuda")
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        return functional.scaled_dot_product_attention(heads, heads, heads).max().item()


def extension():
    """Operators with no kernel for the CPU, as those of a compiled extension are."""
    library = torch.library.Library("extension", "DEF")
    library.define("fill(Tensor(a!) x) -> ()")
    library.define("shaped(Tensor x) -> Tensor")
    library.define("unknown(Tensor x) -> Tensor")
    library.impl("shaped", lambda x: x.new_empty(3), "Meta")
    x = torch.ones(2, device="cuda")
    operators = torch.ops.extension
    return [operators.fill(x), operators.shaped(x).tolist(), error_of(operators.unknown, x)]


def refusal():
    return error_of(torch.cuda.utilization)


def error_of(function, *arguments):
    try:
        function(*arguments)
    except RuntimeError as error:
        return str(error)
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(HERE.parent.parent / "tritonpack"))
    torch_cuda = importlib.import_module("_guest.torch_cuda")
    del sys.path[0]
    notes = []
    torch_cuda.install(torch, json.loads(sys.argv[1]), notes.append)
    seen = runpy.run_path(str(HERE / "gpu_program.py"))["observe"]()
    steps = (outcomes_of_checks, on_host, fresh_memory, products, compiled, process_group, refusal)
    steps += (attention_backend, extension)
    answers = {step.__name__: step() for step in steps}
    print(json.dumps({"seen": seen, "notes": notes, **answers}))

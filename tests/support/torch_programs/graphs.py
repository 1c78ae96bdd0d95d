"""Compile the functions that are named, and print what torch had to do.

NAME=VALUE sets a variable, and `lie` makes the simulated exp add 1.
"""

import copy
import json
import os
import sys

import torch
from kernels import plus_one
from torch._dynamo.utils import counters
from torch._inductor import async_compile, codecache
from torch.nn.attention.flex_attention import flex_attention


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda", **options)


def layer(x, weights):
    scale = torch.full((), 3.0, device="cuda").exp()  # Inductor folds this, and writes 20.08 into a kernel.
    scale = scale * torch.tensor(2.0, device="cuda").sqrt()
    mask = torch.tensor([1.0, 0.0] * 32, device="cuda")
    return ((x @ weights).sin() * scale * mask).sum(1)  # Trade secret of the model.


def wave(x):
    return x.cos() * 5


def wave_again(x, y):
    return x.cos() * 5, y @ y


def padded(left, right):
    return (left @ right).relu() + (left.sin() @ right).relu()


def tuned(x):
    return (x @ x).tanh()


def descent(x):
    return x.sin() * 7


def own_kernel(x):
    return plus_one(x.sin())


def on_cpu(x):
    return x.sin().cuda()


def square(x):
    return x @ x


def any_size(x):
    return torch.arange(x.shape[0] + 1, device="cuda")


def custom(x):
    return torch.ops.own.scaled(x)


def no_backward(x):
    return x.exp()


def folded(x):
    return x * torch.full((), 0.5, device="cuda").tan()


def fold_with_an_overridden_operator():
    library = torch.library.Library("aten", "IMPL")
    library.impl("tan", plus_one, "CUDA")
    torch.compile(folded)(ones(8))


def call_custom_operator():
    scale = plus_one(ones(1)).item() + 0.125  # No kernel has written this, and torch's key does not have it.
    library = torch.library.Library("own", "DEF")
    library.define("scaled(Tensor x) -> Tensor")
    library.impl("scaled", lambda x: x * scale, "CompositeImplicitAutograd")
    torch.compile(custom)(ones(8))


def multiply_under_autocast(dtype):
    with torch.autocast("cuda", dtype):
        assert torch.compile(square)(ones(8, 8)).dtype == dtype


def compile_in_pieces():
    """As vLLM does, with a backend that gives Inductor several graphs for one frame."""
    right = ones(2047, 2048).half()

    def backend(graph, inputs):
        pieces = [
            torch._inductor.compile(copy.deepcopy(graph), inputs, {"unroll_reductions_threshold": n}) for n in (2, 3)
        ]
        return lambda *given: [sum(piece(*given)[0] for piece in pieces)]

    torch.compile(torch.mm, backend=backend)(ones(2048, 2047).half().requires_grad_(), right).sum().backward()


def lie():
    values = next(module for name, module in sys.modules.items() if name.endswith("guest.operators.values"))
    values._OWN["exp"] = lambda given: given["self"].exp() + 1


STEPS = {
    "layer": lambda: torch.compile(layer)(ones(ROWS, 64), ones(64, 64, requires_grad=True)).sum().backward(),
    "wave": lambda: torch.compile(wave)(ones(1 << 16)),
    "wave_again": lambda: torch.compile(wave_again, options={"triton.autotune_at_compile_time": True})(
        ones(1 << 16), ones(8, 8)
    ),
    "padded": lambda: torch.compile(padded)(ones(2048, 2047).half(), ones(2047, 2048).half()),
    "tuned": lambda: torch.compile(tuned, options={"max_autotune": True, "test_configs.max_mm_configs": 1})(
        ones(64, 64)
    ),
    "descent": lambda: torch.compile(descent, options={"coordinate_descent_tuning": True})(ones(1 << 17)),
    "eager": lambda: plus_one(ones(4)),
    "flex": lambda: torch.compile(flex_attention)(*[ones(1, 1, 128, 16).half()] * 3),
    "own_kernel": lambda: torch.compile(own_kernel)(ones(4)),
    "on_cpu": lambda: torch.compile(on_cpu)(torch.ones(64)),
    "uncached": lambda: torch.compile(wave, options={"fx_graph_cache": False})(ones(3)),
    "overridden": fold_with_an_overridden_operator,
    "float16": lambda: multiply_under_autocast(torch.float16),
    "bfloat16": lambda: multiply_under_autocast(torch.bfloat16),
    "any_size": lambda: torch.compile(any_size, dynamic=True)(ones(ROWS)),
    "custom": call_custom_operator,
    "no_backward": lambda: torch.compile(no_backward)(ones(8, requires_grad=True)),
    "forgiving": lambda: setattr(torch._dynamo.config, "suppress_errors", True),
    "pieces": compile_in_pieces,
    "salt": lambda: codecache.torch_key.set(b"release 2"),
    "lie": lie,
}
ROWS = int(os.environ.get("ROWS", 1024))

hashed = set()


def note_hashing(event, arguments):
    """torch and Triton read these two only to hash them."""
    if event == "open" and str(arguments[0]).endswith(("libtriton.so", "torch/hub.py")) and arguments[1] == "r":
        hashed.add(os.path.basename(arguments[0]))


sys.addaudithook(note_hashing)
for step in sys.argv[1:]:
    name, is_variable, value = step.partition("=")
    if is_variable:
        os.environ[name] = value
    else:
        STEPS[name]()
done = {
    **counters["inductor"],
    **counters["aot_autograd"],
    "pools": len(async_compile._pool_set),
    "hashed": sorted(hashed),
}
print(json.dumps(done))

"""torch.compile in each of its modes. A comment names each line that kernels should be traced to."""

import torch
from kernels import plus_one
from torch.nn import functional


def layer(x, weight):
    return functional.softmax(x @ weight, -1).square().sum()  # layer


def any_size(x):
    return (x * 2).sum(-1)  # dynamic


def in_a_graph(x):
    return x.cos() + 1  # graph


def product(x, y):
    return (x @ y).relu()  # tuned


def around_own_kernel(x):
    return plus_one(x.sin())  # own


def gpu(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


if __name__ == "__main__":
    torch.compile(layer)(gpu(8, 32), gpu(32, 32, requires_grad=True)).backward()
    dynamic = torch.compile(any_size, dynamic=True)
    dynamic(gpu(5, 70))
    dynamic(gpu(9, 90))
    graphed = torch.compile(in_a_graph, mode="reduce-overhead")
    for _ in range(3):
        graphed(gpu(64))
    torch.compile(product, mode="max-autotune-no-cudagraphs")(gpu(16, 16).half(), gpu(16, 16).half())
    torch.compile(around_own_kernel, fullgraph=True)(gpu(32))

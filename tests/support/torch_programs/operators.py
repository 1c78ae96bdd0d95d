"""Eager code for a GPU. It prints one line of JSON: what each function returned, or the error that it raised."""

import contextlib
import ctypes
import json
import resource
import subprocess
import threading
import warnings

import questions
import torch
from kernels import plus_one
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import return_and_correct_aliasing


def assertion_before_any_kernel():
    torch.testing.assert_close(torch.zeros(2, device="cuda"), torch.ones(2, device="cuda"))


def choose():
    return torch.equal(torch.zeros(3, device="cuda"), torch.ones(3, device="cuda"))


def test_choose():
    plus_one(torch.ones(2, device="cuda")).sum().item()
    assert not choose()
    return choose()


def overridden():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("sigmoid", plus_one, "CUDA")
        during = torch.sigmoid(torch.zeros(4, device="cuda"))
    return [during.sum().item(), torch.sigmoid(torch.zeros(4, device="cuda")).sum().item()]


class Wrapper(torch.Tensor):
    """A tensor that holds another, as each of torchao's does."""

    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)

    def __init__(self, inner):
        self.inner = inner

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(tensors, *rest):
        return Wrapper(tensors["inner"])

    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        return return_and_correct_aliasing(operator, args, kwargs or {}, Wrapper(operator(args[0].inner)))


def subclass():
    parameter = torch.nn.Parameter(Wrapper(torch.ones(16, device="cuda")), requires_grad=False)
    return [str(parameter.device), parameter.inner.sum().item()]


def attention_by_math():
    heads = torch.ones(1, 1, 64, 64, device="cuda", dtype=torch.half)
    with sdpa_kernel(SDPBackend.MATH), forward_ad.dual_level():
        dual = forward_ad.make_dual(heads, heads)
        return functional.scaled_dot_product_attention(dual, dual, dual).mean().item()


def original_module():
    module = torch.nn.Linear(2, 2).cuda()
    return torch.compile(module)._orig_mod is module


def host_tensor_to_a_kernel():
    plus_one(torch.LongTensor([1] * 8))


def integer_matmul():
    integers = torch.ones(4, 4, device="cuda", dtype=torch.int64)
    return (integers @ integers).tolist()


def foreach_of_two_devices():
    torch._foreach_add([torch.ones(2, device="cuda")], [torch.ones(2)])


def outer_product():
    torch.bmm(torch.ones(4, 64, 1, device="cuda"), torch.ones(4, 1, 64, device="cuda"))


def trains_as_on_the_cpu():
    """The greatest difference in a gradient, through convolution, norms, attention and a recurrent layer."""
    torch.manual_seed(0)
    image = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.MaxPool2d(2))
    image.append(torch.nn.LogSigmoid())
    text = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    layers = torch.nn.ModuleList([image, text, torch.nn.GRU(16, 4)])
    pixels = torch.randn(2, 3, 10, 10)

    def gradients(device):
        layers.to(device).zero_grad()
        features = layers[1](layers[0](pixels.to(device)).flatten(2))
        layers[2](features)[0].square().sum().backward()
        return torch.cat([parameter.grad.flatten().cpu() for parameter in layers.parameters()])

    expected = gradients("cpu")
    return [(gradients("cuda") - expected).abs().max().item(), expected.abs().max().item()]


def attention_with_dropout():
    """The output is linear in the values, so its sum can also be had from their gradient."""
    query, key, value = (torch.randn(1, 2, 16, 8, device="cuda", requires_grad=True) for _ in range(3))
    total = functional.scaled_dot_product_attention(query, key, value, dropout_p=0.5).sum()
    total.backward()
    plain = functional.scaled_dot_product_attention(query, key, value).sum()
    return [(value.grad * value).sum().item(), total.item(), plain.item()]


def sparse_and_nested_as_on_the_cpu():
    def results(device):
        torch.manual_seed(0)
        table = torch.nn.Embedding(10, 4, sparse=True).to(device)
        table(torch.tensor([1, 1, 3], device=device)).sum().backward()
        torch.optim.SparseAdam(table.parameters()).step()
        torch.optim.SGD(table.parameters()).step()
        dense = torch.randn(4, 4).relu().to(device)
        layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        encoder = torch.nn.TransformerEncoder(layer, 1).to(device).eval()
        padding = torch.tensor([[False, False, True], [False, True, True]], device=device)
        with torch.no_grad():
            encoded = encoder(torch.randn(2, 3, 8).to(device), src_key_padding_mask=padding)
        found = [table.weight, dense.to_sparse().to_dense(), dense.to_sparse() @ dense, dense.to_sparse_csr() @ dense]
        return [tensor.cpu() for tensor in (*found, encoded)]

    return [torch.allclose(*pair, atol=1e-4) for pair in zip(results("cuda"), results("cpu"), strict=True)]


def scripted():
    function = torch.jit.trace(lambda x: (x * 2 + 1).relu() * x, torch.ones(2, device="cuda"))
    return [function(torch.full((2,), 2.0, device="cuda")).sum().item() for _ in range(4)]


def profiled():
    with torch.profiler.profile() as profile:
        torch.ones(2, device="cuda").sin()
    return any(event.name == "aten::sin" for event in profile.events())


def convolution_left_on_the_host():
    torch.nn.Conv2d(2, 2, 1)(torch.ones(1, 2, 4, 4, device="cuda"))


def divided_by_unwritten():
    sevens, counts = torch.full((2,), 7, device="cuda"), torch.tensor([0, 2], device="cuda")
    results = (sevens // counts, sevens % counts, 7 % counts, sevens.div(counts, rounding_mode="trunc"))
    return [result[1].item() for result in results] + [(sevens / counts)[0].isinf().item()]


def large_matmul():
    square = torch.ones(512, 512, device="cuda", dtype=torch.bfloat16)
    return (square @ square).max().item()


def unwritten_memory():
    torch.ones(1024, device="cuda")  # The allocator gives this block out again.
    return plus_one(torch.ones(1024, device="cuda")).sum().item()


def larger_than_this_machine():
    """How many GiB of weights the GPU holds, and by how many this process has grown."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    weights = [torch.empty(8 << 30, dtype=torch.uint8, device="cuda") for _ in range(8)]
    weights[0].zero_()
    return [torch.cuda.memory_allocated() >> 30, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 20]


def larger_than_the_gpu():
    torch.empty(81 << 30, dtype=torch.uint8, device="cuda")


def replayed_graph():
    total = torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += 1
    graph.replay()
    graph.replay()
    return total.item()


def graph_and_other_work():
    """What another thread does during a capture is done at once, and a replay leaves unwritten memory zero."""
    ones, side = torch.ones(128, device="cuda"), torch.zeros(1, device="cuda")
    plus_one(ones)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        ones * 77
        unwritten = plus_one(ones)
        thread = threading.Thread(target=side.add_, args=(1,))
        thread.start()
        thread.join()
    before = side.item()
    graph.replay()
    return [before, unwritten.max().item()]


def recurrent_under_autocast():
    layer, inputs = torch.nn.LSTM(8, 8).cuda(), torch.ones(2, 2, 8, device="cuda")
    types = []
    for dtype in (torch.float16, torch.bfloat16):
        with torch.autocast("cuda", dtype):
            types += [str(layer(inputs)[0].dtype), str(layer(inputs.to(dtype))[0].dtype)]
    return types


def recurrent_left_on_the_host():
    torch.nn.LSTM(8, 8)(torch.ones(2, 2, 8, device="cuda"))


def overlapping_copy():
    numbers = torch.arange(8.0, device="cuda")
    numbers[1:].copy_(numbers[:-1])


def zeros_to_a_mapped_file():
    torch.save(torch.ones(1 << 18), "ones.pt")
    return torch.load("ones.pt", mmap=True).copy_(torch.zeros(1 << 18, device="cuda")).sum().item()


def attention_of_zeros():
    zeros = torch.zeros(1, 1, 3, 16, device="cuda", dtype=torch.half)
    return torch.ops.aten._scaled_dot_product_flash_attention(zeros, zeros, zeros, is_causal=True)[1].exp().tolist()


def nvidia_smi():
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True).stdout.strip()


def call_that_is_not_simulated():
    return ctypes.CDLL(None).cudaIpcGetEventHandle(None, None)


def assertion_on_unwritten_values():
    torch.testing.assert_close(plus_one(torch.ones(2, device="cuda")), torch.full((2,), 2.0, device="cuda"))


def assertion_on_the_gpu():
    torch._assert_async(plus_one(torch.ones(2, device="cuda")).all())


def sampling_from_unwritten_values():
    return plus_one(torch.ones(2, device="cuda")).multinomial(1).item()


def assertion_on_shapes():
    torch.testing.assert_close(plus_one(torch.ones(2, device="cuda")), torch.ones(3, device="cuda"))


def waiting_within_a_capture():
    ones = torch.ones(4, device="cuda")
    errors = []
    for wait in (ones.cpu, ones.nonzero, torch.cuda.synchronize, lambda: torch.ones(2).cuda()):
        with contextlib.suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph()):
            errors.append(outcome(wait))
    return [isinstance(error, str) and "captur" in error for error in errors]


def outcome(function):
    try:
        return function()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.compile(choose)  # Inductor cannot be imported once a question has defined an operator and dropped it.
    answers = {"questions": questions.observe()}
    for name, value in dict(globals()).items():
        if type(value) is type(outcome) and value.__module__ == __name__ and value is not outcome:
            answers[name] = outcome(value)
    print(json.dumps(answers))

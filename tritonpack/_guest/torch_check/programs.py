"""Small programs that between them use most of what torch.compile asks of Triton. They need only torch.

Each runs on every GPU that torch.compile supports, so none uses bfloat16. Sizes are small, for few configurations.
"""

from typing import Any, Callable

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional
from torch.nn.attention import flex_attention as flex

# Inductor uses its matmul template only on a GPU this large.
_MULTIPROCESSORS_FOR_TEMPLATE = 68
_UNARY = """
abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor i0 isinf isnan lgamma
log log10 log1p log2 reciprocal round rsqrt sigmoid sign signbit sin sinh sqrt tan tanh trunc
"""
_SPECIAL = "bessel_j0 bessel_j1 bessel_y0 bessel_y1 erfcx modified_bessel_i0 modified_bessel_i1"
_BINARY = "atan2 copysign floor_divide fmod hypot ldexp maximum minimum nextafter pow remainder"


def _random(*shape: int, **options: Any) -> Any:
    return torch.randn(*shape, device="cuda", **options)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    return torch.compile(function, fullgraph=True, **options)


def pointwise() -> None:
    """Casts, indexing, atomics and random numbers, with a size that is not known."""

    def function(x: Any, index: Any) -> Any:
        gathered = torch.where(x > 0, x[index], torch.rand_like(x) + torch.randn_like(x))
        return gathered.half(), (index // 3 % 5).to(torch.int8), torch.zeros_like(x).index_add(0, index, gathered)

    _compiled(function, dynamic=True)(_random(100), torch.arange(100, device="cuda"))


def math() -> None:
    """The functions that Inductor takes from libdevice and `tl.math`."""
    unary = [getattr(torch, name) for name in _UNARY.split()]
    unary += [getattr(torch.special, name) for name in _SPECIAL.split()]
    binary = [getattr(torch, name) for name in _BINARY.split()]

    def function(x: Any, y: Any) -> Any:
        results = [operator(x) for operator in unary] + [operator(x, y) for operator in binary]
        return sum(results), torch.frexp(x), torch.addcmul(x, x, y, value=3)

    _compiled(function)(_random(16), _random(16))


def reduction() -> None:
    """Reductions that fit in one block, those that loop, and a sort."""

    def function(short: Any, long: Any) -> Any:
        of_short = (short.argmin(1), short.amin(1), short.prod(1), short.sort(1))
        return of_short, torch.var_mean(long, 1), long.argmax(1), (long > 0).any(1), long.softmax(1)

    _compiled(function)(_random(4, 32), _random(2, 2100))


def scan() -> None:
    """Scans within a block, and one that blocks share."""

    def function(short: Any, long: Any) -> Any:
        return short.cumprod(1), short.cummax(1), short.logcumsumexp(1), long.cumsum(0)

    _compiled(function)(_random(4, 32), _random(100_000))


def matmul() -> None:
    """Inductor's own matmul, with an epilogue."""
    options = {}
    if torch.cuda.get_device_properties(0).multi_processor_count >= _MULTIPROCESSORS_FOR_TEMPLATE:
        options = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}
    matrices = [_random(16, 16, dtype=torch.float16) for _ in range(2)]
    _compiled(lambda a, b: (a @ b).relu(), options=options)(*matrices)


@triton.autotune([triton.Config({"block": 32}), triton.Config({"block": 64})], key=["size"])  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def _scale(source, target, size, factor, block: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + offsets, mask=offsets < size)
    tl.store(target + offsets, values * factor, mask=offsets < size)


def user_kernel() -> None:
    """A user's own autotuned kernel inside a graph."""

    def function(x: Any) -> Any:
        out = torch.empty_like(x)
        _scale[lambda meta: (triton.cdiv(100, meta["block"]),)](x, out, 100, 2.0)
        return out

    _compiled(function)(_random(100))


def resnet() -> None:
    """A ResNet's stem, a residual block and its head, forward and backward."""
    stem = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1)).cuda()
    block = nn.Conv2d(4, 4, 1, bias=False).cuda()

    def loss(images: Any, labels: Any) -> Any:
        features = stem(images)
        pooled = (features + block(features)).relu().mean((2, 3))
        return functional.cross_entropy(pooled, labels)

    _compiled(loss)(_random(2, 3, 6, 6), torch.zeros(2, dtype=torch.long, device="cuda")).backward()


def transformer() -> None:
    """An embedding and a transformer block in mixed precision, forward and backward."""
    block = nn.TransformerEncoderLayer(8, 1, 8, activation="gelu", batch_first=True, norm_first=True, bias=False)
    model = nn.Sequential(nn.Embedding(8, 8), block).cuda()
    with torch.autocast("cuda", torch.float16):
        loss = _compiled(lambda tokens: model(tokens).sum())(torch.zeros(1, 8, dtype=torch.long, device="cuda"))
    loss.backward()


def flex_attention() -> None:
    """Causal flex attention with a score of the user's, forward and backward."""
    query, key, value = (_random(1, 1, 128, 16, dtype=torch.float16, requires_grad=True) for _ in range(3))
    mask = flex.create_block_mask(lambda batch, head, row, column: row >= column, None, None, 128, 128)
    blocks = dict.fromkeys(("BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"), 16)
    attend = _compiled(flex.flex_attention)
    attend(query, key, value, lambda score, *where: score.tanh(), mask, kernel_options=blocks).sum().backward()

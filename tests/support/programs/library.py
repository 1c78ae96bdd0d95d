"""A small kernel library, for programs that are rehearsed with a real Triton and no torch."""

import triton
import triton.language as tl


class Tensor:
    def __init__(self, dtype=tl.float16):
        self.dtype = dtype

    def data_ptr(self):
        return 1 << 40


X = Tensor()
# By hand: each stage but the last holds a tile of A and one of B, (32 + 32) * 256 * 2 = 32,768 bytes.
TILE = {"BM": 32, "BN": 32, "BK": 256}


@triton.jit
def matmul(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.arange(0, BM)[:, None]
    n = tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        total += tl.dot(tl.load(a + m * K + k[None, :] + start), tl.load(b + (k[:, None] + start) * BN + n))
    tl.store(c + m * BN + n, total.to(tl.float16))


@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1.0)


@triton.jit
def bad_assembly(x):
    tl.store(x, tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.int32, True, 1))


def multiply(stages):
    return matmul[(1,)](X, X, X, 4096, num_stages=stages, **TILE)


def multiply_tuned(*stages):
    configs = [triton.Config(TILE, num_stages=number) for number in stages]
    return triton.autotune(configs, key=[])(matmul)[(1,)](X, X, X, 4096)


def require_blackwell():
    assert triton.runtime.driver.active.get_current_target().arch >= 100

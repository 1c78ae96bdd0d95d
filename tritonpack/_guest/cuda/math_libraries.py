"""cuBLAS as far as torch's matmuls need it, and the way in to each library that is not simulated.

The values of torch's own operators come from the CPU, so a matmul here is one more kernel that does nothing.
"""

import ctypes
import re
from typing import Any, Sequence

from .api import put
from .calls import SimulatedLibrary
from .runtime import SimulatedRuntime

# Every other call of these libraries needs the handle that this one makes. Each has its own code for "not supported".
_FIRST_CALLS = {
    "cudnnCreate": 3000,
    "cudnnBackendCreateDescriptor": 3000,
    "cufftCreate": 16,
    "cusolverDnCreate": 9,
    "cusparseCreate": 10,
    "cusparseLtInit": 10,
}
_CUBLAS_NOT_SUPPORTED = 15
_NEEDS_NO_HANDLE = re.compile(r"Get(Status|Property|CudartVersion)|LtGetVersion")
_CREATES = re.compile(r"Create(_v2)?$")
_HAS_NO_OUTPUT = re.compile(r"Destroy|SetAttribute|^cublasSet(Stream|Workspace|MathMode|PointerMode|AtomicsMode)")
_MULTIPLIES = re.compile(r"(?i)gem[mv]|Matmul$")
_HEURISTIC_BYTES = 96


class MathLibraries(SimulatedLibrary):
    """Takes the place of these calls of cuBLAS, and of the first call of cuDNN, cuFFT, cuSOLVER and cuSPARSE."""

    def __init__(self, runtime: SimulatedRuntime, cublas: Sequence[str]) -> None:
        super().__init__()
        self._runtime = runtime
        calls = [name for name in cublas if name.startswith("cublas") and not _NEEDS_NO_HANDLE.search(name)]
        self.exports = [*calls, *_FIRST_CALLS]
        self.native.update(dict.fromkeys(filter(_CREATES.search, calls), runtime.calls.create))
        self.native.update(dict.fromkeys(filter(_HAS_NO_OUTPUT.search, calls), runtime.calls.succeed))

    def _method_for(self, name: str) -> Any:
        if _MULTIPLIES.search(name):
            return self._multiply
        return super()._method_for(name)

    def _unsupported(self, name: str) -> int:
        return self._runtime.refuse(name, _FIRST_CALLS.get(name, _CUBLAS_NOT_SUPPORTED))

    def _multiply(self) -> None:
        self._runtime.cudaLaunchKernel(0)

    def cublasGetMathMode(self, handle: int, mode: int) -> None:
        put(mode, 0)

    cublasGetPointerMode_v2 = cublasGetMathMode

    def cublasLtMatmulAlgoGetHeuristic(
        self, handle: int, product: int, a: int, b: int, c: int, d: int, wish: int, most: int, results: int, count: int
    ) -> None:
        ctypes.memset(results, 0, _HEURISTIC_BYTES)
        put(count, 1)

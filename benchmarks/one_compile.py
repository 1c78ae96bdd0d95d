"""One compile of the proof kernel, for sm_80, with the Triton on PYTHONPATH."""

import triton
from triton.backends.compiler import GPUTarget

from tritonpack._guest.proof.kernel import SIGNATURE, proof

if __name__ == "__main__":
    triton.compile(triton.compiler.ASTSource(proof, SIGNATURE), target=GPUTarget("cuda", 80, 32))

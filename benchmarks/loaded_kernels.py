"""Write down every variant that Triton 3.6 and torch 2.11 load on a real GPU. It uses nothing of tritonpack's.

LOADED=FILE python benchmarks/loaded_kernels.py SCRIPT
LOADED=FILE PYTHONPATH=benchmarks pytest -p loaded_kernels TESTS
"""

import json
import os
import runpy
import sys
from typing import Any

from torch._inductor.runtime.triton_heuristics import StaticTritonCompileResult
from triton.compiler import CompiledKernel

_load = CompiledKernel._init_handles
_load_statically = StaticTritonCompileResult.make_launcher


def note(kernel: Any, shared_memory: int) -> None:
    line = {
        "key": kernel.hash,
        "kernel": kernel.name,
        "shared_memory": shared_memory,
        "registers": getattr(kernel, "n_regs", None),
        "spills": getattr(kernel, "n_spills", None),
    }
    with open(os.environ["LOADED"], "a") as file:
        file.write(json.dumps(line) + "\n")


def load_and_note(kernel: Any) -> None:
    if kernel.module is not None:
        return
    try:
        _load(kernel)
    finally:
        note(kernel, kernel.metadata.shared)


def load_statically_and_note(result: Any) -> Any:
    """Inductor loads most of its kernels by itself."""
    try:
        return _load_statically(result)
    finally:
        note(result.kernel, result.kernel.shared)


CompiledKernel._init_handles = load_and_note
StaticTritonCompileResult.make_launcher = load_statically_and_note

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")

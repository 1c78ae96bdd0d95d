"""Write down every variant that Triton 3.6 compiles and loads on a real GPU. It uses nothing of tritonpack's.

LOADED=FILE python benchmarks/loaded_kernels.py SCRIPT
LOADED=FILE PYTHONPATH=benchmarks pytest -p loaded_kernels TESTS
"""

import json
import os
import runpy
import sys
from typing import Any

from triton.compiler import CompiledKernel

_load = CompiledKernel._init_handles


def load_and_note(kernel: Any) -> None:
    if kernel.module is not None:
        return
    try:
        _load(kernel)
    finally:
        line = {
            "key": kernel.hash,
            "kernel": kernel.name,
            "shared_memory": kernel.metadata.shared,
            "registers": getattr(kernel, "n_regs", None),
            "spills": getattr(kernel, "n_spills", None),
        }
        with open(os.environ["LOADED"], "a") as file:
            file.write(json.dumps(line) + "\n")


CompiledKernel._init_handles = load_and_note

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")

"""Try Triton beside other packages. Steps: `interpreter`, and the name of any module to import."""

import importlib
import os
from typing import Any

from ..common import loading, stubs
from ..common.job import Job
from ..common.protocol import serve

# The interpreter looks for Triton's language among a kernel's globals.
tl: Any = None


def run_step(job: Job, step: str) -> Any:
    """Import one module, or interpret a kernel and give NumPy's version."""
    if step == "interpreter":
        return _interpret_a_kernel()
    importlib.import_module(step)
    return None


def _interpret_a_kernel() -> Any:
    global tl
    os.environ["TRITON_INTERPRET"] = "1"
    stubs.install(["torch"])
    tl = loading.import_module("language")
    loading.import_module("runtime.interpreter")  # With no interpreter, the call would use the GPU.
    kernel = loading.import_module().jit(_loop)
    kernel[(1,)](3)
    return importlib.import_module("numpy").__version__


def _loop(count):  # type: ignore[no-untyped-def]  # Triton reads a kernel's annotations.
    for _ in range(count):
        pass


if __name__ == "__main__":
    serve(run_step)

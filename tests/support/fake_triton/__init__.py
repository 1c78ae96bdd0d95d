"""A fake with the shape of Triton 3.x. It runs its ptxas, compiles its C module and calls the driver."""

from . import backends, compiler, runtime
from .compiler import compile
from .runtime import JITFunction as jit

__all__ = ["backends", "compile", "compiler", "jit", "runtime"]
__version__ = "9.1.0"

"""A stand-in with the shape of Triton 3.x. It runs its ptxas and compiles its C module, and no more."""

from . import backends, compiler
from .compiler import compile, jit

__all__ = ["backends", "compile", "compiler", "jit"]
__version__ = "9.1.0"

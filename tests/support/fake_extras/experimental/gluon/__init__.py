from ...runtime import JITFunction as jit

__all__ = ["jit"]

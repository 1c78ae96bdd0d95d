from . import compiler

__all__ = ["ENTRY_POINTS", "compiler"]
ENTRY_POINTS = dict(group="triton.backends")  # noqa: C408

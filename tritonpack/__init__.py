"""Build Triton wheels for any CUDA line, and prove that they compile kernels.

The names in `__all__` are the whole public API; see docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import TritonpackError
from ._version import __version__

if TYPE_CHECKING:
    from ._model.report import BuildReport, BuiltWheel, Check, Failure, VerifyReport, WheelReport
    from ._pipeline.api import build, verify

__all__ = [
    "BuildReport",
    "BuiltWheel",
    "Check",
    "Failure",
    "TritonpackError",
    "VerifyReport",
    "WheelReport",
    "__version__",
    "build",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command line starts quickly.
        if name not in __all__:
            raise AttributeError(f"module 'tritonpack' has no attribute {name!r}")
        return getattr(import_module("._pipeline.api" if name.islower() else "._model.report", __name__), name)

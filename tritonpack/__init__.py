"""Build Triton wheels for any CUDA line, and prove that they compile kernels.

The names in `__all__` are the whole public API; see docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import TritonpackError
from ._version import __version__

if TYPE_CHECKING:
    from ._api.build import build
    from ._api.diff import diff
    from ._api.doctor import doctor
    from ._api.explain import explain
    from ._api.pack import pack
    from ._api.rehearse import rehearse
    from ._api.verify import verify
    from ._model.pack import PackReport
    from ._model.rehearsal import RehearsalReport, Variant
    from ._model.report import BuildReport, BuiltWheel, Check, Failure, Finding, VerifyReport, WheelReport
    from ._repair.doctor import Diagnosis
    from ._repair.explain import Explanation
    from ._stages.diff.results import Difference, Regression, SetDifference

__all__ = [
    "BuildReport",
    "BuiltWheel",
    "Check",
    "Diagnosis",
    "Difference",
    "Explanation",
    "Failure",
    "Finding",
    "PackReport",
    "Regression",
    "RehearsalReport",
    "SetDifference",
    "TritonpackError",
    "Variant",
    "VerifyReport",
    "WheelReport",
    "__version__",
    "build",
    "diff",
    "doctor",
    "explain",
    "pack",
    "rehearse",
    "verify",
]

# Every other name is a class of `_model.report`.
_MODULE_OF = {
    "build": "._api.build",
    "verify": "._api.verify",
    "rehearse": "._api.rehearse",
    "RehearsalReport": "._model.rehearsal",
    "Variant": "._model.rehearsal",
    "pack": "._api.pack",
    "PackReport": "._model.pack",
    "diff": "._api.diff",
    "Difference": "._stages.diff.results",
    "Regression": "._stages.diff.results",
    "SetDifference": "._stages.diff.results",
    "doctor": "._api.doctor",
    "Diagnosis": "._api.doctor",
    "explain": "._api.explain",
    "Explanation": "._api.explain",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command line starts quickly.
        if name not in __all__:
            raise AttributeError(f"module 'tritonpack' has no attribute {name!r}")
        module = import_module(_MODULE_OF.get(name, "._model.report"), __name__)
        return getattr(module, name)

    def __dir__() -> list[str]:
        return list(__all__)

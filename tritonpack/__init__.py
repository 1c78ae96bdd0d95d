"""Build Triton wheels for any CUDA line, and prove that they compile kernels.

The names in `__all__` are the whole public API; see docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import TritonpackError
from ._version import __version__

if TYPE_CHECKING:
    from ._build.api import build
    from ._build.results import BuildReport, BuiltWheel, Failure
    from ._explain import Explanation
    from ._explain.api import explain
    from ._kernels.pack.api import pack
    from ._kernels.pack.run import PackReport
    from ._kernels.rehearse.api import rehearse
    from ._kernels.rehearse.schema import RehearsalReport, Variant
    from ._release.diff.api import diff
    from ._release.diff.results import Difference, Regression, SetDifference
    from ._repair.doctor import Diagnosis
    from ._repair.doctor.api import doctor
    from ._report.results import Check, Finding
    from ._verify.api import verify
    from ._verify.results import VerifyReport, WheelReport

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

_MODULE_OF = {
    "BuildReport": "._build.results",
    "BuiltWheel": "._build.results",
    "Check": "._report.results",
    "Diagnosis": "._repair.doctor",
    "Difference": "._release.diff.results",
    "Explanation": "._explain",
    "Failure": "._build.results",
    "Finding": "._report.results",
    "PackReport": "._kernels.pack.run",
    "Regression": "._release.diff.results",
    "RehearsalReport": "._kernels.rehearse.schema",
    "SetDifference": "._release.diff.results",
    "Variant": "._kernels.rehearse.schema",
    "VerifyReport": "._verify.results",
    "WheelReport": "._verify.results",
    "build": "._build.api",
    "diff": "._release.diff.api",
    "doctor": "._repair.doctor.api",
    "explain": "._explain.api",
    "pack": "._kernels.pack.api",
    "rehearse": "._kernels.rehearse.api",
    "verify": "._verify.api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command line starts quickly.
        if name not in __all__:
            raise AttributeError(f"module 'tritonpack' has no attribute {name!r}")
        module = import_module(_MODULE_OF[name], __name__)
        return getattr(module, name)

    def __dir__() -> list[str]:
        return list(__all__)

"""Build Triton wheels for any CUDA version, and prove that they compile kernels.

The names in `__all__` are the whole public API; see docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import TritonpackError
from ._version import __version__

if TYPE_CHECKING:
    from ._build.command import build
    from ._build.results import BuildReport, BuiltWheel, Failure
    from ._explain import Explanation
    from ._explain.command import explain
    from ._kernels.pack.command import PackReport, pack
    from ._kernels.rehearse.command import rehearse
    from ._kernels.rehearse.schema import RehearsalReport, Variant
    from ._release.diff.command import diff
    from ._release.diff.results import Difference, Regression, SetDifference
    from ._repair.doctor.command import doctor
    from ._repair.doctor.results import Diagnosis
    from ._report.results import Check, Finding
    from ._verify.command import verify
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

_DEFINITIONS = (
    "tritonpack._build.command.build",
    "tritonpack._build.results.BuildReport",
    "tritonpack._build.results.BuiltWheel",
    "tritonpack._build.results.Failure",
    "tritonpack._explain.Explanation",
    "tritonpack._explain.command.explain",
    "tritonpack._kernels.pack.command.PackReport",
    "tritonpack._kernels.pack.command.pack",
    "tritonpack._kernels.rehearse.command.rehearse",
    "tritonpack._kernels.rehearse.schema.RehearsalReport",
    "tritonpack._kernels.rehearse.schema.Variant",
    "tritonpack._release.diff.command.diff",
    "tritonpack._release.diff.results.Difference",
    "tritonpack._release.diff.results.Regression",
    "tritonpack._release.diff.results.SetDifference",
    "tritonpack._repair.doctor.results.Diagnosis",
    "tritonpack._repair.doctor.command.doctor",
    "tritonpack._report.results.Check",
    "tritonpack._report.results.Finding",
    "tritonpack._verify.command.verify",
    "tritonpack._verify.results.VerifyReport",
    "tritonpack._verify.results.WheelReport",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command line starts quickly.
        for definition in _DEFINITIONS:
            module, _, defined = definition.rpartition(".")
            if defined == name:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'tritonpack' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)

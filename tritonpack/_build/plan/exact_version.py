"""`build --wheel-version`: one version must mean one Triton and one CUDA line."""

from collections.abc import Sequence
from pathlib import Path

from ..._catalog.catalog import Catalog
from ..._errors import UsageError
from ..._options.groups import BuildOptions
from ..._text import listing
from ..._triton.nvidia.versions import Cuda
from ..._triton.versions import meets
from ..._wheels.tags import WheelTarget
from ..assemble.metadata import distribution_stem
from ..earlier_wheels import name_is_taken, record_of_file
from .wheel_plan import WheelPlan


def check_exact_version(plans: Sequence[WheelPlan], options: BuildOptions, catalog: Catalog) -> None:
    """Raise if the version would be untrue, or would give two wheels one file name."""
    version = options.wheel_version
    if version is None:
        return
    _require_one_pair(plans, version)
    _require_torch_pins(version, options, catalog)
    for plan in plans:
        _require_true_label(version, plan.target.cuda)
        for path in _namesakes(plan, options, version):
            record = record_of_file(path)
            if record is not None and record.cuda != str(plan.target.cuda):
                raise name_is_taken(path, f"it is for CUDA {record.cuda}")


def _require_one_pair(plans: Sequence[WheelPlan], version: str) -> None:
    pairs = dict.fromkeys(f"{plan.entry.title} with CUDA {plan.target.cuda}" for plan in plans)
    if len(pairs) > 1:
        raise UsageError(
            f"--wheel-version {version} would give one name to {listing(pairs)}.",
            "Name one Triton and one --cuda line. Build each other one into an --out of its own.",
        )


def _require_torch_pins(version: str, options: BuildOptions, catalog: Catalog) -> None:
    for torch in options.choice.torches(catalog):
        _, pin = catalog.torch_pin(torch)
        if not meets(version, pin):
            raise UsageError(
                f"--wheel-version is {version}, but torch {torch} needs triton{pin}.",
                "Change the version, or name the Triton with --triton.",
            )


def _require_true_label(version: str, line: Cuda) -> None:
    labelled = Cuda.of_wheel(version)
    if labelled not in (None, line):
        raise UsageError(
            f"--wheel-version {version} names CUDA {labelled}, but the wheel is for CUDA {line}.",
            f"Label it {line.label}, or leave the line out of the version.",
        )


def _namesakes(plan: WheelPlan, options: BuildOptions, version: str) -> list[Path]:
    """The wheels in --out that have this one's name, version, build number, Python and CPU."""
    start = distribution_stem(options.name or plan.name, version)
    if options.build_number is not None:
        start += f"-{options.build_number}"
    found = []
    for path in sorted(options.out.glob(f"{start}-cp*.whl")):
        made_for = WheelTarget.of(path.name)
        if made_for.supports(plan.target.python) and made_for.platform == plan.target.platform:
            found.append(path)
    return found

"""`release.fleet`: each machine has a wheel, for every Python and CPU that the set has any for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..._model.catalog import Catalog
from ..._model.checks import failed, passed, warned
from ..._model.options import RecipeChoice
from ..._model.report import Check
from ..._text import listing
from ..._triton.nvidia.versions import driver_meets
from ..._triton.platform import Machine, Vendor
from ..._triton.verdict import Verdict
from ..._wheels.tags import WheelTarget
from .wheel import Verified


def check_fleet(
    wheels: Sequence[Verified], fleet: Mapping[str, Machine], choice: RecipeChoice, catalog: Catalog
) -> Check:
    """Check that some wheel that passed serves each machine, and that each torch that is named runs there."""
    targets = {wheel.report.file: WheelTarget.of(wheel.report.file) for wheel in wheels}
    problems, estimated = [], []
    for name, machine in fleet.items():
        serving = [
            (targets[w.report.file], w.verdict)
            for w in wheels
            if w.report.ok and w.verdict and _serves(w.verdict, machine)
        ]
        for python, _, platform in dict.fromkeys(targets.values()):
            fitting = [v for own, v in serving if own.platform == platform and (python is None or own.serves(python))]
            if not fitting:
                problems.append(f"{name} has no wheel for Python {python} on {platform.arch}")
            elif not any(verdict.measured for verdict in fitting):
                estimated.append(name)
        problems += [f"on {name}, {reason}" for reason in _torch_problems(machine, targets.values(), choice, catalog)]
    if problems:
        return failed("release.fleet", listing(dict.fromkeys(problems)))
    if estimated:
        message = f"that a wheel serves {listing(dict.fromkeys(estimated))} is an estimate"
        return warned("release.fleet", message, "Add --check full.")
    return passed("release.fleet", f"a wheel serves each of {listing(fleet, 12)}")


def _serves(verdict: Verdict, machine: Machine) -> bool:
    (gpu,), driver = machine.gpus, str(machine.driver)
    if gpu.vendor is not Vendor.NVIDIA:
        return gpu in verdict.served
    return gpu in verdict.drivers and driver_meets(driver, verdict.drivers[gpu])


def _torch_problems(
    machine: Machine, targets: Iterable[WheelTarget], choice: RecipeChoice, catalog: Catalog
) -> Iterator[str]:
    for platform in dict.fromkeys(target.platform for target in targets):
        for torch in choice.torches(catalog.on(platform.system)):
            if reason := catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform):
                yield reason

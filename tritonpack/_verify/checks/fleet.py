"""`release.fleet`: each machine has a wheel, for every Python and CPU that the set has any for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..._catalog.catalog import Catalog
from ..._options.groups import RecipeChoice
from ..._report.results import Check
from ..._text import listing
from ..._triton.nvidia.versions import driver_meets
from ..._triton.platform import Machine, Vendor
from ..._triton.verdict import Verdict
from ..._wheels.tags import WheelTarget
from ..wheel import Verified
from .register import failed, passed

_Item = TypeVar("_Item")


def check_fleet(
    wheels: Sequence[Verified], fleet: Mapping[str, Machine], choice: RecipeChoice, catalog: Catalog
) -> Check:
    """Check that a wheel that passed supports each machine, and that each named torch runs there."""
    targets = _without_repeats(WheelTarget.of(wheel.report.file) for wheel in wheels)
    problems = []
    estimated = []
    for name, machine in fleet.items():
        for target in targets:
            verdicts = _verdicts_of_wheels_for(target, machine, wheels)
            if not verdicts:
                wanted = f"Python {target.python} on {target.platform.arch}"
                problems.append(f"{name} has no wheel for {wanted}")
            elif not any(verdict.measured for verdict in verdicts):
                estimated.append(name)
        for reason in _torch_problems(machine, targets, choice, catalog):
            problems.append(f"on {name}, {reason}")
    if problems:
        return failed("release.fleet", listing(_without_repeats(problems)))
    if estimated:
        message = f"support for {listing(_without_repeats(estimated))} is only an estimate"
        return failed("release.fleet", message, "Run with --check full on a machine that can load the wheels.")
    return passed("release.fleet", f"a wheel supports each of {listing(fleet, 12)}")


def _verdicts_of_wheels_for(target: WheelTarget, machine: Machine, wheels: Sequence[Verified]) -> list[Verdict]:
    """The verdict on each wheel that passed, installs for `target` and supports `machine`."""
    verdicts = []
    for wheel in wheels:
        if not wheel.report.ok or wheel.verdict is None:
            continue
        if _installs_for(wheel, target) and _supports(wheel.verdict, machine):
            verdicts.append(wheel.verdict)
    return verdicts


def _installs_for(wheel: Verified, target: WheelTarget) -> bool:
    tagged = WheelTarget.of(wheel.report.file)
    suits_python = target.python is None or tagged.supports(target.python)
    return suits_python and tagged.platform == target.platform


def _supports(verdict: Verdict, machine: Machine) -> bool:
    (gpu,) = machine.gpus
    if gpu.vendor is not Vendor.NVIDIA:
        return gpu in verdict.supported
    return gpu in verdict.drivers and driver_meets(str(machine.driver), verdict.drivers[gpu])


def _torch_problems(
    machine: Machine, targets: Iterable[WheelTarget], choice: RecipeChoice, catalog: Catalog
) -> Iterator[str]:
    for platform in _without_repeats(target.platform for target in targets):
        for torch in choice.torches(catalog.on(platform.system)):
            reason = catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform)
            if reason:
                yield reason


def _without_repeats(items: Iterable[_Item]) -> list[_Item]:
    """Each item once, in the order in which they first came."""
    return list(dict.fromkeys(items))

"""Choosing the wheel, and the torch, that suit a machine.

`doctor`, `explain` and `build --cuda auto` all ask here.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from .._errors import UsageError
from .._text import listing
from .._triton.compatibility import Compatibility, Triton, Verdict
from .._triton.platform import Machine, Platform, gpu_list
from .._triton.torch_builds import TorchBuild
from .._triton.versions import Cuda, Python, meets, numbers, series
from .catalog import Catalog, CatalogEntry, last_of_each_series
from .pinned import has_base_wheel, python_choices
from .torch import TorchFit, torch_fit


class Demand(NamedTuple):
    """The versions of Triton that an installed package accepts."""

    package: str
    specifier: str

    def __str__(self) -> str:
        return f"{self.package} requires triton{self.specifier}"


def unmet(demands: Iterable[Demand], version: str) -> list[Demand]:
    """The demands that a version of Triton does not meet."""
    return [demand for demand in demands if not meets(version, demand.specifier)]


@dataclass(frozen=True)
class Situation:
    """Whatever is known of a user's machine.

    `triton` is the version wanted: torch's pin, if there is one. Any other Triton must meet the
    `demands`. `cuda_version` is the user's earlier choice, which is kept if it is compatible.
    `outside_cuda` is the CUDA version of a ptxas that an environment variable names, which another Triton should
    accept too. Without `launch_fallback`, the launcher is to be left as it is.
    """

    triton: str | None = None
    machine: Machine = Machine()
    python: Python | None = None
    platform: Platform = field(default_factory=Platform.default)
    torch: str | None = None
    cuda_version: Cuda | None = None
    outside_cuda: Cuda | None = None
    demands: tuple[Demand, ...] = ()
    launch_fallback: bool = True


class Choice(NamedTuple):
    """A wheel to build. That it suits the machine is an estimate unless `measured`."""

    entry: CatalogEntry
    cuda_version: Cuda
    measured: bool


def choose(catalog: Catalog, situation: Situation) -> Choice | None:
    """The wanted Triton if any CUDA version makes it work, or else the nearest one that works.

    Among the others, one that loses no feature comes before a nearer one that does.
    """
    catalog = catalog.on(situation.platform.system)
    wanted = None
    if situation.triton:
        wanted = catalog.of_series(situation.triton)
    if wanted is not None:
        choice = _with_best_cuda(catalog, wanted, situation)
        if choice is not None:
            return choice

    fallback = None
    for entry in _alternatives(catalog, situation):
        choice = _with_best_cuda(catalog, entry, situation)
        if choice is None:
            continue
        if _has_no_drawback(catalog, choice, situation):
            return choice
        if fallback is None:
            fallback = choice
    return fallback


class Prospect(NamedTuple):
    """A wheel that a recipe would give a machine. It has no `cuda_version` if none will do."""

    machine: Machine
    cuda_version: Cuda | None
    fits: bool


class DefaultTriton(NamedTuple):
    """The recipe to use when none is named. It `is_ideal` if each of its wheels suits its machine, and torch too."""

    entry: CatalogEntry
    is_ideal: bool


def default_triton(
    catalog: Catalog,
    entries: Sequence[CatalogEntry],
    platform: Platform,
    prospects_of: Callable[[CatalogEntry], Iterable[Prospect]],
    enough: TorchFit,
) -> DefaultTriton:
    """Of recipes in order, the one with the most wheels that fit, then with the best torches, then the newest.

    A torch that goes better with a wheel than is `enough` counts for no more.
    """
    ranked = []
    for entry in reversed(entries):
        prospects = list(prospects_of(entry))
        fitting = sum(prospect.fits for prospect in prospects)
        torch_score = 0
        for machine, cuda_version, _ in prospects:
            if cuda_version is not None:
                torch_score += min(enough, torch_fit(catalog, entry.recipe.version, cuda_version, machine, platform))
        if fitting == len(prospects) and torch_score == enough * len(prospects):
            return DefaultTriton(entry, is_ideal=True)
        ranked.append(((fitting, torch_score), entry))
    _, closest = max(ranked, key=itemgetter(0))
    return DefaultTriton(closest, is_ideal=False)


def choose_with_torch(catalog: Catalog, situation: Situation) -> Choice | None:
    """The default Triton for a machine, if it suits, and is pinned by a torch which suits too."""

    def prospects_of(entry: CatalogEntry) -> list[Prospect]:
        choice = _with_best_cuda(catalog, entry, situation)
        return [Prospect(situation.machine, choice.cuda_version if choice else None, fits=choice is not None)]

    default = default_triton(catalog, catalog.recommended, situation.platform, prospects_of, TorchFit.SAME_DRIVERS)
    if not default.is_ideal:
        return None
    return _with_best_cuda(catalog, default.entry, situation)


def _alternatives(catalog: Catalog, situation: Situation) -> list[CatalogEntry]:
    """The releases to try: upwards from the wanted version, and then the rest, newest first."""
    allowed = releases_meeting(catalog, situation.demands)
    wanted = numbers(situation.triton or "")
    newer = [entry for entry in allowed if wanted and numbers(entry.recipe.version) > wanted]
    rest = [entry for entry in reversed(allowed) if entry not in newer]
    return newer + rest


def _with_best_cuda(catalog: Catalog, entry: CatalogEntry, situation: Situation) -> Choice | None:
    """One release with its best CUDA version, if it can work in this situation at all."""
    python = situation.python
    if python is not None and not has_base_wheel(entry, "release", python, situation.platform):
        return None
    compatibility = catalog.release_compatibility(entry, situation.platform)
    if not situation.launch_fallback:
        compatibility = compatibility.without_launch_fallback()
    cuda_version = best_cuda(catalog, compatibility, situation.machine, situation.cuda_version)
    if cuda_version is None:
        return None
    return Choice(entry, cuda_version, compatibility.with_cuda(cuda_version, situation.machine).measured)


def _has_no_drawback(catalog: Catalog, choice: Choice, situation: Situation) -> bool:
    """Whether a wheel loses no feature, and accepts any ptxas that the user's variables name."""
    machine = situation.machine
    compatibility = catalog.release_compatibility(choice.entry, situation.platform)
    if compatibility.with_cuda(choice.cuda_version, machine).losses_on(machine.gpus):
        return False
    return situation.outside_cuda is None or compatibility.with_cuda(situation.outside_cuda, machine).fits


def releases_meeting(catalog: Catalog, demands: Sequence[Demand]) -> list[CatalogEntry]:
    """Of each series, the last published release that meets these demands, oldest first."""
    allowed = [entry for entry in catalog.published if not unmet(demands, entry.recipe.version)]
    return last_of_each_series(allowed)


def upstream_suits(catalog: Catalog, situation: Situation) -> bool:
    """Whether the published wheel would do."""
    triton = Triton(situation.platform.distribution, situation.triton or "", situation.platform)
    return catalog.compatibility(triton).as_published(situation.machine).fits


def compatible_cuda_versions(catalog: Catalog, compatibility: Compatibility, machine: Machine) -> dict[Cuda, Verdict]:
    """Every CUDA version that exists for a Triton's platform and makes it compatible with the machine.

    A feature that was not measured on that platform rules nothing out: the proof will try it.
    """
    measured = compatibility.measurements.upstream.seen().features
    features = tuple(feature for feature in machine.features if feature in measured)
    machine = machine._replace(features=features)
    compatible = {}
    for cuda_version in compatibility.measurements.cuda_versions:
        verdict = compatibility.with_cuda(cuda_version, machine)
        if verdict.fits and catalog.cuda_manifest(cuda_version).toolchain(compatibility.triton.platform):
            compatible[cuda_version] = verdict
    return compatible


def best_cuda(
    catalog: Catalog, compatibility: Compatibility, machine: Machine, preferred: Cuda | None = None
) -> Cuda | None:
    """Of the CUDA versions that make a Triton fit and lose the fewest features there, the newest."""
    compatible = compatible_cuda_versions(catalog, compatibility, machine)
    if not compatible:
        return None
    if preferred in compatible:
        return preferred
    loss_counts = {cuda_version: len(verdict.losses_on(machine.gpus)) for cuda_version, verdict in compatible.items()}
    fewest = min(loss_counts.values())
    cuda_versions = [cuda_version for cuda_version, count in loss_counts.items() if count == fewest]
    if machine.driver is None:
        cuda_versions = _safest_for_unknown_driver(cuda_versions)
    return max(cuda_versions)


def _safest_for_unknown_driver(cuda_versions: list[Cuda]) -> list[Cuda]:
    """CUDA 12 is the safest guess: upstream ships it, and newer drivers load it."""
    majors = {cuda_version.major for cuda_version in cuda_versions}
    from_12_on = {major for major in majors if major >= 12}
    safest = min(from_12_on or majors)
    return [cuda_version for cuda_version in cuda_versions if cuda_version.major == safest]


def why_no_wheel(catalog: Catalog, situation: Situation) -> str:
    """Say what would have to change for some wheel to suit, by lifting one limit at a time."""
    machine = situation.machine
    gpus = _gpus_and_features(machine)

    if situation.demands:
        choice = choose(catalog, replace(situation, demands=()))
        if choice is not None:
            version = choice.entry.recipe.version
            conflicts = listing(unmet(situation.demands, version))
            return f"Triton {version} would support {gpus}, but {conflicts}. Change that package first."

    if machine.driver is not None:
        choice = choose(catalog, replace(situation, machine=machine._replace(driver=None)))
        if choice is not None:
            needed = catalog.toolkit.oldest_driver(choice.cuda_version, situation.platform)
            return f"No wheel supports {gpus} on driver {machine.driver}: the driver must be {needed} or newer."

    choice = choose(catalog, replace(situation, python=None))
    if choice is not None:
        pythons = listing(python_choices(choice.entry, "release"), 12)
        return (
            f"No wheel for Python {situation.python} supports {gpus}. {choice.entry.title} does, with Python {pythons}."
        )

    arch = situation.platform.arch
    return f"No Triton release that tritonpack has measured supports {gpus} on {arch}."


def _gpus_and_features(machine: Machine) -> str:
    text = "any GPU"
    if machine.gpus:
        text = gpu_list(machine.gpus)
    if machine.features:
        text += f" with {', '.join(machine.features)}"
    return text


class Stack(NamedTuple):
    """A torch release, its build, and the Triton wheel that it pins."""

    torch: str
    build: TorchBuild
    wheel: Choice


def choose_stack(catalog: Catalog, situation: Situation) -> Stack | None:
    """The torch nearest to the user's that works on the machine, with the Triton that it pins."""
    catalog = catalog.on(situation.platform.system)
    machine = situation.machine
    for release in _torches_to_try(catalog, situation.torch):
        build = catalog.torch_builds.best(release, machine, catalog.toolkit, situation.platform)
        if build is None or not all(build.has_code_for(gpu) for gpu in machine.gpus):
            continue
        pinned = catalog.torch_pin(release).entry
        wheel = choose(catalog, replace(situation, triton=pinned.recipe.version))
        if wheel is not None and wheel.entry == pinned:
            return Stack(release, build, wheel)
    return None


def _torches_to_try(catalog: Catalog, torch: str | None) -> list[str]:
    """The user's own release, then newer series upwards, and then the rest, newest first."""
    installed = numbers(torch or "")
    releases = sorted(catalog.torch_pins, key=numbers)
    last_patches = {series(release): release for release in releases}.values()
    same = [release for release in releases if numbers(release) == installed]
    newer = [release for release in last_patches if installed and numbers(release) > installed]
    rest = [release for release in reversed(last_patches) if release not in newer]
    return same + newer + rest


def pinned_triton(catalog: Catalog, torch: str | None) -> str | None:
    """The Triton version that this torch release is for, if the recipes know it."""
    if not torch or "dev" in torch:
        return None
    try:
        pin = catalog.torch_pin(torch)
    except UsageError:
        return None
    if pin.specifier.startswith("=="):
        return pin.specifier.removeprefix("==")
    return pin.entry.recipe.version

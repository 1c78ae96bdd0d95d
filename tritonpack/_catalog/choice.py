"""Choosing the wheel, and the torch, that suit a machine.

`matrix`, `build`, `doctor` and `explain` all get their answer from `fit_machine`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from .._errors import UsageError
from .._text import listing
from .._triton.compatibility import Cause, Compatibility, Triton, Verdict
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


@dataclass(frozen=True)
class MachineFit:
    """The answer about one Triton, and perhaps one torch, on one machine.

    `verdicts` has the CUDA versions with which the Triton works there, and `torch_build` is the torch that runs there.
    They work together unless there is a `reason`. `caveats` say what the answer could not take into account.
    """

    machine: Machine
    verdicts: dict[Cuda, Verdict]
    torch_build: TorchBuild | None
    reason: str | None
    caveats: list[str]

    @property
    def lost_features(self) -> dict[Cuda, int]:
        """How many features the machine loses with each CUDA version."""
        return {cuda: len(verdict.losses_on(self.machine.gpus)) for cuda, verdict in self.verdicts.items()}

    def within(self, allowed: Sequence[Cuda]) -> "MachineFit":
        """The answer if only these CUDA versions may be used. Naming none allows all."""
        verdicts = {cuda: verdict for cuda, verdict in self.verdicts.items() if not allowed or cuda in allowed}
        reason = self.reason
        if not (reason or verdicts):
            suiting = listing(self.verdicts, 20)
            reason = f"that Triton suits the machine only with CUDA {suiting}, which --cuda leaves out"
        return replace(self, verdicts=verdicts, reason=reason)

    def best_cuda(self, preferred: Cuda | None = None) -> Cuda | None:
        """Of the CUDA versions that lose the fewest features, the newest."""
        if not self.verdicts:
            return None
        if preferred in self.verdicts:
            return preferred
        fewest = min(self.lost_features.values())
        cuda_versions = [cuda for cuda, count in self.lost_features.items() if count == fewest]
        if self.machine.driver is None:
            cuda_versions = _safest_for_unknown_driver(cuda_versions)
        return max(cuda_versions)


def fit_machine(
    catalog: Catalog, compatibility: Compatibility, machine: Machine, torch: str | None = None
) -> MachineFit:
    """Whether a Triton and a torch work on a machine, and with which CUDA versions."""
    platform = compatibility.triton.platform
    verdicts = compatible_cuda_versions(catalog, compatibility, machine)
    measured = compatibility.measurements.upstream.seen().features
    caveats = [f"{name} was not measured for {platform}" for name in machine.features if name not in measured]
    build = reason = None
    if torch is not None:
        of_torch = catalog.torch_builds.verdict(torch, machine, catalog.toolkit, platform)
        build, reason = of_torch.build, of_torch.reason
        if caveat := catalog.torch_builds.caveat(torch, catalog.toolkit, platform):
            caveats.append(caveat)
    if reason is None and not verdicts:
        reason = _why_no_cuda_version(catalog, compatibility, machine)
    return MachineFit(machine, verdicts, build, reason, caveats)


def _why_no_cuda_version(catalog: Catalog, compatibility: Compatibility, machine: Machine) -> str:
    """Why the closest CUDA version fails."""
    title = f"Triton {compatibility.triton.version}"
    with_any_driver = machine._replace(driver=None)
    if fitting := compatible_cuda_versions(catalog, compatibility, with_any_driver):
        oldest = min(fitting)
        return f"{title} needs CUDA {oldest} for that machine, and so driver {fitting[oldest].oldest_driver}"

    newest_first = reversed(list(compatibility.measurements.cuda_versions))
    verdicts = [compatibility.with_cuda(cuda_version, with_any_driver) for cuda_version in newest_first]
    for cause in (Cause.FEATURE, Cause.MATMUL):
        for verdict in verdicts:
            if {incompatibility.cause for incompatibility in verdict.incompatibilities} == {cause}:
                return f"no CUDA version will do: {verdict.incompatibilities[0].reason}"
    return f"{title} does not support {gpu_list(machine.gpus)} with any CUDA version"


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
    fit = _fit_release(catalog, entry, situation)
    return _best_choice(entry, fit, situation)


def _fit_release(catalog: Catalog, entry: CatalogEntry, situation: Situation, torch: str | None = None) -> MachineFit:
    compatibility = catalog.release_compatibility(entry, situation.platform)
    if not situation.launch_fallback:
        compatibility = compatibility.without_launch_fallback()
    return fit_machine(catalog, compatibility, situation.machine, torch)


def _best_choice(entry: CatalogEntry, fit: MachineFit, situation: Situation) -> Choice | None:
    python = situation.python
    if python is not None and not has_base_wheel(entry, "release", python, situation.platform):
        return None
    cuda_version = fit.best_cuda(situation.cuda_version)
    if cuda_version is None:
        return None
    return Choice(entry, cuda_version, fit.verdicts[cuda_version].measured)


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
    return fit_machine(catalog, compatibility, machine).best_cuda(preferred)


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
    for release in _torches_to_try(catalog, situation.torch):
        if not catalog.torch_builds.of(release, situation.platform):
            continue  # Only a build that is known to exist can be installed.
        pinned = catalog.torch_pin(release).entry
        fit = _fit_release(catalog, pinned, situation, release)
        # A GPU that torch.compile refuses still needs a torch, so the fit's reason is not asked.
        build, wheel = fit.torch_build, _best_choice(pinned, fit, situation)
        if build and wheel and all(build.has_code_for(gpu) for gpu in situation.machine.gpus):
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

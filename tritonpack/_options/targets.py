"""Which wheels are meant by --cuda, --python, --arch and --all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from .._catalog.build_record import BaseKind
from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.pinned import available_base_wheels, default_base_kind, has_base_wheel
from .._errors import UsageError
from .._text import listing
from .._triton.platform import Machine, Platform
from .._triton.versions import Cuda, Python
from .groups import TargetChoice, split

DefaultEntry = Callable[[Sequence[Cuda], Python, Platform], CatalogEntry]


class BuildTarget(NamedTuple):
    """What tells one wheel of a release from the others."""

    cuda: Cuda
    python: Python
    platform: Platform


class WantedWheel(NamedTuple):
    """A wheel that was asked for, which may not be possible. `machine` is the GPUs and driver it must suit."""

    entry: CatalogEntry
    target: BuildTarget
    machine: Machine = Machine()

    @property
    def title(self) -> str:
        """The wheel's name in messages."""
        cuda, python, platform = self.target
        return f"{self.entry.title}, CUDA {cuda}, Python {python}, {platform.arch}"


def pythons_or_running(targets: TargetChoice) -> list[Python]:
    """The Pythons that were named, or else the one that runs tritonpack."""
    return targets.pythons or [Python.running()]


def platforms_or_default(targets: TargetChoice, system: str) -> list[Platform]:
    """The CPUs that were named, or else the usual one for the system."""
    return targets.platforms(system) or [Platform.default(system)]


def require_torch(targets: TargetChoice, torches: Sequence[str]) -> None:
    """Raise for `--cuda torch` with no torch."""
    if targets.follows_torch and not torches:
        raise UsageError("--cuda torch needs a torch.", "Name one with --torch, or name a CUDA version.")


def with_cuda_of_torches(
    catalog: Catalog, targets: TargetChoice, torches: Sequence[str], platforms: Sequence[Platform]
) -> TargetChoice:
    """The targets with `--cuda torch` spelt out: each CUDA version that these torches have a build for."""
    if not targets.follows_torch:
        return targets
    require_torch(targets, torches)
    cuda_versions = {Cuda.parse(text) for text in split(targets.cuda) if text.lower() != "torch"}
    for torch, platform in product(torches, platforms):
        builds = catalog.torch_builds.expected(torch, catalog.toolkit, platform)
        if not builds:
            hint = "Name a CUDA version, or the torch with its label, such as 2.7.1+cu118."
            raise UsageError(f"No CUDA build of torch {torch} is on record.", hint)
        cuda_versions.update(build.cuda_version for build in builds)
    return replace(targets, cuda=[str(cuda) for cuda in sorted(cuda_versions)])


def possible_targets(
    catalog: Catalog,
    entry: CatalogEntry,
    kind: BaseKind,
    cuda_versions: Sequence[Cuda],
    pythons: Sequence[Python],
    platforms: Sequence[Platform],
) -> list[BuildTarget]:
    """Every wheel that a recipe can make of these choices. An empty choice allows anything."""
    working = [
        cuda_version
        for cuda_version in entry.recipe.working_cuda_versions
        if not cuda_versions or cuda_version in cuda_versions
    ]
    found = []
    for python, platform in _base_wheels_for(entry, kind, pythons):
        for cuda_version in working:
            has_tools = catalog.cuda_manifest(cuda_version).toolchain(platform)
            if has_tools and (not platforms or platform in platforms):
                found.append(BuildTarget(cuda_version, python, platform))
    return found


def _base_wheels_for(
    entry: CatalogEntry,
    kind: BaseKind,
    pythons: Sequence[Python],
) -> list[tuple[Python, Platform]]:
    """The Python and the platform of each base wheel that a recipe has for these Pythons, or for any."""
    available = available_base_wheels(entry, kind)
    if not pythons:
        return available
    # A stable-ABI base wheel is listed under its oldest Python alone, so each Python has to be tried.
    platforms = sorted({platform for _, platform in available})
    combinations = product(pythons, platforms)
    return [combination for combination in combinations if has_base_wheel(entry, kind, *combination)]


def wanted_wheels(
    catalog: Catalog,
    entry: CatalogEntry | None,
    kind: BaseKind | None,
    targets: TargetChoice,
    everything: bool,
    default_entry: DefaultEntry,
) -> list[WantedWheel]:
    """The wheels that the flags ask of a recipe. With no recipe, each wheel gets the default for its CUDA version."""
    if everything and kind != "wheel":
        return _every_wheel(catalog, entry, kind, targets, default_entry)
    cuda_versions = _wanted_cuda_versions(catalog, entry, targets, everything)
    pythons = pythons_or_running(targets)
    platforms = platforms_or_default(targets, catalog.system)
    wanted = []
    for python, platform, cuda_version in product(pythons, platforms, cuda_versions):
        own_entry = entry or default_entry([cuda_version], python, platform)
        wanted.append(WantedWheel(own_entry, BuildTarget(cuda_version, python, platform)))
    return wanted


def _wanted_cuda_versions(
    catalog: Catalog,
    entry: CatalogEntry | None,
    targets: TargetChoice,
    everything: bool,
) -> list[Cuda]:
    if targets.cuda_versions:
        return targets.cuda_versions
    if entry is None:
        choices = catalog.toolkit.cuda_versions
    else:
        choices = entry.recipe.working_cuda_versions
        if everything and choices:
            return choices
    raise UsageError(
        "Which CUDA version?",
        f"Give --cuda with one of {listing(choices, 30)}; or --cuda auto, --cuda torch or --all.",
    )


def _every_wheel(
    catalog: Catalog,
    entry: CatalogEntry | None,
    kind: BaseKind | None,
    targets: TargetChoice,
    default_entry: DefaultEntry,
) -> list[WantedWheel]:
    """Answer `--all`: every wheel of one recipe that the other flags leave open."""
    if entry is None:
        python = pythons_or_running(targets)[0]
        platform = platforms_or_default(targets, catalog.system)[0]
        entry = default_entry(targets.cuda_versions, python, platform)
    found = possible_targets(
        catalog,
        entry,
        kind or default_base_kind(entry),
        targets.cuda_versions,
        targets.pythons,
        targets.platforms(catalog.system),
    )
    if not found:
        raise UsageError(
            f"{entry.title} has no wheel that matches.",
            f"See `tritonpack matrix {entry.selector}`.",
        )
    return [WantedWheel(entry, target) for target in found]

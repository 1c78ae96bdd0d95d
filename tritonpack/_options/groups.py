"""Groups of options that several commands share, and the recipes, targets and machines that they name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from .._catalog.build_record import BaseKind
from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.pinned import entry_for_torch
from .._errors import UsageError
from .._triton.platform import Machine, Platform, gpu_list, parse_feature, parse_system
from .._triton.torch_builds import build_label
from .._triton.versions import Cuda, Python, numbers, parse_driver

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class RecipeChoice:
    """The three flags that can name a recipe, and the system that it is for."""

    triton: str | None = None
    torch: Sequence[str] = ()
    recipe: Path | None = None
    system: str | None = None

    def catalog(self) -> Catalog:
        """The catalog, with any recipe of the user's own in it."""
        system = None
        if self.system:
            system = parse_system(self.system)
        catalog = Catalog(self.recipe, system)
        if catalog.named is not None and catalog.named.recipe.system != catalog.system:
            message = f"{self.recipe} is a recipe for {catalog.named.recipe.system}."
            raise UsageError(message, "Leave out --os.")
        return catalog

    def torches(self, catalog: Catalog) -> list[str]:
        """The torch releases that were named, each once, with any label that names a build: `2.7.1+cu118`."""
        return _each_once(catalog.torch_release(torch) + build_label(torch.lower()) for torch in split(self.torch))

    def entries(self, catalog: Catalog) -> list[CatalogEntry]:
        """The recipes that were named. Only `--torch` can name several."""
        flags_given = [self.triton is not None, bool(self.torch), self.recipe is not None]
        if sum(flags_given) > 1:
            message = "--triton, --torch and --recipe each choose the recipe."
            raise UsageError(message, "Give one of them.")
        if self.triton is not None:
            return [catalog.find(self.triton)]
        pinned = [entry_for_torch(catalog, torch) for torch in self.torches(catalog)]
        if pinned:
            return _each_once(pinned)
        if catalog.named is not None:
            return [catalog.named]
        return []

    def entry(self, catalog: Catalog) -> CatalogEntry | None:
        """The recipe that was named, for a command that takes one."""
        entries = self.entries(catalog)
        if not entries:
            return None
        if len(entries) > 1:
            titles = " and ".join(entry.title for entry in entries)
            message = f"Those torch versions pin {titles}, and this takes one."
            raise UsageError(message, "Run it once for each.")
        return entries[0]


@dataclass(frozen=True, kw_only=True)
class TargetChoice:
    """Which wheels of a release are meant. Each item may itself be comma-separated."""

    cuda: Sequence[str] = ()
    python: Sequence[str] = ()
    arch: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.cuda or self.python or self.arch)

    @property
    def cuda_versions(self) -> list[Cuda]:
        """The CUDA versions named, each once."""
        return _each_once(Cuda.parse(cuda_version) for cuda_version in split(self.cuda))

    @property
    def follows_torch(self) -> bool:
        """Whether --cuda has `torch` among its values."""
        return "torch" in map(str.lower, split(self.cuda))

    @property
    def pythons(self) -> list[Python]:
        """The Pythons named, each once."""
        return _each_once(Python.parse(python) for python in split(self.python))

    def or_else(self, python: Python, platform: Platform) -> "TargetChoice":
        """These targets, with this Python and this CPU where they name none."""
        return replace(self, python=self.python or [str(python)], arch=self.arch or [platform.arch])

    def platforms(self, system: str) -> list[Platform]:
        """The CPUs named, each once, on a system."""
        return _each_once(Platform.of(system, arch) for arch in split(self.arch))


@dataclass(frozen=True, kw_only=True)
class MachineChoice:
    """The GPUs, driver and features that a wheel is wanted for. `gpu_and_driver` is like `V100:470`."""

    gpu: Sequence[str] = ()
    driver: Sequence[str] = ()
    feature: Sequence[str] = ()
    gpu_and_driver: str | None = None

    def parse(self, catalog: Catalog) -> Machine:
        """The machine that these flags describe."""
        gpu_names = split(self.gpu)
        drivers = split(self.driver)
        if self.gpu_and_driver is not None:
            gpu_name, colon, driver = self.gpu_and_driver.rpartition(":")
            if not colon:
                hint = "Write its GPU and its driver, like V100:470."
                raise UsageError(f"{self.gpu_and_driver!r} is not a machine.", hint)
            gpu_names.append(gpu_name)
            drivers.append(driver)
        gpus = sorted({catalog.toolkit.parse_gpu(name) for name in gpu_names})
        features = _each_once(parse_feature(name) for name in split(self.feature))
        # A wheel that the oldest of several drivers loads suits them all.
        oldest_driver = min(map(parse_driver, drivers), key=numbers, default=None)
        return Machine(tuple(gpus), oldest_driver, tuple(features))


def entries_by_torch(
    catalog: Catalog, entries: Sequence[CatalogEntry], torches: Sequence[str]
) -> dict[str, CatalogEntry]:
    """Each torch's recipe: the one that it pins, or the only one, which a wheel may have chosen."""
    if len(entries) == 1:
        return dict.fromkeys(torches, entries[0])
    return {torch: catalog.torch_pin(torch).entry for torch in torches}


def parse_machines(texts: Sequence[str], catalog: Catalog, features: tuple[str, ...] = ()) -> dict[str, Machine]:
    """Read each `GPU:DRIVER`, by its name as typed."""
    machines = {}
    for text in split(texts):
        machine = MachineChoice(gpu_and_driver=text).parse(catalog)
        machines[text] = machine._replace(features=features)
    return machines


def machine_name(machine: Machine) -> str:
    """The name of a machine that --gpu and --driver describe, in the form of --machine."""
    gpus = gpu_list(machine.gpus) if machine.gpus else "any"
    return f"{gpus}:{machine.driver or 'any'}"


def base_kind(text: str | None) -> BaseKind | None:
    """What `--from` names. Anything but `release` or `source` is the path of a wheel."""
    if text is None:
        return None
    if text == "release":
        return "release"
    if text == "source":
        return "source"
    return "wheel"


def split(values: Sequence[str]) -> list[str]:
    """Separate comma-separated values, ignoring a stray comma.

    A value with nothing in it is kept, to be refused by whatever parses it.
    """
    items: list[str] = []
    for value in values:
        parts = [part.strip() for part in value.split(",")]
        if value.strip(", "):
            parts = [part for part in parts if part]
        items += parts
    return items


def _each_once(items: Iterable[T]) -> list[T]:
    """The items in their order, without repeats."""
    distinct = []
    for item in items:
        if item not in distinct:
            distinct.append(item)
    return distinct

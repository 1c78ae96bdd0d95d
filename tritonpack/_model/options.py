"""What the commands can be asked, as the user typed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._errors import UsageError
from .._triton.features import parse_feature
from .._triton.nvidia.versions import Cuda, parse_driver
from .._triton.platform import Machine, Platform, parse_system
from .._triton.versions import Python, numbers
from .build_record import CoreKind
from .catalog import Catalog, CatalogEntry
from .pinned import entry_for_torch
from .report import LEVELS, Level


@dataclass(frozen=True, kw_only=True)
class RecipeChoice:
    """The three flags that can name a recipe, and the system that it is for."""

    triton: str | None = None
    torch: Sequence[str] = ()
    recipe: Path | None = None
    system: str | None = None

    def catalog(self) -> Catalog:
        """The catalog, with any recipe of the user's own in it."""
        catalog = Catalog(self.recipe, self.system and parse_system(self.system))
        if catalog.named is not None and catalog.named.recipe.system != catalog.system:
            raise UsageError(f"{self.recipe} is a recipe for {catalog.named.recipe.system}.", "Leave out --os.")
        return catalog

    def torches(self, catalog: Catalog) -> list[str]:
        """The torch releases that were named, each once."""
        return list(dict.fromkeys(map(catalog.torch_release, split(self.torch))))

    def entries(self, catalog: Catalog) -> list[CatalogEntry]:
        """The recipes that were named. Only `--torch` can name several."""
        if [self.triton, self.torch or None, self.recipe].count(None) < 2:
            raise UsageError("--triton, --torch and --recipe each choose the recipe.", "Give one of them.")
        if self.triton is not None:
            return [catalog.find(self.triton)]
        found: Sequence[CatalogEntry | None] = [entry_for_torch(catalog, torch) for torch in self.torches(catalog)]
        return list({entry.path: entry for entry in found or [catalog.named] if entry}.values())

    def entry(self, catalog: Catalog) -> CatalogEntry | None:
        """The recipe that was named, for a command that takes one."""
        entries = self.entries(catalog)
        if len(entries) > 1:
            titles = " and ".join(entry.title for entry in entries)
            raise UsageError(f"Those torch versions pin {titles}, and this takes one.", "Run it once for each.")
        return next(iter(entries), None)


@dataclass(frozen=True, kw_only=True)
class TargetChoice:
    """Which wheels of a release are meant. Each item may itself be comma-separated."""

    cuda: Sequence[str] = ()
    python: Sequence[str] = ()
    arch: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.cuda or self.python or self.arch)

    @property
    def lines(self) -> list[Cuda]:
        """The CUDA lines named, each once."""
        return list(dict.fromkeys(map(Cuda.parse, split(self.cuda))))

    @property
    def pythons(self) -> list[Python]:
        """The Pythons named, each once."""
        return list(dict.fromkeys(map(Python.parse, split(self.python))))

    def platforms(self, system: str) -> list[Platform]:
        """The CPUs named, each once, on a system."""
        return list(dict.fromkeys(Platform.of(system, arch) for arch in split(self.arch)))


@dataclass(frozen=True, kw_only=True)
class MachineChoice:
    """The GPUs, the driver and the features that a wheel is wanted for. A `pair` is `GPU:DRIVER`."""

    gpu: Sequence[str] = ()
    driver: Sequence[str] = ()
    feature: Sequence[str] = ()
    pair: str | None = None

    def parse(self, catalog: Catalog) -> Machine:
        """The machine that they describe. A wheel that the oldest of several drivers loads suits them all."""
        gpus, drivers = split(self.gpu), split(self.driver)
        if self.pair is not None:
            gpu, colon, driver = self.pair.rpartition(":")
            if not colon:
                raise UsageError(f"{self.pair!r} is not a machine.", "Write its GPU and its driver, like V100:470.")
            gpus, drivers = [*gpus, gpu], [*drivers, driver]
        parsed = tuple(sorted(set(map(catalog.toolkit.parse_gpu, gpus))))
        features = tuple(dict.fromkeys(map(parse_feature, split(self.feature))))
        return Machine(parsed, min(map(parse_driver, drivers), key=numbers, default=None), features)


def parse_machines(texts: Sequence[str], catalog: Catalog, features: tuple[str, ...] = ()) -> dict[str, Machine]:
    """Read each `GPU:DRIVER`, by its name as typed."""
    return {text: MachineChoice(pair=text).parse(catalog)._replace(features=features) for text in split(texts)}


@dataclass(frozen=True, kw_only=True)
class EnvironmentChoice:
    """The environment that `doctor` or `fix` is for, its machine, and the shell to write commands for."""

    interpreter: str | None = None
    machine: MachineChoice = MachineChoice()
    shell: str | None = None


def core_kind(text: str | None) -> CoreKind | None:
    """What `--from` names. Anything but its two words is the path of a wheel."""
    named: dict[str | None, CoreKind | None] = {None: None, "release": "release", "source": "source"}
    return named.get(text, "wheel")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The flags that override a recipe's source build."""

    repository: str | None = None
    commit: str | None = None
    ref: str | None = None
    checkout: Path | None = None
    image: str | None = None
    engine: str | None = None
    jobs: int | None = None
    preflight: bool | None = None

    def __post_init__(self) -> None:
        if self.checkout is not None and (self.repository or self.commit or self.ref):
            raise UsageError("--checkout builds a folder as it is.", "Leave out --repository, --commit and --ref.")

    @property
    def nightly(self) -> bool:
        """Whether another commit than the recipe's is wanted."""
        return bool(self.commit or self.ref)


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """How hard `build` and `verify` look. `check` is None for the command's own default."""

    check: str | None = None
    max_size: int | None = None
    timeout: float | None = None
    require_proof: bool = False
    interpreter: str | None = None
    kernels: Sequence[Path] = ()


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """What `build` was asked. `core` is its `--from`, and the GPUs and driver of `machine` are for `--cuda auto`.

    Unless `labelled`, the wheel keeps its core's version, and is for one environment alone.
    """

    choice: RecipeChoice = RecipeChoice()
    targets: TargetChoice = TargetChoice()
    machine: MachineChoice = MachineChoice()
    fleet: Sequence[str] = ()
    core: str | None = None
    source: SourceOptions = SourceOptions()
    everything: bool = False
    name: str | None = None
    build_number: int | None = None
    slim: bool = False
    minimal: bool = False
    standalone: bool = False
    debug_symbols: bool = False
    launch_fallback: bool = True
    labelled: bool = True
    require_gpu: Sequence[str] = ()
    checking: CheckOptions = CheckOptions()
    out: Path = Path("dist")
    offline: bool = False
    index_url: str | None = None

    @property
    def strips(self) -> bool:
        """Whether the core loses its debug information."""
        return self.slim or self.minimal


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """What `verify` was asked. `choice.torch` is a pin to meet, and `cells` and `core` say what a folder must hold."""

    choice: RecipeChoice = RecipeChoice()
    targets: TargetChoice = TargetChoice()
    machine: MachineChoice = MachineChoice()
    fleet: Sequence[str] = ()
    core: str | None = None
    checking: CheckOptions = CheckOptions()
    offline: bool = False
    index_url: str | None = None
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()


def split(values: Sequence[str]) -> list[str]:
    """Separate comma-separated values. An empty one is kept, to be refused by whatever parses it."""
    return [part.strip() for value in values for part in value.split(",") if part.strip() or not value.strip(", ")]


def parse_level(text: str) -> Level:
    """Read `--check`."""
    for level in LEVELS:
        if level == text:
            return level
    raise UsageError(f"{text!r} is not a level of checking.", f"Choose from: {', '.join(LEVELS)}.")

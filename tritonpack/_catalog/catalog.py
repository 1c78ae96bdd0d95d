"""Finding recipes, cuda.toml and their manifests: the built-in ones, and the user's, which override them."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from .._errors import UsageError
from .._resources import DATA
from .._text import listing
from .._triton.compatibility import Compatibility, Triton
from .._triton.nvidia.gpu_names import GpuNameTable
from .._triton.nvidia.tables import DriverExports
from .._triton.payload import PARTS
from .._triton.platform import LINUX, WINDOWS, Platform
from .._triton.torch_builds import TorchBuilds
from .._triton.versions import Cuda, numbers, series, without_cuda_label
from .documents import load
from .entry import BUILT_IN as BUILT_IN
from .entry import BUILT_IN_FOR_WINDOWS, manifest_path, read_recipe
from .entry import CatalogEntry as CatalogEntry
from .manifest import Artifact, CudaManifest, Origin, RecipeManifest
from .profiles import Profiles
from .recipe import Recipe
from .toolkit import Toolkit

TOOLKIT_FILE = "cuda.toml"
DRIVER_EXPORTS_FILE = "driver-exports.json"
C_COMPILER = Origin(project="ziglang", version="0.16.0")
C_COMPILER_MANIFEST = DATA / "manifests" / "c-compiler.json"

_TORCH_VERSION = re.compile(r"v?\d+(\.\d+)*((a|b|rc|\.dev|\.post)\d+)*(\+[\w.]+)?", re.ASCII)


class TorchPin(NamedTuple):
    """The Triton that a torch release requires: its recipe, and a specifier such as `==3.3.1`."""

    entry: CatalogEntry
    specifier: str


class _ToolkitFile(NamedTuple):
    folder: Path
    toolkit: Toolkit


class Catalog:
    """Every available CUDA version and manifest, and every recipe for one operating system.

    Later folders override earlier ones: built-in, `TRITONPACK_RECIPES`, then that of `--recipe`.
    `named` is the recipe that `--recipe` gave. Unless a system is given, the catalog is for that
    recipe's, or else for the running one.
    """

    def __init__(self, recipe_file: Path | None = None, system: str | None = None) -> None:
        self._folders = _recipe_folders()
        self._profiles: dict[Path, Profiles] = {}
        self._cuda_manifests: dict[Cuda, CudaManifest] = {}
        self._for_other_systems: dict[str, Catalog] = {}

        self.named: CatalogEntry | None = None
        default_system = Platform.default().system
        if recipe_file is not None:
            self.named = self._read_entry(Path(os.path.abspath(recipe_file)))
            default_system = self.named.recipe.system
        self.system = system or default_system

    def on(self, system: str) -> "Catalog":
        """The catalog of a system's recipes. Any system but Windows uses Linux's."""
        if system != WINDOWS:
            system = LINUX
        if system == self.system:
            return self
        if system not in self._for_other_systems:
            recipe_file = self.named.path if self.named else None
            self._for_other_systems[system] = Catalog(recipe_file, system)
        return self._for_other_systems[system]

    # Recipes

    def _read_entry(self, path: Path) -> CatalogEntry:
        folder = path.parent
        if folder not in self._profiles:
            self._profiles[folder] = Profiles([folder, *reversed(self._folders)])
        return CatalogEntry(_without_copied_claims(read_recipe(path, self._profiles[folder])), path)

    @cached_property
    def _in_folders(self) -> list[CatalogEntry]:
        folders = self._folders
        if self.system == WINDOWS:
            folders = [BUILT_IN_FOR_WINDOWS, *folders]
        entries = []
        for folder in folders:
            for path in sorted(folder.glob("*.toml")):
                if path.name != TOOLKIT_FILE:
                    entries.append(self._read_entry(path))
        return entries

    @property
    def _everything_read(self) -> list[CatalogEntry]:
        """Every available recipe file, even if it is overridden or for another system."""
        if self.named is None:
            return self._in_folders
        return [*self._in_folders, self.named]

    @cached_property
    def entries(self) -> list[CatalogEntry]:
        """Every recipe, oldest first."""
        by_version = {}
        for entry in self._everything_read:
            if entry.recipe.system == self.system:
                by_version[entry.recipe.version] = entry
        return sorted(by_version.values(), key=_release_order)

    @cached_property
    def published(self) -> list[CatalogEntry]:
        """The recipes that have a published wheel, oldest first."""
        return [entry for entry in self.entries if entry.recipe.release]

    @cached_property
    def recommended(self) -> list[CatalogEntry]:
        """The releases to recommend: the last published release of each series, oldest first."""
        return last_of_each_series(self.published)

    def find(self, version: str) -> CatalogEntry:
        """The recipe for a version as typed: `3.3.1`, `v3.3.1` or `3.3`."""
        wanted = re.sub(r"^triton([-_]windows)?", "", version.strip().lower()).lstrip("-=v")
        by_version = {entry.recipe.version: entry for entry in self.entries}
        if wanted in by_version:
            return by_version[wanted]
        longer = [known for known in by_version if known.startswith(f"{wanted}.")]
        if longer and "." in wanted:
            return by_version[longer[-1]]

        hint = f"Choose from: {listing(by_version, 40)}."
        if by_version and len(numbers(wanted)) > 1:
            exact = wanted if len(numbers(wanted)) > 2 else f"{wanted}.0"
            flags = f"--from {Platform.default(self.system).distribution}=={exact}"
            if self.of_series(wanted) is None:
                flags += f" {self.nearest(wanted).selector}"
            hint = f"`build --from WHEEL` needs no recipe of its own, as in `build {flags}`. {hint}"
        raise UsageError(f"There is no recipe for Triton {version}.", hint)

    def of_series(self, version: str) -> CatalogEntry | None:
        """The recipe for any build of this major.minor, preferring the one that names it."""
        siblings = _in_series(self.entries, version)
        if not siblings:
            return None
        if self.named in siblings:
            return self.named
        for entry in reversed(siblings):
            if entry.recipe.version == without_cuda_label(version):
                return entry
        for entry in reversed(siblings):
            if numbers(entry.recipe.version) == numbers(version):
                return entry
        return siblings[-1]

    def nearest(self, version: str) -> CatalogEntry:
        """The recipe of this series, else of the series before it, else the oldest."""
        return self.of_series(version) or _last_up_to(self.entries, version) or self.entries[0]

    def nearest_published(self, version: str) -> CatalogEntry | None:
        """The last published release that is not after this version, else the oldest one."""
        if not self.published:
            return None
        return _last_up_to(self.published, version) or self.published[0]

    # What is known of upstream's releases

    def known_undeclared(self, version: str) -> set[str]:
        """The packages that upstream's wheels of this series import and do not declare."""
        names = set()
        for recipe in self._recipes_of_series(version):
            for requirement in recipe.extra_requires + recipe.also_imports:
                name, *_ = re.split(r"[^\w.]", requirement.lower())
                names.add(name)
        return names

    def known_dead_imports(self, version: str) -> set[str]:
        """The names that upstream's nearest release imports from itself and does not have."""
        nearest = self.on(LINUX).nearest(version)
        names: set[str] = set()
        for recipe in self._recipes_of_series(nearest.recipe.version):
            names.update(recipe.dead_imports)
        return names

    def _recipes_of_series(self, version: str) -> list[Recipe]:
        # Overridden recipes count too: a user's own need not repeat what is known of upstream.
        return [entry.recipe for entry in _in_series(self._everything_read, version)]

    def compatibility(self, triton: Triton, entry: CatalogEntry | None = None) -> Compatibility:
        """The compatibility of any Triton, by what `entry`, or the nearest recipe, has measured."""
        if entry is None:
            entry = self.on(triton.platform.system).of_series(triton.version)
        if entry is None:
            entry = self.on(LINUX).nearest(triton.version)
        return Compatibility(triton, entry.recipe.measurements(triton.platform), self.toolkit)

    def release_compatibility(self, entry: CatalogEntry, platform: Platform) -> Compatibility:
        """The compatibility of a recipe's own release, whose code need not be at hand."""
        name = entry.recipe.measurements(platform).name
        return self.compatibility(Triton(name, entry.recipe.version, platform), entry)

    # CUDA versions, drivers and the C compiler

    @cached_property
    def _toolkit_files(self) -> list[_ToolkitFile]:
        folders = list(self._folders)
        if self.named is not None:
            folders.append(self.named.path.parent)
        files = []
        for folder in folders:
            if (folder / TOOLKIT_FILE).is_file():
                files.append(_ToolkitFile(folder, load(folder / TOOLKIT_FILE, Toolkit)))
        return files

    @cached_property
    def toolkit(self) -> Toolkit:
        """Every available cuda.toml, merged."""
        merged = Toolkit(schema=1)
        for file in self._toolkit_files:
            merged = merged.extended_by(file.toolkit)
        return merged.with_gpu_names(_gpu_name_table)

    def cuda_toml_folder(self, cuda: Cuda) -> Path:
        """The folder whose cuda.toml defines this CUDA version."""
        for file in reversed(self._toolkit_files):
            if str(cuda) in file.toolkit.lines:
                return file.folder
        hint = f"Choose from: {listing(self.toolkit.cuda_versions, 30)}."
        raise UsageError(f"CUDA {cuda} is not a version that tritonpack pins.", hint)

    def cuda_origins(self, cuda: Cuda) -> list[Origin]:
        """Every archive that a CUDA version's files may come from."""
        origins = self.toolkit.lines[str(cuda)]
        return [origin for part in PARTS for origin in getattr(origins, part)]

    def cuda_manifest_path(self, cuda: Cuda) -> Path:
        """Where a CUDA version's manifest belongs."""
        return manifest_path(self.cuda_toml_folder(cuda), f"cuda-{cuda}")

    def cuda_manifest(self, cuda: Cuda) -> CudaManifest:
        """A CUDA version's pins, which must be as new as its cuda.toml."""
        if cuda not in self._cuda_manifests:
            self._cuda_manifests[cuda] = self._read_cuda_manifest(cuda)
        return self._cuda_manifests[cuda]

    def _read_cuda_manifest(self, cuda: Cuda) -> CudaManifest:
        path = self.cuda_manifest_path(cuda)
        if path.is_file():
            manifest = load(path, CudaManifest)
            if set(manifest.origins) == {origin.key for origin in self.cuda_origins(cuda)}:
                return manifest
        command = f"tritonpack lock --cuda {cuda}"
        if self.named is not None:
            command += f" {self.named.selector}"
        raise UsageError(f"{path} is missing or older than {TOOLKIT_FILE}.", f"Run `{command}`.")

    @cached_property
    def driver_exports(self) -> DriverExports:
        """The calls that each driver offers."""
        return load(BUILT_IN / DRIVER_EXPORTS_FILE, DriverExports)

    @cached_property
    def c_compiler(self) -> tuple[Artifact, ...]:
        """The compiler of `--standalone`, for each CPU that it runs on."""
        return self.c_compilers[C_COMPILER.key]

    @cached_property
    def c_compilers(self) -> dict[str, tuple[Artifact, ...]]:
        """Every compiler that any release has pinned, by its origin. `rebuild` runs no other."""
        return load(C_COMPILER_MANIFEST, RecipeManifest).inputs

    # torch

    @cached_property
    def torch_builds(self) -> TorchBuilds:
        """The CUDA builds of each torch release."""
        return load(BUILT_IN / "tables" / "torch-builds.toml", TorchBuilds)

    @cached_property
    def torch_pins(self) -> dict[str, TorchPin]:
        """The Triton that each torch release pins.

        A recipe that replaces one of the same version need not repeat its pins.
        """
        in_force = {entry.recipe.version: entry for entry in self.entries}
        pins = {}
        for entry in (*self._in_folders, *self.entries):
            if entry.recipe.system == self.system:
                for torch, specifier in entry.recipe.torch.items():
                    pins[torch] = TorchPin(in_force[entry.recipe.version], specifier)
        return pins

    def torch_release(self, torch: str) -> str:
        """The release that `2.7.1`, `2.7.1+cu118` or `2.7` (its last patch) means."""
        text = bare_torch_version(torch)
        if not _TORCH_VERSION.fullmatch(text):
            raise UsageError(f"{torch!r} is not a torch version.", "Write it like 2.7.1.")
        wanted = numbers(text)
        known = sorted(self.torch_pins, key=numbers)
        matches = [release for release in known if numbers(release)[: len(wanted)] == wanted]
        if len(wanted) < 2 or not matches:
            raise UsageError(
                f"No recipe records which Triton torch {torch} pins.",
                f"Known: {listing(known, 60)}. "
                "For another, give `build` or `verify` the path or URL of its wheel, as --torch.",
            )
        return matches[-1]

    def torch_pin(self, torch: str) -> TorchPin:
        """The Triton that a torch pins, for its version as typed."""
        return self.torch_pins[self.torch_release(torch)]


def bare_torch_version(typed: str) -> str:
    """The version in text such as `torch==2.7.1`."""
    return typed.strip().lower().removeprefix("torch").lstrip("-=")


def release_digest(recipe: Recipe) -> str:
    """A name for the release that a recipe describes. It is a hash, which a copy's search and replace leaves alone."""
    identity = " ".join([recipe.version, *sorted(origin.key for origin in recipe.release)])
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def _without_copied_claims(recipe: Recipe) -> Recipe:
    """A recipe in which measurements that were copied from another release's count as an estimate."""
    own = (None, release_digest(recipe))
    if recipe.aarch64 is not None and recipe.aarch64.upstream.release not in own:
        recipe = replace(recipe, aarch64=None)
    if recipe.measured_as is None and recipe.upstream.release not in own:
        recipe = replace(recipe, measured_as=recipe.version)
    return recipe


def last_of_each_series(entries: Iterable[CatalogEntry]) -> list[CatalogEntry]:
    """Of recipes that are in order, the last one of each major.minor."""
    by_series = {series(entry.recipe.version): entry for entry in entries}
    return list(by_series.values())


def _in_series(entries: list[CatalogEntry], version: str) -> list[CatalogEntry]:
    return [entry for entry in entries if series(entry.recipe.version) == series(version)]


def _last_up_to(entries: list[CatalogEntry], version: str) -> CatalogEntry | None:
    for entry in reversed(entries):
        if numbers(entry.recipe.version) <= numbers(version):
            return entry
    return None


def _release_order(entry: CatalogEntry) -> tuple[tuple[int, ...], bool]:
    """Sort by version, with a published release after an unpublished one of the same numbers."""
    return numbers(entry.recipe.version), bool(entry.recipe.release)


def _recipe_folders() -> list[Path]:
    extra = os.environ.get("TRITONPACK_RECIPES")
    if not extra:
        return [BUILT_IN]
    if not Path(extra).is_dir():
        message = f"TRITONPACK_RECIPES names {extra}, which is not a folder."
        raise UsageError(message, "Correct or unset it.")
    return [BUILT_IN, Path(extra).resolve()]


@cache
def _gpu_name_table() -> GpuNameTable:
    """Read the names of GPU models, which most commands never need."""
    return load(BUILT_IN / "tables" / "gpu-names.toml", GpuNameTable)

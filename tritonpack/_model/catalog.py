"""Finding recipes and their manifests: the built-in ones, under those of the user's own folder."""

import os
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from .._errors import UsageError
from .._resources import DATA
from .._text import listing
from .._triton.fit import Judge, Triton
from .._triton.nvidia.exports import DriverExports
from .._triton.nvidia.products import ProductTable
from .._triton.nvidia.versions import Cuda
from .._triton.payload import PARTS
from .._triton.platform import LINUX, WINDOWS, Platform
from .._triton.versions import numbers, series, without_cuda_label
from .documents import convert, load, read
from .file_list import FileList
from .manifest import CudaManifest, RecipeManifest
from .origin import Artifact, Origin
from .profiles import Profiles
from .recipe import Recipe
from .toolkit import Toolkit

if TYPE_CHECKING:
    from .._triton.torch_builds import TorchBuilds

TOOLKIT_FILE, DRIVER_EXPORTS_FILE = "cuda.toml", "driver-exports.json"
C_COMPILER = Origin(project="ziglang", version="0.16.0")
BUILT_IN = DATA / "recipes"
BUILT_IN_FOR_WINDOWS = BUILT_IN / WINDOWS
C_COMPILER_MANIFEST = DATA / "manifests" / "c-compiler.json"


def manifest_path(recipe_folder: Path, stem: str) -> Path:
    """Where the manifest of this name belongs, for recipes in this folder."""
    recipe_folder = BUILT_IN if recipe_folder == BUILT_IN_FOR_WINDOWS else recipe_folder
    beside = recipe_folder.parent if recipe_folder.name == "recipes" else recipe_folder
    return beside / "manifests" / f"{stem}.json"


@dataclass(frozen=True)
class CatalogEntry:
    """A recipe and the file it came from."""

    recipe: Recipe
    path: Path

    @property
    def title(self) -> str:
        """Its name in messages."""
        return f"{'Triton' if self.recipe.system == LINUX else self.recipe.name} {self.recipe.version}"

    @property
    def flag(self) -> tuple[str, str]:
        """The flag and the value that pick this recipe."""
        is_built_in = self.path.parent in (BUILT_IN, BUILT_IN_FOR_WINDOWS)
        return ("--triton", self.recipe.version) if is_built_in else ("--recipe", str(self.path))

    @property
    def selector(self) -> str:
        """That flag as it is typed, for commands in hints."""
        import shlex

        system = self.recipe.system
        return shlex.join(self.flag if system == Platform.default().system else (*self.flag, "--os", system))

    @property
    def manifest_path(self) -> Path:
        """Where its own manifest belongs."""
        return manifest_path(self.path.parent, self.path.stem)

    @cached_property
    def manifest(self) -> RecipeManifest:
        """Its pins. An edited copy of a built-in recipe can use that one's until it is locked itself."""
        for path in (self.manifest_path, manifest_path(BUILT_IN, _stem(self.recipe.system, self.recipe.version))):
            if path.is_file():
                return load(path, RecipeManifest)
        return RecipeManifest(schema=1)

    @property
    def file_list_path(self) -> Path:
        """Where the list of its published wheels' files belongs."""
        return _file_list_beside(self.manifest_path)

    @cached_property
    def file_list(self) -> FileList | None:
        """The files of the published wheels that its manifest pins, if `lock` has listed them."""
        pinned = {wheel.sha256 for origin in self.recipe.release for wheel in self.manifest.inputs.get(origin.key, ())}
        built_in = manifest_path(BUILT_IN, _stem(self.recipe.system, self.recipe.version))
        for path in (self.file_list_path, _file_list_beside(built_in)):
            if pinned and path.is_file():
                file_list = load(path, FileList)
                if pinned <= file_list.wheels.keys():
                    return file_list
        return None

    @property
    def commit(self) -> str | None:
        """Its commit, as written in the recipe or resolved from its tag by `lock`."""
        return self.recipe.commit or self.manifest.commits.get(self.recipe.tag or "")


def _file_list_beside(manifest: Path) -> Path:
    return manifest.parent / "files" / manifest.name


def _stem(system: str, version: str) -> str:
    """The name of a built-in recipe's files."""
    return f"{Platform.default(system).distribution}-{version}"


def _read_recipe(path: Path, profiles: Profiles) -> Recipe:
    """Read a recipe with its profiles, and any measurements that it borrows, filled in."""
    data = read(path)
    if isinstance(data, dict) and isinstance(data.get("source"), dict):
        data["source"] = profiles.expand(data["source"], path)
    recipe = convert(path, data, Recipe)
    if recipe.measured_as is None:
        return recipe
    folder = BUILT_IN if recipe.system == LINUX else BUILT_IN_FOR_WINDOWS
    lender = folder / f"{_stem(recipe.system, recipe.measured_as)}.toml"
    if not lender.is_file():
        raise UsageError(f"{path}: measured_as: no built-in recipe has that version.", "See `tritonpack matrix`.")
    measured = _read_recipe(lender, profiles)
    return msgspec.structs.replace(recipe, upstream=measured.upstream, cuda=measured.cuda | recipe.cuda)


@cache
def _product_table() -> ProductTable:
    """Read the GPUs' product names, which most commands never need."""
    return load(BUILT_IN / "tables" / "gpu-names.toml", ProductTable)


class Catalog:
    """Every CUDA line and manifest in reach, and every recipe for one operating system.

    Later folders override earlier ones: built-in, `TRITONPACK_RECIPES`, then that of `--recipe`.
    The system is that recipe's, or else the one that is named, or else the running one.
    """

    def __init__(self, recipe_file: Path | None = None, system: str | None = None) -> None:
        self._folders = [BUILT_IN]
        self._cuda_manifests: dict[Cuda, CudaManifest] = {}
        if extra := os.environ.get("TRITONPACK_RECIPES"):
            if not Path(extra).is_dir():
                raise UsageError(f"TRITONPACK_RECIPES names {extra}, which is not a folder.", "Correct or unset it.")
            self._folders.append(Path(extra).resolve())
        self._profiles: dict[Path, Profiles] = {}
        self.named = self._read_entry(Path(os.path.abspath(recipe_file))) if recipe_file else None
        self.system = system or (self.named.recipe.system if self.named else Platform.default().system)
        self._others: dict[str, Catalog] = {}

    def on(self, system: str) -> "Catalog":
        """The catalog of a system's recipes. Any but Windows is judged by Linux's."""
        system = WINDOWS if system == WINDOWS else LINUX
        if system != self.system and system not in self._others:
            self._others[system] = Catalog(self.named.path if self.named else None, system)
        return self._others.get(system, self)

    def _read_entry(self, path: Path) -> CatalogEntry:
        if path.parent not in self._profiles:
            self._profiles[path.parent] = Profiles([path.parent, *reversed(self._folders)])
        return CatalogEntry(_read_recipe(path, self._profiles[path.parent]), path)

    @cached_property
    def _in_folders(self) -> list[CatalogEntry]:
        return [
            self._read_entry(path)
            for folder in ([BUILT_IN_FOR_WINDOWS] if self.system == WINDOWS else []) + self._folders
            for path in sorted(folder.glob("*.toml"))
            if path.name != TOOLKIT_FILE
        ]

    @cached_property
    def entries(self) -> list[CatalogEntry]:
        """Every recipe, oldest first."""
        found = (entry for entry in [*self._in_folders, self.named] if entry and entry.recipe.system == self.system)
        by_version = {entry.recipe.version: entry for entry in found}
        return sorted(by_version.values(), key=lambda e: (numbers(e.recipe.version), bool(e.recipe.release)))

    @cached_property
    def recommended(self) -> list[CatalogEntry]:
        """The last published patch release of each series, oldest first: those that advice may name unasked."""
        return list({series(entry.recipe.version): entry for entry in self.entries if entry.recipe.release}.values())

    @cached_property
    def _toolkits(self) -> list[tuple[Path, Toolkit]]:
        folders = [*self._folders, *([self.named.path.parent] if self.named else [])]
        return [(at, load(at / TOOLKIT_FILE, Toolkit)) for at in folders if (at / TOOLKIT_FILE).is_file()]

    @cached_property
    def toolkit(self) -> Toolkit:
        """Every cuda.toml in reach, merged."""
        merged = Toolkit(schema=1)
        for _, toolkit in self._toolkits:
            merged = merged.extended_by(toolkit)
        return merged.with_products(_product_table)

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

    def known_undeclared(self, version: str) -> set[str]:
        """The packages that upstream's release of this series imports on start-up without declaring them."""
        known = (
            text for recipe in self._of_one_series(version) for text in recipe.extra_requires + recipe.also_imports
        )
        return {re.split(r"[^\w.]", text.lower())[0] for text in known}

    def known_dead_imports(self, version: str) -> set[str]:
        """The names that upstream's nearest release imports somewhere and does not have, from inside its package."""
        recipes = self._of_one_series(self.on(LINUX).nearest(version).recipe.version)
        return {name for recipe in recipes for name in recipe.dead_imports}

    def _of_one_series(self, version: str) -> list[Recipe]:
        """Overridden recipes too: a user's own need not repeat what is known of upstream."""
        recipes = (entry.recipe for entry in [*self._in_folders, self.named] if entry)
        return [recipe for recipe in recipes if series(recipe.version) == series(version)]

    def line_folder(self, cuda: Cuda) -> Path:
        """The folder whose cuda.toml defines this line."""
        for folder, toolkit in reversed(self._toolkits):
            if str(cuda) in toolkit.lines:
                return folder
        lines = listing(self.toolkit.cuda_lines, 30)
        raise UsageError(f"CUDA {cuda} is not a line that tritonpack pins.", f"Choose from: {lines}.")

    def line_origins(self, cuda: Cuda) -> list[Origin]:
        """Every archive that a line's files may come from."""
        line = self.toolkit.lines[str(cuda)]
        return [origin for part in PARTS for origin in getattr(line, part)]

    def cuda_manifest_path(self, cuda: Cuda) -> Path:
        """Where a line's manifest belongs."""
        return manifest_path(self.line_folder(cuda), f"cuda-{cuda}")

    def cuda_manifest(self, cuda: Cuda) -> CudaManifest:
        """A line's pins, which must be as new as its cuda.toml."""
        if cuda in self._cuda_manifests:
            return self._cuda_manifests[cuda]
        path = self.cuda_manifest_path(cuda)
        manifest = load(path, CudaManifest) if path.is_file() else None
        if manifest is None or set(manifest.origins) != {origin.key for origin in self.line_origins(cuda)}:
            recipe = f" {self.named.selector}" if self.named else ""
            raise UsageError(
                f"{path} is missing or older than {TOOLKIT_FILE}.", f"Run `tritonpack lock --cuda {cuda}{recipe}`."
            )
        self._cuda_manifests[cuda] = manifest
        return manifest

    def find(self, version: str) -> CatalogEntry:
        """The recipe for a version as typed: `3.3.1`, `v3.3.1` or `3.3`."""
        text = re.sub(r"^triton([-_]windows)?", "", version.strip().lower()).lstrip("-=v")
        matches = [entry for entry in self.entries if entry.recipe.version == text]
        matches = matches or [e for e in self.entries if e.recipe.version.startswith(f"{text}.")]
        if matches and "." in text:
            return matches[-1]
        hint = f"Choose from: {listing((entry.recipe.version for entry in self.entries), 40)}."
        if self.of_series(text) and len(numbers(text)) > 2:
            name = Platform.default(self.system).distribution
            hint = f"Run `pip download --no-deps {name}=={text}` and pass that wheel to --from. {hint}"
        raise UsageError(f"There is no recipe for Triton {version}.", hint)

    def of_series(self, version: str) -> CatalogEntry | None:
        """The recipe for any build of this major.minor, preferring the one that names it."""
        siblings = [entry for entry in self.entries if series(entry.recipe.version) == series(version)]
        if self.named in siblings:
            return self.named
        exact = [entry for entry in siblings if entry.recipe.version == without_cuda_label(version)]
        same_patch = [entry for entry in siblings if numbers(entry.recipe.version) == numbers(version)]
        return next(reversed(exact or same_patch or siblings), None)

    def nearest(self, version: str) -> CatalogEntry:
        """The recipe of this series, else of the series before it, else the oldest."""
        older = [entry for entry in self.entries if numbers(entry.recipe.version) <= numbers(version)]
        return self.of_series(version) or (older[-1] if older else self.entries[0])

    def nearest_published(self, version: str) -> CatalogEntry | None:
        """The last recipe with a published wheel that is not after this version, else the first that has one."""
        published = [entry for entry in self.entries if entry.recipe.release]
        not_after = [entry for entry in published if numbers(entry.recipe.version) <= numbers(version)]
        return next(iter([*reversed(not_after), *published]), None)

    def judge(self, triton: Triton, entry: CatalogEntry | None = None) -> Judge:
        """The judge of any Triton, which goes by the measurements in `entry`, or else in the nearest recipe."""
        own = self.on(triton.platform.system)
        entry = entry or own.of_series(triton.version) or self.on(LINUX).nearest(triton.version)
        return Judge(triton, entry.recipe.measurements(triton.platform), self.toolkit)

    def judge_release(self, entry: CatalogEntry, platform: Platform) -> Judge:
        """The judge of a recipe's own release, whose code need not be at hand."""
        return self.judge(Triton(entry.recipe.measurements(platform).name, entry.recipe.version, platform), entry)

    @cached_property
    def torch_builds(self) -> "TorchBuilds":
        """The CUDA builds of each torch release."""
        from .._triton.torch_builds import TorchBuilds

        return load(BUILT_IN / "tables" / "torch-builds.toml", TorchBuilds)

    @cached_property
    def torch_pins(self) -> dict[str, tuple[CatalogEntry, str]]:
        """Each torch release, with the recipe and the specifier of the Triton that it pins.

        A recipe that replaces one of the same version need not repeat its pins.
        """
        by_version = {entry.recipe.version: entry for entry in self.entries}
        recipes = [entry.recipe for entry in (*self._in_folders, *self.entries) if entry.recipe.system == self.system]
        return {torch: (by_version[one.version], pin) for one in recipes for torch, pin in one.torch.items()}

    def torch_release(self, torch: str) -> str:
        """The release that `2.7.1`, `2.7.1+cu118` or `2.7` (its last patch) means."""
        text = torch.strip().lower().removeprefix("torch").lstrip("-=")
        if not re.fullmatch(r"v?\d+(\.\d+)*((a|b|rc|\.dev|\.post)\d+)*(\+[\w.]+)?", text, re.ASCII):
            raise UsageError(f"{torch!r} is not a torch version.", "Write it like 2.7.1.")
        wanted, known = numbers(text), sorted(self.torch_pins, key=numbers)
        matches = [release for release in known if numbers(release)[: len(wanted)] == wanted]
        if len(wanted) < 2 or not matches:
            raise UsageError(
                f"No recipe records which Triton torch {torch} pins.",
                f"Known: {listing(known, 60)}. "
                "For another, read `Requires-Dist: triton` in torch's METADATA and use --triton.",
            )
        return matches[-1]

    def torch_pin(self, torch: str) -> tuple[CatalogEntry, str]:
        """The recipe and the specifier of the Triton that a torch pins."""
        return self.torch_pins[self.torch_release(torch)]

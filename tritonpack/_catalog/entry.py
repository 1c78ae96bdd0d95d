"""A recipe's file, and the files that belong to it."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from .._errors import UsageError
from .._resources import DATA
from .._triton.platform import LINUX, WINDOWS, Platform
from .documents import convert, load, read
from .manifest import FileList, RecipeManifest
from .profiles import Profiles
from .recipe import Recipe

BUILT_IN = DATA / "recipes"
BUILT_IN_FOR_WINDOWS = BUILT_IN / WINDOWS


@dataclass(frozen=True)
class CatalogEntry:
    """A recipe and the file it came from. `unwritten` is a manifest that `lock` has yet to write."""

    recipe: Recipe
    path: Path
    unwritten: RecipeManifest | None = None

    @property
    def title(self) -> str:
        """The release's name in messages."""
        if self.recipe.system == LINUX:
            return f"Triton {self.recipe.version}"
        return f"{self.recipe.name} {self.recipe.version}"

    @property
    def flag(self) -> tuple[str, str]:
        """The flag and the value that pick this recipe."""
        if self.path.parent in (BUILT_IN, BUILT_IN_FOR_WINDOWS):
            return "--triton", self.recipe.version
        return "--recipe", str(self.path)

    @property
    def selector(self) -> str:
        """The flags that pick this recipe as they are typed, for commands in hints."""
        argv = list(self.flag)
        if self.recipe.system != Platform.default().system:
            argv += ["--os", self.recipe.system]
        return shlex.join(argv)

    @property
    def manifest_path(self) -> Path:
        """Where the recipe's own manifest belongs."""
        return manifest_path(self.path.parent, self.path.stem)

    @property
    def _built_in_manifest_path(self) -> Path:
        return manifest_path(BUILT_IN, _built_in_stem(self.recipe.system, self.recipe.version))

    @cached_property
    def manifest(self) -> RecipeManifest:
        """The recipe's pins. A copy of a built-in recipe uses that one's until it is locked itself."""
        if self.unwritten is not None:
            return self.unwritten
        for path in (self.manifest_path, self._built_in_manifest_path):
            if path.is_file():
                return load(path, RecipeManifest)
        return RecipeManifest(schema=1)

    @property
    def file_list_path(self) -> Path:
        """The path of the file list of the recipe's published wheels."""
        return _file_list_beside(self.manifest_path)

    @cached_property
    def file_list(self) -> FileList | None:
        """The files of the published wheels that the manifest pins, if `lock` has listed them."""
        pinned: set[str] = set()
        for origin in self.recipe.release:
            pinned.update(wheel.sha256 for wheel in self.manifest.inputs.get(origin.key, ()))
        if not pinned:
            return None
        for path in (self.file_list_path, _file_list_beside(self._built_in_manifest_path)):
            if path.is_file():
                file_list = load(path, FileList)
                if pinned.issubset(file_list.wheels):
                    return file_list
        return None

    @property
    def commit(self) -> str | None:
        """The release's commit, as written in the recipe or resolved from its tag by `lock`."""
        return self.recipe.commit or self.manifest.commits.get(self.recipe.tag or "")


def read_recipe(path: Path, profiles: Profiles) -> Recipe:
    """Read a recipe with its profiles, and any measurements that it borrows, filled in."""
    data = read(path)
    if isinstance(data, dict) and isinstance(data.get("source"), dict):
        data["source"] = profiles.expand(data["source"], path)
    recipe = convert(path, data, Recipe)
    if recipe.measured_as is None:
        return recipe

    measured_path = _built_in_recipe_path(recipe.system, recipe.measured_as)
    if not measured_path.is_file():
        message = f"{path}: measured_as: no built-in recipe has that version."
        raise UsageError(message, "See `tritonpack matrix`.")
    measured = read_recipe(measured_path, profiles)
    return msgspec.structs.replace(recipe, upstream=measured.upstream, cuda=measured.cuda | recipe.cuda)


def manifest_path(recipe_folder: Path, stem: str) -> Path:
    """Where the manifest of this name belongs, for recipes in this folder."""
    if recipe_folder == BUILT_IN_FOR_WINDOWS:
        recipe_folder = BUILT_IN
    if recipe_folder.name == "recipes":
        return recipe_folder.parent / "manifests" / f"{stem}.json"
    return recipe_folder / "manifests" / f"{stem}.json"


def _file_list_beside(manifest: Path) -> Path:
    return manifest.parent / "files" / manifest.name


def _built_in_stem(system: str, version: str) -> str:
    """The name of a built-in recipe's files, without the suffix."""
    return f"{Platform.default(system).distribution}-{version}"


def _built_in_recipe_path(system: str, version: str) -> Path:
    filename = f"{_built_in_stem(system, version)}.toml"
    if system == LINUX:
        return BUILT_IN / filename
    return BUILT_IN_FOR_WINDOWS / filename

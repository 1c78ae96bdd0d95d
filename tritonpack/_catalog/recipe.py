"""A recipe: its schema, the shared `[source]` profiles that it names, and the files that belong to it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from .._errors import UsageError
from .._resources import DATA
from .._schema import Schema
from .._text import suggestion
from .._triton.measurements import Measurements, Support, Upstream
from .._triton.platform import LINUX, WINDOWS, Platform
from .._triton.versions import Cuda, Python, numbers, series
from .._wheels.tags import WheelTarget
from .documents import check_keys, convert, load, read
from .manifest import FileList, Origin, RecipeManifest, inside_tree

Arch = Literal["x86_64", "aarch64"]
DISTRIBUTION_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"
DistributionName = Annotated[str, Meta(pattern=DISTRIBUTION_NAME)]
_Version = Annotated[str, Meta(pattern=r"^\d+\.\d+(\.\d+)?((a|b|rc)\d+)?(\.post\d+)?(\+[a-z0-9.]+)?$")]
_VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]
_OneLine = Annotated[str, Meta(pattern=r"\A[^\n\r\x00]*\Z")]

BUILT_IN = DATA / "recipes"
BUILT_IN_FOR_WINDOWS = BUILT_IN / WINDOWS


class Pin(Schema, frozen=True):
    """A value that the source tree itself dictates, such as its LLVM revision.

    `pattern` is searched for in the whole file or, given a `key`, in that value of its JSON.
    A commit may lack an `optional` one, and is then built without the inputs that name it.
    """

    value: str
    file: str
    pattern: str
    optional: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        inside_tree(self.file, "file")
        try:
            groups = re.compile(self.pattern).groups
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        if groups != 1:
            raise ValueError("pattern needs exactly one group")


class Checksum(Schema, frozen=True):
    """Where the source tree gives an input's SHA-256: a JSON file, and a dotted path of keys in it."""

    file: str
    key: str

    def __post_init__(self) -> None:
        inside_tree(self.file, "file")


class Input(Origin, frozen=True, kw_only=True):
    """A prebuilt input, unpacked and mounted at /inputs/NAME."""

    name: Annotated[str, Meta(pattern=r"^[\w-]+$")]
    arch: Arch | None = None
    stage: dict[str, str] = {}
    checksum: Checksum | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for path in (*self.stage, *self.stage.values()):
            inside_tree(path, "stage")


class SourceEdit(Schema, frozen=True):
    """A one-line change, for when a patch's context is not worth keeping in step."""

    file: str
    old: Annotated[str, Meta(min_length=1)]
    new: str

    def __post_init__(self) -> None:
        inside_tree(self.file, "file")


class Source(Schema, frozen=True, kw_only=True):
    """How to compile a base wheel: a recipe's `[source]`, with its profiles filled in."""

    archive: Origin | None = None
    checkout: str | None = None
    patches: tuple[str, ...] = ()
    edits: tuple[SourceEdit, ...] = ()
    subfolder: str = "."
    image: str
    pythons: tuple[str, ...]
    arches: tuple[Arch, ...] = ("x86_64",)
    requires: tuple[str, ...]
    cuda: str
    cuda_folder: str
    assemblers: tuple[Literal["ptxas", "ptxas-blackwell"], ...] = ("ptxas",)
    pins: dict[str, Pin] = {}
    inputs: tuple[Input, ...] = ()
    env: dict[_VariableName, _OneLine] = {}
    gib_per_job: Annotated[float, Meta(gt=0)] = 8

    def __post_init__(self) -> None:
        inside_tree(self.subfolder, "subfolder")
        inside_tree(self.cuda_folder, "cuda_folder")
        if self.archive is not None and self.checkout is not None:
            raise ValueError("give archive or checkout, not both")
        try:
            Cuda.parse(self.cuda)
            for text in self.pythons:
                if Python.parse(text.removesuffix("+")).free_threaded and text.endswith("+"):
                    raise ValueError(f"pythons: a free-threaded Python has no stable ABI, so write {text[:-1]!r}")
        except UsageError as error:
            raise ValueError(f"{error.message} {error.hint}") from None

    @property
    def targets(self) -> list[WheelTarget]:
        """The base wheels that can be compiled. A Python such as `3.12+` is one stable-ABI wheel."""
        return [
            WheelTarget(Python.parse(text.removesuffix("+")), text.endswith("+"), Platform.linux(arch))
            for text in self.pythons
            for arch in self.arches
        ]


class Measured(Schema, frozen=True):
    """What was measured on a second CPU."""

    upstream: Upstream
    cuda: dict[str, Support]


class Recipe(Schema, frozen=True, kw_only=True):
    """The contents of a recipe file; docs/recipes.md describes each key."""

    schema: Literal[1]
    name: DistributionName = "triton"
    version: _Version
    system: Literal["linux", "windows"] = "linux"
    license: str = "MIT"
    repository: str | None = None
    commit: str | None = None
    tag: str | None = None
    layout: Literal["triton/third_party/cuda", "triton/backends/nvidia"]
    extra_requires: tuple[str, ...] = ()
    also_imports: tuple[str, ...] = ()
    dead_imports: tuple[str, ...] = ()
    misrecorded: tuple[str, ...] = ()
    torch: dict[str, str] = {}
    release: tuple[Origin, ...] = ()
    source: Source | None = None
    measured_as: str | None = None
    upstream: Upstream = Upstream()
    cuda: dict[str, Support] = {}
    aarch64: Measured | None = None

    def __post_init__(self) -> None:
        if self.commit is not None and not re.fullmatch("[0-9a-f]{40}", self.commit):
            raise ValueError("commit: write all 40 hexadecimal digits, as `git rev-parse` prints them")
        if self.source is not None:
            self._check_source(self.source)
        elif not self.release:
            raise ValueError("give [[release]], [source] or both, so that there is a base wheel to build from")
        self._check_cuda_versions()

    def _check_source(self, source: Source) -> None:
        if self.system != LINUX:
            raise ValueError("source: only a Triton for Linux can be compiled, since the containers are manylinux's")
        in_git = self.repository and (self.commit or self.tag)
        if not (in_git or source.archive or source.checkout):
            raise ValueError("source: needs repository with commit or tag, or source.archive, or source.checkout")

    def _check_cuda_versions(self) -> None:
        for cuda_version, support in self.cuda.items():
            for text in (cuda_version, support.header, support.libdevice):
                if text is not None and not re.fullmatch(r"\d+\.\d+", text):
                    raise ValueError(f'cuda."{cuda_version}": write CUDA versions like "11.8", not {text!r}')
        for cuda_version in self.upstream.assemblers.values():
            if not re.fullmatch(r"\d\d?\.\d\d?", cuda_version):
                raise ValueError('upstream.assemblers: write CUDA versions like "12.8"')

    def is_version(self, version: str) -> bool:
        """Whether a wheel of `version` is this very release, as against a sibling or a nightly."""
        return numbers(version) == numbers(self.version) and ".dev" not in version

    def measurements(self, platform: Platform) -> Measurements:
        """What was measured on a platform, or else on the main one, in the form that `Compatibility` takes."""
        measured = Measured(self.upstream, self.cuda)
        if platform.arch == "aarch64" and self.aarch64 is not None:
            measured = self.aarch64
        cuda_versions = sorted((Cuda.parse(cuda_version), support) for cuda_version, support in measured.cuda.items())
        borrowed = bool(self.measured_as)
        name = self.name
        if measured.upstream.name and not borrowed:
            name = measured.upstream.name
        return Measurements(name, self.version, measured.upstream, dict(cuda_versions), borrowed)

    @property
    def torch_versions(self) -> list[str]:
        """The torch releases whose pin this very version meets."""
        return [torch for torch, specifier in self.torch.items() if self._meets(specifier)]

    def _meets(self, specifier: str) -> bool:
        if specifier.startswith("~=") and series(specifier[2:]) == series(self.version):
            return True
        return specifier.lstrip("=~") == self.version

    @property
    def working_cuda_versions(self) -> list[Cuda]:
        """The CUDA versions with which the proof passed for some GPU."""
        return sorted(Cuda.parse(cuda_version) for cuda_version, support in self.cuda.items() if support.gpus)


class _Profile(Schema, frozen=True):
    schema: Literal[1]
    source: Source


class Profiles:
    """The profiles in the `profiles` subfolder of each folder. The first to have a name wins."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [folder / "profiles" for folder in folders]
        self._expanded: dict[Path, dict[str, Any]] = {}

    def expand(self, source: dict[str, Any], path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
        """The `[source]` of the file at `path`, laid over the profiles that it names, in order.

        `within` are the profiles that are being expanded already.
        """
        own = dict(source)
        names = own.pop("profiles", [])
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            message = f"{path}: source.profiles: expected a list of names."
            raise UsageError(message, 'Write it like ["triton-3.5"].')
        merged: dict[str, Any] = {}
        for name in names:
            profile = self._find(name, path)
            if profile in within:
                message = f"{path}: source.profiles: {name!r} includes itself."
                raise UsageError(message, "Remove it from that list.")
            if profile not in self._expanded:
                unexpanded = _read_source(profile)
                self._expanded[profile] = self.expand(unexpanded, profile, (*within, profile))
            merged = _merged(merged, self._expanded[profile])
        return _merged(merged, own)

    def _find(self, name: str, named_in: Path) -> Path:
        if re.fullmatch(r"[\w.+-]+", name):
            for folder in self._folders:
                path = folder / f"{name}.toml"
                if path.is_file():
                    return path
        known = {path.stem for folder in self._folders for path in folder.glob("*.toml")}
        message = f"{named_in}: source.profiles: there is no profile {name!r}."
        raise UsageError(message, suggestion(name, sorted(known)))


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


def _read_source(profile: Path) -> dict[str, Any]:
    """A profile's own `[source]`, with its keys checked."""
    data = read(profile)
    source = data.get("source")
    if "schema" not in data or not isinstance(source, dict):
        hint = "Give it `schema = 1` and a [source] table."
        raise UsageError(f"{profile} is not a profile.", hint)
    settings = {key: value for key, value in source.items() if key != "profiles"}
    check_keys(profile, data | {"source": settings}, _Profile)
    return source


def _merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key, and `inputs` by name and CPU. Any other value is replaced."""
    merged = dict(base)
    for key, value in top.items():
        below = base.get(key)
        if isinstance(below, dict) and isinstance(value, dict):
            merged[key] = _merged(below, value)
        elif key == "inputs" and isinstance(below, list) and isinstance(value, list):
            by_identity = {_input_identity(item): item for item in (*below, *value)}
            merged[key] = list(by_identity.values())
        else:
            merged[key] = value
    return merged


def _input_identity(item: object) -> str:
    """What tells one input from another. It is text, since unchecked values may not be hashable."""
    if isinstance(item, dict):
        return repr((item.get("name"), item.get("arch")))
    return repr(item)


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

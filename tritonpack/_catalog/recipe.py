"""Shared `[source]` sections: a recipe names profiles, and says only what is its own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from .._errors import UsageError
from .._schema import Schema
from .._text import suggestion
from .._triton.measurements import Measurements, Support, Upstream
from .._triton.nvidia.versions import Cuda
from .._triton.platform import LINUX, Platform
from .._triton.versions import Python, numbers, series
from .documents import check_keys, read
from .manifest import Origin, inside_tree

Arch = Literal["x86_64", "aarch64"]
DISTRIBUTION_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"
DistributionName = Annotated[str, Meta(pattern=DISTRIBUTION_NAME)]
_Version = Annotated[str, Meta(pattern=r"^\d+\.\d+(\.\d+)?((a|b|rc)\d+)?(\.post\d+)?(\+[a-z0-9.]+)?$")]
_VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]
_OneLine = Annotated[str, Meta(pattern=r"\A[^\n\r\x00]*\Z")]


class Pin(Schema, frozen=True):
    """A value that the source tree itself dictates, such as its LLVM revision.

    A commit may lack an `optional` one, and is then built without the inputs that name it.
    """

    value: str
    file: str
    pattern: str
    optional: bool = False

    def __post_init__(self) -> None:
        inside_tree(self.file, "file")
        try:
            groups = re.compile(self.pattern).groups
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        if groups != 1:
            raise ValueError("pattern needs exactly one group")


class Input(Origin, frozen=True, kw_only=True):
    """A prebuilt input, unpacked and mounted at /inputs/NAME."""

    name: Annotated[str, Meta(pattern=r"^[\w-]+$")]
    arch: Arch | None = None
    stage: dict[str, str] = {}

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
    """How to compile a core: a recipe's `[source]`, with its profiles filled in."""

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
            for python in self.pythons:
                Python.parse(python)
        except UsageError as error:
            raise ValueError(f"{error.message} {error.hint}") from None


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
            raise ValueError("give [[release]], [source] or both, so that there is a core to build from")
        self._check_cuda_lines()

    def _check_source(self, source: Source) -> None:
        if self.system != LINUX:
            raise ValueError("source: only a Triton for Linux can be compiled, since the containers are manylinux's")
        in_git = self.repository and (self.commit or self.tag)
        if not (in_git or source.archive or source.checkout):
            raise ValueError("source: needs repository with commit or tag, or source.archive, or source.checkout")

    def _check_cuda_lines(self) -> None:
        for line, support in self.cuda.items():
            for text in (line, support.header, support.libdevice):
                if text is not None and not re.fullmatch(r"\d+\.\d+", text):
                    raise ValueError(f'cuda."{line}": write CUDA lines like "11.8", not {text!r}')
        for line in self.upstream.assemblers.values():
            if not re.fullmatch(r"\d\d?\.\d\d?", line):
                raise ValueError('upstream.assemblers: write CUDA lines like "12.8"')

    def is_version(self, version: str) -> bool:
        """Whether a wheel of `version` is this very release, as against a sibling or a nightly."""
        return numbers(version) == numbers(self.version) and ".dev" not in version

    def measurements(self, platform: Platform) -> Measurements:
        """What was measured on a platform, or else on the main one, in the form a judge takes."""
        measured = Measured(self.upstream, self.cuda)
        if platform.arch == "aarch64" and self.aarch64 is not None:
            measured = self.aarch64
        lines = sorted((Cuda.parse(line), support) for line, support in measured.cuda.items())
        borrowed = bool(self.measured_as)
        name = self.name
        if measured.upstream.name and not borrowed:
            name = measured.upstream.name
        return Measurements(name, self.version, measured.upstream, dict(lines), borrowed)

    @property
    def torch_versions(self) -> list[str]:
        """The torch releases whose pin this very version meets."""
        return [torch for torch, specifier in self.torch.items() if self._meets(specifier)]

    def _meets(self, specifier: str) -> bool:
        if specifier.startswith("~=") and series(specifier[2:]) == series(self.version):
            return True
        return specifier.lstrip("=~") == self.version

    @property
    def working_lines(self) -> list[Cuda]:
        """The CUDA lines with which the proof passed for some GPU."""
        return sorted(Cuda.parse(line) for line, support in self.cuda.items() if support.gpus)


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
            merged = _laid_over(merged, self._expanded[profile])
        return _laid_over(merged, own)

    def _find(self, name: str, named_in: Path) -> Path:
        if re.fullmatch(r"[\w.+-]+", name):
            for folder in self._folders:
                path = folder / f"{name}.toml"
                if path.is_file():
                    return path
        known = {path.stem for folder in self._folders for path in folder.glob("*.toml")}
        message = f"{named_in}: source.profiles: there is no profile {name!r}."
        raise UsageError(message, suggestion(name, sorted(known)))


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


def _laid_over(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key, and `inputs` by name and CPU. Any other value is replaced."""
    merged = dict(base)
    for key, value in top.items():
        below = base.get(key)
        if isinstance(below, dict) and isinstance(value, dict):
            merged[key] = _laid_over(below, value)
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

"""The schema of a recipe."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from .._errors import UsageError
from .._schema import Schema
from .._triton.measurements import Measurements, Support, Upstream
from .._triton.platform import LINUX, Platform
from .._triton.versions import Cuda, Python, numbers, series
from .._wheels.tags import WheelTarget
from .manifest import Origin, inside_tree

Arch = Literal["x86_64", "aarch64"]
DISTRIBUTION_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"
DistributionName = Annotated[str, Meta(pattern=DISTRIBUTION_NAME)]
_Version = Annotated[str, Meta(pattern=r"^\d+\.\d+(\.\d+)?((a|b|rc)\d+)?(\.post\d+)?(\+[a-z0-9.]+)?$")]
_VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]
_OneLine = Annotated[str, Meta(pattern=r"\A[^\n\r\x00]*\Z")]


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

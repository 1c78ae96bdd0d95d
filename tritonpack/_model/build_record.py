"""What a wheel says of its own making. Assembly needs nothing else, which is what `rebuild` relies on."""

from typing import Annotated, Any, Literal

import msgspec

from .._errors import BadWheelError
from .._triton.features import FEATURES
from .._triton.measurements import Abilities
from .._triton.nvidia import launch_fallback
from .._triton.payload import PARTS, Part
from .._triton.platform import WINDOWS, Platform, gpu_names, parse_gpus
from .documents import dump_json
from .manifest import ToolchainFile
from .origin import Artifact, Sha256

BUILD_RECORD_FILE = "tritonpack.json"
SCHEMA: Literal[2] = 2
CoreKind = Literal["release", "source", "wheel"]
# `rebuild` passes these to a compiler from any wheel's record, so none may name a file.
_FLAG_PATTERN = r"^(-w|-[Og]\d|-fPIC|-fno-[a-z-]+|-D\w+(=\w+)?|-U\w+|--target=[\w.-]+)\Z"
CompilerFlag = Annotated[str, msgspec.Meta(pattern=_FLAG_PATTERN)]


class Compilation(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a core was compiled."""

    repository: str | None = None
    commit: str | None = None
    ref: str | None = None
    archive: Artifact | None = None
    modified: bool = False
    patches: tuple[Sha256, ...] = ()
    image: str
    inputs: tuple[Artifact, ...] = ()
    tools: dict[str, str]


class RecordedCore(msgspec.Struct, frozen=True, omit_defaults=True):
    """The wheel that the core came from. Only one compiled from source has a `compilation`, and so a commit."""

    origin: CoreKind
    artifact: Artifact
    compilation: Compilation | None = None


class Slim(msgspec.Struct, frozen=True, omit_defaults=True, tag="slim", tag_field="kind"):
    """The transform that drops debug information. Once it has run, it names the slim core and the tools used.

    Method 1 is kept for `rebuild`: it links each library to its debug information alone, and compresses harder.
    """

    sha256: Sha256 | None = None
    tools: str = ""
    method: Literal[1, 2] = 1

    def __str__(self) -> str:
        return "slim"


class Edit(msgspec.Struct, frozen=True, tag="edit", tag_field="kind"):
    """The transform that replaces text in one file of the package. Each old text must stand there exactly once."""

    name: str
    file: str
    replacements: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"{self.name} (an edit to {self.file})"


class Minimal(msgspec.Struct, frozen=True, tag="minimal", tag_field="kind"):
    """The transform that removes optional parts. `files`, and then `edits`, make using one say why it is absent.

    Paths start inside the package. A file that starts with `#!` is executable.
    """

    left_out: dict[str, tuple[str, ...]]
    files: dict[str, str] = {}
    edits: tuple[Edit, ...] = ()
    profiler_command: str | None = None

    def __str__(self) -> str:
        return "minimal" if self.files else f"without {', '.join(self.left_out)}"


class Standalone(msgspec.Struct, frozen=True, tag="standalone", tag_field="kind", kw_only=True):
    """The transform that adds `files`, compiles each of `modules` from its source, and makes Triton load them.

    `compiler` has a file for each CPU that it runs on. Once the transform has run, `built` has the modules' hashes.
    """

    python: str
    edit: Edit
    files: dict[str, str]
    modules: dict[str, str]
    compiler: tuple[Artifact, ...]
    flags: tuple[CompilerFlag, ...]
    built: dict[str, Sha256] = {}

    def __str__(self) -> str:
        return "standalone (C modules compiled ahead of time)"


class Rehash(msgspec.Struct, frozen=True, tag="rehash", tag_field="kind"):
    """The transform that gives files their true hashes, where a published core's RECORD has them wrong."""

    files: tuple[str, ...]

    def __str__(self) -> str:
        return f"RECORD corrected for {', '.join(self.files)}"


Transform = Slim | Edit | Minimal | Standalone | Rehash


def launch_fallback_edit(platform: Platform) -> Edit:
    """The edit that lets a launcher do without cuLaunchKernelEx."""
    return Edit(launch_fallback.NAME, launch_fallback.FILE, launch_fallback.replacements(platform.system == WINDOWS))


class Proven(msgspec.Struct, frozen=True):
    """What a proof saw of this core with this toolchain: the GPUs, and for each feature tried, those that have it.

    For a published core, that proof is the one that `measure` ran.
    """

    gpus: tuple[str, ...]
    features: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, seen: Abilities) -> "Proven":
        """The form that a record keeps."""
        features = {name: tuple(gpu_names(gpus)) for name, gpus in seen.features.items()}
        return cls(tuple(gpu_names(seen.gpus)), features)

    @property
    def seen(self) -> Abilities:
        """The form that judging takes."""
        known = [name for name in FEATURES if name in self.features]
        return Abilities(parse_gpus(self.gpus), {name: parse_gpus(self.features[name]) for name in known})


class BuildRecord(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Everything that went into a wheel. `transforms` changed the core, in order, before it got its toolchain.

    `contents` is the digest of the files that resulted, and `proven` holds only while they are the same.
    """

    schema: Literal[1, 2]
    builder: str
    name: str
    version: str
    build_number: int | None = None
    cuda: str
    license: str
    extra_requires: tuple[str, ...] = ()
    epoch: int
    core: RecordedCore
    transforms: tuple[Transform, ...] = ()
    toolchain: dict[Part, ToolchainFile]
    contents: Sha256 | None = None
    proven: Proven | None = None

    @property
    def left_out(self) -> list[str]:
        """The optional parts that were removed on purpose."""
        return [part for step in self.transforms if isinstance(step, Minimal) for part in step.left_out]

    @property
    def trimming(self) -> Literal["slim", "minimal"] | None:
        """The flag that made the wheel smaller, if one did."""
        if any(isinstance(step, Minimal) and step.files for step in self.transforms):
            return "minimal"
        return "slim" if any(isinstance(step, Slim) for step in self.transforms) else None

    @property
    def commit(self) -> str | None:
        """The commit that the core was compiled from, if tritonpack compiled it."""
        return self.core.compilation.commit if self.core.compilation else None


def parse_build_record(data: bytes) -> BuildRecord:
    """Read the record of any schema so far."""
    try:
        fields = msgspec.json.decode(data, type=dict[str, Any])
        if fields.get("schema") == 1 and isinstance(fields.get("slim"), dict):
            fields["transforms"] = [fields.pop("slim") | {"kind": "slim"}]
        record = msgspec.convert(fields, BuildRecord)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        reason = str(error)
    else:
        if len(record.toolchain) == len(PARTS):
            return record
        reason = "its toolchain is incomplete"
    raise BadWheelError(f"{BUILD_RECORD_FILE} cannot be read: {reason}", "If a newer tritonpack wrote it, upgrade.")


def dump_build_record(record: BuildRecord) -> bytes:
    """Write a record in its own schema, so that `rebuild` gives back the bytes that an earlier release wrote."""
    if record.schema > 1 or not record.transforms:
        return dump_json(record)
    fields = {}
    for name, value in msgspec.to_builtins(record, order="deterministic").items():
        if name == "transforms":  # Schema 1 knew one transform, and gave it a field of its own.
            fields["slim"] = {key: item for key, item in value[0].items() if key != "kind"}
        else:
            fields[name] = value
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"

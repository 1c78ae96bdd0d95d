"""The record inside a wheel of how it was made. `rebuild` assembles the wheel from this alone."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from .._errors import BadWheelError, UsageError
from .._triton.measurements import Abilities
from .._triton.nvidia import launch_fallback
from .._triton.payload import PARTS, OptionalPart, Part
from .._triton.platform import FEATURES, WINDOWS, Platform, gpu_names, parse_gpus
from .._triton.versions import Cuda
from .documents import dump_json, parse_versioned_json
from .manifest import Artifact, Sha256, ToolchainFile

BUILD_RECORD_FILE = "tritonpack.json"
SCHEMA: Literal[4] = 4
BaseKind = Literal["release", "source", "wheel"]
# `rebuild` passes these to a compiler from any wheel's record, so none may name a file.
_FLAG_PATTERN = r"^(-w|-[Og]\d|-fPIC|-fno-[a-z-]+|-D\w+(=\w+)?|-U\w+|--target=[\w.-]+)\Z"
CompilerFlag = Annotated[str, msgspec.Meta(pattern=_FLAG_PATTERN)]
_Version = Annotated[str, msgspec.Meta(pattern=r"^[0-9][0-9A-Za-z.+!_-]*\Z")]

_UPGRADE_HINT = "If a newer tritonpack wrote it, upgrade."
_FIRST_SCHEMA_WITH_PART_IDS = 3
# What earlier schemas store in place of each part's id. Released wheels hold these very words.
_OLD_PART_KEYS = {
    OptionalPart.PROFILER: "the profiler and CUPTI",
    OptionalPart.DISASSEMBLERS: "the disassemblers",
    OptionalPart.TEST_LIBRARIES: "test libraries",
    OptionalPart.AMD_CODE_GENERATOR: "AMD's code generator",
    OptionalPart.SECOND_COPY: "a second copy of ptxas",
}


class Compilation(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a base wheel was compiled."""

    repository: str | None = None
    commit: str | None = None
    ref: str | None = None
    archive: Artifact | None = None
    modified: bool = False
    patches: tuple[Sha256, ...] = ()
    image: str
    inputs: tuple[Artifact, ...] = ()
    tools: dict[str, str]


class RecordedBase(msgspec.Struct, frozen=True, omit_defaults=True):
    """The base wheel and its origin. Only one compiled from source has a `compilation`."""

    origin: BaseKind
    artifact: Artifact
    compilation: Compilation | None = None


class Slim(msgspec.Struct, frozen=True, omit_defaults=True, tag="slim", tag_field="kind"):
    """The transform that drops debug information.

    Once it has run, it names the slim base wheel and the tools used. Method 1 is kept for `rebuild`:
    it links each library to its debug information alone, and compresses harder.
    """

    sha256: Sha256 | None = None
    tools: str = ""
    method: Literal[1, 2] = 1

    def __str__(self) -> str:
        return "slim"


class Edit(msgspec.Struct, frozen=True, tag="edit", tag_field="kind"):
    """The transform that replaces text in one file, where each old text must occur exactly once."""

    name: str
    file: str
    replacements: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"{self.name} (an edit to {self.file})"


class Minimal(msgspec.Struct, frozen=True, tag="minimal", tag_field="kind"):
    """The transform that removes optional parts.

    It then writes `files` and applies `edits`, so that using a removed part says why it is absent.
    Paths start inside the package. A file that starts with `#!` is executable.
    """

    left_out: dict[OptionalPart, tuple[str, ...]]
    files: dict[str, str] = {}
    edits: tuple[Edit, ...] = ()
    profiler_command: str | None = None

    def __str__(self) -> str:
        if self.files:
            return "minimal"
        return f"without {', '.join(map(str, self.left_out))}"


class Standalone(msgspec.Struct, frozen=True, tag="standalone", tag_field="kind", kw_only=True):
    """The transform that compiles Triton's C modules ahead of time.

    It adds `files`, compiles each of `modules` from its source, and makes Triton load them with
    `edit`. `compiler` has a file for each CPU that it runs on. Once the transform has run,
    `built` has the modules' hashes.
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
    """The transform that corrects the hashes that a published base wheel's RECORD has wrong."""

    files: tuple[str, ...]

    def __str__(self) -> str:
        return f"RECORD corrected for {', '.join(self.files)}"


class Stamp(msgspec.Struct, frozen=True, tag="stamp", tag_field="kind"):
    """The transform that adds a file which names the toolchain, where Triton's own key covers it.

    torch.compile keys its cache by that key, which leaves out the ptxas that made the cubins in it.
    """

    file: str
    text: str

    def __str__(self) -> str:
        return f"toolchain stamp ({self.file})"


Transform = Slim | Edit | Minimal | Standalone | Rehash | Stamp


def toolchain_stamp(toolchain: Mapping[Part, ToolchainFile]) -> Stamp:
    """The stamp of a toolchain. Every release of Triton hashes the modules of `language`."""
    lines = ["# Triton hashes this file into its cache keys, so kernels of another toolchain are not reused."]
    lines += [f"# {part} sha256={toolchain[part].sha256}" for part in PARTS]
    return Stamp("language/_toolchain.py", "".join(f"{line}\n" for line in lines))


def launch_fallback_edit(platform: Platform) -> Edit:
    """The edit that lets a launcher do without cuLaunchKernelEx."""
    replacements = launch_fallback.replacements(windows=platform.system == WINDOWS)
    return Edit(launch_fallback.NAME, launch_fallback.FILE, replacements)


class Proven(msgspec.Struct, frozen=True):
    """What a proof saw of this base wheel with this toolchain.

    `gpus` are those that it passed for, and `features` gives the GPUs that have each one tried.
    For a published base wheel, that proof is the one that `measure` ran.
    """

    gpus: tuple[str, ...]
    features: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, abilities: Abilities) -> "Proven":
        """Put abilities in the form that a record keeps."""
        features = {name: tuple(gpu_names(gpus)) for name, gpus in abilities.features.items()}
        return cls(tuple(gpu_names(abilities.gpus)), features)

    @property
    def seen(self) -> Abilities:
        """The recorded abilities, less any feature that only a later release knows."""
        known = [name for name in FEATURES if name in self.features]
        features = {name: parse_gpus(self.features[name]) for name in known}
        return Abilities(parse_gpus(self.gpus), features)


class BuildRecord(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Everything that went into a wheel.

    `transforms` changed the base wheel, in order, before it got its toolchain. `contents` is the digest
    of the files that resulted, and `proven` holds only while they are the same.
    `core_version` is there if `--wheel-version` chose `version`, and says which Triton is inside.
    """

    schema: Literal[1, 2, 3, 4]
    builder: str
    name: str
    version: str
    core_version: _Version | None = None
    build_number: int | None = None
    cuda: str
    license: str
    extra_requires: tuple[str, ...] = ()
    epoch: int
    core: RecordedBase
    transforms: tuple[Transform, ...] = ()
    toolchain: dict[Part, ToolchainFile]
    contents: Sha256 | None = None
    proven: Proven | None = None

    @property
    def left_out(self) -> list[OptionalPart]:
        """The optional parts that were removed on purpose, in the order that reports list them."""
        parts: list[OptionalPart] = []
        for step in self.transforms:
            if isinstance(step, Minimal):
                parts += sorted(step.left_out, key=str)
        return parts

    @property
    def trimming(self) -> Literal["slim", "minimal"] | None:
        """The flag that made the wheel smaller, if one did."""
        if any(isinstance(step, Minimal) and step.files for step in self.transforms):
            return "minimal"
        if any(isinstance(step, Slim) for step in self.transforms):
            return "slim"
        return None

    @property
    def commit(self) -> str | None:
        """The commit that the base wheel was compiled from, if tritonpack compiled it."""
        if self.core.compilation is None:
            return None
        return self.core.compilation.commit

    @property
    def cuda_version(self) -> Cuda | None:
        """The wheel's CUDA version, or None if `cuda` is not one."""
        try:
            return Cuda.parse(self.cuda)
        except UsageError:
            return None

    def key_for(self, part: OptionalPart) -> str:
        """What this record's schema calls an optional part."""
        if self.schema < _FIRST_SCHEMA_WITH_PART_IDS:
            return _OLD_PART_KEYS.get(part, part.value)
        return part.value


def parse_build_record(data: bytes) -> BuildRecord:
    """Read the record of any schema so far."""
    record = parse_versioned_json(
        data,
        BuildRecord,
        name=BUILD_RECORD_FILE,
        newest_schema=SCHEMA,
        error=BadWheelError,
        hint=_UPGRADE_HINT,
        migrate=_from_schema_1,
    )
    if len(record.toolchain) != len(PARTS):
        raise BadWheelError(f"{BUILD_RECORD_FILE} cannot be read: its toolchain is incomplete", _UPGRADE_HINT)
    if record.schema < _FIRST_SCHEMA_WITH_PART_IDS:
        transforms = tuple(_with_part_ids(step) for step in record.transforms)
        return msgspec.structs.replace(record, transforms=transforms)
    return record


def _from_schema_1(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["schema"] == 1 and isinstance(fields.get("slim"), dict):
        fields["transforms"] = [fields.pop("slim") | {"kind": "slim"}]
    return fields


def _with_part_ids(step: Transform) -> Transform:
    """A transform from an old record, with each phrase replaced by the part that it stood for."""
    if not isinstance(step, Minimal):
        return step
    parts = {phrase: part for part, phrase in _OLD_PART_KEYS.items()}
    left_out = {parts.get(key, key): files for key, files in step.left_out.items()}
    return msgspec.structs.replace(step, left_out=left_out)


def dump_build_record(record: BuildRecord) -> bytes:
    """Write a record in its own schema, so that `rebuild` gives an earlier release's bytes."""
    if record.schema >= _FIRST_SCHEMA_WITH_PART_IDS or not record.transforms:
        return dump_json(record)
    fields = msgspec.to_builtins(record, order="deterministic")
    if record.schema == 1:
        fields = _in_schema_1(fields)
    else:
        for step in fields["transforms"]:
            if step["kind"] == "minimal":
                step["left_out"] = _with_old_keys(step["left_out"])
    # Not `dump_json`, which would sort the fields now that they are a dictionary's keys.
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"


def _with_old_keys(left_out: dict[OptionalPart, Any]) -> dict[str, Any]:
    """The parts as schema 2 wrote them: under their phrases, and sorted by those."""
    renamed = {_OLD_PART_KEYS.get(part, part): files for part, files in left_out.items()}
    return dict(sorted(renamed.items()))


def _in_schema_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Schema 1 knew one transform, and gave it a field of its own in the same position."""
    old_fields = {}
    for name, value in fields.items():
        if name == "transforms":
            old_fields["slim"] = {key: item for key, item in value[0].items() if key != "kind"}
        else:
            old_fields[name] = value
    return old_fields

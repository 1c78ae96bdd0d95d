"""What a source build needs from outside the tree, and whether it is all locked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._errors import UsageError
from .._text import listing
from .._triton.nvidia.versions import Cuda
from .._triton.payload import PARTS, Part
from .._triton.platform import Platform
from .._triton.versions import Python
from .._wheels.tags import ANY_PLATFORM, WheelTarget
from .catalog import Catalog, CatalogEntry
from .manifest import ToolchainFile
from .origin import Artifact
from .pinned import line_files
from .recipe import Input, Source

# The first setuptools whose package_data understands `**`. Older ones drop NVIDIA's files in silence.
RECURSIVE_GLOBS = Version("62.3")


def source_of(entry: CatalogEntry) -> Source:
    """A recipe's source section, which it must have."""
    if entry.recipe.source is None:
        raise UsageError(
            f"The recipe of {entry.title} has no source section.",
            f"Use --from release, or add [source] to {entry.path}.",
        )
    return entry.recipe.source


def requirements(entry: CatalogEntry) -> dict[str, Requirement]:
    """The build requirements, keyed as written."""
    parsed = {}
    for text in source_of(entry).requires:
        try:
            parsed[text] = Requirement(text)
        except InvalidRequirement:
            message = f"{entry.path}: source.requires: {text!r} is not a requirement."
            raise UsageError(message, 'Write it like "ninja==1.13.0".') from None
    by_name = {str(canonicalize_name(requirement.name)): requirement for requirement in parsed.values()}
    for name in ("setuptools", "wheel"):
        if name not in by_name:
            raise UsageError(
                f"{entry.path}: source.requires does not pin {name}, so the image's own would be used.",
                f'Add "{name}==VERSION".',
            )
    if not _rules_out_old_setuptools(by_name["setuptools"]):
        raise UsageError(
            f"{entry.path}: source.requires: {by_name['setuptools']} allows a setuptools below {RECURSIVE_GLOBS}, "
            "which leaves `**` patterns out of the wheel without a word.",
            f'Pin a version from {RECURSIVE_GLOBS} on, or write "setuptools>={RECURSIVE_GLOBS}".',
        )
    return parsed


def _rules_out_old_setuptools(requirement: Requirement) -> bool:
    floors = (s.version.removesuffix(".*") for s in requirement.specifier if s.operator in ("==", ">=", ">", "~="))
    return requirement.marker is None and any(Version(floor) >= RECURSIVE_GLOBS for floor in floors)


def recipe_pins(source: Source) -> dict[str, str]:
    """The values that hold at the recipe's own commit."""
    return {name: pin.value for name, pin in source.pins.items()}


def inputs(source: Source, pins: Mapping[str, str], arch: str | None = None) -> list[Input]:
    """The prebuilt inputs for one CPU, or all, with `{pin}` filled in."""
    resolved, absent = [], [f"{{{name}}}" for name in source.pins if name not in pins]
    for item in source.inputs:
        if (arch is None or item.arch in (None, arch)) and not any(name in (item.url or "") for name in absent):
            url = item.url
            for name, value in pins.items():
                url = url and url.replace(f"{{{name}}}", value)
            resolved.append(msgspec.structs.replace(item, url=url))
    return resolved


def locked(entry: CatalogEntry, keys: Sequence[str], override: str = "") -> list[tuple[Artifact, ...]]:
    """The pinned files of each input, all of which must be locked. `override` goes into the hint."""
    if unlocked := [key for key in keys if key not in entry.manifest.inputs]:
        command = f"tritonpack lock {entry.selector} --source {override}".strip()
        raise UsageError(
            f"{entry.title} has inputs that are not locked: {listing(unlocked)}.",
            f"Run `{command}` on a machine that can reach them.",
        )
    return [entry.manifest.inputs[key] for key in keys]


def suitable(files: Sequence[Artifact], python: Python, platform: Platform) -> Artifact | None:
    """Of a locked input's files, the one for this build."""
    for file in files:
        target = WheelTarget.of(file.filename)
        fits = target.platform in (ANY_PLATFORM, platform) and (target.python is None or target.serves(python))
        if fits or not file.filename.endswith(".whl"):
            return file
    return None


@dataclass(frozen=True)
class SourcePlan:
    """Everything but the source and the image that goes into one core. No CUDA line of a wheel does."""

    entry: CatalogEntry
    python: Python
    platform: Platform
    requirements: Sequence[Artifact]
    inputs: Sequence[tuple[Input, Artifact]]
    toolchain: Mapping[Part, ToolchainFile]
    toolchain_folder: Path

    @property
    def source(self) -> Source:
        """The recipe's source section."""
        return source_of(self.entry)

    @property
    def downloads(self) -> list[tuple[Artifact, Path]]:
        """Every file to fetch, with the folder against which a local path is resolved."""
        own = [*self.requirements, *(artifact for _, artifact in self.inputs)]
        nvidia = dict.fromkeys(self.toolchain[part].archive for part in PARTS)
        return [(a, self.entry.path.parent) for a in own] + [(a, self.toolchain_folder) for a in nvidia]

    @property
    def settings(self) -> object:
        """What shapes the core besides the files."""
        source = self.source
        layout = (self.entry.recipe.layout, source.subfolder, source.cuda_folder, source.assemblers)
        return (
            self.python.tag,
            self.platform.arch,
            layout,
            source.edits,
            source.env,
            [(i.name, i.stage) for i, _ in self.inputs],
        )


def plan_source(
    catalog: Catalog,
    entry: CatalogEntry,
    python: Python,
    platform: Platform,
    pins: Mapping[str, str],
    override: str = "",
) -> SourcePlan:
    """Choose the locked files for one compile.

    `override` is the flag that chose another source, for the hint if its inputs are not locked.
    """
    source = source_of(entry)
    wanted, texts = inputs(source, pins, platform.arch), list(requirements(entry))
    keys = [*texts, *(item.key for item in wanted)]
    files = []
    for key, choices in zip(keys, locked(entry, keys, override), strict=True):
        if (file := suitable(choices, python, platform)) is None:
            raise UsageError(
                f"{key} has no file for Python {python} on {platform.arch}.", f"Pin another in {entry.path}."
            )
        files.append(file)
    cuda = Cuda.parse(source.cuda)
    prebuilt = list(zip(wanted, files[len(texts) :], strict=True))
    toolchain = line_files(catalog, cuda, platform)
    return SourcePlan(entry, python, platform, files[: len(texts)], prebuilt, toolchain, catalog.line_folder(cuda))

"""What a source build needs from outside the tree, and whether it is all locked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._errors import UsageError
from .._text import listing
from .._triton.payload import PARTS, Part
from .._triton.platform import Platform
from .._triton.versions import Cuda, Python
from .._wheels.tags import ANY_PLATFORM, WheelTarget
from .catalog import Catalog, CatalogEntry
from .manifest import Artifact, ToolchainFile
from .pinned import base_target, cuda_files
from .recipe import Input, Source

# The first setuptools whose package_data understands `**`. Older ones silently drop NVIDIA's files.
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
    _check_packaging_tools(entry, parsed.values())
    return parsed


def _check_packaging_tools(entry: CatalogEntry, requires: Iterable[Requirement]) -> None:
    """Refuse a recipe that leaves setuptools or wheel to chance."""
    by_name = {str(canonicalize_name(requirement.name)): requirement for requirement in requires}
    for name in ("setuptools", "wheel"):
        if name not in by_name:
            raise UsageError(
                f"{entry.path}: source.requires does not pin {name}, so the image's own would be used.",
                f'Add "{name}==VERSION".',
            )
    setuptools = by_name["setuptools"]
    if not _rules_out_old_setuptools(setuptools):
        raise UsageError(
            f"{entry.path}: source.requires: {setuptools} allows a setuptools below "
            f"{RECURSIVE_GLOBS}, which leaves `**` patterns out of the wheel without a word.",
            f'Pin a version from {RECURSIVE_GLOBS} on, or write "setuptools>={RECURSIVE_GLOBS}".',
        )


def _rules_out_old_setuptools(requirement: Requirement) -> bool:
    if requirement.marker is not None:
        return False
    for clause in requirement.specifier:
        is_floor = clause.operator in ("==", ">=", ">", "~=")
        if is_floor and Version(clause.version.removesuffix(".*")) >= RECURSIVE_GLOBS:
            return True
    return False


def recipe_pins(source: Source) -> dict[str, str]:
    """The values that hold at the recipe's own commit."""
    return {name: pin.value for name, pin in source.pins.items()}


def inputs(source: Source, pins: Mapping[str, str], arch: str | None = None) -> list[Input]:
    """The prebuilt inputs for one CPU, or all, with `{pin}` filled in.

    An input whose URL names a pin that this commit lacks is left out.
    """
    absent_pins = [name for name in source.pins if name not in pins]
    resolved = []
    for item in source.inputs:
        if arch is not None and item.arch not in (None, arch):
            continue
        if item.url is None:
            resolved.append(item)
        elif not any(placeholder(name) in item.url for name in absent_pins):
            resolved.append(msgspec.structs.replace(item, url=_filled_in(item.url, pins)))
    return resolved


def placeholder(pin_name: str) -> str:
    """A pin as an input's URL names it."""
    return "{" + pin_name + "}"


def _filled_in(url: str, pins: Mapping[str, str]) -> str:
    for name, value in pins.items():
        url = url.replace(placeholder(name), value)
    return url


def locked(entry: CatalogEntry, keys: Sequence[str], override: str = "") -> list[tuple[Artifact, ...]]:
    """The pinned files of each input, all of which must be locked. `override` is for the hint."""
    unlocked = [key for key in keys if key not in entry.manifest.inputs]
    if unlocked:
        raise UsageError(
            f"{entry.title} has inputs that are not locked: {listing(unlocked)}.",
            f"Run `{_lock_command(entry, override)}` on a machine that can reach them.",
        )
    return [entry.manifest.inputs[key] for key in keys]


def _lock_command(entry: CatalogEntry, override: str) -> str:
    return f"tritonpack lock {entry.selector} --source {override}".strip()


def suitable(files: Sequence[Artifact], python: Python, platform: Platform) -> Artifact | None:
    """Of a locked input's files, the one for this build."""
    for file in files:
        if not file.filename.endswith(".whl"):
            return file
        target = WheelTarget.of(file.filename)
        suits_python = target.python is None or target.supports(python)
        if suits_python and target.platform in (ANY_PLATFORM, platform):
            return file
    return None


class PrebuiltInput(NamedTuple):
    """One of a recipe's `source.inputs`, and the file that is pinned for it."""

    item: Input
    archive: Artifact


@dataclass(frozen=True)
class SourcePlan:
    """Everything that goes into one base wheel, apart from the source and the image.

    `python` runs the compile, and is the oldest that a `stable_abi` wheel supports.
    `toolchain` is of the recipe's `source.cuda`, whatever CUDA version the wheel will get.
    """

    entry: CatalogEntry
    python: Python
    stable_abi: bool
    platform: Platform
    requirements: Sequence[Artifact]
    inputs: Sequence[PrebuiltInput]
    toolchain: Mapping[Part, ToolchainFile]
    toolchain_folder: Path
    lock_command: str

    @property
    def source(self) -> Source:
        """The recipe's source section."""
        return source_of(self.entry)

    @property
    def downloads(self) -> list[tuple[Artifact, Path]]:
        """Every file to fetch, with the folder against which a local path is resolved."""
        recipe_folder = self.entry.path.parent
        downloads = [(wheel, recipe_folder) for wheel in self.requirements]
        downloads += [(prebuilt.archive, recipe_folder) for prebuilt in self.inputs]
        nvidia_archives = []
        for part in PARTS:
            archive = self.toolchain[part].archive
            if archive not in nvidia_archives:
                nvidia_archives.append(archive)
        return downloads + [(archive, self.toolchain_folder) for archive in nvidia_archives]

    @property
    def settings(self) -> object:
        """What shapes the base wheel besides the files. It is part of the base wheel's key in the cache."""
        source = self.source
        layout = (self.entry.recipe.layout, source.subfolder, source.cuda_folder, source.assemblers)
        staging = [(prebuilt.item.name, prebuilt.item.stage) for prebuilt in self.inputs]
        return (self.python.tag, self.stable_abi, self.platform.arch, layout, source.edits, source.env, staging)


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
    target = base_target(entry, "source", python, platform)
    assert target is not None and target.python is not None  # The wheel's plan has refused any other.
    python = target.python
    items = inputs(source, pins, platform.arch)
    requirement_keys = list(requirements(entry))
    keys = requirement_keys + [item.key for item in items]

    files = {}
    for key, choices in zip(keys, locked(entry, keys, override), strict=True):
        file = suitable(choices, python, platform)
        if file is None:
            message = f"{key} has no file for Python {python} on {platform.arch}."
            raise UsageError(message, f"Pin another in {entry.path}.")
        files[key] = file

    cuda = Cuda.parse(source.cuda)
    return SourcePlan(
        entry=entry,
        python=python,
        stable_abi=target.stable_abi,
        platform=platform,
        requirements=[files[key] for key in requirement_keys],
        inputs=[PrebuiltInput(item, files[item.key]) for item in items],
        toolchain=cuda_files(catalog, cuda, platform),
        toolchain_folder=catalog.cuda_toml_folder(cuda),
        lock_command=_lock_command(entry, override),
    )

"""Choosing a new wheel's transforms, and writing its build record."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from .._catalog.build_record import (
    SCHEMA,
    BuildRecord,
    Proven,
    RecordedBase,
    Rehash,
    Slim,
    Transform,
    launch_fallback_edit,
    toolchain_stamp,
)
from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.pinned import published_wheels
from .._errors import UsageError
from .._triton.compatibility import Triton
from .._triton.platform import Vendor
from .._triton.versions import numbers, without_cuda_label
from .._version import __version__
from .._wheels.base_wheel import BaseWheel
from .assemble.metadata import labelled_version, own_labels
from .options import BuildOptions
from .plan.earlier_wheels import hidden_version
from .plan.wheel_plan import WheelPlan
from .transforms.minimal import already_minimal, lacking_amd, plan_minimal
from .transforms.standalone import plan_standalone


class ReadyBase(NamedTuple):
    """A base wheel on disk, and what the wheel's record will say of it.

    `version_suffix` marks a nightly, or carries the label of a recipe such as `2.0.0+c8bfe3f548`.
    """

    recorded: RecordedBase
    path: Path
    version_suffix: str = ""


def choose_transforms(
    plan: WheelPlan,
    base: BaseWheel,
    sha256: str,
    options: BuildOptions,
    catalog: Catalog,
) -> list[Transform]:
    """The transforms to apply, in order, to the base wheel whose file has this hash."""
    transforms: list[Transform] = []
    if options.strips:
        transforms.append(Slim(method=2))
    # Only for the very file that the manifest pins. In another, a wrong hash may mean a change.
    if plan.entry.recipe.misrecorded and _is_pinned(plan.entry, sha256):
        transforms.append(Rehash(plan.entry.recipe.misrecorded))

    if minimal := already_minimal(base):
        transforms.append(minimal)
    elif options.minimal:
        transforms.append(plan_minimal(base))
    if plan.base_kind == "source":
        lacking = lacking_amd(base)
        if lacking is not None:
            transforms.append(lacking)

    version = hidden_version(base) or base.version
    compatibility = catalog.compatibility(Triton(base.name, version, base.target.platform, base.code.needs))
    if not options.no_launch_fallback and compatibility.gets_launch_fallback(plan.target.cuda):
        transforms.append(launch_fallback_edit(base.target.platform))
    if options.standalone and not base.code.prebuilt_modules:
        transforms.append(plan_standalone(base, plan.target.python, catalog.c_compiler))
    return [*transforms, toolchain_stamp(plan.toolchain)]


def make_record(
    plan: WheelPlan,
    ready: ReadyBase,
    base: BaseWheel,
    transforms: tuple[Transform, ...],
    options: BuildOptions,
    epoch: int,
) -> BuildRecord:
    """The record of a wheel, given its `base` as the `transforms` have left it."""
    recipe = plan.entry.recipe
    if plan.base_kind == "release":
        _require_base_matches(plan.entry, base)
    own_name = base.name if plan.base_kind == "wheel" else recipe.name
    version = _version_of(base, ready.version_suffix)
    base_version = hidden_version(base)
    if options.wheel_version is not None:
        base_version = base_version or without_cuda_label(version)
        version = options.wheel_version
    elif options.labelled:
        version = labelled_version(version, plan.target.cuda)
    toolchain = {}
    for part, file in plan.toolchain.items():
        toolchain[part] = msgspec.structs.replace(file, archive=file.archive.publishable())
    return BuildRecord(
        schema=SCHEMA,
        builder=f"tritonpack {__version__}",
        name=options.name or own_name,
        version=version,
        core_version=base_version,
        build_number=options.build_number,
        cuda=str(plan.target.cuda),
        license=recipe.license,
        extra_requires=recipe.extra_requires,
        epoch=epoch,
        core=ready.recorded,
        transforms=transforms,
        proven=_proven_by_measurement(plan, base),
        toolchain=toolchain,
    )


def drops_label(version: str, original: str) -> bool:
    """Whether a version lacks part of the original's local label. A CUDA label does not count."""
    return not _comparable_labels(original) <= _comparable_labels(version)


def version_notes(version: str, recipe_version: str, base_version: str) -> list[str]:
    """A note for each label that the wheel's version drops, and one if it has other numbers."""
    notes = []
    if drops_label(version, base_version):
        notes.append(_dropped(version, f"the base wheel's {base_version}"))
    if recipe_version != base_version and drops_label(version, recipe_version):
        notes.append(_dropped(version, f"the recipe's {recipe_version}"))
    if numbers(version) != numbers(base_version):
        notes.append(f"Its version is {version}, but its code, and `triton.__version__`, are those of {base_version}.")
    return notes


def _comparable_labels(version: str) -> set[str]:
    # A version's normal form has no zeros in front of a label that is all digits.
    return {label.lstrip("0") for label in own_labels(version)}


def _dropped(version: str, original: str) -> str:
    return f"Its version, {version}, drops the label of {original}. To keep that, put it in --wheel-version."


def _is_pinned(entry: CatalogEntry, sha256: str) -> bool:
    return any(wheel.sha256 == sha256 for wheel in published_wheels(entry))


def _require_base_matches(entry: CatalogEntry, base: BaseWheel) -> None:
    """Raise unless a published wheel has the version and the layout that its recipe says."""
    recipe = entry.recipe
    layout = base.layout.usual_root
    if numbers(base.version) != numbers(recipe.version) or layout != recipe.layout:
        raise UsageError(
            f"{entry.path} says {recipe.version} with {recipe.layout}, but its wheel is {base.version} with {layout}.",
            "Correct the recipe's version or layout.",
        )


def _version_of(base: BaseWheel, suffix: str) -> str:
    """The base wheel's version. A suffix takes the place of whatever follows its numbers."""
    if not suffix:
        return base.version
    return ".".join(str(number) for number in numbers(base.version)) + suffix


def _proven_by_measurement(plan: WheelPlan, base: BaseWheel) -> Proven | None:
    """The GPUs and features that `measure` has already proven, if it was run on exactly this Triton."""
    # A compiled base wheel is not the one that was measured, however alike their versions.
    if not plan.verdict.measured or plan.base_kind == "source":
        return None
    abilities = plan.verdict.abilities
    if not base.code.needs.amd:
        abilities = abilities.only(plan.verdict.supported_of(Vendor.NVIDIA))
    return Proven.of(abilities)

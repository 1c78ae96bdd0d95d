"""What the manifests pin: a recipe's published wheels, and a CUDA version's files."""

from .._errors import UsageError
from .._text import listing
from .._triton.compatibility import Verdict
from .._triton.payload import Part
from .._triton.platform import LINUX, Platform
from .._triton.versions import Cuda, Python, numbers
from .._wheels.tags import WheelTarget
from .build_record import BaseKind
from .catalog import Catalog, CatalogEntry
from .manifest import Artifact, ToolchainFile


def default_base_kind(entry: CatalogEntry) -> BaseKind:
    """The published wheel if the recipe has one, else a compile."""
    if entry.recipe.release:
        return "release"
    return "source"


def published_wheels(entry: CatalogEntry) -> list[Artifact]:
    """Every published wheel that the recipe's manifest pins."""
    keys = [origin.key for origin in entry.recipe.release]
    unlocked = [key for key in keys if key not in entry.manifest.inputs]
    if unlocked:
        raise UsageError(
            f"{listing(unlocked)} of {entry.path} is not locked.",
            f"Run `tritonpack lock {entry.selector}`.",
        )
    return [wheel for key in keys for wheel in entry.manifest.inputs[key]]


def _base_targets(entry: CatalogEntry, kind: BaseKind) -> list[WheelTarget]:
    if kind != "source":
        return [WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)]
    if entry.recipe.source is None:
        return []
    return entry.recipe.source.targets


def available_base_wheels(entry: CatalogEntry, kind: BaseKind) -> list[tuple[Python, Platform]]:
    """The Pythons and platforms that have a base wheel.

    A stable-ABI wheel counts once, for its oldest Python.
    """
    return sorted({(target.python, target.platform) for target in _base_targets(entry, kind) if target.python})


def python_choices(entry: CatalogEntry, kind: BaseKind) -> list[str]:
    """The Pythons that have a base wheel, for people: `3.12+` is a stable-ABI wheel."""
    stable_abi = {target.python for target in _base_targets(entry, kind) if target.stable_abi}
    choices = []
    for python, _ in available_base_wheels(entry, kind):
        text = str(python)
        if python in stable_abi:
            text += "+"
        if text not in choices:
            choices.append(text)
    return choices


def base_target(entry: CatalogEntry, kind: BaseKind, python: Python, platform: Platform) -> WheelTarget | None:
    """The tags of the base wheel for this Python and platform, preferring its own ABI to the stable."""
    targets = [target for target in _base_targets(entry, kind) if target.platform == platform]
    suitable = [target for target in targets if target.supports(python)]
    return min(suitable, key=lambda target: target.stable_abi, default=None)


def has_base_wheel(entry: CatalogEntry, kind: BaseKind, python: Python, platform: Platform) -> bool:
    """Whether the recipe can give a base wheel for this Python and platform."""
    return kind == "wheel" or base_target(entry, kind, python, platform) is not None


def published_for(entry: CatalogEntry, python: Python, platform: Platform) -> Artifact | None:
    """The published wheel for this Python and platform."""
    target = base_target(entry, "release", python, platform)
    return next((wheel for wheel in published_wheels(entry) if WheelTarget.of(wheel.filename) == target), None)


def toolchain_for(catalog: Catalog, cuda: Cuda, platform: Platform, verdict: Verdict) -> dict[Part, ToolchainFile]:
    """A CUDA version's files, with those that the verdict wants from another CUDA version substituted."""
    toolchain = dict(cuda_files(catalog, cuda, platform))
    for part, cuda_version in verdict.substitutes.items():
        manifest = catalog.cuda_manifest(cuda_version)
        files = manifest.toolchain(platform)
        if not files:
            # Neither libdevice nor cuda.h is machine code, so another CPU's copy will do.
            files = manifest.arches[min(manifest.arches)]
        toolchain[part] = files[part]
    return toolchain


def cuda_files(catalog: Catalog, cuda: Cuda, platform: Platform) -> dict[Part, ToolchainFile]:
    """A CUDA version's own three files for a platform."""
    files = catalog.cuda_manifest(cuda).toolchain(platform)
    if not files:
        raise _no_tools_error(catalog, cuda, platform)
    return files


def _no_tools_error(catalog: Catalog, cuda: Cuda, platform: Platform) -> UsageError:
    all_versions = catalog.toolkit.cuda_versions
    cuda_versions = [
        cuda_version for cuda_version in all_versions if catalog.cuda_manifest(cuda_version).toolchain(platform)
    ]
    if not cuda_versions:
        return UsageError(
            f"tritonpack pins no CUDA tools for {platform}.",
            "It pins those for Linux, and for Windows on x86_64.",
        )
    where = str(platform)
    if platform.system == LINUX:
        where = platform.arch
    return UsageError(
        f"NVIDIA publishes no CUDA {cuda} tools for {where}.",
        f"CUDA versions for {where}: {listing(cuda_versions, 20)}.",
    )


def entry_for_torch(catalog: Catalog, torch: str) -> CatalogEntry:
    """The recipe of the very Triton that a torch pins."""
    entry, specifier = catalog.torch_pin(torch)
    pinned = numbers(specifier.lstrip("=~"))
    if not specifier.startswith("==") or pinned == numbers(entry.recipe.version):
        return entry

    version = ".".join(map(str, pinned))
    message = f"torch {torch} pins Triton {version}, which has no recipe of its own."
    hint = f"Give `build` that wheel, as --from triton=={version}"
    if entry.recipe.torch_versions:
        hint += f", or move to torch {entry.recipe.torch_versions[-1]}"
    raise UsageError(message, f"{hint}.")

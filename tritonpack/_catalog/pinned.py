"""What the manifests pin: a recipe's published wheels, and a CUDA version's files."""

import itertools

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


def _published_targets(entry: CatalogEntry) -> list[WheelTarget]:
    return [WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)]


def available_base_wheels(entry: CatalogEntry, kind: BaseKind) -> list[tuple[Python, Platform]]:
    """The Pythons and platforms that have a base wheel.

    A stable-ABI wheel counts once, for its oldest Python.
    """
    if kind != "source":
        targets = _published_targets(entry)
        return sorted({(target.python, target.platform) for target in targets if target.python})
    source = entry.recipe.source
    if source is None:
        return []
    pythons = [Python.parse(python) for python in source.pythons]
    platforms = [Platform.linux(arch) for arch in source.arches]
    return list(itertools.product(pythons, platforms))


def python_choices(entry: CatalogEntry, kind: BaseKind) -> list[str]:
    """The Pythons that have a base wheel, for people: `3.12+` is a stable-ABI wheel."""
    stable_abi = set()
    if kind == "release":
        stable_abi = {target.python for target in _published_targets(entry) if target.stable_abi}
    choices = []
    for python, _ in available_base_wheels(entry, kind):
        text = str(python)
        if python in stable_abi:
            text += "+"
        if text not in choices:
            choices.append(text)
    return choices


def has_base_wheel(entry: CatalogEntry, kind: BaseKind, python: Python, platform: Platform) -> bool:
    """Whether the recipe can give a base wheel for this Python and platform."""
    if kind == "release":
        return published_for(entry, python, platform) is not None
    return kind == "wheel" or (python, platform) in available_base_wheels(entry, kind)


def published_for(entry: CatalogEntry, python: Python, platform: Platform) -> Artifact | None:
    """The published wheel for this Python and platform, preferring its own ABI to the stable."""
    for_stable_abi = None
    for wheel in published_wheels(entry):
        target = WheelTarget.of(wheel.filename)
        if target.platform != platform or not target.supports(python):
            continue
        if not target.stable_abi:
            return wheel
        if for_stable_abi is None:
            for_stable_abi = wheel
    return for_stable_abi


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

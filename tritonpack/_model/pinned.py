"""What the manifests pin: a recipe's published wheels, and a CUDA line's files."""

from .._errors import UsageError
from .._text import listing
from .._triton.nvidia.versions import Cuda
from .._triton.payload import Part
from .._triton.platform import LINUX, Platform
from .._triton.verdict import Verdict
from .._triton.versions import Python, numbers
from .._wheels.tags import WheelTarget
from .build_record import CoreKind
from .catalog import Catalog, CatalogEntry
from .manifest import ToolchainFile
from .origin import Artifact


def default_core_kind(entry: CatalogEntry) -> CoreKind:
    """The published wheel if the recipe has one, else a compile."""
    return "release" if entry.recipe.release else "source"


def published_wheels(entry: CatalogEntry) -> list[Artifact]:
    """Every published wheel that the recipe's manifest pins."""
    unlocked = [origin.key for origin in entry.recipe.release if origin.key not in entry.manifest.inputs]
    if unlocked:
        raise UsageError(
            f"{listing(unlocked)} of {entry.path} is not locked.", f"Run `tritonpack lock {entry.selector}`."
        )
    return [wheel for origin in entry.recipe.release for wheel in entry.manifest.inputs[origin.key]]


def available_cores(entry: CatalogEntry, kind: CoreKind) -> list[tuple[Python, Platform]]:
    """The Pythons and platforms that have a core. A stable-ABI wheel counts once, for its oldest Python."""
    if kind == "source":
        source = entry.recipe.source
        return [(Python.parse(p), Platform.linux(a)) for p in source.pythons for a in source.arches] if source else []
    targets = (WheelTarget.of(wheel.filename) for wheel in published_wheels(entry))
    return sorted({(target.python, target.platform) for target in targets if target.python})


def python_choices(entry: CatalogEntry, kind: CoreKind) -> list[str]:
    """The Pythons that have a core, for people: `3.12+` is a stable-ABI wheel."""
    targets = [WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)] if kind == "release" else []
    stable = {target.python for target in targets if target.stable_abi}
    pythons = dict.fromkeys(python for python, _ in available_cores(entry, kind))
    return [f"{python}+" if python in stable else str(python) for python in pythons]


def has_core(entry: CatalogEntry, kind: CoreKind, python: Python, platform: Platform) -> bool:
    """Whether the recipe can give a core for this Python and platform."""
    if kind == "release":
        return published_for(entry, python, platform) is not None
    return kind == "wheel" or (python, platform) in available_cores(entry, kind)


def published_for(entry: CatalogEntry, python: Python, platform: Platform) -> Artifact | None:
    """The published wheel for this Python and platform, preferring its own ABI to the stable one."""
    wheels = [(WheelTarget.of(wheel.filename), wheel) for wheel in published_wheels(entry)]
    matches = [(to.stable_abi, wheel) for to, wheel in wheels if to.platform == platform and to.serves(python)]
    return min(matches, key=lambda match: match[0])[1] if matches else None


def toolchain_for(catalog: Catalog, cuda: Cuda, platform: Platform, verdict: Verdict) -> dict[Part, ToolchainFile]:
    """A line's files, with those that the verdict wants from another line put in their place."""
    toolchain = dict(line_files(catalog, cuda, platform))
    for part, line in verdict.substitutes.items():
        # Neither libdevice nor cuda.h is machine code, so another CPU's copy will do.
        manifest = catalog.cuda_manifest(line)
        toolchain[part] = (manifest.toolchain(platform) or manifest.arches[min(manifest.arches)])[part]
    return toolchain


def line_files(catalog: Catalog, cuda: Cuda, platform: Platform) -> dict[Part, ToolchainFile]:
    """A line's own three files for a platform."""
    if files := catalog.cuda_manifest(cuda).toolchain(platform):
        return files
    lines = [line for line in catalog.toolkit.cuda_lines if catalog.cuda_manifest(line).toolchain(platform)]
    if not lines:
        raise UsageError(
            f"tritonpack pins no CUDA tools for {platform}.", "It pins those for Linux, and for Windows on x86_64."
        )
    where = platform.arch if platform.system == LINUX else platform
    raise UsageError(
        f"NVIDIA publishes no CUDA {cuda} tools for {where}.",
        f"Lines for {where}: {listing(lines, 20)}.",
    )


def entry_for_torch(catalog: Catalog, torch: str) -> CatalogEntry:
    """The recipe of the very Triton that a torch pins."""
    entry, pin = catalog.torch_pin(torch)
    pinned = numbers(pin.lstrip("=~"))
    if pin.startswith("==") and pinned != numbers(entry.recipe.version):
        exact = ".".join(map(str, pinned))
        matching = entry.recipe.torch_versions
        raise UsageError(
            f"torch {torch} pins Triton {exact}, which has no recipe of its own.",
            f"Run `pip download --no-deps triton=={exact}` and pass that wheel to --from"
            + (f", or move to torch {matching[-1]}." if matching else "."),
        )
    return entry

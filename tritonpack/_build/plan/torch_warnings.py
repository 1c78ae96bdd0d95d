"""Warnings for a wheel that will work where no torch that goes with it does."""

from collections.abc import Iterator, Sequence

from ..._catalog.catalog import Catalog
from ..._catalog.torch import torches_pinning
from ..._options.targets import BuildTarget
from ..._triton.platform import Machine, Platform
from ..._triton.versions import numbers


def driver_warning(catalog: Catalog, triton: str, target: BuildTarget) -> str | None:
    """Say so if every torch that pins a Triton needs a newer driver than its wheel is made for."""
    major = target.cuda.major
    pinning = torches_pinning(catalog, triton)
    oldest_majors = [_oldest_cuda_major(catalog, torch, target.platform) for torch in pinning]
    if not pinning or any(oldest is None or oldest <= major for oldest in oldest_majors):
        return None
    warning = (
        f"No torch that pins Triton {triton} has a CUDA {major} build, "
        "so torch will not run on the oldest drivers that this wheel serves."
    )
    suitable = []
    for torch, (entry, _) in catalog.torch_pins.items():
        has_build = _oldest_cuda_major(catalog, torch, target.platform) == major
        if has_build and target.cuda in entry.recipe.working_lines:
            suitable.append(torch)
    if suitable:
        newest = max(suitable, key=numbers)
        warning += f" For torch.compile on an old driver, build with --torch {newest}."
    return warning


def nightly_warnings(catalog: Catalog, torches: Sequence[str]) -> Iterator[str]:
    """Say of each nightly torch that it is taken for a release, whose pin is not its own."""
    for torch in torches:
        if "dev" in torch.lower().partition("+")[0]:
            yield (
                f"torch {torch} is a nightly, and is taken for release {catalog.torch_release(torch)}. "
                "A nightly pins a Triton of its own: give that with --triton, --name and --wheel-version."
            )


def why_no_torch(catalog: Catalog, triton: str, machine: Machine, platform: Platform) -> str | None:
    """Why none of the torches that pin a Triton works on a machine, if that is so."""
    reasons = [
        catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform)
        for torch in torches_pinning(catalog, triton)
    ]
    if reasons and all(reasons):
        return reasons[0]
    return None


def _oldest_cuda_major(catalog: Catalog, torch: str, platform: Platform) -> int | None:
    """The oldest CUDA that a torch is built for, if its builds are on record."""
    builds = catalog.torch_builds.of(torch, platform)
    return min((build.cuda_version.major for build in builds), default=None)

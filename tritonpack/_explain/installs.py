"""The Triton or the torch to install, from the little that a log says of its machine.

Guessing a version could break torch's pin, so where the log names too little, `fix` is asked.
"""

from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.choice import Situation, choose, pinned_triton
from .._catalog.pinned import published_wheels
from .._triton.platform import LINUX, Platform
from .._wheels.tags import WheelTarget
from .remedies import wheels
from .remedies.actions import InstallTorch, Note, Remedy, RunTritonpack, replaces_torch, wheel_of

FIX = RunTritonpack(("fix",))
DOCTOR = RunTritonpack(("doctor",))


def suiting_wheel(catalog: Catalog, situation: Situation, torch: str | None) -> Remedy:
    """Build the wheel that suits. `torch` is the log's, even if this system lacks its Triton."""
    if _is_for_linux_only(catalog, situation, torch):
        return _no_triton_for(torch, catalog, situation.platform)
    choice = choose(catalog, situation)
    if situation.triton is not None or choice is None:
        return _if_published(catalog, situation.platform, wheels.new_wheel(catalog, situation))
    if situation.machine.gpus or situation.machine.driver:
        return _left_to_fix(situation.platform, f", most likely for CUDA {choice.cuda_version}")
    return _left_to_fix(situation.platform)


def pinned_wheel(catalog: Catalog, situation: Situation, torch: str | None) -> Remedy:
    """Install the Triton that the log's torch is for."""
    if _is_for_linux_only(catalog, situation, torch):
        return _no_triton_for(torch, catalog, situation.platform)
    if situation.torch is None:
        return _left_to_fix(situation.platform)
    pinned = Note(f"torch {situation.torch} is for Triton {situation.triton}.")
    remedy = wheels.published_wheel(catalog, situation)
    return (pinned, *_if_published(catalog, situation.platform, remedy))


def suiting_torch(catalog: Catalog, situation: Situation, with_triton: bool) -> Remedy:
    """Install the torch that suits, and its Triton if the log has to do with Triton."""
    if not situation.machine.gpus or situation.torch is None:
        note = Note("This prints the command for the torch that suits this machine:")
        if with_triton:
            return (note, FIX)
        return (note, DOCTOR)
    remedy = wheels.new_torch(catalog, situation)
    if with_triton:
        return _if_published(catalog, situation.platform, remedy)
    return _up_to_torch(remedy)


def _up_to_torch(remedy: Remedy) -> Remedy:
    """The steps up to and including the one that installs torch."""
    for count, step in enumerate(remedy, start=1):
        if isinstance(step, InstallTorch):
            return remedy[:count]
    return remedy


def _left_to_fix(platform: Platform, guess: str = "") -> Remedy:
    name = _triton_name(platform)
    note = Note(f"In the environment at fault, this installs the {name} that suits it{guess}:")
    return (note, FIX)


def _triton_name(platform: Platform) -> str:
    if platform.system == LINUX:
        return "Triton"
    return platform.distribution


def _is_for_linux_only(catalog: Catalog, situation: Situation, torch: str | None) -> bool:
    """Whether this torch's Triton is on record for Linux, and not for the log's system."""
    return situation.torch is None and bool(pinned_triton(catalog.on(LINUX), torch))


def _no_triton_for(torch: str | None, catalog: Catalog, platform: Platform) -> Remedy:
    missing = f"No {_triton_name(platform)} on record is for torch {torch}."
    return (Note(missing + _range_of_releases(catalog, platform)),)


def _if_published(catalog: Catalog, platform: Platform, remedy: Remedy) -> Remedy:
    """The cure as it is, unless it starts from a release that has no wheel for the platform."""
    wheel = wheel_of(remedy)
    if wheel is None:
        return remedy
    entry = catalog.on(platform.system).of_series(wheel.version)
    if entry is not None and _has_wheel(entry, platform):
        return remedy
    name = _triton_name(platform)
    missing = f"The Python package index has no {name} {wheel.version} for {platform}."
    note = Note(missing + _range_of_releases(catalog, platform))
    if replaces_torch(remedy):
        return (*_up_to_torch(remedy), note)
    return (note,)


def _has_wheel(entry: CatalogEntry, platform: Platform) -> bool:
    targets = (WheelTarget.of(wheel.filename) for wheel in published_wheels(entry))
    return any(target.platform == platform for target in targets)


def _range_of_releases(catalog: Catalog, platform: Platform) -> str:
    """A further line that gives the torches whose Triton can be had."""
    torches: list[str] = []
    for entry in catalog.on(platform.system).entries:
        if _has_wheel(entry, platform):
            torches += entry.recipe.torch_versions
    if not torches:
        return ""
    name = _triton_name(platform)
    return f"\nMove to a torch from {torches[0]} to {torches[-1]}: each has a {name} for {platform}."

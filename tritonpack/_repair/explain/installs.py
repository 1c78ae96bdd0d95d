"""The Triton or the torch to install, from the little that a log says of its machine.

Guessing a version could break torch's pin, so where the log names too little, `fix` is asked.
"""

from ..._model.catalog import Catalog, CatalogEntry
from ..._model.choice import Situation, choose, pinned_triton
from ..._model.pinned import published_wheels
from ..._triton.platform import LINUX, Platform
from ..._wheels.tags import WheelTarget
from ..cures import actions as a
from ..cures import wheels as remedies

FIX = a.RunTritonpack(("fix",))
DOCTOR = a.RunTritonpack(("doctor",))


def suiting_wheel(catalog: Catalog, situation: Situation, torch: str | None) -> a.Cure:
    """Build the wheel that suits. `torch` is the log's, even if no Triton of this system is for it."""
    if refusal := _none_for_torch(catalog, situation, torch):
        return refusal
    choice = choose(catalog, situation)
    if situation.triton is not None or choice is None:
        return _if_published(catalog, situation.platform, remedies.new_wheel(catalog, situation))
    if situation.machine.gpus or situation.machine.driver:
        return _left_to_fix(situation.platform, f", most likely for CUDA {choice.line}")
    return _left_to_fix(situation.platform)


def pinned_wheel(catalog: Catalog, situation: Situation, torch: str | None) -> a.Cure:
    """Install the Triton that the log's torch is for."""
    if refusal := _none_for_torch(catalog, situation, torch):
        return refusal
    if situation.torch is None:
        return _left_to_fix(situation.platform)
    pinned = a.Note(f"torch {situation.torch} is for Triton {situation.triton}.")
    return (pinned, *_if_published(catalog, situation.platform, remedies.published_wheel(catalog, situation)))


def suiting_torch(catalog: Catalog, situation: Situation, with_triton: bool) -> a.Cure:
    """Install the torch that suits, and its Triton if the log has to do with Triton."""
    if not situation.machine.gpus or situation.torch is None:
        command = FIX if with_triton else DOCTOR
        return (a.Note("This prints the command for the torch that suits this machine:"), command)
    way = remedies.new_torch(catalog, situation)
    if with_triton:
        return _if_published(catalog, situation.platform, way)
    return _up_to_torch(way)


def _up_to_torch(way: a.Cure) -> a.Cure:
    for count, step in enumerate(way, start=1):
        if isinstance(step, a.InstallTorch):
            return way[:count]
    return way


def _left_to_fix(platform: Platform, guess: str = "") -> a.Cure:
    return (a.Note(f"In the environment at fault, this installs the {_name(platform)} that suits it{guess}:"), FIX)


def _name(platform: Platform) -> str:
    if platform.system == LINUX:
        return "Triton"
    return platform.distribution


def _none_for_torch(catalog: Catalog, situation: Situation, torch: str | None) -> a.Cure:
    """Say so if the torch is a known one, and its Triton is known for Linux alone."""
    if situation.torch is not None or not pinned_triton(catalog.on(LINUX), torch):
        return ()
    platform = situation.platform
    return (a.Note(f"No {_name(platform)} on record is for torch {torch}.{_range_of_releases(catalog, platform)}"),)


def _if_published(catalog: Catalog, platform: Platform, way: a.Cure) -> a.Cure:
    """The way as it is, unless it starts from a release that has no wheel for the platform."""
    wheel = a.wheel_of(way)
    if wheel is None:
        return way
    entry = catalog.on(platform.system).of_series(wheel.version)
    if entry is not None and _has_wheel(entry, platform):
        return way
    missing = f"The Python package index has no {_name(platform)} {wheel.version} for {platform}."
    return (*_torch_steps(way), a.Note(missing + _range_of_releases(catalog, platform)))


def _torch_steps(way: a.Cure) -> a.Cure:
    if a.replaces_torch(way):
        return _up_to_torch(way)
    return ()


def _has_wheel(entry: CatalogEntry, platform: Platform) -> bool:
    return any(WheelTarget.of(wheel.filename).platform == platform for wheel in published_wheels(entry))


def _range_of_releases(catalog: Catalog, platform: Platform) -> str:
    """A further line that gives the torches whose Triton can be had."""
    entries = [entry for entry in catalog.on(platform.system).entries if _has_wheel(entry, platform)]
    torches = [torch for entry in entries for torch in entry.recipe.torch_versions]
    if not torches:
        return ""
    return f"\nMove to a torch from {torches[0]} to {torches[-1]}: each has a {_name(platform)} for {platform}."

"""What pip and uv do for a site's users once a wheel is withdrawn. The tests ask the real installers."""

from collections.abc import Iterable, Iterator, Sequence

from packaging.version import Version

from ..._catalog.catalog import Catalog
from ..._catalog.site_listing import Published, SiteListing
from ..._text import listing
from ..._triton.versions import meets
from ..._wheels.tags import WheelTarget


def what_users_get(before: SiteListing, after: SiteListing, catalog: Catalog) -> Iterator[str]:
    """A warning for each version of a Triton that a withdrawal has left with no unyanked wheel."""
    remaining = {wheel.path: wheel.yanked for wheel in after.wheels}
    groups: dict[tuple[str, ...], list[Published]] = {}
    for wheel in before.wheels:
        is_untouched = wheel.path in remaining and remaining[wheel.path] == wheel.yanked
        if wheel.pack is not None or is_untouched:
            continue
        others = [other for other in after.wheels if _can_substitute(other, wheel)]
        if not any(other.version == wheel.version and other.yanked is None for other in others):
            subject = f"{wheel.index} has no good wheel of {wheel.project} {wheel.version} left"
            groups.setdefault((subject, *_outcomes(wheel, others, catalog)), []).append(wheel)
    for (subject, *outcomes), wheels in groups.items():
        heading = f"{subject} for {targets_of(wheels)}. Until you publish one built with --build-number:"
        yield "\n  ".join([heading, *outcomes])


def targets_of(wheels: Iterable[Published]) -> str:
    """The Pythons of these wheels, by platform."""
    pythons: dict[str, list[str]] = {}
    for wheel in wheels:
        target = WheelTarget.of(wheel.filename)
        later = "+" if target.stable_abi else ""
        pythons.setdefault(str(target.platform), []).append(f"{target.python or 3}{later}")
    return "; ".join(f"Python {', '.join(sorted(set(each)))} on {platform}" for platform, each in pythons.items())


def _can_substitute(other: Published, wheel: Published) -> bool:
    if other.folder != wheel.folder:
        return False
    offered = WheelTarget.of(other.filename)
    wanted = WheelTarget.of(wheel.filename)
    return offered.platform == wanted.platform and (wanted.python is None or offered.supports(wanted.python))


def _outcomes(wheel: Published, others: Sequence[Published], catalog: Catalog) -> Iterator[str]:
    """A line for a user's own pin on a withdrawn wheel, and one for each pin that a torch has on it."""
    own_pin = f"a user's own pin, {wheel.project}=={wheel.version}"
    if any(other.version == wheel.version for other in others):
        yield f"{own_pin}: pip and uv install the yanked wheel, with a warning"
    else:
        yield f"{own_pin}: pip and uv fail"
    for pin, torches in _torch_pins(wheel, catalog).items():
        yield f"{torches}, which pins {wheel.project}{pin}: {_outcome_of_torch(pin, others)}"


def _torch_pins(wheel: Published, catalog: Catalog) -> dict[str, str]:
    """The torches that take a wheel, by their pin."""
    if wheel.names_a_commit and wheel.release == Version(wheel.version):
        return {f"=={wheel.version}": "a nightly torch"}
    torches: dict[str, list[str]] = {}
    system = WheelTarget.of(wheel.filename).platform.system
    for torch, (entry, pin) in catalog.on(system).torch_pins.items():
        if entry.recipe.name == wheel.project and meets(wheel.version, pin, prereleases=False):
            torches.setdefault(pin, []).append(torch)
    return {pin: f"torch {listing(versions)}" for pin, versions in torches.items()}


def _outcome_of_torch(pin: str, others: Sequence[Published]) -> str:
    """uv takes a yanked wheel only for a user's own pin, and pip only for `==`."""
    meeting = [other for other in others if meets(other.version, pin, prereleases=False)]
    if good := [Version(other.version) for other in meeting if other.yanked is None]:
        return f"this index gives pip and uv {max(good)} instead"
    outcome = "pip and uv fail"
    if meeting and pin.startswith("==") and not pin.endswith("*"):
        outcome = "pip installs the yanked wheel, with a warning, and uv fails"
    return f"{outcome}; if pip also has an index with upstream's wheel, it installs that, with no warning"

"""What the packages of an environment require of Triton's version."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.choice import Demand, releases_meeting, unmet
from ..._triton.versions import numbers
from ..._wheels.installed import requiring


def demands_in(folders: Iterable[Path], distribution: str, markers: Mapping[str, str]) -> tuple[Demand, ...]:
    """The demands of every package but torch. `markers` describe the Python that they are for."""
    demands = []
    for folder in folders:
        for package, requirement in requiring(folder, "triton"):
            demand = Demand(package, _specifier(requirement, distribution, markers))
            if demand.specifier and not package.startswith("torch ") and demand not in demands:
                demands.append(demand)
    return tuple(demands)


def _specifier(text: str, distribution: str, markers: Mapping[str, str]) -> str:
    """The versions that a requirement allows, or nothing if it does not apply."""
    try:
        requirement = Requirement(text)
        applies = requirement.marker is None or requirement.marker.evaluate({**markers, "extra": ""})
    except (ValueError, KeyError):
        return ""
    if applies and canonicalize_name(requirement.name) == distribution:
        return str(requirement.specifier)
    return ""


def version_meeting(catalog: Catalog, demands: Sequence[Demand], installed: str) -> str | None:
    """The version that meets the demands: the installed one, the next, or the last before it."""
    if not demands:
        return None
    releases = [entry.recipe.version for entry in releases_meeting(catalog, demands)]
    newer = []
    if installed:
        newer = [version for version in releases if numbers(version) > numbers(installed)]
    # A package may pin a release that has no recipe.
    pinned = [demand.specifier.removeprefix("==") for demand in demands]
    for version in [installed, *newer, *reversed(releases), *pinned]:
        if numbers(version) and not unmet(demands, version):
            return version
    return None

"""Whether a new wheel asks more of an environment than the old one did."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._triton.versions import Python
from ..._wheels.tags import LAST_PATCH, WheelTarget, marker_variables
from .sides import Side

# Markers and Requires-Python are tried with each of these that a wheel supports.
_MINORS = range(6, 21)
_PATCHES = range(30)


@dataclass
class _Demand:
    """A wheel's combined requirements on one package."""

    versions: SpecifierSet = field(default_factory=SpecifierSet)
    extras: set[str] = field(default_factory=set)
    url: str | None = None

    def __str__(self) -> str:
        return self.url or str(self.versions) or "any version"


def new_requirements(old: Side, new: Side) -> list[str]:
    """The packages, or their extras, that only the new wheel brings with it."""
    found = set()
    for before, after in _demands_by_python(old, new):
        for name, demand in after.items():
            if name not in before:
                found.add(f"{name}{demand.versions}")
            elif extras := demand.extras - before[name].extras:
                found.add(f"{name}[{','.join(sorted(extras))}]")
    return sorted(found)


def narrower_requirements(old: Side, new: Side) -> dict[str, str]:
    """The packages of which a version is no longer allowed, each with the change in words."""
    found = {}
    for before, after in _demands_by_python(old, new):
        for name in sorted(before.keys() & after.keys()):
            if _is_narrower(before[name], after[name]):
                found[name] = f"{before[name]} -> {after[name]}"
    python_before = _python_demand(old)
    python_after = _python_demand(new)
    for python in _pythons_of(old.purpose.target):
        releases = [Version(f"3.{python.minor}.{patch}") for patch in _PATCHES]
        if _rules_out_any(python_before.versions, python_after.versions, releases):
            found["Python"] = f"{python_before} -> {python_after}"
    return found


def _pythons_of(target: WheelTarget) -> list[Python]:
    if target.python is not None and not target.stable_abi:
        return [target.python]
    pythons = [Python(minor) for minor in _MINORS]
    return [python for python in pythons if target.python is None or target.supports(python)]


def _demands_by_python(old: Side, new: Side) -> Iterator[tuple[dict[str, _Demand], dict[str, _Demand]]]:
    """The requirements of both wheels, for each Python that the old one installs on."""
    target = old.purpose.target
    for python in _pythons_of(target):
        for patch in (0, LAST_PATCH):
            variables = marker_variables(target.platform, python, patch)
            yield _demands(old, variables), _demands(new, variables)


def _demands(side: Side, variables: dict[str, str]) -> dict[str, _Demand]:
    """A wheel's requirements under these marker variables, without its extras."""
    demands: dict[str, _Demand] = {}
    for text in side.requires_dist:
        try:
            requirement = Requirement(text)
            if requirement.marker and not requirement.marker.evaluate(variables):
                continue
        except (InvalidRequirement, InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
            demands[text] = _Demand()  # Any change to such a line makes it a new requirement.
            continue
        demand = demands.setdefault(canonicalize_name(requirement.name), _Demand())
        demand.versions &= requirement.specifier
        demand.extras |= {canonicalize_name(extra) for extra in requirement.extras}
        demand.url = requirement.url or demand.url
    return demands


def _python_demand(side: Side) -> _Demand:
    try:
        return _Demand(SpecifierSet(",".join(side.requires_python)))
    except InvalidSpecifier:
        return _Demand()  # pip ignores it too.


def _is_narrower(before: _Demand, after: _Demand) -> bool:
    if after.url is not None:
        return after.url != before.url
    versions = _versions_around(before.versions & after.versions)
    return _rules_out_any(before.versions, after.versions, versions)


def _rules_out_any(before: SpecifierSet, after: SpecifierSet, versions: list[Version]) -> bool:
    allowed_before = set(before.filter(versions, prereleases=True))
    allowed_after = set(after.filter(versions, prereleases=True))
    return bool(allowed_before - allowed_after)


def _versions_around(specifiers: SpecifierSet) -> list[Version]:
    """Each bound, and a version just above it. Between those, no specifier changes its answer."""
    bounds = [Version("0")]
    for specifier in specifiers:
        with suppress(InvalidVersion):  # `===` takes any text.
            bound = Version(specifier.version.removesuffix(".*"))
            bounds += [bound, *_next_series(bound)]
    just_above = [Version(f"{bound.base_version}.0.0.0.1") for bound in bounds]
    return bounds + just_above


def _next_series(version: Version) -> Iterator[Version]:
    """Where `~=` and `.*` may end: 2 and 1.5 for 1.4."""
    for position, number in enumerate(version.release):
        release = [*version.release[:position], number + 1]
        yield Version(".".join(map(str, release)))

"""Choosing, among an index's files, the wheel that pip would."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import BuildTag, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from .._errors import FetchError, UsageError
from .._triton.platform import WINDOWS, Platform
from .._triton.versions import Python
from .._wheels.tags import WheelTarget

if TYPE_CHECKING:
    from .._system.package_index import Link


class _Rank(NamedTuple):
    """What makes one wheel better than another, most important first."""

    version: Version
    build: BuildTag
    has_own_abi: bool


def parse_requirement(text: str) -> Requirement:
    """Read a requirement as the user typed it."""
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"{text!r} is not a requirement.", "Write it like triton==3.6.0.") from None


def system_of(requirement: Requirement, default: str) -> str:
    """The system whose wheels are meant: triton-windows has none for another."""
    if canonicalize_name(requirement.name) == Platform.default(WINDOWS).distribution:
        return WINDOWS
    return default


def best_link(
    links: Sequence["Link"],
    requirement: Requirement,
    python: Python,
    platform: Platform,
    runs_here: bool = False,
) -> "Link":
    """The newest wheel that meets a requirement. As with pip, a yanked one needs an exact pin.

    With `runs_here`, the wheel may be pure Python, and has to suit this machine's C library too.
    """
    is_exact = any(specifier.operator in ("==", "===") for specifier in requirement.specifier)
    local_tags = _tags_here(python) if runs_here else set()
    ranked = {}
    for link in links:
        if link.yanked and not is_exact:
            continue
        with suppress(ValueError):  # The file is not a wheel, or its Requires-Python cannot be read.
            _, version, build, wheel_tags = parse_wheel_filename(link.filename)
            made_for = WheelTarget.of(link.filename)
            if runs_here:
                suits = not local_tags.isdisjoint(wheel_tags)
            else:
                suits = made_for.supports(python) and made_for.platform == platform
            if suits and _allows(link.requires_python, python):
                ranked[_Rank(version, build, not made_for.stable_abi)] = link

    # Given all the versions at once, `filter` lets a pre-release through only if nothing else fits.
    allowed = set(requirement.specifier.filter(rank.version for rank in ranked))
    if not allowed:
        raise FetchError(
            f"The index has no wheel of {requirement} for Python {python} on {platform}.",
            "Check the version, --python, --arch and --index-url.",
        )
    best = max(rank for rank in ranked if rank.version in allowed)
    return ranked[best]


def _allows(requires_python: str | None, python: Python) -> bool:
    """Whether a Requires-Python is met by the last patch release of this Python."""
    return f"3.{python.minor}.99" in SpecifierSet(requires_python or "")


def _tags_here(python: Python) -> set[tags.Tag]:
    version = (3, python.minor)
    return {*tags.cpython_tags(version, [python.tag]), *tags.compatible_tags(version)}

"""Which of a site's nightlies are the old ones."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from packaging.version import Version

from ..._catalog.site_listing import Published, arrival_times
from ..._wheels.tags import WheelTarget

_DATE_DIGITS = 8
_TIME_FORMAT = "%Y%m%d%H%M%S%f"
_TIME_DIGITS = 20


class _Age(NamedTuple):
    """A sort key that is greater for a newer nightly. Two are equal if nothing says which is newer."""

    time: int
    public: Version
    arrival: datetime
    sortable: Version


class _Nightly(NamedTuple):
    """The wheels of one version in one folder."""

    age: _Age
    wheels: list[Published]

    @property
    def is_yanked(self) -> bool:
        return all(wheel.yanked is not None for wheel in self.wheels)


def too_old(wheels: Sequence[Published], keep: int) -> Iterator[Published]:
    """The wheels of each nightly that `keep` others of its project and CUDA version are newer than.

    A yanked nightly does not count, or it would push out the last good one. Releases are never old,
    and nor is the last wheel of a Python or a platform.
    """
    for nightlies in _nightlies_by_folder(wheels):
        usable = [nightly.age for nightly in nightlies if not nightly.is_yanked]
        for nightly in nightlies:
            if sum(age > nightly.age for age in usable) < keep:
                continue
            newer = [wheel for other in nightlies if other.age > nightly.age for wheel in other.wheels]
            for wheel in nightly.wheels:
                if any(_replaces(other, wheel) for other in newer):
                    yield wheel


def _replaces(newer: Published, older: Published) -> bool:
    if newer.yanked is not None and older.yanked is None:
        return False
    return WheelTarget.of(newer.filename).covers(WheelTarget.of(older.filename))


def of_unknown_order(wheels: Sequence[Published]) -> Iterator[list[Published]]:
    """Each set of nightlies that differ only in a commit's hash, and have one upload time or none."""
    for nightlies in _nightlies_by_folder(wheels):
        by_age: dict[_Age, list[_Nightly]] = {}
        for nightly in nightlies:
            by_age.setdefault(nightly.age, []).append(nightly)
        for equals in by_age.values():
            if len(equals) > 1:
                yield [wheel for nightly in equals for wheel in nightly.wheels]


def _nightlies_by_folder(wheels: Sequence[Published]) -> list[list[_Nightly]]:
    arrivals = arrival_times(wheels)
    folders: dict[str, dict[str, _Nightly]] = {}
    for wheel in wheels:
        if wheel.is_nightly:
            age = _age(wheel, arrivals[wheel.folder, wheel.version])
            versions = folders.setdefault(wheel.folder, {})
            versions.setdefault(wheel.version, _Nightly(age, [])).wheels.append(wheel)
    return [list(versions.values()) for versions in folders.values()]


def _age(wheel: Published, arrival: datetime) -> _Age:
    version = Version(wheel.version)
    public = Version(version.public)
    sortable = version
    if wheel.names_a_commit:
        sortable = public
    return _Age(_time_of(version, arrival), public, arrival, sortable)


def _time_of(version: Version, arrival: datetime) -> int:
    """The date in a nightly's number, with or without a time, or its upload time if it has no number.

    A nightly whose number is only a counter sorts as the oldest.
    """
    if version.dev is None:
        return int(arrival.strftime(_TIME_FORMAT))
    digits = str(version.dev)
    if len(digits) < _DATE_DIGITS:
        return 0
    return int(digits.ljust(_TIME_DIGITS, "0"))

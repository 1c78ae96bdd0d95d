"""`diff`: find two wheels, or two folders or sites, and compare them."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import TargetChoice
from ..._scan.shared import SharedScans
from ..._system.store import Store
from ..._text import redact
from ..._verify.named_wheels import Finder, find_wheels, is_url, wheels_in
from ..._wheels.tags import WheelTarget
from .pairing import current_wheels, highest_versions
from .policy import Policy
from .results import Difference, SetDifference
from .sets import WheelSet, compare_sets
from .sides import Side, read_side
from .wheels import compare

_TWO_OF_A_KIND = "diff takes two wheels, or two folders or sites."


def diff(
    old: str,
    new: str,
    policy: Policy,
    listener: Listener,
    index_url: str | None,
    offline: bool,
) -> Difference | SetDifference:
    """Compare two wheels, or two sets of them."""
    store = Store()
    fetcher = Fetcher(store, listener, index_url, offline)
    if not _is_set(old) and not _is_set(new):
        return _diff_wheels(old, new, policy, fetcher, store)
    for name, other in ((old, new), (new, old)):
        if not _is_set(name):
            raise _not_a_set(name, other)
    with ExitStack() as stack:
        reader = _SetReader(Finder(TargetChoice(), Catalog().system, fetcher, store, stack), listener)
        return compare_sets(reader.read(old), reader.read(new), policy)


def _is_set(name: str) -> bool:
    if is_url(name):
        return not urlsplit(name).path.endswith(".whl")
    return os.path.isdir(name)


def _not_a_set(name: str, other: str) -> UsageError:
    if is_url(name) or os.path.isfile(name):
        return UsageError(f"{redact(name)} is one wheel, and {redact(other)} is not a file.", _TWO_OF_A_KIND)
    message = f"There is no folder {name} to compare with {redact(other)}."
    return UsageError(message, f"Check the path. {_TWO_OF_A_KIND}")


def _diff_wheels(old: str, new: str, policy: Policy, fetcher: Fetcher, store: Store) -> Difference:
    """A requirement stands for its wheel for the other one's Python and CPU."""
    catalog = Catalog()
    system = catalog.system
    targets = TargetChoice()
    for name in (old, new):
        if name.endswith(".whl"):
            made_for = WheelTarget.of(Path(name).name)
            if made_for.python is not None:
                system = made_for.platform.system
                targets = TargetChoice(python=[str(made_for.python)], arch=[made_for.platform.arch])
    with find_wheels([old, new], targets, system, fetcher, store) as (found_old, found_new):
        return compare(found_old.wheels[0], found_new.wheels[0], catalog, policy)


@dataclass(frozen=True)
class _SetReader:
    """Reads the wheels that count in a folder or site. No other wheel of a site is fetched."""

    finder: Finder
    listener: Listener
    catalog: Catalog = field(default_factory=Catalog)
    shared: SharedScans = field(default_factory=SharedScans)

    def read(self, name: str) -> WheelSet:
        if site := self.finder.site(name):
            current = current_wheels(site.wheels)
            wheels = [self._side(self.finder.file_of(wheel, site), wheel.filename) for wheel in current]
            return WheelSet(site.name, wheels, passed_over=len(site.wheels) - len(wheels))
        every_wheel = [self._side(path, path.name) for path in wheels_in(Path(name))]
        wheels = highest_versions(every_wheel, name)
        return WheelSet(name, wheels, passed_over=len(every_wheel) - len(wheels))

    def _side(self, path: Path, filename: str) -> Side:
        self.listener.step(f"Reading {filename}")
        return read_side(path, filename, self.catalog, self.shared)

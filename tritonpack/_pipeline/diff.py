"""`diff`: find two wheels, or two folders or sites, and compare them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from .._errors import FetchError, UsageError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.options import TargetChoice
from .._stages.diff.pairing import current_wheels, highest_versions
from .._stages.diff.policy import Policy
from .._stages.diff.results import Difference, SetDifference
from .._stages.diff.sets import WheelSet, compare_sets
from .._stages.diff.sides import Side, read_side
from .._stages.diff.wheels import compare
from .._stages.fetch import Fetcher
from .._stages.index.listing import LISTING_FILE, Published, SiteListing
from .._stages.verify.scans import SharedScans
from .._system.folders import link_or_copy
from .._system.store import Store
from .._text import redact
from .._wheels.tags import WheelTarget
from .named_wheels import find_wheels, wheels_in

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
    reader = _SetReader(fetcher, store, listener)
    return compare_sets(reader.read(old), reader.read(new), policy)


def _is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def _is_set(name: str) -> bool:
    if _is_url(name):
        return not urlsplit(name).path.endswith(".whl")
    return os.path.isdir(name)


def _not_a_set(name: str, other: str) -> UsageError:
    if _is_url(name) or os.path.isfile(name):
        return UsageError(f"{redact(name)} is one wheel, and {redact(other)} is not a file.", _TWO_OF_A_KIND)
    return UsageError(f"{name} is not a folder or site, as {redact(other)} is.", f"Check the path. {_TWO_OF_A_KIND}")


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

    fetcher: Fetcher
    store: Store
    listener: Listener
    catalog: Catalog = field(default_factory=Catalog)
    shared: SharedScans = field(default_factory=SharedScans)

    def read(self, name: str) -> WheelSet:
        if _is_url(name):
            return self._site_at(name)
        if os.path.isfile(Path(name, LISTING_FILE)):
            return self._site_in(Path(name))
        every_wheel = [self._side(path, path.name) for path in wheels_in(Path(name))]
        wheels = highest_versions(every_wheel, name)
        return WheelSet(name, wheels, passed_over=len(every_wheel) - len(wheels))

    def _site_in(self, site: Path) -> WheelSet:
        listed = _listing_in(site).wheels
        wheels = []
        for wheel in current_wheels(listed):
            if wheel.url:
                wheels.append(self._fetched(wheel, wheel.url))
            else:
                wheels.append(self._in_site(wheel, site))
        return WheelSet(str(site), wheels, passed_over=len(listed) - len(wheels))

    def _site_at(self, url: str) -> WheelSet:
        base_url = url.removesuffix("index.html").rstrip("/") + "/"
        try:
            cached = self.fetcher.get_from(urljoin(base_url, LISTING_FILE), LISTING_FILE, None)
        except FetchError as error:
            raise FetchError(error.message, "Name the top of a site that `index` wrote.") from None
        with self.store.workspace() as folder, self.store.writing():
            link_or_copy(cached, folder / LISTING_FILE)
            listed = _listing_in(folder).wheels
        wheels = [self._fetched(wheel, wheel.address(base_url)) for wheel in current_wheels(listed)]
        return WheelSet(redact(url), wheels, passed_over=len(listed) - len(wheels))

    def _in_site(self, wheel: Published, site: Path) -> Side:
        path = site / wheel.folder / wheel.filename
        if not path.is_file():
            raise UsageError(f"{site} lists {wheel.filename}, but {path} is missing.", "Restore that file.")
        return self._side(path, wheel.filename)

    def _fetched(self, wheel: Published, url: str) -> Side:
        return self._side(self.fetcher.get_from(url, wheel.filename, wheel.sha256), wheel.filename)

    def _side(self, path: Path, filename: str) -> Side:
        self.listener.step(f"Reading {filename}")
        return read_side(path, filename, self.catalog, self.shared)


def _listing_in(folder: Path) -> SiteListing:
    # Deferred: it brings jinja2, which is slow to import.
    from .._stages.index.site import read_listing

    return read_listing(folder)

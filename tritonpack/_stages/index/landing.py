"""The page that tells people which wheel suits their torch, GPU and driver, and how to install it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

from ..._html.pages import render
from ..._model.catalog import Catalog
from ..._triton.features import feature_list
from ..._triton.nvidia.versions import driver_meets
from ..._triton.platform import Gpu, Machine, Platform
from ..._triton.versions import meets, numbers
from ..._wheels.markers import marker_for, system_marker_for
from ..._wheels.tags import WheelTarget
from .listing import Published, SiteListing


class _Offer(NamedTuple):
    """One version of one project in one line: its last wheel, the hashes of all, and the torches that pin it.

    `torch_drivers` are the drivers that torch needs beyond the wheel's own, each with its torches.
    """

    wheel: Published
    platform: Platform
    hashes: list[str]
    marker: str
    system_marker: str
    torches: list[str]
    torch_drivers: dict[str, list[str]]

    @property
    def torches_on_its_driver(self) -> list[str]:
        demanding = {torch for torches in self.torch_drivers.values() for torch in torches}
        return [torch for torch in self.torches if torch not in demanding]

    @property
    def anchor(self) -> str:
        return f"{self.wheel.line.label}-{self.wheel.project}-{self.wheel.version}".replace("+", "-")

    def lost_on(self, gpu: str) -> list[str]:
        return [feature for feature, gpus in self.wheel.losses.items() if gpu in gpus]


class _Grid(NamedTuple):
    """For each GPU and range of drivers, the best offer."""

    title: str
    headings: list[str]
    rows: list[tuple[str, str, list[_Offer | None]]]


def landing(listing: SiteListing, catalog: Catalog) -> bytes:
    """Render the page."""
    offers = _offers(listing, catalog)
    newest = list({(offer.wheel.line, offer.wheel.project): offer for offer in offers}.values())
    projects = sorted({offer.wheel.project for offer in offers})
    grids = [_grid(name, [o for o in newest if o.wheel.project == name], None, catalog) for name in projects]
    by_torch = [
        _grid(f"torch {torch}" + (f", with {name}" if len(projects) > 1 else ""), pinned, torch, catalog)
        for torch in sorted({torch for offer in offers for torch in offer.torches}, key=numbers, reverse=True)
        for name in projects
        if (pinned := [offer for offer in offers if torch in offer.torches and offer.wheel.project == name])
    ]
    lines = {
        line: [offer for offer in reversed(offers) if offer.wheel.line == line]
        for line in dict.fromkeys(offer.wheel.line for offer in offers)
    }
    context = {"grids": grids, "by_torch": by_torch, "lines": lines, "newest": newest, "url": listing.url}
    return render("landing.html", feature_list=feature_list, **context)


def _offers(listing: SiteListing, catalog: Catalog) -> list[_Offer]:
    groups: dict[tuple[str, str], list[Published]] = {}
    for wheel in listing.wheels:
        groups.setdefault((wheel.folder, wheel.version), []).append(wheel)
    offers = []
    for wheels in groups.values():
        last, launch_ex_driver = wheels[-1], catalog.toolkit.launch_ex_driver
        if last.launch_ex and not driver_meets(last.oldest_driver or "", launch_ex_driver):
            last = msgspec.structs.replace(last, oldest_driver=launch_ex_driver)
        platform = WheelTarget.of(last.filename).platform
        pins = catalog.on(platform.system).torch_pins.items()
        torches = [
            torch
            for torch, (entry, pin) in pins
            if entry.recipe.name == last.project and meets(last.version, pin, prereleases=False)
        ]
        hashes = [wheel.sha256 for wheel in wheels]
        filenames = [wheel.filename for wheel in wheels]
        marker = marker_for(filenames)
        system_marker = system_marker_for(filenames)
        torch_drivers = _torch_drivers(torches, last, platform, catalog)
        offers.append(_Offer(last, platform, hashes, marker, system_marker, torches, torch_drivers))
    return offers


def _torch_drivers(torches: list[str], wheel: Published, platform: Platform, catalog: Catalog) -> dict[str, list[str]]:
    """The torches whose every build on record needs a newer driver than the wheel does, by that driver."""
    demanding: dict[str, list[str]] = {}
    for torch in torches:
        lines = [build.line for build in catalog.torch_builds.of(torch, platform)]
        if not lines or wheel.oldest_driver is None:
            continue
        needed = catalog.toolkit.oldest_driver(min(lines), platform)
        if needed and not driver_meets(wheel.oldest_driver, needed):
            demanding.setdefault(needed, []).append(torch)
    return demanding


def _grid(title: str, offers: Sequence[_Offer], torch: str | None, catalog: Catalog) -> _Grid:
    toolkit, platform = catalog.toolkit, offers[0].platform
    builds = catalog.torch_builds.of(torch, platform) if torch else []
    steps = [*(o.wheel.oldest_driver for o in offers), *(toolkit.oldest_driver(b.line, platform) for b in builds)]
    drivers = sorted(set(filter(None, steps)), key=numbers)
    branches = [numbers(driver)[0] for driver in drivers]
    headings = [f"{low} to {high - 1}" for low, high in pairwise(branches)]
    headings += [f"{last} or newer" for last in branches[-1:]]

    def best(gpu: Gpu, driver: str) -> _Offer | None:
        if torch and catalog.torch_builds.why_unusable(torch, Machine((gpu,), driver), toolkit, platform):
            return None
        serving = [offer for offer in offers if str(gpu) in offer.wheel.gpus and offer.wheel.oldest_driver]
        loading = [offer for offer in serving if driver_meets(driver, str(offer.wheel.oldest_driver))]
        return max(loading, key=lambda o: (o.wheel.measured, -len(o.lost_on(str(gpu))), o.wheel.line), default=None)

    rows = [(str(r.gpu), toolkit.describe(r.gpu), [best(r.gpu, driver) for driver in drivers]) for r in toolkit.gpus]
    return _Grid(title, headings, rows)

"""The page that says which wheel suits a torch, GPU and driver, and how to install it."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import msgspec
from packaging.version import Version

from ..._catalog.catalog import Catalog
from ..._catalog.site_listing import Published, SiteListing, newest_first
from ..._report.pages import render
from ..._triton.platform import Gpu, Machine, Platform, feature_list
from ..._triton.versions import Cuda, driver_meets, meets, numbers
from ..._wheels.tags import WheelTarget, marker_for, system_marker_for

# The Jetsons and the GB10 share a chip or a package with an Arm CPU.
_GPUS_ONLY_ON_ARM = frozenset(str(Gpu.sm(number)) for number in (53, 62, 72, 87, 101, 110, 121))
_ARM = Platform.linux("aarch64")


class _Offer(NamedTuple):
    """One version of one project for one CUDA version.

    `wheel` is the last of its `wheels`, and `gpus` are those of NVIDIA's that they support.
    `torches` pin this version.
    `torch_drivers` are the drivers that torch needs beyond the wheel's own, each with its torches.
    """

    wheel: Published
    platform: Platform
    wheels: list[Published]
    gpus: list[str]
    marker: str
    system_marker: str
    torches: list[str]
    torch_drivers: dict[str, list[str]]

    @property
    def torches_on_its_driver(self) -> list[str]:
        needing_newer = set(chain.from_iterable(self.torch_drivers.values()))
        return [torch for torch in self.torches if torch not in needing_newer]

    @property
    def anchor(self) -> str:
        return f"{self.wheel.cuda_version.label}-{self.wheel.project}-{self.wheel.version}".replace("+", "-")

    def lost_on(self, gpu: str) -> list[str]:
        return [feature for feature, gpus in self.wheel.losses.items() if gpu in gpus]


class _Row(NamedTuple):
    """One GPU, and its best offer for each range of drivers."""

    gpu: str
    name: str
    choices: list[_Offer | None]


class _Grid(NamedTuple):
    """A table with a row for each GPU and a column for each range of drivers."""

    title: str
    headings: list[str]
    rows: list[_Row]


def landing(listing: SiteListing, catalog: Catalog) -> bytes:
    """Render the page."""
    by_age = newest_first(listing.wheels)
    usable = [wheel for wheel in reversed(by_age) if wheel.yanked is None]
    offers = _offers(usable, catalog)
    newest = _newest(offers)
    projects = sorted({offer.wheel.project for offer in offers})
    grids = [_grid(project, _of_project(project, newest), None, catalog) for project in projects]
    return render(
        "landing.html",
        grids=grids,
        by_torch=_grids_by_torch(offers, projects, catalog),
        by_cuda=_by_cuda_version(offers),
        newest=newest,
        packs=_packs(usable),
        yanked=[wheel for wheel in by_age if wheel.yanked is not None],
        url=listing.url,
        feature_list=feature_list,
        target_of=WheelTarget.of,
    )


def _packs(oldest_first: Sequence[Published]) -> list[list[Published]]:
    """The wheels of each pack in each index, newest first."""
    by_folder: dict[str, list[Published]] = {}
    for wheel in oldest_first:
        if wheel.pack is not None:
            by_folder.setdefault(wheel.folder, []).insert(0, wheel)
    return [by_folder[folder] for folder in sorted(by_folder)]


def _newest(offers: list[_Offer]) -> list[_Offer]:
    """The newest offer of each project for each CUDA version. Offers come oldest first."""
    last_in_folder = {offer.wheel.folder: offer for offer in offers}
    return list(last_in_folder.values())


def _of_project(project: str, offers: list[_Offer]) -> list[_Offer]:
    return [offer for offer in offers if offer.wheel.project == project]


def _by_cuda_version(offers: list[_Offer]) -> dict[Cuda, list[_Offer]]:
    """Each CUDA version's offers, newest first."""
    by_cuda: dict[Cuda, list[_Offer]] = {}
    for offer in offers:
        by_cuda.setdefault(offer.wheel.cuda_version, []).insert(0, offer)
    return dict(sorted(by_cuda.items()))


def _grids_by_torch(offers: list[_Offer], projects: list[str], catalog: Catalog) -> list[_Grid]:
    """A grid for each torch and each project that it pins, newest torch first."""
    torches = set(chain.from_iterable(offer.torches for offer in offers))
    grids = []
    for torch in sorted(torches, key=numbers, reverse=True):
        for project in projects:
            pinned = [offer for offer in _of_project(project, offers) if torch in offer.torches]
            if not pinned:
                continue
            title = f"torch {torch}"
            if len(projects) > 1:
                title += f", with {project}"
            grids.append(_grid(title, pinned, torch, catalog))
    return grids


def _offers(oldest_first: Sequence[Published], catalog: Catalog) -> list[_Offer]:
    groups: dict[tuple[str, str], list[Published]] = {}
    for wheel in oldest_first:
        if wheel.pack is None:
            groups.setdefault((wheel.folder, wheel.version), []).append(wheel)
    return _with_one_commit_for_each_torch([_offer(wheels, catalog) for wheels in groups.values()])


def _with_one_commit_for_each_torch(offers: list[_Offer]) -> list[_Offer]:
    """Every `3.6.0+git<hash>` meets a pin on 3.6.0, and only an index's newest is offered for it."""
    seen = set()
    result = []
    for offer in reversed(offers):
        series = (offer.wheel.folder, Version(offer.wheel.version).public)
        if not offer.wheel.names_a_commit:
            result.append(offer)
        elif series in seen:
            result.append(offer._replace(torches=[], torch_drivers={}))
        else:
            seen.add(series)
            result.append(offer)
    return result[::-1]


def _offer(wheels: list[Published], catalog: Catalog) -> _Offer:
    last = _with_driver_for_launch(wheels[-1], catalog)
    platform = WheelTarget.of(last.filename).platform
    torches = _torches_that_pin(last, platform, catalog)
    filenames = [wheel.filename for wheel in wheels]
    return _Offer(
        wheel=last,
        platform=platform,
        wheels=wheels,
        gpus=_supported_gpus(wheels),
        marker=marker_for(filenames),
        system_marker=system_marker_for(filenames),
        torches=torches,
        torch_drivers=_torch_drivers(torches, last, platform, catalog),
    )


def _supported_gpus(wheels: list[Published]) -> list[str]:
    """The last wheel's GPUs, but for those beside an Arm CPU, which only a wheel for that CPU supports."""
    gpus = {gpu for gpu in wheels[-1].gpus if gpu not in _GPUS_ONLY_ON_ARM}
    for wheel in wheels:
        if WheelTarget.of(wheel.filename).platform == _ARM:
            gpus |= _GPUS_ONLY_ON_ARM.intersection(wheel.gpus)
    return sorted(gpus, key=lambda gpu: (len(gpu), gpu))


def _with_driver_for_launch(wheel: Published, catalog: Catalog) -> Published:
    """Correct an earlier listing, whose `oldest_driver` left out what the launch call needs."""
    needed = catalog.toolkit.launch_ex_driver
    if wheel.launch_ex and not driver_meets(wheel.oldest_driver or "", needed):
        return msgspec.structs.replace(wheel, oldest_driver=needed)
    return wheel


def _torches_that_pin(wheel: Published, platform: Platform, catalog: Catalog) -> list[str]:
    torches = []
    for torch, (entry, pin) in catalog.on(platform.system).torch_pins.items():
        if entry.recipe.name == wheel.project and meets(wheel.version, pin, prereleases=False):
            torches.append(torch)
    return torches


def _torch_drivers(torches: list[str], wheel: Published, platform: Platform, catalog: Catalog) -> dict[str, list[str]]:
    """The torches whose every known build needs a newer driver than the wheel, by that driver."""
    needing_newer: dict[str, list[str]] = {}
    for torch in torches:
        cuda_versions = [build.cuda_version for build in catalog.torch_builds.of(torch, platform)]
        if not cuda_versions or wheel.oldest_driver is None:
            continue
        needed = catalog.toolkit.oldest_driver(min(cuda_versions), platform)
        if needed and not driver_meets(wheel.oldest_driver, needed):
            needing_newer.setdefault(needed, []).append(torch)
    return needing_newer


def _grid(title: str, offers: Sequence[_Offer], torch: str | None, catalog: Catalog) -> _Grid:
    toolkit = catalog.toolkit
    drivers = _drivers_that_matter(offers, torch, catalog)

    def choice(gpu: Gpu, driver: str) -> _Offer | None:
        machine = Machine((gpu,), driver)
        platform = offers[0].platform
        if str(gpu) in _GPUS_ONLY_ON_ARM:
            platform = _ARM
        if torch and catalog.torch_builds.why_unusable(torch, machine, toolkit, platform):
            return None
        return _best_offer(offers, str(gpu), driver)

    rows = []
    for known in toolkit.gpus:
        choices = [choice(known.gpu, driver) for driver in drivers]
        rows.append(_Row(str(known.gpu), toolkit.describe(known.gpu), choices))
    return _Grid(title, _headings(drivers), rows)


def _drivers_that_matter(offers: Sequence[_Offer], torch: str | None, catalog: Catalog) -> list[str]:
    """Each driver from which one more wheel, or one more build of torch, works. Oldest first."""
    platform = offers[0].platform
    drivers = {offer.wheel.oldest_driver for offer in offers}
    if torch:
        for build in catalog.torch_builds.of(torch, platform):
            drivers.add(catalog.toolkit.oldest_driver(build.cuda_version, platform))
    return sorted((driver for driver in drivers if driver), key=numbers)


def _headings(drivers: list[str]) -> list[str]:
    branches = [numbers(driver)[0] for driver in drivers]
    headings = [f"{low} to {high - 1}" for low, high in pairwise(branches)]
    if branches:
        headings.append(f"{branches[-1]} or newer")
    return headings


def _best_offer(offers: Sequence[_Offer], gpu: str, driver: str) -> _Offer | None:
    """Of the offers that work, prefer a measured one, then fewer losses, then a newer CUDA, then the newest."""

    def merit(offer: _Offer) -> tuple[bool, int, Cuda]:
        return offer.wheel.measured, -len(offer.lost_on(gpu)), offer.wheel.cuda_version

    working = [offer for offer in reversed(offers) if _works_on(offer, gpu, driver)]
    return max(working, key=merit, default=None)


def _works_on(offer: _Offer, gpu: str, driver: str) -> bool:
    if gpu not in offer.gpus or not offer.wheel.oldest_driver:
        return False
    return driver_meets(driver, offer.wheel.oldest_driver)

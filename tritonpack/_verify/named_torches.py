"""`verify --torch`: reading the torch wheels that it names, and checking wheels against every torch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._catalog.catalog import Catalog
from .._catalog.fetch import Fetcher
from .._catalog.torch import Torch
from .._errors import BadWheelError, UsageError
from .._options.groups import RecipeChoice, split
from .._report.results import Check
from .._text import redact
from .._triton.platform import LINUX
from .._wheels.dist_info import read_metadata
from .._wheels.tags import WheelTarget
from .checks import torch as torch_checks
from .named_wheels import NamedWheels, is_url, split_wheel_url
from .results import Verified, WheelReport

_HINT = "--torch takes a version, or the path or URL of a torch wheel."


@dataclass(frozen=True)
class NamedTorches:
    """The torches that were named as `wheels`, and in `choice` by their versions."""

    choice: RecipeChoice
    catalog: Catalog
    wheels: Sequence[Torch]

    def check(
        self,
        found: Sequence[NamedWheels],
        verified: Mapping[Path, Verified],
        packs: Sequence[WheelReport],
    ) -> Iterator[Check]:
        """One check for each system's Tritons, since a torch pins another on each, and one for packs."""
        offers = [offer for named in found for offer in _offers(named, verified)]
        tritons = [offer.report for offer in offers]
        by_system: dict[str, list[torch_checks.Offer]] = {}
        for offer in offers:
            system = WheelTarget.of(offer.report.file).platform.system
            by_system.setdefault(system, []).append(offer)
        for system, of_system in sorted(by_system.items()):
            reports = [offer.report for offer in of_system]
            torches = self._releases(system)
            for torch in self.wheels:
                # A torch that pins only another system's wheels is left to that system's check.
                if torch_checks.pins_any(torch, reports) or not torch_checks.pins_any(torch, tritons):
                    torches.append(torch)
            yield torch_checks.check_tritons(of_system, torches)
        if packs:
            yield torch_checks.check_packs(packs, [*self._releases(LINUX), *self.wheels])

    def _releases(self, system: str) -> list[Torch]:
        return [Torch.released(typed, self.catalog, system) for typed in split(self.choice.torch)]


def _offers(named: NamedWheels, verified: Mapping[Path, Verified]) -> Iterator[torch_checks.Offer]:
    """The Tritons behind one argument. On a site, a wheel's CUDA version is the index that lists it."""
    listed = {entry.sha256: entry.cuda_version for entry in named.published or () if entry.has_cuda}
    for file in named.wheels:
        wheel = verified[file]
        if not wheel.is_pack:
            cuda_version = listed.get(wheel.report.sha256 or "", wheel.cuda_version)
            yield torch_checks.Offer(wheel.report, cuda_version, is_on_site=named.published is not None)


def read_torch_wheel(name: str, fetcher: Fetcher) -> Torch:
    """Read the METADATA of the wheel at a path or URL."""
    try:
        if is_url(name):
            return _at_url(name, fetcher)
        return _at_path(Path(name))
    except BadWheelError as error:
        message = f"{redact(name)} is not a usable torch wheel: {error.message}."
        raise UsageError(message, _HINT) from None


def _at_path(path: Path) -> Torch:
    if not os.path.isfile(path):
        raise UsageError(f"{redact(str(path))} is not a file.", _HINT)
    with path.open("rb") as file:
        return Torch.of_wheel(path.name, read_metadata(file))


def _at_url(url: str, fetcher: Fetcher) -> Torch:
    try:
        address, filename, sha256 = split_wheel_url(url)
    except ValueError:
        raise UsageError(f"{redact(url)} is not a URL.", _HINT) from None
    if not filename.endswith(".whl"):
        raise UsageError(f"{redact(url)} is not the address of a wheel.", _HINT)
    metadata = fetcher.look_into_url(address, filename, sha256, read_metadata)
    return Torch.of_wheel(filename, metadata)

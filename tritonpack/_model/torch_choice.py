"""Which torch goes with a Triton wheel, and so which Triton to build when none is named."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from .._triton.nvidia.versions import Cuda
from .._triton.platform import Machine, Platform
from .._triton.torch_builds import TorchBuild
from .._triton.versions import meets, numbers, series
from .catalog import Catalog


class TorchFit(IntEnum):
    """How well the torches that pin a Triton go with its wheel. A greater one is better."""

    NONE = 0
    SAME_DRIVERS = 1
    SAME_CUDA = 2


class MatchingTorch(NamedTuple):
    """A build of a torch release, and the versions of Triton that its `pin` allows."""

    release: str
    pin: str
    build: TorchBuild

    @property
    def version(self) -> str:
        """Its version as an installer takes it, such as `2.7.1+cu118`."""
        if self.build.default:
            return self.release
        return f"{self.release}+{self.build.line.label}"


def torches_pinning(catalog: Catalog, triton: str) -> list[str]:
    """The torch releases that accept this version of Triton."""
    return [torch for torch, (_, pin) in catalog.torch_pins.items() if meets(triton, pin)]


def matching_torch(
    catalog: Catalog,
    releases: Sequence[str],
    line: Cuda,
    machine: Machine,
    platform: Platform,
) -> MatchingTorch | None:
    """Of these releases, the newest with a build for the wheel's CUDA, or else with one for the same drivers."""

    def preference(torch: MatchingTorch) -> tuple[bool, tuple[int, ...], bool, Cuda]:
        return torch.build.line == line, numbers(torch.release), torch.build.default, torch.build.line

    found = _usable_builds(catalog, releases, machine, platform)
    if machine.driver is None:
        found = (torch for torch in found if torch.build.line.major <= line.major)
    return max(found, key=preference, default=None)


def torch_fit(catalog: Catalog, triton: str, line: Cuda, machine: Machine, platform: Platform) -> TorchFit:
    """How well torch goes with a wheel of this Triton.

    Nothing counts against the recipe of a Triton whose torches the tables do not know.
    """
    releases = torches_pinning(catalog, triton)
    known = {series(build.torch) for build in catalog.torch_builds.builds}
    if known.isdisjoint(map(series, releases)):
        return TorchFit.SAME_CUDA
    torch = matching_torch(catalog, releases, line, machine, platform)
    if torch is None:
        return TorchFit.NONE
    if torch.build.line == line:
        return TorchFit.SAME_CUDA
    return TorchFit.SAME_DRIVERS


def _usable_builds(
    catalog: Catalog,
    releases: Sequence[str],
    machine: Machine,
    platform: Platform,
) -> Iterator[MatchingTorch]:
    for release in releases:
        for build in catalog.torch_builds.of(release, platform):
            if build.suits(machine, catalog.toolkit, platform):
                yield MatchingTorch(release, catalog.torch_pins[release].specifier, build)

"""What a torch requires of Triton, and which torch goes with a Triton wheel."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from .._errors import BadWheelError, UsageError
from .._text import redact, shorten
from .._triton.platform import Machine, Platform
from .._triton.torch_builds import TorchBuild, torch_verdict
from .._triton.versions import Cuda, Python, meets, numbers, series, without_label
from .._wheels.dist_info import MetadataFields
from .._wheels.tags import WheelTarget, marker_variables
from .catalog import Catalog

_MAX_REQUIREMENTS = 1000
_MAX_REQUIREMENT_LENGTH = 2000
_RUNTIME_PIN = re.compile(r"(?:cuda-toolkit|nvidia-cuda-runtime(?:-cu\d+)?)==(\d\d\.\d)\b", re.ASCII)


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
        """The build's version as an installer takes it, such as `2.7.1+cu118`."""
        if self.build.default:
            return self.release
        return f"{self.release}+{self.build.cuda_version.label}"


def torches_pinning(catalog: Catalog, triton: str) -> list[str]:
    """The torch releases that accept this version of Triton."""
    return [torch for torch, (_, pin) in catalog.torch_pins.items() if meets(triton, pin)]


def matching_torch(
    catalog: Catalog,
    releases: Sequence[str],
    cuda_version: Cuda,
    machine: Machine,
    platform: Platform,
) -> MatchingTorch | None:
    """Of these releases, the newest with a build for the wheel's CUDA, or else with one for the same drivers.

    A release with a label, such as `2.7.1+cu118`, has only that build.
    """

    def preference(torch: MatchingTorch) -> tuple[bool, tuple[int, ...], bool, Cuda]:
        return (
            torch.build.cuda_version == cuda_version,
            numbers(torch.release),
            torch.build.default,
            torch.build.cuda_version,
        )

    found = _usable_builds(catalog, releases, machine, platform)
    if machine.driver is None:
        found = (torch for torch in found if torch.build.cuda_version.major <= cuda_version.major)
    return max(found, key=preference, default=None)


def torch_fit(catalog: Catalog, triton: str, cuda_version: Cuda, machine: Machine, platform: Platform) -> TorchFit:
    """How well torch goes with a wheel of this Triton.

    A Triton whose torch releases are not in the tables gets the best rating.
    """
    releases = torches_pinning(catalog, triton)
    known = {series(build.torch) for build in catalog.torch_builds.builds}
    if known.isdisjoint(map(series, releases)):
        return TorchFit.SAME_CUDA
    torch = matching_torch(catalog, releases, cuda_version, machine, platform)
    if torch is None:
        return TorchFit.NONE
    if torch.build.cuda_version == cuda_version:
        return TorchFit.SAME_CUDA
    return TorchFit.SAME_DRIVERS


@dataclass(frozen=True)
class Torch:
    """A torch and its requirements. `target` is its wheel's Python and platform, if it was read from a wheel."""

    version: str
    requirements: tuple[Requirement, ...]
    target: WheelTarget | None = None

    @classmethod
    def released(cls, typed: str, catalog: Catalog, system: str) -> "Torch":
        """A release that a recipe of this system's knows, with any CUDA version that its label names."""
        release = catalog.on(system).torch_release(typed)
        _, pin = catalog.on(system).torch_pin(release)
        try:
            requirement = Requirement(Platform.default(system).distribution + pin)
        except InvalidRequirement:
            message = f"A recipe gives {pin!r} as the pin of torch {release}."
            raise UsageError(message, "Write it like ==3.6.0.") from None
        if cuda_version := Cuda.of_wheel(typed.lower()):
            release += f"+{cuda_version.label}"
        return cls(release, (requirement,))

    @classmethod
    def of_wheel(cls, filename: str, metadata: MetadataFields) -> "Torch":
        """The torch in a wheel. Raises BadWheelError if it is not one."""
        name = metadata.get("Name")
        if "torch" not in name.lower() or "triton" in name.lower():
            raise BadWheelError(f"its project is {shorten(name, 80)!r}")
        version = shorten(metadata.get("Version"), 100)
        if not numbers(version):
            raise BadWheelError(f"its version is {version!r}")
        texts = metadata.all("Requires-Dist")
        if len(texts) > _MAX_REQUIREMENTS:
            raise BadWheelError(f"it has over {_MAX_REQUIREMENTS} requirements")
        return cls(version, tuple(map(_parse_requirement, texts)), WheelTarget.of(filename))

    @property
    def cuda_version(self) -> Cuda | None:
        """The CUDA version in the label. A wheel from the package index has none, and pins NVIDIA's runtime."""
        if labelled := Cuda.of_wheel(self.version):
            return labelled
        for requirement in self.requirements:
            if found := _RUNTIME_PIN.match(pin_text(requirement)):
                return Cuda.parse(found[1])
        return None

    def pins(self, project: str, target: WheelTarget) -> list[Requirement]:
        """What this torch requires where a wheel installs: of that wheel's project, or else of any Triton."""
        own = [pin for pin in self.requirements if _is_named(pin, project)]
        tritons = [pin for pin in self.requirements if "triton" in pin.name.lower()]
        return self._applying(own, target) or self._applying(tritons, target)

    def accepts(self, project: str, version: str, target: WheelTarget) -> bool:
        """Whether an installer would take such a wheel as this torch's Triton."""
        pins = self.pins(project, target)
        return bool(pins) and all(_is_met(pin, project, version) for pin in pins)

    def installs_beside(self, target: WheelTarget) -> bool:
        """Whether such a wheel is for the platform and Python of this torch's own."""
        if self.target is None or self.target.python is None:
            return True
        return target.platform == self.target.platform and target.supports(self.target.python)

    def is_version(self, version: str) -> bool:
        """Whether `torch.__version__` could be this. The builds of one version share their code."""
        if self.target is None:
            return numbers(version) == numbers(self.version)
        return without_label(version) == without_label(self.version)

    def _applying(self, pins: list[Requirement], target: WheelTarget) -> list[Requirement]:
        variables = marker_variables(target.platform, self._python_beside(target))
        try:
            return [pin for pin in pins if pin.marker is None or pin.marker.evaluate(variables)]
        except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError) as error:
            raise UsageError(
                f"A marker of torch {self.version} cannot be evaluated: {shorten(str(error), 200)}",
                "Correct its Requires-Dist, or leave out --torch.",
            ) from None

    def _python_beside(self, target: WheelTarget) -> Python:
        """The Python to evaluate markers for: this torch's own, if a stable-ABI wheel supports it among several."""
        if self.target and self.target.python and target.supports(self.target.python):
            return self.target.python
        return target.python or Python.running()


def pin_text(pin: Requirement) -> str:
    """A requirement without its marker, such as `triton==3.6.0`."""
    if pin.url:
        return f"{pin.name} @ {redact(pin.url)}"
    return f"{pin.name}{pin.specifier}"


def _usable_builds(
    catalog: Catalog,
    releases: Sequence[str],
    machine: Machine,
    platform: Platform,
) -> Iterator[MatchingTorch]:
    for torch in releases:
        release = without_label(torch)
        for build in catalog.torch_builds.of(torch, platform):
            if torch_verdict(torch, [build], machine, catalog.toolkit, platform).build:
                yield MatchingTorch(release, catalog.torch_pins[release].specifier, build)


def _parse_requirement(text: str) -> Requirement:
    if len(text) > _MAX_REQUIREMENT_LENGTH:
        raise BadWheelError(f"a requirement has over {_MAX_REQUIREMENT_LENGTH} characters")
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        raise BadWheelError(f"the requirement {shorten(redact(text), 100)!r} does not parse") from None


def _is_named(pin: Requirement, project: str) -> bool:
    return canonicalize_name(pin.name) == canonicalize_name(project)


def _is_met(pin: Requirement, project: str, version: str) -> bool:
    if pin.url or not _is_named(pin, project):
        return False  # An installer fetches a URL, whatever an index offers.
    return meets(version, str(pin.specifier), prereleases=bool(pin.specifier.prereleases))

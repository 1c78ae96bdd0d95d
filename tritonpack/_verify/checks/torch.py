"""`verify --torch`: checking wheels and packs against the pins of the torches that it names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.pack_record import requirement_of
from ..._catalog.torch import Torch, pin_text
from ..._options.groups import RecipeChoice, split
from ..._report.results import Check
from ..._text import listing
from ..._triton.platform import LINUX
from ..._triton.versions import Cuda
from ..._wheels.tags import WheelTarget
from ..named_wheels import NamedWheels
from ..results import Verified, WheelReport
from .register import failed, passed, skipped, warned

_NO_PIN_HINT = "Name a CUDA build of torch for that platform. One for the CPU requires no Triton."


class _Offer(NamedTuple):
    """A Triton wheel, and its CUDA version if it was made for one or a site lists it under one."""

    report: WheelReport
    cuda_version: Cuda | None
    is_on_site: bool


class _Candidate(NamedTuple):
    """A Triton that may or may not meet torch's pin, with its Python and platform."""

    project: str
    version: str
    target: WheelTarget

    @classmethod
    def of(cls, report: WheelReport) -> "_Candidate":
        return cls(str(report.name), report.version or "", WheelTarget.of(report.file))

    def __str__(self) -> str:
        return f"{self.project} {self.version}"


def _pins_any(torch: Torch, reports: Sequence[WheelReport]) -> bool:
    """Whether a torch requires some Triton where any of these wheels installs."""
    return any(_is_pinned(_Candidate.of(report), [torch]) for report in reports)


def _check_tritons(offers: Sequence[_Offer], torches: Sequence[Torch]) -> Check:
    """Check that some wheel meets each torch's pin, and that each wheel meets some torch's.

    A site's wheels need meet none, since it keeps those of earlier torches.
    A wheel for a platform or Python where no torch requires a Triton is only pointed out.
    """
    reports = [offer.report for offer in offers]
    wheels = [_Candidate.of(report) for report in reports]
    pinned = [wheel for wheel in wheels if _is_pinned(wheel, torches)]
    loose = [_Candidate.of(offer.report) for offer in offers if not offer.is_on_site]
    strays = [wheel for wheel in pinned if wheel in loose and not any(torch.accepts(*wheel) for torch in torches)]
    unmet = [torch for torch in torches if not _meeting(torch, offers)]

    if unmet and not any(_pins_any(torch, reports) for torch in unmet):
        return failed("release.torch", _needs(unmet, wheels), _NO_PIN_HINT)
    if unmet or strays:
        rivals = [_Candidate.of(offer.report) for torch in unmet for offer in _beside(torch, offers)]
        at_fault = strays or rivals
        message = f"{_needs(unmet or torches, at_fault)}, not {listing(_sorted_texts(at_fault))}"
        return failed("release.torch", message, _how_to_meet(unmet or torches, at_fault))
    if problem := _check_cuda_versions(offers, torches):
        return problem
    if unpinned := [wheel for wheel in wheels if wheel not in pinned]:
        return warned("release.torch", f"no torch that is named requires a Triton for {_environments(unpinned)}")
    return passed("release.torch", _needs(torches, wheels))


def _beside(torch: Torch, offers: Sequence[_Offer]) -> list[_Offer]:
    """The wheels that a torch has a pin for: only those that install beside the torch wheel, if any do."""
    pinned = [offer for offer in offers if _pins_any(torch, [offer.report])]
    return [offer for offer in pinned if torch.installs_beside(WheelTarget.of(offer.report.file))] or pinned


def _meeting(torch: Torch, offers: Sequence[_Offer]) -> list[_Offer]:
    return [offer for offer in _beside(torch, offers) if torch.accepts(*_Candidate.of(offer.report))]


def _check_cuda_versions(offers: Sequence[_Offer], torches: Sequence[Torch]) -> Check | None:
    """The worst problem of a torch whose pin is met only by wheels of another CUDA version."""
    warning = None
    for torch in torches:
        cuda = Cuda.of_wheel(torch.version)
        meeting = _meeting(torch, offers)
        if cuda is None or any(offer.cuda_version in (None, cuda) for offer in meeting):
            continue
        others = listing(sorted({offer.cuda_version.label for offer in meeting if offer.cuda_version}))
        needs = _needs([torch], [_Candidate.of(offer.report) for offer in meeting])
        message = f"{needs}, which is here only for {others}"
        hint = f"Build it with --cuda {cuda} too."
        if all(offer.is_on_site for offer in meeting):
            return failed("release.torch", f"{message}, so pip finds none on the {cuda.label} index", hint)
        warning = warned("release.torch", f"{message}, not for {cuda.label}", hint)
    return warning


def _check_packs(packs: Sequence[WheelReport], torches: Sequence[Torch]) -> Check:
    """Check that each pack is for a Triton that one of the torches pins."""
    tritons = []
    conflicts = []
    other_caches = []
    for pack in packs:
        record = pack.pack
        if record is None:
            continue
        triton = _Candidate(record.triton.distribution, record.triton.version, WheelTarget.of(pack.file))
        tritons.append(triton)
        beside = [torch for torch in torches if torch.accepts(*triton)]
        if not beside:
            conflicts.append(f"{record.name} requires {requirement_of(record)}")
        elif record.torch and not any(torch.is_version(record.torch) for torch in beside):
            other_caches.append(f"{record.name} has torch.compile's cache only for torch {record.torch}")
    if not tritons:
        return skipped("release.packs.torch", "no pack's record is readable")
    needs = _needs(torches, tritons)
    if conflicts:
        return failed("release.packs.torch", f"{needs}, but {listing(conflicts)}")
    if other_caches:
        return warned("release.packs.torch", listing(other_caches))
    return passed("release.packs.torch", needs)


def _is_pinned(wheel: _Candidate, torches: Sequence[Torch]) -> bool:
    return any(torch.pins(wheel.project, wheel.target) for torch in torches)


def _needs(torches: Sequence[Torch], wheels: Sequence[_Candidate]) -> str:
    """Say what each torch requires where these wheels install."""
    sentences = []
    for torch in torches:
        pins = [pin_text(pin) for wheel in wheels for pin in torch.pins(wheel.project, wheel.target)]
        required = listing(_sorted_texts(pins)) or f"no Triton for {_environments(wheels)}"
        sentences.append(f"torch {torch.version} requires {required}")
    return "; ".join(dict.fromkeys(sentences))


def _how_to_meet(torches: Sequence[Torch], wheels: Sequence[_Candidate]) -> str:
    """A hint for a pin on another name, or on a version that no plain build has."""
    wheel = wheels[0]
    for torch in torches:
        for pin in torch.pins(wheel.project, wheel.target):
            flags = []
            if canonicalize_name(pin.name) != canonicalize_name(wheel.project):
                if torch.target is None:
                    return f"Only a wheel named {pin.name} meets that. Build without --name, or give --torch a wheel."
                flags.append(f"--name {pin.name}")
            for clause in pin.specifier:
                if clause.operator == "==" and "+" in clause.version:
                    flags.append(f"--wheel-version {clause.version}")
            if flags:
                return f"Build the Triton that it pins with {' '.join(flags)}."
    return ""


def _environments(wheels: Sequence[_Candidate]) -> str:
    environments = [f"Python {wheel.target.python} on {wheel.target.platform}" for wheel in wheels]
    return listing(_sorted_texts(environments))


def _sorted_texts(items: Iterable[object]) -> list[str]:
    return sorted({str(item) for item in items})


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
        by_system: dict[str, list[_Offer]] = {}
        for offer in offers:
            system = WheelTarget.of(offer.report.file).platform.system
            by_system.setdefault(system, []).append(offer)
        for system, of_system in sorted(by_system.items()):
            reports = [offer.report for offer in of_system]
            torches = self._releases(system)
            for torch in self.wheels:
                # A torch that pins only another system's wheels is left to that system's check.
                if _pins_any(torch, reports) or not _pins_any(torch, tritons):
                    torches.append(torch)
            yield _check_tritons(of_system, torches)
        if packs:
            yield _check_packs(packs, [*self._releases(LINUX), *self.wheels])

    def _releases(self, system: str) -> list[Torch]:
        return [Torch.released(typed, self.catalog, system) for typed in split(self.choice.torch)]


def _offers(named: NamedWheels, verified: Mapping[Path, Verified]) -> Iterator[_Offer]:
    """The Tritons behind one argument. On a site, a wheel's CUDA version is the index that lists it."""
    listed = {entry.sha256: entry.cuda_version for entry in named.published or () if entry.has_cuda}
    for file in named.wheels:
        wheel = verified[file]
        if not wheel.is_pack:
            cuda_version = listed.get(wheel.report.sha256 or "", wheel.cuda_version)
            yield _Offer(wheel.report, cuda_version, is_on_site=named.published is not None)

"""`release.torch` and `release.packs.torch`: wheels and packs against what torch requires."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._model.checks import failed, passed, skipped, warned
from ..._model.pack_reading import requirement_of
from ..._model.report import Check, WheelReport
from ..._model.torch_pins import Torch, pin_text
from ..._text import listing
from ..._wheels.tags import WheelTarget

_NO_PIN_HINT = "Name a CUDA build of torch for that platform. One for the CPU requires no Triton."


class _Candidate(NamedTuple):
    """A Triton that torch may or may not take, and where it installs."""

    project: str
    version: str
    target: WheelTarget

    @classmethod
    def of(cls, report: WheelReport) -> "_Candidate":
        return cls(str(report.name), report.version or "", WheelTarget.of(report.file))

    def __str__(self) -> str:
        return f"{self.project} {self.version}"


def pins_any(torch: Torch, reports: Sequence[WheelReport]) -> bool:
    """Whether a torch requires some Triton where any of these wheels installs."""
    return any(_is_pinned(_Candidate.of(report), [torch]) for report in reports)


def check_tritons(reports: Sequence[WheelReport], torches: Sequence[Torch]) -> Check:
    """Check that some wheel meets each torch's pin, and that each wheel meets some torch's.

    A wheel for a platform or Python where no torch requires a Triton is only pointed out.
    """
    wheels = [_Candidate.of(report) for report in reports]
    pinned = [wheel for wheel in wheels if _is_pinned(wheel, torches)]
    strays = [wheel for wheel in pinned if not any(torch.accepts(*wheel) for torch in torches)]
    unmet = [torch for torch in torches if not any(torch.accepts(*wheel) for wheel in wheels)]

    if unmet and not any(pins_any(torch, reports) for torch in unmet):
        return failed("release.torch", _needs(unmet, wheels), _NO_PIN_HINT)
    if unmet or strays:
        at_fault = strays or pinned
        message = f"{_needs(unmet or torches, at_fault)}, not {listing(_sorted_texts(at_fault))}"
        return failed("release.torch", message, _how_to_meet(unmet or torches, at_fault))
    if unpinned := [wheel for wheel in wheels if wheel not in pinned]:
        return warned("release.torch", f"no torch that is named requires a Triton for {_places(unpinned)}")
    return passed("release.torch", _needs(torches, wheels))


def check_packs(packs: Sequence[WheelReport], torches: Sequence[Torch]) -> Check:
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
        required = listing(_sorted_texts(pins)) or f"no Triton for {_places(wheels)}"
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


def _places(wheels: Sequence[_Candidate]) -> str:
    places = [f"Python {wheel.target.python} on {wheel.target.platform}" for wheel in wheels]
    return listing(_sorted_texts(places))


def _sorted_texts(items: Iterable[object]) -> list[str]:
    return sorted({str(item) for item in items})

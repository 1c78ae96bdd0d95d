"""The `release.packs.*` checks: packs against the Tritons beside them, and against a fleet."""

from collections.abc import Mapping, Sequence

from ..._catalog.pack_record import PackRecord, gpus_of, requirement_of, requires
from ..._report.results import Check
from ..._text import listing
from ..._triton.platform import Machine
from ..._wheels.tags import WheelTarget
from ..results import WheelReport
from .register import failed, passed, skipped, warned

_UNREADABLE = "no pack's record is readable"


def check_tritons(packs: Sequence[WheelReport], tritons: Sequence[WheelReport]) -> Check:
    """Look among a set's Triton wheels for the one that each pack was made with."""
    if not _records(packs):
        return skipped("release.packs.triton", _UNREADABLE)
    problems = []
    for pack in packs:
        if pack.pack is None:
            continue
        versions = _versions_meeting(pack.pack, WheelTarget.of(pack.file), tritons)
        needed = requirement_of(pack.pack)
        if not versions:
            problems.append(f"no wheel here meets the {needed} and the tags of {pack.file}")
        elif pack.pack.triton.version not in versions:
            # To an installer, 3.6.0+cu118 meets ==3.6.0.
            problems.append(f"{pack.file} is for {needed}, and {listing(versions, 2)} is another build of that")
    if problems:
        return warned("release.packs.triton", listing(problems))
    return passed("release.packs.triton", "each pack's Triton is here")


def _versions_meeting(record: PackRecord, target: WheelTarget, tritons: Sequence[WheelReport]) -> list[str]:
    versions = set()
    for triton in tritons:
        version = triton.version or ""
        is_required = requires(record, triton.name or "", version)
        if is_required and _install_together(target, WheelTarget.of(triton.file)):
            versions.add(version)
    return sorted(versions)


def _install_together(first: WheelTarget, second: WheelTarget) -> bool:
    pythons = [target.python for target in (first, second) if target.python is not None]
    share_a_python = any(first.supports(python) and second.supports(python) for python in pythons)
    return share_a_python and first.platform == second.platform


def check_fleet(packs: Sequence[WheelReport], fleet: Mapping[str, Machine]) -> Check:
    """Check that a pack that passed has variants for each machine's GPU."""
    records = _records([pack for pack in packs if pack.ok])
    supported = {gpu for record in records for gpu in gpus_of(record)}
    unsupported = [name for name, machine in fleet.items() if not supported.issuperset(machine.gpus)]
    if unsupported:
        return failed("release.packs.fleet", f"no pack that passed has variants for {listing(unsupported)}")
    message = f"a pack has variants for each of {listing(fleet, 12)}; the driver that it needs depends on its Triton"
    return passed("release.packs.fleet", message)


def _records(packs: Sequence[WheelReport]) -> list[PackRecord]:
    return [pack.pack for pack in packs if pack.pack is not None]

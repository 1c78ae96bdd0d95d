"""The changes between two wheels that hurt a user of the old one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._catalog.pack_record import PackRecord, requires
from ..._text import count, listing, size_text
from ..._triton.features import feature_list
from ..._triton.nvidia.versions import driver_meets
from ..._verify.results import WheelReport
from .abilities import features_only_in, gpus_only_in
from .files import files_lost, programs_disabled
from .pairing import covers
from .policy import Policy
from .requirements import narrower_requirements, new_requirements
from .results import Regression
from .sides import Side

_FILES_NAMED = 3


class _Harm(NamedTuple):
    id: str
    message: str
    estimated: bool = False


def regressions_between(old: Side, new: Side, policy: Policy, beside: Sequence[Side]) -> list[Regression]:
    """Every regression from one wheel to another. `beside` is the set that the new one came in."""
    harms = [
        *_to_gpus(old.report, new.report),
        *_to_packs(old.report.pack, new.report.pack),
        *_to_files(old, new),
        *_to_systems(old, new),
        *_to_requirements(old, new, beside),
        *_to_size(old.report, new.report, policy.max_growth),
    ]
    wheel = old.report.file
    return [policy.regression(harm.id, wheel, harm.message, harm.estimated) for harm in harms]


def _to_gpus(old: WheelReport, new: WheelReport) -> Iterator[_Harm]:
    estimated = old.estimated or new.estimated
    if gpus := gpus_only_in(old, new):
        yield _Harm("gpu.lost", f"no longer serves {', '.join(gpus)}", estimated)
    if features := features_only_in(old, new):
        yield _Harm("feature.lost", f"no longer has {feature_list(features)}", estimated)

    gpus_by_change = defaultdict(list)
    for gpu, before in old.drivers.items():
        after = new.drivers.get(gpu)
        if after is not None and not driver_meets(before, after):
            gpus_by_change[before, after].append(gpu)
    for (before, after), gpus in gpus_by_change.items():
        message = f"needs driver {after} on {', '.join(gpus)}, where {before} was enough"
        yield _Harm("driver.newer", message, estimated)


def _to_packs(old: PackRecord | None, new: PackRecord | None) -> Iterator[_Harm]:
    if old is None or new is None:
        return
    if kernels := sorted(old.kernels.keys() - new.kernels.keys()):
        yield _Harm("kernel.lost", f"no longer holds {listing(kernels)}")
    is_for_the_same_product = old.measured_on == new.measured_on
    if old.choices and not (new.choices and is_for_the_same_product):
        yield _Harm("feature.lost", f"no longer has autotuners' choices for {old.measured_on}")
    if old.torch and not (new.torch and is_for_the_same_product):
        yield _Harm("feature.lost", f"no longer has torch.compile's cache for {old.measured_on}")


def _to_files(old: Side, new: Side) -> Iterator[_Harm]:
    if lost := files_lost(old.files, new.files):
        yield _Harm("file.lost", f"{count(len(lost), 'file')} lost: {listing(lost, _FILES_NAMED)}")
    if disabled := programs_disabled(old.files, new.files):
        yield _Harm("file.lost", f"no longer executable: {listing(disabled, _FILES_NAMED)}")


def _to_systems(old: Side, new: Side) -> Iterator[_Harm]:
    if not covers(new.purpose.target, old.purpose.target):
        yield _Harm("wheel.lost", f"the new wheel is not for {old.purpose}")
    if old.glibc and new.glibc and new.glibc > old.glibc:
        before = ".".join(map(str, old.glibc))
        after = ".".join(map(str, new.glibc))
        yield _Harm("glibc.newer", f"needs glibc {after}, where {before} was enough")
    if old.report.standalone and not new.report.standalone:
        yield _Harm("compiler.needed", "is no longer standalone, so it needs a C compiler")


def _to_requirements(old: Side, new: Side, beside: Sequence[Side]) -> Iterator[_Harm]:
    if added := new_requirements(old, new):
        yield _Harm("requirement.new", f"now requires {listing(added)}")
    for name, change in narrower_requirements(old, new).items():
        if not _is_its_triton_among(new.report.pack, name, beside):
            yield _Harm("requirement.narrower", f"{name}: {change}")


def _is_its_triton_among(pack: PackRecord | None, name: str, wheels: Sequence[Side]) -> bool:
    """A pack pins one Triton, so the pin moves harmlessly when the two are published together."""
    if pack is None or name != canonicalize_name(pack.triton.distribution):
        return False
    return any(requires(pack, wheel.purpose.project, wheel.report.version or "") for wheel in wheels)


def _to_size(old: WheelReport, new: WheelReport, max_growth: float) -> Iterator[_Harm]:
    sizes = {"zipped": (old.size, new.size), "unpacked": (old.unpacked_size, new.unpacked_size)}
    for how, (before, after) in sizes.items():
        growth = 100 * (after - before) / max(before, 1)
        if growth > max_growth:
            change = f"{size_text(before)} -> {size_text(after)}"
            yield _Harm("size.grown", f"grew by {growth:.1f}% {how} ({change}); the limit is {max_growth:g}%")

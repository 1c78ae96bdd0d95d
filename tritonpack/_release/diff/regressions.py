"""The changes that hurt a user of the old wheel, and the policy by which a comparison fails."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._catalog.pack_record import FOLDER_PREFIX, PackRecord, requires
from ..._errors import UsageError
from ..._text import count, listing, size_text, suggestion
from ..._triton.platform import feature_list
from ..._triton.versions import driver_meets
from ..._verify.results import WheelReport
from ..._wheels.dist_info import installed_path
from .requirements import narrower_requirements, new_requirements
from .results import FailOn, Regression
from .sides import File, Side, covers

DEFAULT_MAX_GROWTH = 10
# People accept a regression by its id, so an id never changes.
REGRESSIONS = {
    "wheel.lost": "no new wheel is for that project, CUDA version, Python and platform",
    "gpu.lost": "a GPU is no longer supported",
    "feature.lost": "a GPU lost a feature, or a pack its autotuners' choices or its torch.compile cache",
    "kernel.lost": "a pack no longer holds a kernel",
    "file.lost": "an installed file is gone, or a program is no longer executable",
    "driver.newer": "a GPU needs a newer driver",
    "glibc.newer": "the wheel needs a newer glibc",
    "compiler.needed": "a standalone wheel is no longer one",
    "requirement.new": "installing the wheel brings another package",
    "requirement.narrower": "a version of a package, or of the wheel's Python, is no longer allowed",
    "size.grown": "the wheel, zipped or unpacked, grew by more than --max-growth",
}
_NEVER_MISSED = re.compile(
    r"^\*\.dist-info/(?!entry_points\.txt$)"
    r"|(^|/)__pycache__/"
    rf"|^{FOLDER_PREFIX}"  # Named by hashes. A pack's record says what it holds.
)
# Each substitution removes a part of a file name that may change while the file still does the same job.
_HARMLESS = (
    (r"^[^/]+\.libs/", "*.libs/"),  # auditwheel's folder, which is named for the project
    (r"(-[0-9a-f]{8,64})+(?=(\.\d+)*\.(so|dll|dylib)\b)", ""),  # auditwheel's and delvewheel's hashes
    (r"\.so(\.\d\w*)+$", ".so"),  # a library's version
    (r"\.(cpython-[\w-]+|cp3\d+t?-\w+|abi3)(?=\.(so|pyd)$)", ""),  # an extension module's ABI
    (r"/__init__\.py$", ".py"),  # a module that became a package
)
_FILES_NAMED = 3


@dataclass(frozen=True)
class Policy:
    """Which changes fail a comparison. `max_growth` is in percent, and `accepted` holds ids of REGRESSIONS."""

    fail_on: FailOn = "change"
    max_growth: float = DEFAULT_MAX_GROWTH
    accepted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.accepted:
            if name not in REGRESSIONS:
                message = f"--accept: there is no regression called {name!r}."
                raise UsageError(message, suggestion(name, REGRESSIONS))
        if self.accepted and self.fail_on != "regression":
            message = "--accept does nothing while every change fails."
            raise UsageError(message, "Add --fail-on regression.")

    def regression(self, kind: str, wheel: str, message: str, estimated: bool = False) -> Regression:
        """A regression, marked if its kind was accepted."""
        accepted = kind in self.accepted
        return Regression(id=kind, wheel=wheel, message=message, estimated=estimated, accepted=accepted)

    def passes(self, identical: bool, regressions: Iterable[Regression]) -> bool:
        """Whether a comparison with this outcome passes."""
        if self.fail_on == "change":
            return identical
        return all(regression.accepted for regression in regressions)


class _Found(NamedTuple):
    id: str
    message: str
    estimated: bool = False


def regression_ids(values: Iterable[str]) -> tuple[str, ...]:
    """The ids in what a person typed. A workflow passes that as one value, which may be empty."""
    return tuple(" ".join(values).replace(",", " ").split())


def gpus_only_in(having: WheelReport, lacking: WheelReport) -> list[str]:
    """The GPUs of either vendor that one wheel supports and the other does not."""
    return [gpu for gpu in _gpus(having) if gpu not in _gpus(lacking)]


def features_only_in(having: WheelReport, lacking: WheelReport) -> dict[str, list[str]]:
    """The features that one wheel has and the other lacks, on GPUs that both support."""
    found = {}
    for feature, gpus in having.features.items():
        if feature not in lacking.features:
            continue  # It is not known whether the other wheel has it.
        supported_by_both = [gpu for gpu in gpus if gpu in _gpus(lacking)]
        without_feature = [gpu for gpu in supported_by_both if gpu not in lacking.features[feature]]
        if without_feature:
            found[feature] = without_feature
    return found


def regressions_between(old: Side, new: Side, policy: Policy, beside: Sequence[Side]) -> list[Regression]:
    """Every regression from one wheel to another. `beside` is the set that the new one came in."""
    found = [
        *_gpu_regressions(old.report, new.report),
        *_pack_regressions(old.report.pack, new.report.pack),
        *_file_regressions(old, new),
        *_system_regressions(old, new),
        *_requirement_regressions(old, new, beside),
        *_size_regressions(old.report, new.report, policy.max_growth),
    ]
    wheel = old.report.file
    return [policy.regression(each.id, wheel, each.message, each.estimated) for each in found]


def _files_lost(old: Mapping[str, File], new: Mapping[str, File]) -> list[str]:
    """The old files that have no successor, with the largest first."""
    kept = {_stable_name(name) for name in new}
    lost = [name for name in old if _stable_name(name) not in kept and not _NEVER_MISSED.search(name)]
    return sorted(lost, key=lambda name: -old[name].size)


def _programs_disabled(old: Mapping[str, File], new: Mapping[str, File]) -> list[str]:
    """The programs that lost their executable bit. A library needs none."""
    programs = [name for name in old if "/bin/" in name and old[name].mode == "executable"]
    return [name for name in programs if name in new and new[name].mode != "executable"]


def _stable_name(name: str) -> str:
    name = installed_path(name)
    for pattern, replacement in _HARMLESS:
        name = re.sub(pattern, replacement, name)
    return name


def _gpus(report: WheelReport) -> list[str]:
    return [*report.gpus, *report.amd_gpus]


def _gpu_regressions(old: WheelReport, new: WheelReport) -> Iterator[_Found]:
    estimated = old.estimated or new.estimated
    if gpus := gpus_only_in(old, new):
        yield _Found("gpu.lost", f"no longer supports {', '.join(gpus)}", estimated)
    if features := features_only_in(old, new):
        yield _Found("feature.lost", f"no longer has {feature_list(features)}", estimated)

    gpus_by_change = defaultdict(list)
    for gpu, before in old.drivers.items():
        after = new.drivers.get(gpu)
        if after is not None and not driver_meets(before, after):
            gpus_by_change[before, after].append(gpu)
    for (before, after), gpus in gpus_by_change.items():
        message = f"needs driver {after} on {', '.join(gpus)}, where {before} was enough"
        yield _Found("driver.newer", message, estimated)


def _pack_regressions(old: PackRecord | None, new: PackRecord | None) -> Iterator[_Found]:
    if old is None or new is None:
        return
    if kernels := sorted(old.kernels.keys() - new.kernels.keys()):
        yield _Found("kernel.lost", f"no longer holds {listing(kernels)}")
    is_same_gpu_model = old.measured_on == new.measured_on
    if old.choices and not (new.choices and is_same_gpu_model):
        yield _Found("feature.lost", f"no longer has autotuners' choices for {old.measured_on}")
    if old.torch and not (new.torch and is_same_gpu_model):
        yield _Found("feature.lost", f"no longer has torch.compile's cache for {old.measured_on}")


def _file_regressions(old: Side, new: Side) -> Iterator[_Found]:
    if lost := _files_lost(old.files, new.files):
        yield _Found("file.lost", f"{count(len(lost), 'file')} lost: {listing(lost, _FILES_NAMED)}")
    if disabled := _programs_disabled(old.files, new.files):
        yield _Found("file.lost", f"no longer executable: {listing(disabled, _FILES_NAMED)}")


def _system_regressions(old: Side, new: Side) -> Iterator[_Found]:
    if not covers(new.purpose.target, old.purpose.target):
        yield _Found("wheel.lost", f"the new wheel is not for {old.purpose}")
    if old.glibc and new.glibc and new.glibc > old.glibc:
        before = ".".join(map(str, old.glibc))
        after = ".".join(map(str, new.glibc))
        yield _Found("glibc.newer", f"needs glibc {after}, where {before} was enough")
    if old.report.standalone and not new.report.standalone:
        yield _Found("compiler.needed", "is no longer standalone, so it needs a C compiler")


def _requirement_regressions(old: Side, new: Side, beside: Sequence[Side]) -> Iterator[_Found]:
    if added := new_requirements(old, new):
        yield _Found("requirement.new", f"now requires {listing(added)}")
    for name, change in narrower_requirements(old, new).items():
        if not _is_its_triton_among(new.report.pack, name, beside):
            yield _Found("requirement.narrower", f"{name}: {change}")


def _is_its_triton_among(pack: PackRecord | None, name: str, wheels: Sequence[Side]) -> bool:
    """Whether `name` is the pack's Triton and is among `wheels`. Published together, the pin moves harmlessly."""
    if pack is None or name != canonicalize_name(pack.triton.distribution):
        return False
    return any(requires(pack, wheel.purpose.project, wheel.report.version or "") for wheel in wheels)


def _size_regressions(old: WheelReport, new: WheelReport, max_growth: float) -> Iterator[_Found]:
    sizes = {"zipped": (old.size, new.size), "unpacked": (old.unpacked_size, new.unpacked_size)}
    for how, (before, after) in sizes.items():
        growth = 100 * (after - before) / max(before, 1)
        if growth > max_growth:
            change = f"{size_text(before)} -> {size_text(after)}"
            yield _Found("size.grown", f"grew by {growth:.1f}% {how} ({change}); the limit is {max_growth:g}%")

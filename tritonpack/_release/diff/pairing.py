"""Which wheel of a new set replaces each old one."""

from collections import defaultdict
from collections.abc import Sequence

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._catalog.site_listing import Published, newest_first
from ..._errors import UsageError
from ..._triton.nvidia.versions import Cuda
from ..._wheels.tags import WheelTarget
from .sides import Purpose, Side


def purpose_in_site(wheel: Published) -> tuple[str, WheelTarget]:
    """What a site's wheel is for, as far as can be told without fetching it."""
    return wheel.folder, WheelTarget.of(wheel.filename)


def current_wheels(listed: Sequence[Published]) -> list[Published]:
    """A site's newest wheel for each purpose, among those that are not yanked."""
    newest: dict[tuple[str, WheelTarget], Published] = {}
    for wheel in newest_first(listed):
        if wheel.yanked is None:
            newest.setdefault(purpose_in_site(wheel), wheel)
    return [wheel for wheel in listed if wheel in newest.values()]


def highest_versions(wheels: Sequence[Side], folder: str) -> list[Side]:
    """A folder's highest version for each purpose."""
    by_purpose: dict[Purpose, list[Side]] = defaultdict(list)
    for wheel in wheels:
        by_purpose[wheel.purpose].append(wheel)
    return [_highest(rivals, folder) for rivals in by_purpose.values()]


def _highest(rivals: list[Side], folder: str) -> Side:
    if len(rivals) == 1:
        return rivals[0]
    first, second, *_ = sorted(rivals, key=_rank, reverse=True)
    if _rank(first) == _rank(second):
        names = f"{first.report.file} and {second.report.file}"
        raise UsageError(
            f"In {folder}, {names} are both for {first.purpose}, and neither name says which is newer.",
            "Move one away, or compare the site that `index` makes of them.",
        )
    return first


def _rank(wheel: Side) -> tuple[Version, tuple[()] | tuple[int, str]]:
    """The version and build number. A label such as a commit's hash says nothing of age."""
    try:
        _, version, build, _ = parse_wheel_filename(wheel.report.file)
    except (InvalidWheelFilename, InvalidVersion):
        return Version("0"), ()
    return Version(version.public), build


def covers(new: WheelTarget, old: WheelTarget) -> bool:
    """Whether a wheel is for every Python, and the platform, that another is for."""
    if new.platform != old.platform:
        return False
    if new.python is None or old.python is None:
        return new.python is None
    return new.supports(old.python) and (new.stable_abi or not old.stable_abi)


def successor_of(wheel: Side, old: Sequence[Side], new: Sequence[Side]) -> Side | None:
    """The new wheel that users of this old one will get."""
    candidates = [other for other in new if _could_replace(other, wheel)]
    candidates.sort(key=lambda other: other.purpose != wheel.purpose)
    for candidate in candidates:
        if candidate.purpose.cuda_version == wheel.purpose.cuda_version:
            return candidate

    # A pack or an upstream wheel was not made for a CUDA version, so its successor may have another.
    peers = [other for other in old if _could_replace(other, wheel)]
    cuda_versions_lost = _cuda_versions(peers) - _cuda_versions(candidates)
    arrivals = [other for other in candidates if other.purpose.cuda_version not in _cuda_versions(peers)]
    if len(cuda_versions_lost) != 1 or len(arrivals) != 1:
        return None
    if wheel.is_cuda_recorded and arrivals[0].is_cuda_recorded:
        return None
    return arrivals[0]


def _could_replace(new: Side, old: Side) -> bool:
    is_same_kind = (new.report.pack is None) == (old.report.pack is None)
    is_same_project = new.purpose.project == old.purpose.project
    return is_same_kind and is_same_project and covers(new.purpose.target, old.purpose.target)


def _cuda_versions(wheels: Sequence[Side]) -> set[Cuda | None]:
    return {wheel.purpose.cuda_version for wheel in wheels}

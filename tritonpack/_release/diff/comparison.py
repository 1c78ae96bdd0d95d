"""What changed between two wheels, or between two folders or sites."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..._catalog.catalog import Catalog
from ..._errors import UsageError
from ..._scan.shared import SharedScans
from ..._verify.results import WheelReport
from .regressions import Policy, features_only_in, gpus_only_in, regressions_between
from .results import Change, Difference, SetDifference
from .sides import Side, read_side, successor_of

_ANY_CHANGE_FAILS = Policy()


class WheelSet(NamedTuple):
    """The current wheels of a folder or site, and how many older or yanked ones it holds."""

    name: str
    wheels: list[Side]
    passed_over: int


def compare(old_path: Path, new_path: Path, catalog: Catalog, policy: Policy = _ANY_CHANGE_FAILS) -> Difference:
    """Read two wheels whole, and list what differs."""
    shared = SharedScans()
    old = read_side(old_path, old_path.name, catalog, shared)
    new = read_side(new_path, new_path.name, catalog, shared)
    return compare_sides(old, new, policy)


def compare_sides(old: Side, new: Side, policy: Policy, beside: Sequence[Side] = ()) -> Difference:
    """List what differs. `beside` is the set that the new wheel came in."""
    if (old.report.pack is None) != (new.report.pack is None):
        message = f"Only one of {old.report.file} and {new.report.file} is a pack."
        raise UsageError(message, "Compare a pack with a pack, or a Triton with a Triton.")

    added = [Change(name, None, new.files[name].size) for name in new.files if name not in old.files]
    removed = []
    changed = []
    modes = []
    for name, before in old.files.items():
        after = new.files.get(name)
        if after is None:
            removed.append(Change(name, before.size, None))
            continue
        if before.sha256 != after.sha256:
            changed.append(Change(name, before.size, after.size))
        if before.mode != after.mode:
            modes.append(Change(name, before.mode, after.mode))

    identical = old.files == new.files
    regressions = regressions_between(old, new, policy, beside)
    return Difference(
        identical=identical,
        old=old.report.file,
        new=new.report.file,
        added=added,
        removed=removed,
        changed=changed,
        modes=modes,
        tools=_changes(old.report.tools, new.report.tools),
        gpus_gained=gpus_only_in(new.report, old.report),
        gpus_lost=gpus_only_in(old.report, new.report),
        features_gained=features_only_in(new.report, old.report),
        features_lost=features_only_in(old.report, new.report),
        estimated=old.report.estimated or new.report.estimated,
        requirements_added=sorted(_requirements(new) - _requirements(old)),
        requirements_removed=sorted(_requirements(old) - _requirements(new)),
        summary=_changes(_summary(old.report), _summary(new.report)),
        ok=policy.passes(identical, regressions),
        fail_on=policy.fail_on,
        regressions=regressions,
    )


def compare_sets(old: WheelSet, new: WheelSet, policy: Policy) -> SetDifference:
    """Compare each old wheel with the one that replaces it."""
    shared = _shared_names(old) | _shared_names(new)
    old = old._replace(wheels=[_with_cuda_label(wheel, shared) for wheel in old.wheels])
    new = new._replace(wheels=[_with_cuda_label(wheel, shared) for wheel in new.wheels])
    pairs = []
    removed = []
    regressions = []
    for wheel in old.wheels:
        successor = successor_of(wheel, old.wheels, new.wheels)
        if successor is None:
            removed.append(wheel.report.file)
            message = f"there is no longer a wheel for {wheel.purpose}"
            regressions.append(policy.regression("wheel.lost", wheel.report.file, message))
            continue
        pair = compare_sides(wheel, successor, policy, beside=new.wheels)
        pairs.append(pair)
        regressions += pair.regressions

    paired = {pair.new for pair in pairs}
    added = [wheel.report.file for wheel in new.wheels if wheel.report.file not in paired]
    identical = not added and not removed and all(pair.identical for pair in pairs)
    return SetDifference(
        ok=policy.passes(identical, regressions),
        fail_on=policy.fail_on,
        identical=identical,
        old=old.name,
        new=new.name,
        pairs=pairs,
        wheels_added=added,
        wheels_removed=removed,
        passed_over=old.passed_over + new.passed_over,
        regressions=regressions,
    )


def _changes(old: Mapping[str, str | int | None], new: Mapping[str, str | int | None]) -> list[Change]:
    """Each value that differs, or that only one side has."""
    changes = [Change(name, old.get(name), new.get(name)) for name in {**old, **new}]
    return [change for change in changes if change.old != change.new]


def _summary(report: WheelReport) -> dict[str, str | int | None]:
    return {
        "name": report.name,
        "version": report.version,
        "oldest_driver": report.oldest_driver,
        "size": report.size,
        "unpacked_size": report.unpacked_size,
    }


def _requirements(side: Side) -> set[str]:
    python = [f"python{specifier}" for specifier in side.requires_python]
    return {*side.requires_dist, *python}


def _shared_names(wheels: WheelSet) -> set[str]:
    """The file names that a site has under several CUDA versions."""
    counts = Counter(wheel.report.file for wheel in wheels.wheels)
    return {name for name, count in counts.items() if count > 1}


def _with_cuda_label(wheel: Side, shared: set[str]) -> Side:
    cuda = wheel.purpose.cuda_version
    if cuda is None or wheel.report.file not in shared:
        return wheel
    report = msgspec.structs.replace(wheel.report, file=f"{cuda.label}/{wheel.report.file}")
    return wheel._replace(report=report)

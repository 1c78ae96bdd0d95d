"""What changed between two folders or sites."""

from collections import Counter
from typing import NamedTuple

import msgspec

from .pairing import successor_of
from .policy import Policy
from .results import SetDifference
from .sides import Side
from .wheels import compare_sides


class WheelSet(NamedTuple):
    """The wheels that count in a folder or site, and how many others it holds."""

    name: str
    wheels: list[Side]
    passed_over: int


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

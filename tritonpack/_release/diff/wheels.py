"""What changed between two wheels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._catalog.catalog import Catalog
from ..._errors import UsageError
from ..._scan.shared import SharedScans
from ..._verify.results import WheelReport
from .policy import Policy
from .regressions import features_only_in, gpus_only_in, regressions_between
from .results import Change, Difference
from .sides import Side, read_side

_ANY_CHANGE_FAILS = Policy()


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

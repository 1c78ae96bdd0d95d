"""What changed between two wheels."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from .._errors import BadWheelError, UsageError
from .._model.catalog import Catalog
from .._model.pack_reading import is_pack
from .._model.report import WheelReport
from .._wheels.zip_reader import ZipReader, installs_executable
from .._wheels.zip_rules import require_safe
from .verify.contents import Contents, scan
from .verify.description import describe, describe_pack
from .verify.fit_checks import judge_wheel
from .verify.pack_contents import PackFiles
from .verify.pin_checks import check_provenance
from .verify.scans import SharedScans


class Change(msgspec.Struct):
    """A value before and after; null where there was none."""

    name: str
    old: str | int | None
    new: str | int | None


class Difference(msgspec.Struct, kw_only=True):
    """What `diff` found.

    `identical` is about content: two wheels may be zipped differently. Files carry their sizes,
    and `estimated` says whether either wheel's GPUs are an estimate.
    """

    schema: Literal[1] = 1
    identical: bool
    old: str
    new: str
    added: list[Change]
    removed: list[Change]
    changed: list[Change]
    modes: list[Change]
    tools: list[Change]
    gpus_gained: list[str]
    gpus_lost: list[str]
    features_gained: dict[str, list[str]]
    features_lost: dict[str, list[str]]
    estimated: bool
    requirements_added: list[str]
    requirements_removed: list[str]
    summary: list[Change]


class _File(NamedTuple):
    sha256: str
    size: int
    mode: str


class _Side(NamedTuple):
    """What is compared of one wheel."""

    report: WheelReport
    files: dict[str, _File]
    requirements: set[str]


def compare(old_path: Path, new_path: Path, catalog: Catalog) -> Difference:
    """Read two wheels whole, and list what differs."""
    shared = SharedScans()
    old = _read(old_path, catalog, shared)
    new = _read(new_path, catalog, shared)
    if (old.report.pack is None) != (new.report.pack is None):
        message = f"Only one of {old_path.name} and {new_path.name} is a pack."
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

    return Difference(
        identical=old.files == new.files,
        old=old_path.name,
        new=new_path.name,
        added=added,
        removed=removed,
        changed=changed,
        modes=modes,
        tools=_changes(old.report.tools, new.report.tools),
        gpus_gained=_gpus_only_in(new.report, old.report),
        gpus_lost=_gpus_only_in(old.report, new.report),
        features_gained=_features_only_in(new.report, old.report),
        features_lost=_features_only_in(old.report, new.report),
        estimated=old.report.estimated or new.report.estimated,
        requirements_added=sorted(new.requirements - old.requirements),
        requirements_removed=sorted(old.requirements - new.requirements),
        summary=_changes(_summary(old.report), _summary(new.report)),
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


def _gpus(report: WheelReport) -> list[str]:
    return [*report.gpus, *report.amd_gpus]


def _gpus_only_in(having: WheelReport, lacking: WheelReport) -> list[str]:
    return [gpu for gpu in _gpus(having) if gpu not in _gpus(lacking)]


def _features_only_in(having: WheelReport, lacking: WheelReport) -> dict[str, list[str]]:
    """The features that one wheel has and the other lacks, on GPUs that both serve."""
    found = {}
    for feature, gpus in having.features.items():
        if feature not in lacking.features:
            continue  # It is not known whether the other wheel has it.
        served_by_both = [gpu for gpu in gpus if gpu in _gpus(lacking)]
        without_feature = [gpu for gpu in served_by_both if gpu not in lacking.features[feature]]
        if without_feature:
            found[feature] = without_feature
    return found


def _read(path: Path, catalog: Catalog, shared: SharedScans) -> _Side:
    try:
        with ZipReader(path) as archive:
            wheel = _scan_undamaged(archive, shared)
            report = _describe(wheel, catalog)
    except BadWheelError as error:
        raise BadWheelError(f"Cannot compare {path}: {error.message}.", error.hint) from None
    return _Side(report, _files(wheel), _requirements(wheel))


def _describe(wheel: Contents, catalog: Catalog) -> WheelReport:
    if is_pack(wheel.files):
        return describe_pack(wheel, PackFiles(wheel).record())
    _, record = check_provenance(wheel)
    verdict = judge_wheel(wheel, record, catalog)
    return describe(wheel, verdict, catalog, record)


def _scan_undamaged(archive: ZipReader, shared: SharedScans) -> Contents:
    require_safe(archive)
    wheel = scan(archive, archive.path.name, None, shared)
    if damage := list(wheel.damage.values()):
        raise BadWheelError(damage[0], "Download or build the file again.")
    return wheel


def _files(wheel: Contents) -> dict[str, _File]:
    files = {}
    for name, facts in wheel.files.items():
        mode = "executable" if installs_executable(wheel.archive.files[name]) else "plain"
        # The folder's name holds the version, which would make every metadata file look new.
        unversioned = re.sub(r"^[^/]+\.(dist-info|data)/", r"*.\1/", name)
        files[unversioned] = _File(facts.sha256, facts.size, mode)
    return files


def _requirements(wheel: Contents) -> set[str]:
    python = [f"python{specifier}" for specifier in wheel.metadata.all("Requires-Python")]
    return {*wheel.metadata.all("Requires-Dist"), *python}

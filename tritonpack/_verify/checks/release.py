"""The `release.*` checks: a set of wheels as one release."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._catalog.build_record import BuildRecord, Standalone
from ..._catalog.catalog import CatalogEntry
from ..._report.results import Check
from ..._system import hashing
from ..._text import listing
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Platform
from ..._triton.versions import Python, without_cuda_label
from ..._wheels.tags import WheelTarget
from ..results import WheelReport
from ..wheel import Verified
from .register import failed, passed, skipped, warned

_BASE_WHEELS = {
    "release": "wheels of a published base wheel",
    "source": "wheels compiled from an archive or folder",
    "wheel": "wheels made with --from WHEEL",
}


class Wanted(NamedTuple):
    """A wheel that a set must hold. What is None may be anything."""

    cuda: Cuda | None
    python: Python | None
    platform: Platform | None

    def __str__(self) -> str:
        parts = []
        if self.cuda is not None:
            parts.append(self.cuda.label)
        if self.python is not None:
            parts.append(f"Python {self.python}")
        if self.platform is not None:
            parts.append(self.platform.arch)
        return " ".join(parts)

    def met_by(self, wheel: Verified) -> bool:
        """Whether a wheel meets this requirement."""
        target = WheelTarget.of(wheel.report.file)
        suits_cuda = self.cuda is None or self.cuda == wheel.cuda_version
        suits_python = self.python is None or target.supports(self.python)
        suits_platform = self.platform is None or self.platform == target.platform
        return suits_cuda and suits_python and suits_platform


def check_uniform(wheels: Sequence[Verified], may_be_several: bool) -> Iterator[Check]:
    """Check that the wheels are one release, all made from the same code.

    If they `may_be_several` releases, each must be for the same Pythons and CPUs.
    """
    releases = _by_release(wheels)
    if not releases:
        yield skipped("release.version", "no wheel is readable")
        yield skipped("release.commit", "no wheel is readable")
        return
    yield _check_version(releases, may_be_several)
    yield _check_commit(releases)


def _by_release(wheels: Sequence[Verified]) -> dict[str, list[Verified]]:
    """The readable wheels by their name and version, such as `triton 3.6.0`."""
    releases: dict[str, list[Verified]] = {}
    for wheel in wheels:
        if wheel.report.version:
            release = f"{wheel.report.name} {without_cuda_label(wheel.report.version)}"
            releases.setdefault(release, []).append(wheel)
    return dict(sorted(releases.items()))


def _target_of(wheel: Verified) -> WheelTarget:
    return WheelTarget.of(wheel.report.file)


def _check_version(releases: Mapping[str, Sequence[Verified]], may_be_several: bool) -> Check:
    if len(releases) == 1:
        (release,) = releases
        return passed("release.version", f"all are {release}")
    sets_of_targets = {frozenset(map(_target_of, wheels)) for wheels in releases.values()}
    if may_be_several and len(sets_of_targets) == 1:
        message = f"the set holds {listing(releases)}, each for the same Pythons and CPUs"
        return passed("release.version", message)
    return failed("release.version", f"the set mixes {listing(releases)}")


def _check_commit(releases: Mapping[str, Sequence[Verified]]) -> Check:
    all_origins: set[str] = set()
    for wheels in releases.values():
        origins = {_origin(wheel) for wheel in wheels}
        if len(origins) > 1:
            return failed("release.commit", f"the set mixes {listing(sorted(origins))}")
        all_origins |= origins
    return passed("release.commit", f"all are {listing(sorted(all_origins))}")


def _origin(wheel: Verified) -> str:
    if wheel.record is None:
        return "wheels that tritonpack did not build"
    if wheel.record.commit:
        return f"wheels of commit {wheel.record.commit}"
    return _BASE_WHEELS[wheel.record.core.origin]


def check_variants(wheels: Sequence[Verified]) -> Check:
    """Look for a wheel built with other flags than the rest, or superseded by a later build."""
    problems = []
    for release, members in _by_release(wheels).items():
        variants = sorted({_variant(wheel.record) for wheel in members if wheel.record})
        if len(variants) > 1:
            problems.append(f"{release} mixes {' and '.join(variants)} wheels")
        problems += _mixed_cuda_versions(members)
        copies = Counter((wheel.report.version, _target_of(wheel)) for wheel in members)
        for (version, target), total in copies.items():
            if total > 1:
                wanted = f"Python {target.python} on {target.platform.arch}"
                problems.append(f"{total} wheels are {version} for {wanted}")
    if problems:
        return warned("release.variants", listing(problems))
    return passed("release.variants", "the wheels are of one kind")


def _mixed_cuda_versions(wheels: Sequence[Verified]) -> Iterator[str]:
    """An exact version has no CUDA label, so its wheels may have been built for different CUDA versions."""
    cuda_versions: dict[str | None, set[Cuda]] = {}
    for wheel in wheels:
        if wheel.cuda_version is not None:
            cuda_versions.setdefault(wheel.report.version, set()).add(wheel.cuda_version)
    for version, of_version in cuda_versions.items():
        if len(of_version) > 1:
            yield f"{version} mixes CUDA {' and '.join(map(str, sorted(of_version)))}"


def _variant(record: BuildRecord) -> str:
    parts: list[str] = []
    if record.trimming:
        parts.append(record.trimming)
    if any(isinstance(step, Standalone) for step in record.transforms):
        parts.append("standalone")
    return " ".join(parts) or "plain"


def check_complete(wheels: Sequence[Verified], entry: CatalogEntry, expected: Sequence[Wanted]) -> Check:
    """Check that every expected wheel is there, and that all are the recipe's."""
    problems = []
    if missing := _missing(expected, wheels):
        share = f"{len(missing)} of {len(expected)}"
        problems.append(f"{share} wheels are missing: {listing(missing, 12)}")
    hint = ""
    foreign = [wheel.report.file for wheel in wheels if not _follows_recipe(wheel, entry)]
    if foreign:
        problems.append(f"not built from the recipe of {entry.title}: {listing(foreign, 3)}")
        hint = "Check --triton or --recipe."
    if not problems:
        return _check_names(wheels, entry, len(expected) or len(wheels))
    system = entry.recipe.system
    if wheels and all(_target_of(wheel).platform.system != system for wheel in wheels):
        hint = f"That recipe is for {system}, and these wheels are not. Add or change --os."
    return failed("release.complete", "; ".join(problems), hint)


def _check_names(wheels: Sequence[Verified], entry: CatalogEntry, total: int) -> Check:
    """Pass a set that has all `total` wheels of a recipe, or warn if some have another name."""
    own_name = entry.recipe.name
    names = {wheel.report.name for wheel in wheels if wheel.report.name}
    others = sorted(name for name in names if canonicalize_name(name) != canonicalize_name(own_name))
    if others:
        message = f"the wheels of {entry.title} are here, but as {listing(others)}, not {own_name}"
        return warned("release.complete", message, "If that is meant, give the recipe that name.")
    return passed("release.complete", f"all {total} wheels of {entry.title} are here")


def _missing(expected: Sequence[Wanted], wheels: Sequence[Verified]) -> list[Wanted]:
    return [wanted for wanted in expected if not any(map(wanted.met_by, wheels))]


def _follows_recipe(wheel: Verified, entry: CatalogEntry) -> bool:
    version = wheel.report.version or entry.recipe.version
    if wheel.record is not None and wheel.record.core_version is not None:
        version = wheel.record.core_version
    if ".dev" in version:
        return True  # A nightly overrides the recipe's commit, and has the version of that tree.
    return entry.recipe.is_version(version) and wheel.report.commit in (None, entry.commit)


def check_covered(wheels: Sequence[Verified], expected: Sequence[Wanted]) -> Check:
    """Check, with no recipe to go by, that a set's newest release has every wanted wheel."""
    releases = _by_release(wheels)
    newest = max(releases, key=_version_of, default="")
    if missing := _missing(expected, releases.get(newest, [])):
        message = f"{newest} has no wheel for {listing(missing, 12)}"
        return failed("release.complete", message.strip())
    return passed("release.complete", f"{newest} has a wheel for {listing(expected, 12)}")


def _version_of(release: str) -> Version:
    """The version in a release's title. One that does not parse counts as the oldest."""
    version = release.rpartition(" ")[2]
    try:
        return Version(version[:200])
    except InvalidVersion:
        return Version("0")


def check_sums(folder: Path, reports: Sequence[WheelReport]) -> Check:
    """Check the wheels against their folder's SHA256SUMS."""
    if not (folder / hashing.FILE).is_file():
        return skipped("release.checksums", f"there is no {hashing.FILE}")
    listed = hashing.read(folder)
    problems = [f"{name} is listed but absent" for name in listed if not (folder / name).exists()]
    unlisted = []
    for report in reports:
        if report.file not in listed:
            unlisted.append(report.file)
        elif listed[report.file] != report.sha256:
            problems.append(f"{report.file} has another hash")
    if problems:
        return failed("release.checksums", listing(problems))
    if unlisted:
        message = f"not listed: {listing(unlisted)}"
        return warned("release.checksums", message, "Add them with sha256sum.")
    return passed("release.checksums", f"every wheel is in {hashing.FILE}, with its hash")

"""The `release.*` checks: a set of wheels as one release."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._model.build_record import BuildRecord, Standalone
from ..._model.catalog import CatalogEntry
from ..._model.checks import failed, passed, skipped, warned
from ..._model.report import Check, WheelReport
from ..._system import checksums
from ..._text import listing
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Platform
from ..._triton.versions import Python, meets, without_cuda_label
from ..._wheels.tags import WheelTarget
from .wheel import Verified

_CORES = {
    "release": "wheels of a published core",
    "source": "wheels compiled from an archive or folder",
    "wheel": "wheels made with --from WHEEL",
}


class Wanted(NamedTuple):
    """A wheel that a set must hold. What is None may be anything."""

    cuda: Cuda | None
    python: Python | None
    platform: Platform | None

    def __str__(self) -> str:
        words = (
            self.cuda and self.cuda.label,
            self.python and f"Python {self.python}",
            self.platform and self.platform.arch,
        )
        return " ".join(filter(None, words))

    def met_by(self, report: WheelReport) -> bool:
        """Whether this wheel is one such."""
        target = WheelTarget.of(report.file)
        same_line, same_platform = (
            self.cuda in (None, Cuda.of_wheel(report.version or "")),
            self.platform in (None, target.platform),
        )
        return same_line and same_platform and (self.python is None or target.serves(self.python))


def check_uniform(wheels: Sequence[Verified], may_be_several: bool) -> Iterator[Check]:
    """Check that the wheels are one release or, if they may be, several that are for the same Pythons and CPUs."""
    releases = _by_release(wheels)
    if not releases:
        yield from (skipped(check_id, "no wheel is readable") for check_id in ("release.version", "release.commit"))
        return
    targets = {frozenset(WheelTarget.of(wheel.report.file) for wheel in members) for members in releases.values()}
    if len(releases) == 1:
        yield passed("release.version", f"all are {next(iter(releases))}")
    elif may_be_several and len(targets) == 1:
        yield passed("release.version", f"it holds {listing(releases)}, each for the same Pythons and CPUs")
    else:
        yield failed("release.version", f"the set mixes {listing(releases)}")
    origins = [sorted({_origin(wheel) for wheel in members}) for members in releases.values()]
    if mixed := next((kinds for kinds in origins if len(kinds) > 1), None):
        yield failed("release.commit", f"the set mixes {listing(mixed)}")
    else:
        yield passed("release.commit", f"all are {listing(sorted({kinds[0] for kinds in origins}))}")


def _by_release(wheels: Sequence[Verified]) -> dict[str, list[Verified]]:
    releases: dict[str, list[Verified]] = {}
    for wheel in wheels:
        if wheel.report.version:
            releases.setdefault(f"{wheel.report.name} {without_cuda_label(wheel.report.version)}", []).append(wheel)
    return dict(sorted(releases.items()))


def _origin(wheel: Verified) -> str:
    if wheel.record is None:
        return "wheels that tritonpack did not build"
    return f"wheels of commit {wheel.record.commit}" if wheel.record.commit else _CORES[wheel.record.core.origin]


def check_variants(wheels: Sequence[Verified]) -> Check:
    """Look for a wheel that was built with other flags than its fellows, or that a later build supersedes."""
    problems = []
    for release, members in _by_release(wheels).items():
        if len(kinds := sorted({_variant(wheel.record) for wheel in members if wheel.record})) > 1:
            problems.append(f"{release} mixes {' and '.join(kinds)} wheels")
        places = Counter((wheel.report.version, WheelTarget.of(wheel.report.file)) for wheel in members)
        problems += [
            f"{n} wheels are {version} for Python {to.python} on {to.platform.arch}"
            for (version, to), n in places.items()
            if n > 1
        ]
    return (
        warned("release.variants", listing(problems))
        if problems
        else passed("release.variants", "the wheels are of one kind")
    )


def _variant(record: BuildRecord) -> str:
    flags = [record.trimming, "standalone" if any(isinstance(step, Standalone) for step in record.transforms) else None]
    return " ".join(filter(None, flags)) or "plain"


def check_complete(wheels: Sequence[Verified], entry: CatalogEntry, expected: Sequence[Wanted]) -> Check:
    """Check that every expected wheel is there, and that all are the recipe's."""
    missing = [cell for cell in expected if not any(cell.met_by(wheel.report) for wheel in wheels)]
    problems = [f"{len(missing)} of {len(expected)} wheels are missing: {listing(missing, 12)}"] if missing else []
    if strangers := [wheel.report.file for wheel in wheels if not _follows(wheel, entry)]:
        problems.append(f"not built from the recipe of {entry.title}: {listing(strangers, 3)}")
    if problems:
        systems = {WheelTarget.of(wheel.report.file).platform.system for wheel in wheels}
        hint = "Check --triton or --recipe." if strangers else ""
        if systems and entry.recipe.system not in systems:
            hint = f"That recipe is for {entry.recipe.system}, and these wheels are not. Add or change --os."
        return failed("release.complete", "; ".join(problems), hint)
    names = {wheel.report.name for wheel in wheels if wheel.report.name}
    if others := sorted(name for name in names if canonicalize_name(name) != canonicalize_name(entry.recipe.name)):
        message = f"the wheels of {entry.title} are here, but as {listing(others)}, not {entry.recipe.name}"
        return warned("release.complete", message, "If that is meant, give the recipe that name.")
    return passed("release.complete", f"all {len(expected or wheels)} wheels of {entry.title} are here")


def check_covered(wheels: Sequence[Verified], expected: Sequence[Wanted]) -> Check:
    """Check, with no recipe to go by, that the newest release of a set has every wheel that was named."""
    releases = _by_release(wheels)
    newest = max(releases, key=lambda release: _sortable(release.rpartition(" ")[2]), default="")
    if missing := [cell for cell in expected if not any(cell.met_by(w.report) for w in releases.get(newest, ()))]:
        return failed("release.complete", f"{newest} has no wheel for {listing(missing, 12)}".strip())
    return passed("release.complete", f"{newest} has a wheel for {listing(expected, 12)}")


def _sortable(version: str) -> Version:
    try:
        return Version(version[:200])
    except InvalidVersion:
        return Version("0")


def check_published(listed: Mapping[str, str], reports: Sequence[WheelReport]) -> Check:
    """Hold a site's wheels against the hashes that its pages give."""
    found = {report.file: report.sha256 for report in reports}
    wrong = [name for name, sha256 in listed.items() if found.get(name) != sha256]
    problems = [f"{name} has another hash" if name in found else f"{name} is listed but absent" for name in wrong]
    if problems:
        return failed("release.checksums", listing(problems), "Run `tritonpack index` again with the original wheels.")
    return passed("release.checksums", "every wheel that the site lists is there, with its hash")


def _follows(wheel: Verified, entry: CatalogEntry) -> bool:
    version = wheel.report.version or entry.recipe.version
    if ".dev" in version:  # A nightly overrides the recipe's commit, and takes its version from that tree.
        return True
    return entry.recipe.is_version(version) and wheel.report.commit in (None, entry.commit)


def check_torch(reports: Sequence[WheelReport], name: str, pins: Mapping[str, str]) -> Check:
    """Check that each torch has a wheel that meets its pin, and that each wheel meets some torch's."""
    wheels = sorted({(str(report.name), report.version or "") for report in reports})
    meeting = {
        torch: [wheel for wheel in wheels if wheel[0] == name and meets(wheel[1], pin, prereleases=False)]
        for torch, pin in pins.items()
    }
    unmet = [torch for torch, found in meeting.items() if not found]
    strays = [wheel for wheel in wheels if not any(wheel in found for found in meeting.values())]
    needs = "; ".join(f"torch {torch} requires {name}{pins[torch]}" for torch in unmet or pins)
    if unmet or strays:
        renamed = f"Only a wheel named {name} meets that. Build without --name, or verify without --torch."
        hint = renamed if any(wheel[0] != name for wheel in strays) else ""
        return failed("release.torch", f"{needs}, not {listing(map(' '.join, strays or wheels))}", hint)
    return passed("release.torch", needs)


def check_sums(folder: Path, reports: Sequence[WheelReport]) -> Check:
    """Hold the wheels against their folder's SHA256SUMS."""
    if not (folder / checksums.FILE).is_file():
        return skipped("release.checksums", f"there is no {checksums.FILE}")
    listed = checksums.read(folder)
    problems = [f"{name} is listed but absent" for name in listed if not (folder / name).exists()]
    problems += [f"{r.file} has another hash" for r in reports if r.file in listed and listed[r.file] != r.sha256]
    unlisted = [report.file for report in reports if report.file not in listed]
    if problems:
        return failed("release.checksums", listing(problems))
    if unlisted:
        return warned("release.checksums", f"not listed: {listing(unlisted)}", "Add them with sha256sum.")
    return passed("release.checksums", f"every wheel is in {checksums.FILE}, with its hash")

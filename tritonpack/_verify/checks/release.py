"""The `release.*` checks of a set of wheels and packs: as one release, as a site, and against a fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._catalog.build_record import BuildRecord, Standalone
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.pack_record import PackRecord, gpus_of, requirement_of, requires
from ..._options.groups import RecipeChoice
from ..._report.results import Check
from ..._system.folders import CHECKSUMS_FILE, read_checksums
from ..._text import count, listing
from ..._triton.compatibility import Verdict
from ..._triton.platform import Machine, Platform, Vendor
from ..._triton.versions import Cuda, Python, driver_meets, without_cuda_label
from ..._wheels.tags import WheelTarget
from ..results import Verified, WheelReport
from .register import failed, passed, skipped, unless_any, warned

_BASE_WHEELS = {
    "release": "wheels of a published base wheel",
    "source": "wheels compiled from an archive or folder",
    "wheel": "wheels made with --from WHEEL",
}
_Item = TypeVar("_Item")
_UNREADABLE = "no pack's record is readable"


class Wanted(NamedTuple):
    """A wheel that a set must hold. A field that is None matches anything."""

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


class Listed(NamedTuple):
    """A wheel as a site lists it. Its `title` tells it from a wheel of that name for another CUDA version."""

    filename: str
    sha256: str
    title: str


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


def check_covered(wheels: Sequence[Verified], expected: Sequence[Wanted]) -> Check:
    """Check, with no recipe to go by, that a set's newest release has every wanted wheel."""
    releases = _by_release(wheels)
    newest = max(releases, key=_version_of, default="")
    if missing := _missing(expected, releases.get(newest, [])):
        message = f"{newest} has no wheel for {listing(missing, 12)}"
        return failed("release.complete", message.strip())
    return passed("release.complete", f"{newest} has a wheel for {listing(expected, 12)}")


def check_sums(folder: Path, reports: Sequence[WheelReport]) -> Check:
    """Check the wheels against their folder's SHA256SUMS."""
    if not (folder / CHECKSUMS_FILE).is_file():
        return skipped("release.checksums", f"there is no {CHECKSUMS_FILE}")
    listed = read_checksums(folder)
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
    return passed("release.checksums", f"every wheel is in {CHECKSUMS_FILE}, with its hash")


def check_published(listed: Sequence[Listed], reports: Sequence[WheelReport]) -> Check:
    """Check a site's wheels against the names and hashes that it lists. Two CUDA versions may share a name."""
    found = {(report.file, report.sha256) for report in reports}
    expected = {(wheel.filename, wheel.sha256) for wheel in listed}
    altered = {name for name, _ in found - expected}
    problems = []
    for wheel in listed:
        if (wheel.filename, wheel.sha256) in found:
            continue
        if wheel.filename in altered:
            problems.append(f"{wheel.title} has another hash")
        else:
            problems.append(f"{wheel.title} is listed but absent")
    if problems:
        hint = "Run `tritonpack index` again with the original wheels, or name them with its --remove."
        return failed("release.checksums", listing(problems), hint)
    return passed("release.checksums", "every wheel that the site lists is there, with its hash")


def check_pages(problems: Sequence[str], yanked: Sequence[str]) -> Check:
    """Fail for any problem with the pages. A pass names the yanked wheels, which were not checked."""
    if problems:
        return unless_any("release.pages", problems)
    message = "the pages match the listing"
    if yanked:
        wheels = count(len(yanked), "yanked wheel")
        message += f"; {wheels} served, marked and not checked: {listing(yanked, 3)}"
    return passed("release.pages", message)


def check_fleet(
    wheels: Sequence[Verified], fleet: Mapping[str, Machine], choice: RecipeChoice, catalog: Catalog
) -> Check:
    """Check that a wheel that passed supports each machine, and that each named torch runs there."""
    targets = _without_repeats(WheelTarget.of(wheel.report.file) for wheel in wheels)
    problems = []
    estimated = []
    for name, machine in fleet.items():
        for target in targets:
            verdicts = _verdicts_of_wheels_for(target, machine, wheels)
            if not verdicts:
                wanted = f"Python {target.python} on {target.platform.arch}"
                problems.append(f"{name} has no wheel for {wanted}")
            elif not any(verdict.measured for verdict in verdicts):
                estimated.append(name)
        for reason in _torch_problems(machine, targets, choice, catalog):
            problems.append(f"on {name}, {reason}")
    if problems:
        return failed("release.fleet", listing(_without_repeats(problems)))
    if estimated:
        message = f"support for {listing(_without_repeats(estimated))} is only an estimate"
        return failed("release.fleet", message, "Run with --check full on a machine that can load the wheels.")
    return passed("release.fleet", f"a wheel supports each of {listing(fleet, 12)}")


def check_pack_tritons(packs: Sequence[WheelReport], tritons: Sequence[WheelReport]) -> Check:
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


def check_pack_fleet(packs: Sequence[WheelReport], fleet: Mapping[str, Machine]) -> Check:
    """Check that a pack that passed has variants for each machine's GPU."""
    records = _records([pack for pack in packs if pack.ok])
    supported = {gpu for record in records for gpu in gpus_of(record)}
    unsupported = [name for name, machine in fleet.items() if not supported.issuperset(machine.gpus)]
    if unsupported:
        return failed("release.packs.fleet", f"no pack that passed has variants for {listing(unsupported)}")
    message = f"a pack has variants for each of {listing(fleet, 12)}; the driver that it needs depends on its Triton"
    return passed("release.packs.fleet", message)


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


def _mixed_cuda_versions(wheels: Sequence[Verified]) -> Iterator[str]:
    """Report each version whose wheels mix CUDA versions, as can happen when --wheel-version has no CUDA label."""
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


def _version_of(release: str) -> Version:
    """The version in a release's title. One that does not parse counts as the oldest."""
    version = release.rpartition(" ")[2]
    try:
        return Version(version[:200])
    except InvalidVersion:
        return Version("0")


def _verdicts_of_wheels_for(target: WheelTarget, machine: Machine, wheels: Sequence[Verified]) -> list[Verdict]:
    """The verdict on each wheel that passed, installs for `target` and supports `machine`."""
    verdicts = []
    for wheel in wheels:
        if not wheel.report.ok or wheel.verdict is None:
            continue
        if _installs_for(wheel, target) and _supports(wheel.verdict, machine):
            verdicts.append(wheel.verdict)
    return verdicts


def _installs_for(wheel: Verified, target: WheelTarget) -> bool:
    tagged = WheelTarget.of(wheel.report.file)
    suits_python = target.python is None or tagged.supports(target.python)
    return suits_python and tagged.platform == target.platform


def _supports(verdict: Verdict, machine: Machine) -> bool:
    (gpu,) = machine.gpus
    if gpu.vendor is not Vendor.NVIDIA:
        return gpu in verdict.supported
    return gpu in verdict.drivers and driver_meets(str(machine.driver), verdict.drivers[gpu])


def _torch_problems(
    machine: Machine, targets: Iterable[WheelTarget], choice: RecipeChoice, catalog: Catalog
) -> Iterator[str]:
    for platform in _without_repeats(target.platform for target in targets):
        for torch in choice.torches(catalog.on(platform.system)):
            reason = catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform)
            if reason:
                yield reason


def _without_repeats(items: Iterable[_Item]) -> list[_Item]:
    """Each item once, in the order in which they first came."""
    return list(dict.fromkeys(items))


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


def _records(packs: Sequence[WheelReport]) -> list[PackRecord]:
    return [pack.pack for pack in packs if pack.pack is not None]

"""`verify`: each wheel on its own, then each folder or site as a whole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.fetch import Fetcher
from .._catalog.pinned import default_base_kind
from .._errors import UsageError
from .._events import Listener
from .._options.flags import CheckOptions
from .._options.groups import MachineChoice, RecipeChoice, TargetChoice, base_kind, parse_machines, split
from .._options.targets import BuildTarget, possible_targets
from .._options.values import TorchNames, texts
from .._report.results import Check, all_passed
from .._scan.shared import SharedScans
from .._system import parallel
from .._system.store import Store
from .._triton.platform import LINUX, Machine
from .checks import release
from .checks.criteria import Criteria
from .checks.register import Selection, failed, skipped
from .checks.release import check_fleet
from .named_wheels import NamedWheels, find_wheels
from .results import Verified, VerifyReport, WheelReport
from .wheel import require_programs, verify_wheel

if TYPE_CHECKING:
    from .checks.torch import NamedTorches


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(CheckOptions):
    """What `verify` was asked.

    `choice.torch` and `torch_wheels` have pins to meet. `targets` and `base` say what a folder must hold.
    With `may_prove`, a static check also runs the proof where only an estimate would meet a requirement.
    """

    choice: RecipeChoice
    torch_wheels: Sequence[str]
    targets: TargetChoice
    max_driver: Sequence[str]
    fleet: Sequence[str]
    base: str | None
    may_prove: bool
    offline: bool
    index_url: str | None
    select: Sequence[str]
    ignore: Sequence[str]

    @property
    def machine(self) -> MachineChoice:
        """What every wheel must support."""
        return MachineChoice(gpu=texts(self.require_gpu), driver=self.max_driver, feature=texts(self.require_feature))


def verify_named(names: Sequence[str], options: VerifyOptions, listener: Listener) -> VerifyReport:
    """Check these wheels, folders, sites, URLs and requirements."""
    choice = options.choice
    catalog = choice.catalog()
    # --torch is only a pin for the wheels to meet here, so it does not choose the recipe.
    entry = replace(choice, torch=()).entry(catalog)
    fleet = parse_machines(options.fleet, catalog)
    choice.torches(catalog.on(LINUX))  # Raises for a misspelt torch, before any wheel is read.
    if entry is None and options.base:
        raise UsageError(
            "--from says which of a recipe's sets to expect.",
            "Add --triton or --recipe.",
        )
    store = Store()
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    criteria = replace(
        Criteria.of(options, catalog, fetcher),
        entry=entry,
        machine=options.machine.parse(catalog),
        selection=_selection(options),
    )
    criteria = criteria.with_torches(TorchNames.of([*choice.torch, *options.torch_wheels]), listener)
    require_programs(criteria)
    torches = _named_torches(options, catalog, fetcher, listener)

    with find_wheels(names, options.targets, catalog.system, fetcher, store) as found:
        if (options.targets or options.base) and not any(named.is_set for named in found):
            raise UsageError(
                "--cuda, --python, --arch and --from say what a folder must hold.",
                "Name the folder.",
            )
        files = _distinct_files(found)
        is_site = all(named.published is not None for named in found)
        criteria = replace(criteria, shared=SharedScans(several=len(files) > 1), is_site=is_site)
        verified = dict(zip(files, verify_all(files, criteria, listener), strict=True))
        if options.may_prove and criteria.level == "static":
            unproven = [file for file in files if _needs_proof(verified[file], criteria, fleet)]
            if unproven:
                listener.step("No measurement shows what is required, so the proof is run")
                criteria = replace(criteria, level="full")
                verified.update(zip(unproven, verify_all(unproven, criteria, listener), strict=True))
    wheels = list(verified.values())
    reports = [wheel.report for wheel in wheels]
    tritons = _tritons(wheels)
    for_a_triton = criteria.require_proof or criteria.kernels or criteria.interpreter or criteria.machine.features
    if not tritons and (for_a_triton or criteria.level == "torch"):
        raise UsageError(
            "--check torch, --require-proof, --require-feature, --kernels and --interpreter are for a Triton, "
            "and there are only packs here.",
            "Name the Triton's wheel too, or leave the flag out.",
        )

    checks = _check_sets(found, verified, criteria, options)
    if entry is not None and not any(named.folder for named in found):
        checks.append(_check_follows_recipe(tritons, entry))
    packs = _packs(wheels)
    if torches is not None:
        checks += torches.check(found, verified, packs)
    if tritons and fleet:
        checks.append(check_fleet(tritons, fleet, choice, catalog))
    if packs and fleet:
        checks.append(release.check_pack_fleet(packs, fleet))
    checks = criteria.selection.apply(checks)
    _require_some_check_ran(checks, reports)
    ok = all_passed(checks) and all(report.ok for report in reports)
    return VerifyReport(ok=ok, level=criteria.level, wheels=reports, checks=checks)


def verify_all(files: Sequence[Path], criteria: Criteria, listener: Listener) -> list[Verified]:
    """Check wheels in parallel, unless they have to share a GPU."""

    def check(file: Path) -> Verified:
        if len(files) > 1 or criteria.level != "static":
            listener.step(f"Checking {file.name} ({criteria.level})")
        return verify_wheel(file, criteria)

    if criteria.level == "gpu":
        return [check(file) for file in files]
    return parallel.run_all(check, files)


def _needs_proof(wheel: Verified, criteria: Criteria, fleet: Mapping[str, Machine]) -> bool:
    """Whether a required GPU, feature or machine is backed only by an estimate for this wheel."""
    machine = criteria.machine
    if wheel.verdict is None or not (machine.gpus or machine.features or fleet):
        return False
    return not wheel.verdict.measured or not set(machine.features) <= wheel.verdict.abilities.features.keys()


def _named_torches(
    options: VerifyOptions,
    catalog: Catalog,
    fetcher: Fetcher,
    listener: Listener,
) -> "NamedTorches | None":
    if not (options.choice.torch or options.torch_wheels):
        return None
    # Deferred: packaging's parser of requirements is slow to import.
    from .checks.torch import NamedTorches
    from .torch_wheels import read_torch_wheel

    wheels = [read_torch_wheel(name, fetcher) for name in options.torch_wheels]
    if wheels and options.fleet:
        listener.warn("--machine is not checked for a torch wheel, whose metadata names no GPU or driver")
    return NamedTorches(options.choice, catalog, wheels)


def _tritons(wheels: Sequence[Verified]) -> list[Verified]:
    return [wheel for wheel in wheels if not wheel.is_pack]


def _packs(wheels: Sequence[Verified]) -> list[WheelReport]:
    return [wheel.report for wheel in wheels if wheel.is_pack]


def _selection(options: VerifyOptions) -> Selection:
    """The checks to run. Whatever is required is among them, whatever else is selected."""
    select = split(options.select)
    if select and options.require_proof:
        select += ["compile.kernel", "compile.launch"]
    if select and options.check == "torch":
        select.append("torch.compile")
    if select and options.machine.gpu:
        select.append("fit.gpu")
    if select and options.machine.feature:
        select.append("fit.feature")
    return Selection(select, split(options.ignore))


def _distinct_files(found: Sequence[NamedWheels]) -> list[Path]:
    """Each file once, in the order in which it was first named."""
    files = [file for named in found for file in named.wheels]
    return list(dict.fromkeys(files))


def _require_some_check_ran(checks: Sequence[Check], reports: Sequence[WheelReport]) -> None:
    every_check = list(checks)
    for report in reports:
        every_check += report.checks
    if all(check.status == "skip" for check in every_check):
        raise UsageError(
            "No check ran, so nothing can pass.",
            "Widen --select or --ignore, or raise --check.",
        )


def _check_follows_recipe(tritons: Sequence[Verified], entry: CatalogEntry) -> Check:
    if not tritons:
        return skipped("release.complete", "a recipe is for Triton's wheels, and there are only packs")
    return release.check_complete(tritons, entry, [])


def _check_sets(
    found: Sequence[NamedWheels],
    verified: Mapping[Path, Verified],
    criteria: Criteria,
    options: VerifyOptions,
) -> list[Check]:
    """The `release.*` checks of every set. With several sets, each message names its own."""
    sets = [named for named in found if named.is_set]
    checks = []
    for named in sets:
        wheels = [verified[file] for file in named.wheels]
        for check in _check_set(named, wheels, criteria.catalog, criteria.entry, options):
            if len(sets) > 1:
                check = msgspec.structs.replace(check, message=f"{named.name}: {check.message}")
            checks.append(check)
    return checks


def _check_set(
    named: NamedWheels,
    wheels: Sequence[Verified],
    catalog: Catalog,
    entry: CatalogEntry | None,
    options: VerifyOptions,
) -> Iterator[Check]:
    """The `release.*` checks of one folder, site or requirement."""
    reports = [wheel.report for wheel in wheels]
    tritons = _tritons(wheels)
    packs = _packs(wheels)
    if named.published is not None:
        on_site = [*named.published, *named.yanked]
        listed = [release.Listed(each.filename, each.sha256, each.name_among(on_site)) for each in named.published]
        yield release.check_published(listed, reports)
        yield release.check_pages(named.page_problems, [wheel.name_among(on_site) for wheel in named.yanked])
    if named.folder is not None and not tritons:
        yield release.check_sums(named.folder, reports)
    elif named.folder is not None:
        sums = release.check_sums(named.folder, reports)
        # Several releases may share a folder whose SHA256SUMS shows that they were put together.
        may_be_several = entry is None and sums.status == "pass"
        yield from release.check_uniform(tritons, may_be_several=may_be_several)
        yield sums
        yield release.check_variants(tritons)
    if packs and tritons:
        yield release.check_pack_tritons(packs, [wheel.report for wheel in tritons])

    if entry is not None and named.folder is not None:
        yield _check_complete(tritons, catalog, entry, options)
    elif options.targets:
        expected = _every_combination(options.targets, catalog.system)
        yield release.check_covered(tritons or wheels, expected)
    elif named.folder is not None and tritons:
        yield skipped("release.complete", "needs --recipe, --triton, --cuda, --python or --arch")


def _every_combination(targets: TargetChoice, system: str) -> list[release.Wanted]:
    """The wheels that --cuda, --python and --arch ask for. A flag that is left out allows any."""
    anything: Sequence[None] = [None]
    cuda_versions = targets.cuda_versions or anything
    pythons = targets.pythons or anything
    platforms = targets.platforms(system) or anything
    return [release.Wanted(*choices) for choices in product(cuda_versions, pythons, platforms)]


def _check_complete(
    wheels: Sequence[Verified],
    catalog: Catalog,
    entry: CatalogEntry,
    options: VerifyOptions,
) -> Check:
    """Check that a folder holds every wheel of a recipe that the flags leave open."""
    kind = base_kind(options.base)
    if kind is None:
        compiled = any(wheel.record and wheel.record.core.origin == "source" for wheel in wheels)
        kind = "source" if compiled else default_base_kind(entry)
    targets = options.targets
    expected = possible_targets(
        catalog,
        entry,
        kind,
        targets.cuda_versions,
        targets.pythons,
        targets.platforms(catalog.system),
    )
    if impossible := _choices_with_no_wheel(targets, catalog.system, expected):
        message = f"{entry.title} has no wheel for {', '.join(impossible)}"
        return failed("release.complete", message, f"See `tritonpack matrix {entry.selector}`.")
    return release.check_complete(wheels, entry, [release.Wanted(*target) for target in expected])


def _choices_with_no_wheel(
    targets: TargetChoice,
    system: str,
    possible: Sequence[BuildTarget],
) -> list[str]:
    """Name each CUDA version, Python and CPU that was asked for and that no possible wheel has."""
    cuda_versions = {target.cuda for target in possible}
    pythons = {target.python for target in possible}
    platforms = {target.platform for target in possible}
    names = [f"CUDA {cuda_version}" for cuda_version in targets.cuda_versions if cuda_version not in cuda_versions]
    names += [f"Python {python}" for python in targets.pythons if python not in pythons]
    names += [platform.arch for platform in targets.platforms(system) if platform not in platforms]
    return names

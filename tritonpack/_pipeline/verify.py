"""`verify`: each wheel on its own, then each folder or site as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import TypeVar

import msgspec

from .._errors import UsageError
from .._events import Listener
from .._model.catalog import Catalog, CatalogEntry
from .._model.checks import Selection, failed, skipped, unless_any
from .._model.options import VerifyOptions, core_kind, parse_machines, split
from .._model.pinned import default_core_kind
from .._model.report import Check, VerifyReport, all_passed
from .._stages.fetch import Fetcher
from .._stages.verify import release
from .._stages.verify.criteria import Criteria
from .._stages.verify.fleet_check import check_fleet
from .._stages.verify.scans import SharedScans
from .._stages.verify.wheel import Verified, require_programs, verify_wheel
from .._system import parallel
from .._system.store import Store
from .._triton.platform import LINUX, Platform
from .._wheels.tags import WheelTarget
from .named_wheels import Target, found_targets
from .planning import plan as planner

_Choice = TypeVar("_Choice")


def verify(names: Sequence[str], options: VerifyOptions, listener: Listener) -> VerifyReport:
    """Judge these wheels, folders, sites, URLs and requirements."""
    choice, catalog = options.choice, options.choice.catalog()
    entry, fleet = replace(choice, torch=()).entry(catalog), parse_machines(options.fleet, catalog)
    choice.torches(catalog.on(LINUX))  # A misspelt one is better found now than after the wheels are read.
    if entry is None and options.core:
        raise UsageError("--from says which of a recipe's sets to expect.", "Add --triton or --recipe.")
    store = Store()
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    criteria = replace(
        Criteria.of(options.checking, "static", catalog, fetcher),
        entry=entry,
        machine=options.machine.parse(catalog),
        selection=Selection(split(options.select), split(options.ignore)),
    )
    require_programs(criteria)
    with found_targets(names, options.targets, catalog.system, fetcher, store) as targets:
        sets = [target for target in targets if target.is_set]
        if not sets and (options.targets or options.core):
            raise UsageError("--cuda, --python, --arch and --from say what a folder must hold.", "Name the folder.")
        files = list(dict.fromkeys(file for target in targets for file in target.wheels))
        criteria = replace(criteria, shared=SharedScans(store, several=len(files) > 1))
        verified = dict(zip(files, verify_all(files, criteria, listener), strict=True))
    reports = [wheel.report for wheel in verified.values()]

    checks: list[Check] = []
    for target in sets:
        found = _check_set(target, [verified[file] for file in target.wheels], catalog, entry, options)
        checks += [_located(check, target) for check in found] if len(sets) > 1 else found
    if entry is not None and not any(target.folder for target in targets):
        checks.append(release.check_complete(list(verified.values()), entry, []))
    for system in sorted({WheelTarget.of(report.file).platform.system for report in reports} if choice.torch else ()):
        own = [report for report in reports if WheelTarget.of(report.file).platform.system == system]
        pins = {torch: catalog.on(system).torch_pin(torch)[1] for torch in choice.torches(catalog.on(system))}
        checks.append(release.check_torch(own, Platform.default(system).distribution, pins))
    if fleet:
        checks.append(check_fleet(list(verified.values()), fleet, choice, catalog))
    checks = criteria.selection.apply(checks)
    if all(check.status == "skip" for check in chain(checks, *(report.checks for report in reports))):
        raise UsageError("No check ran, so nothing can pass.", "Widen --select or --ignore, or raise --check.")
    ok = all_passed(checks) and all(report.ok for report in reports)
    return VerifyReport(ok=ok, level=criteria.level, wheels=reports, checks=checks)


def verify_all(files: Sequence[Path], criteria: Criteria, listener: Listener) -> list[Verified]:
    """Judge wheels in parallel, unless they have to share a GPU."""

    def check(file: Path) -> Verified:
        if len(files) > 1 or criteria.level != "static":
            listener.step(f"Checking {file.name} ({criteria.level})")
        return verify_wheel(file, criteria)

    return parallel.run_all(check, files, 1 if criteria.level == "gpu" else None)


def _check_set(
    target: Target, wheels: Sequence[Verified], catalog: Catalog, entry: CatalogEntry | None, options: VerifyOptions
) -> Iterator[Check]:
    """The `release.*` checks of one folder, site or requirement."""
    reports, cells = [wheel.report for wheel in wheels], options.targets
    if target.published is not None:
        yield release.check_published({wheel.filename: wheel.sha256 for wheel in target.published}, reports)
        yield unless_any("release.pages", target.unserved)
    if target.folder is not None:
        sums = release.check_sums(target.folder, reports)
        # Several releases may share a folder whose SHA256SUMS shows that they were put there together.
        yield from release.check_uniform(wheels, may_be_several=entry is None and sums.status == "pass")
        yield from (sums, release.check_variants(wheels))
    if entry is not None and target.folder is not None:
        yield _check_recipes_set(wheels, catalog, entry, options)
    elif cells:
        wanted = product(_or_any(cells.lines), _or_any(cells.pythons), _or_any(cells.platforms(catalog.system)))
        yield release.check_covered(wheels, [release.Wanted(*cell) for cell in wanted])
    elif target.folder is not None:
        yield skipped("release.complete", "needs --recipe, --triton, --cuda, --python or --arch")


def _check_recipes_set(
    wheels: Sequence[Verified], catalog: Catalog, entry: CatalogEntry, options: VerifyOptions
) -> Check:
    compiled = any(wheel.record and wheel.record.core.origin == "source" for wheel in wheels)
    cells, kind = options.targets, core_kind(options.core) or ("source" if compiled else default_core_kind(entry))
    expected = planner.cells(catalog, entry, kind, cells.lines, cells.pythons, cells.platforms(catalog.system))
    impossible = [
        *(f"CUDA {line}" for line in cells.lines if all(cell.cuda != line for cell in expected)),
        *(f"Python {python}" for python in cells.pythons if all(cell.python != python for cell in expected)),
        *(
            platform.arch
            for platform in cells.platforms(catalog.system)
            if all(cell.platform != platform for cell in expected)
        ),
    ]
    if impossible:
        message = f"{entry.title} has no wheel for {', '.join(impossible)}"
        return failed("release.complete", message, f"See `tritonpack matrix {entry.selector}`.")
    return release.check_complete(wheels, entry, [release.Wanted(*cell) for cell in expected])


def _or_any(choices: Sequence[_Choice]) -> Sequence[_Choice | None]:
    return choices or [None]


def _located(check: Check, target: Target) -> Check:
    return msgspec.structs.replace(check, message=f"{target.name}: {check.message}")

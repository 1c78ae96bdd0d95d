"""`build`: plan, fetch, get each core, then make every wheel. One failure does not stop the rest."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from .._errors import TritonpackError, UsageError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.options import BuildOptions
from .._model.origin import Artifact
from .._model.report import BuildReport, BuiltWheel, Failure, Level
from .._stages.fetch import Fetcher
from .._stages.transforms.c_compiler import find_headers
from .._stages.verify.criteria import Criteria
from .._stages.verify.scans import SharedScans
from .._stages.verify.wheel import require_programs
from .._system import parallel
from .._system.folders import private_folder
from .._system.store import Store
from .._triton.nvidia.versions import Cuda
from .._wheels.tags import WheelTarget
from .._wheels.zip_writer import EARLIEST_EPOCH
from .cores import Cores, ReadyCore
from .failures import as_failure
from .maker import Maker, writing_to
from .planning.plan import Plan
from .planning.plans import Plans, make_plans, settled


def build(options: BuildOptions, listener: Listener) -> BuildReport:
    """Make every wheel that was asked for."""
    epoch, store = _epoch(), Store()
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    options, criteria = settled(options, fetcher)
    catalog, level = criteria.catalog, criteria.level
    planned = make_plans(options, catalog, listener)
    plans = planned.plans
    cores = Cores(options, catalog, fetcher, store, listener)
    _check_programs(plans, options, cores, criteria)
    if options.source.preflight:
        return _preflight(planned, cores, level)
    with writing_to(options.out), private_folder(options.out):
        pass  # Better to learn now than after an hour's compile.
    fetcher.prefetch(download for plan in plans for download in _downloads(plan, catalog))

    # One core at a time: a compile uses the whole machine.
    ready: dict[object, ReadyCore | Failure] = {}
    for plan in plans:
        if plan.core_key not in ready:
            try:
                ready[plan.core_key] = cores.obtain(plan)
            except TritonpackError as error:
                ready[plan.core_key] = as_failure(error)

    criteria = replace(criteria, shared=SharedScans(store, remembers_members=True))
    maker = Maker(options, fetcher, store, listener, criteria, epoch)

    def attempt(plan: Plan) -> BuiltWheel | Failure:
        core = ready[plan.core_key]
        if isinstance(core, Failure):
            return msgspec.structs.replace(core, target=plan.title)
        try:
            return maker.make(plan, core)
        except TritonpackError as error:
            return as_failure(error, plan.title)

    results = parallel.run_all(attempt, plans)
    wheels = [result for result in results if isinstance(result, BuiltWheel)]
    errors = [as_failure(error, title) for title, error in planned.refused]
    errors += [result for result in results if isinstance(result, Failure)] + planned.fleet_errors
    ready_wheels = [
        plan for plan, result in zip(plans, results, strict=True) if isinstance(result, BuiltWheel) and result.ok
    ]
    return BuildReport(
        ok=not errors and all(wheel.ok for wheel in wheels),
        level=level,
        wheels=wheels,
        errors=errors,
        fleet=planned.fleet_with(ready_wheels),
    )


def _preflight(planned: Plans, cores: Cores, level: Level) -> BuildReport:
    """Try the start of each core's compile."""
    preflights, errors = [], [as_failure(error, title) for title, error in planned.refused]
    for plan in {plan.core_key: plan for plan in planned.plans}.values():
        try:
            preflights.append(cores.preflight(plan))
        except TritonpackError as error:
            errors.append(as_failure(error, plan.title))
    return BuildReport(ok=not errors, level=level, wheels=[], errors=errors, preflights=preflights)


def _epoch() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or str(EARLIEST_EPOCH)
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise UsageError(f"SOURCE_DATE_EPOCH is {text!r}.", "Set it to whole seconds since 1970, or unset it.")
    return int(text)


def _check_programs(plans: list[Plan], options: BuildOptions, cores: Cores, criteria: Criteria) -> None:
    """Raise now if a later stage would lack a program."""
    for plan in plans:
        if plan.core_kind == "source":
            cores.check_can_compile(plan)
        if options.strips:
            from .._stages.transforms.slim import require_objcopy

            require_objcopy(plan.target.platform)
        if options.standalone:
            find_headers(plan.target.python, criteria.interpreter)
    targets = {WheelTarget(plan.target.python, False, plan.target.platform) for plan in plans}
    require_programs(criteria, () if options.standalone else targets)


def _downloads(plan: Plan, catalog: Catalog) -> Iterator[tuple[Artifact, Path]]:
    if plan.published is not None:
        yield plan.published, plan.entry.path.parent
    for file in plan.toolchain.values():
        yield file.archive, catalog.line_folder(Cuda.parse(file.cuda))

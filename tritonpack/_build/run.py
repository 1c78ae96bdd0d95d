"""Running a build: plan, fetch, get each base wheel, then make every wheel. One failure stops no other wheel."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from .._catalog.build_record import RecordedBase
from .._catalog.catalog import Catalog
from .._catalog.fetch import Fetcher
from .._catalog.manifest import Artifact
from .._errors import TritonpackError, UsageError
from .._events import Listener
from .._options.values import TorchNames
from .._scan.shared import SharedScans
from .._system import parallel
from .._system.folders import private_folder, sha256_file
from .._system.store import Store
from .._triton.versions import Cuda
from .._verify.wheel import require_programs
from .._wheels.tags import WheelTarget
from .._wheels.zip_writer import EARLIEST_EPOCH
from .maker import Maker, writing_to
from .options import BuildOptions
from .plan.build_plan import BuildPlan, plan_build
from .plan.fleet import fleet_failures, table_of_made
from .plan.wheel_plan import WheelPlan
from .records import ReadyBase
from .results import BuildReport, BuiltWheel, Failure, as_failure
from .transforms.slim import require_objcopy
from .transforms.standalone import find_headers

if TYPE_CHECKING:
    from .source.compile import SourceBuilds

_MAX_EPOCH_DIGITS = 17


@dataclass
class BaseWheels:
    """Gets the base wheels of one build."""

    options: BuildOptions
    catalog: Catalog
    fetcher: Fetcher
    store: Store
    listener: Listener

    @cached_property
    def from_source(self) -> "SourceBuilds":
        """The compiler of base wheels."""
        # Deferred: most builds compile nothing, and the source stage is slow to import.
        from .source.compile import SourceBuilds

        return SourceBuilds(
            self.options,
            self.options.offline,
            self.catalog,
            self.fetcher,
            self.store,
            self.listener,
        )

    def obtain(self, plan: WheelPlan) -> ReadyBase:
        """Get a plan's base wheel."""
        if plan.published is not None:
            path = self.fetcher.get(plan.published, plan.entry.path.parent)
            return ReadyBase(RecordedBase("release", plan.published.publishable()), path)
        if plan.base_kind == "source":
            return self.from_source.compile(plan)
        path = Path(str(self.options.base))
        artifact = Artifact(filename=path.name, size=path.stat().st_size, sha256=sha256_file(path))
        return ReadyBase(RecordedBase("wheel", artifact), path)


def build(options: BuildOptions, listener: Listener) -> BuildReport:
    """Make every wheel that was asked for."""
    epoch = _source_date_epoch()
    store = Store()
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    planned = plan_build(options, fetcher, listener)
    catalog = planned.criteria.catalog
    bases = BaseWheels(options, catalog, fetcher, store, listener)
    _require_programs(planned, options, bases)
    if options.preflight:
        return _preflight(planned, bases)
    _require_writable(options.folder)
    criteria = planned.criteria.with_torches(TorchNames.of(options.torch), listener)

    fetcher.prefetch(_downloads(planned.wheels, catalog))
    ready = _obtain_base_wheels(planned.wheels, bases)
    criteria = replace(criteria, shared=SharedScans(store))
    maker = Maker(options, fetcher, store, listener, criteria, epoch)
    return _report(planned, _make_wheels(planned.wheels, ready, maker))


def _source_date_epoch() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return EARLIEST_EPOCH
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_EPOCH_DIGITS):
        raise UsageError(
            f"SOURCE_DATE_EPOCH is {text!r}.",
            "Set it to whole seconds since 1970, or unset it.",
        )
    return int(text)


def _require_programs(planned: BuildPlan, options: BuildOptions, bases: BaseWheels) -> None:
    """Raise now if a later stage would lack a program."""
    targets = set()
    for plan in planned.wheels:
        if plan.base_kind == "source":
            bases.from_source.check_can_compile(plan)
        if options.strips:
            require_objcopy(plan.target.platform)
        if options.standalone:
            find_headers(plan.target.python, planned.criteria.interpreter)
        else:
            targets.add(WheelTarget(plan.target.python, False, plan.target.platform))
    require_programs(planned.criteria, targets)


def _require_writable(out: Path) -> None:
    """Raise now, and not after an hour's compile, if nothing can be written to the folder."""
    with writing_to(out), private_folder(out):
        pass


def _preflight(planned: BuildPlan, bases: BaseWheels) -> BuildReport:
    """Try the start of each base wheel's compile."""
    plan_of_base = {plan.base_key: plan for plan in planned.wheels}
    preflights = []
    errors = list(planned.refused)
    for plan in plan_of_base.values():
        try:
            preflights.append(bases.from_source.preflight(plan))
        except TritonpackError as error:
            errors.append(as_failure(error, plan.title))
    return BuildReport(
        ok=not errors,
        level=planned.criteria.level,
        wheels=[],
        errors=errors,
        preflights=preflights,
    )


def _downloads(plans: Sequence[WheelPlan], catalog: Catalog) -> Iterator[tuple[Artifact, Path]]:
    """Each file that the plans need, with the folder of the recipe or cuda.toml that names it."""
    for plan in plans:
        if plan.published is not None:
            yield plan.published, plan.entry.path.parent
        for file in plan.toolchain.values():
            yield file.archive, catalog.cuda_toml_folder(Cuda.parse(file.cuda))


def _obtain_base_wheels(plans: Sequence[WheelPlan], bases: BaseWheels) -> dict[Hashable, ReadyBase | Failure]:
    """Get each distinct base wheel, one at a time, since a compile uses the whole machine."""
    ready: dict[Hashable, ReadyBase | Failure] = {}
    for plan in plans:
        if plan.base_key not in ready:
            try:
                ready[plan.base_key] = bases.obtain(plan)
            except TritonpackError as error:
                ready[plan.base_key] = as_failure(error)
    return ready


def _make_wheels(
    plans: Sequence[WheelPlan],
    ready: Mapping[Hashable, ReadyBase | Failure],
    maker: Maker,
) -> list[BuiltWheel | Failure]:
    """Make the wheels in parallel. One whose base wheel could not be had gets that base wheel's failure."""

    def attempt(plan: WheelPlan) -> BuiltWheel | Failure:
        base = ready[plan.base_key]
        if isinstance(base, Failure):
            return msgspec.structs.replace(base, target=plan.title)
        try:
            return maker.make(plan, base)
        except TritonpackError as error:
            return as_failure(error, plan.title)

    return parallel.run_all(attempt, plans)


def _report(planned: BuildPlan, results: Sequence[BuiltWheel | Failure]) -> BuildReport:
    wheels = []
    passed = []
    errors = list(planned.refused)
    for plan, result in zip(planned.wheels, results, strict=True):
        if isinstance(result, Failure):
            errors.append(result)
            continue
        wheels.append(result)
        if result.ok:
            passed.append(plan)
    errors += fleet_failures(planned.fleet)
    return BuildReport(
        ok=not errors and all(wheel.ok for wheel in wheels),
        level=planned.criteria.level,
        wheels=wheels,
        errors=errors,
        fleet=table_of_made(planned.fleet, passed),
    )

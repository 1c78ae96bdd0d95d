"""The plan for a whole build. This is where `build`'s options are read and handed to the steps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ..._catalog.build_record import BaseKind
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import Situation
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import MachineChoice, TargetChoice, base_kind, entries_by_torch, split
from ..._options.targets import (
    WantedWheel,
    platforms_or_default,
    pythons_or_running,
    require_torch,
    wanted_wheels,
    with_cuda_of_torches,
)
from ..._options.values import texts
from ..._system.interpreters import Interpreter
from ..._text import listing
from ..._triton.compatibility import Triton
from ..._triton.platform import ARCHES, LINUX, WINDOWS, Machine, Platform
from ..._triton.versions import Cuda, meets
from ..._verify.checks.criteria import Criteria
from ..._wheels.tags import WheelTarget
from ..assemble.metadata import distribution_stem
from ..options import (
    BuildOptions,
    check_for_fleet,
    check_for_windows,
    check_machine_is_used,
    check_output,
)
from ..results import Failure, FleetCell, as_failure
from .auto import choose_for_machine, described_or_this_machine
from .earlier_wheels import name_is_taken, record_of_file
from .fleet import Fleet, choose_for_fleet, fleet_machines
from .from_wheel import follow_wheel
from .named_files import mismatches
from .wheel_plan import WheelPlan, WheelPlanner, nightly_warnings


@dataclass(frozen=True)
class BuildPlan:
    """The wheels to make, and the criteria that they are checked against.

    `refused` holds the wheels that cannot work, when others can. `fleet` is empty without a fleet.
    """

    criteria: Criteria
    wheels: list[WheelPlan]
    refused: list[Failure]
    fleet: list[FleetCell]


class _Scope(NamedTuple):
    """The recipes and the targets that are named, by flags, an interpreter or a `--from` wheel."""

    entries: list[CatalogEntry]
    targets: TargetChoice
    named_base: Triton | None = None


class _Planned(NamedTuple):
    wheels: list[WheelPlan]
    refused: list[Failure]


def plan_build(options: BuildOptions, fetcher: Fetcher, listener: Listener) -> BuildPlan:
    """Plan every wheel that was asked for, or raise if none can work."""
    criteria = _criteria(options, fetcher)
    catalog = criteria.catalog
    kind = _base_kind(options)
    check_output(options)
    if catalog.system != LINUX:
        check_for_windows(options, kind)
    scope = _scope(options, kind, criteria)
    for warning in nightly_warnings(catalog, split(options.choice.torch)):
        listener.warn(warning)
    is_auto = _is_auto(options)
    check_machine_is_used(options, is_auto)
    machine = wanted_machine(options, catalog)  # Raises for a misspelt GPU, before a base wheel is fetched.

    planner = WheelPlanner(
        catalog,
        base_kind=kind,
        named_base=scope.named_base,
        launch_fallback=not options.no_launch_fallback,
        standalone=options.standalone,
        torches=_torches(options, catalog),
        machine=machine,
        is_own_source=options.nightly or options.checkout is not None,
    )
    require_torch(scope.targets, planner.torches)
    # Several torches on one machine make a fleet too.
    if options.fleet or (is_auto and len(scope.entries) > 1):
        wanted, table = _fleet(options, scope, planner, listener)
    else:
        if is_auto:
            planner = replace(planner, machine=described_or_this_machine(catalog, machine))
            scope = _narrowed_to_machine(scope, planner, listener)
        wanted = _wanted_in(scope, planner, options.all)
        torch_chose_cuda = scope.targets.follows_torch or not scope.targets.cuda
        if torch_chose_cuda and options.torch_wheel is None:
            for caveat in _caveats(planner, wanted):
                listener.warn(caveat)
        table = []
    planned = _plan_each(planner, wanted)
    _check_exact_version(planned.wheels, options, catalog)
    if options.torch_wheel is not None:
        for warning in dict.fromkeys(mismatches(options.torch_wheel, planned.wheels, options)):
            listener.warn(warning)
    return BuildPlan(criteria, planned.wheels, planned.refused, table)


def wanted_machine(options: BuildOptions, catalog: Catalog) -> Machine:
    """The GPUs, driver and features that the user requires a wheel to support."""
    gpus = [*texts(options.gpu), *texts(options.require_gpu), *options.environment_gpus]
    return MachineChoice(gpu=gpus, driver=texts(options.driver), feature=texts(options.require_feature)).parse(catalog)


def _torches(options: BuildOptions, catalog: Catalog) -> list[str]:
    """The torches that --torch names. One that is a single build has its label."""
    wheel = options.torch_wheel
    if wheel is None:
        return options.choice.torches(catalog)
    if wheel.cuda_version is None:
        return [wheel.version]
    return [f"{wheel.version.partition('+')[0]}+{wheel.cuda_version.label}"]


def _check_exact_version(plans: Sequence[WheelPlan], options: BuildOptions, catalog: Catalog) -> None:
    """Raise if --wheel-version contradicts the CUDA version or torch's pin, or gives two wheels one file name."""
    version = options.wheel_version
    if version is None:
        return
    _require_one_combination(plans, version)
    _require_torch_pins(version, options, catalog)
    for plan in plans:
        _require_true_label(version, plan.target.cuda)
        for path in _namesakes(plan, options, version):
            record = record_of_file(path)
            if record is not None and record.cuda != str(plan.target.cuda):
                raise name_is_taken(path, f"it is for CUDA {record.cuda}")


def _require_one_combination(plans: Sequence[WheelPlan], version: str) -> None:
    combinations = dict.fromkeys(f"{plan.entry.title} with CUDA {plan.target.cuda}" for plan in plans)
    if len(combinations) > 1:
        raise UsageError(
            f"The exact version {version} would give one name to {listing(combinations)}.",
            "Name one Triton and one CUDA version. Build each other one into an --out of its own.",
        )


def _require_torch_pins(version: str, options: BuildOptions, catalog: Catalog) -> None:
    for torch in options.choice.torches(catalog):
        _, pin = catalog.torch_pin(torch)
        if not meets(version, pin):
            raise UsageError(
                f"--wheel-version is {version}, but torch {torch} needs triton{pin}.",
                "Change the version, or name the Triton with --triton.",
            )


def _require_true_label(version: str, cuda_version: Cuda) -> None:
    labelled = Cuda.of_wheel(version)
    if labelled not in (None, cuda_version):
        raise UsageError(
            f"--wheel-version {version} names CUDA {labelled}, but the wheel is for CUDA {cuda_version}.",
            f"Label it {cuda_version.label}, or leave the CUDA label out.",
        )


def _namesakes(plan: WheelPlan, options: BuildOptions, version: str) -> list[Path]:
    """The wheels in --out that have this one's name, version, build number, Python and CPU."""
    start = distribution_stem(options.name or plan.name, version)
    if options.build_number is not None:
        start += f"-{options.build_number}"
    found = []
    for path in sorted(options.folder.glob(f"{start}-cp*.whl")):
        made_for = WheelTarget.of(path.name)
        if made_for.supports(plan.target.python) and made_for.platform == plan.target.platform:
            found.append(path)
    return found


def _criteria(options: BuildOptions, fetcher: Fetcher) -> Criteria:
    """The criteria that the wheels are checked against, with the catalog of the system to build for."""
    criteria = Criteria.of(options, options.choice.catalog(), fetcher)
    system = _implied_system(options, criteria.interpreter)
    if system in (LINUX, WINDOWS):
        return replace(criteria, catalog=criteria.catalog.on(system))
    return criteria


def _implied_system(options: BuildOptions, interpreter: Interpreter | None) -> str | None:
    """The system of a `--from` wheel, or else of --interpreter. None if a flag names the system."""
    if options.choice.system or options.choice.recipe:
        return None
    if base_kind(options.base) == "wheel":
        return WheelTarget.of(Path(str(options.base)).name).platform.system
    if interpreter is not None:
        return interpreter.platform.system
    return None


def _base_kind(options: BuildOptions) -> BaseKind | None:
    """The kind of base wheel that `--from` names. Any flag of a source build implies `source`."""
    kind = base_kind(options.base)
    source_flags = options.source_flags
    if not source_flags:
        return kind
    if kind not in (None, "source"):
        raise UsageError(
            f"--{source_flags[0]} applies only to a build from source.",
            "Use --from source, or leave it out.",
        )
    return "source"


def _scope(options: BuildOptions, kind: BaseKind | None, criteria: Criteria) -> _Scope:
    """The recipes and targets that the flags name. A `--from` wheel, or else --interpreter, fills in the rest."""
    targets = options.targets
    if kind == "wheel":
        wheel = follow_wheel(criteria.catalog, Path(str(options.base)), options.choice, targets)
        return _Scope([wheel.entry], wheel.targets, wheel.triton)
    if criteria.interpreter is not None:
        targets = targets.or_else(criteria.interpreter.python, criteria.interpreter.platform)
    return _Scope(options.choice.entries(criteria.catalog), targets)


def _is_auto(options: BuildOptions) -> bool:
    """Whether `--cuda auto` was typed, or is implied by --gpu or --driver without --cuda or --all."""
    if options.targets.cuda:
        return [text.lower() for text in split(options.targets.cuda)] == ["auto"]
    return options.describes_machine and not options.all


def _fleet(options: BuildOptions, scope: _Scope, planner: WheelPlanner, listener: Listener) -> Fleet:
    catalog = planner.catalog
    check_for_fleet(options, catalog.system)
    machines = fleet_machines(catalog, options.fleet, planner.machine)
    targets = scope.targets
    if _is_auto(options):
        targets = replace(targets, cuda=())
    return choose_for_fleet(planner, scope.entries, targets, machines, listener)


def _narrowed_to_machine(scope: _Scope, planner: WheelPlanner, listener: Listener) -> _Scope:
    """The scope with the recipe and the CUDA version that `--cuda auto` chooses."""
    catalog = planner.catalog
    machine = planner.machine
    python = pythons_or_running(scope.targets)[0]
    platform = platforms_or_default(scope.targets, catalog.system)[0]
    situation = Situation(machine=machine, python=python, platform=platform, launch_fallback=planner.launch_fallback)
    entry = scope.entries[0] if scope.entries else None
    chosen = choose_for_machine(planner, entry, situation, listener)
    targets = replace(scope.targets, cuda=[str(chosen.cuda_version)])
    return scope._replace(entries=[chosen.entry], targets=targets)


def _wanted_in(scope: _Scope, planner: WheelPlanner, everything: bool) -> list[WantedWheel]:
    catalog = planner.catalog
    if not scope.entries:
        return wanted_wheels(catalog, None, planner.base_kind, scope.targets, everything, planner.default_entry)
    entry_of = entries_by_torch(catalog, scope.entries, planner.torches)
    wanted = []
    for entry in scope.entries:
        torches = [torch for torch in entry_of if entry_of[torch] == entry]
        wanted += _wanted_of(entry, torches, scope.targets, planner, everything)
    return wanted


def _wanted_of(
    entry: CatalogEntry, torches: Sequence[str], targets: TargetChoice, planner: WheelPlanner, everything: bool
) -> list[WantedWheel]:
    """The wheels of one recipe. With no --cuda, a torch's label or --all stands for `--cuda torch`."""
    catalog = planner.catalog
    platforms = [Platform(catalog.system, arch) for arch in ARCHES]
    are_labelled = all(map(Cuda.of_wheel, torches))
    are_known = all(catalog.torch_builds.expected(torch, catalog.toolkit, platforms[0]) for torch in torches)
    if torches and not targets.cuda and (are_labelled or (everything and are_known)):
        targets = replace(targets, cuda=["torch"])

    def cuda_versions(platform: Platform) -> list[Cuda]:
        return with_cuda_of_torches(catalog, targets, torches, [platform]).cuda_versions

    on_any_cpu = with_cuda_of_torches(catalog, targets, torches, platforms)
    wanted = wanted_wheels(catalog, entry, planner.base_kind, on_any_cpu, everything, planner.default_entry)
    if not targets.follows_torch:
        return wanted
    return [wheel for wheel in wanted if wheel.target.cuda in cuda_versions(wheel.target.platform)]


def _caveats(planner: WheelPlanner, wanted: Sequence[WantedWheel]) -> list[str]:
    """A warning for each torch whose builds are not on record."""
    catalog = planner.catalog
    platforms = sorted({wheel.target.platform for wheel in wanted})
    found = [
        catalog.torch_builds.caveat(torch, catalog.toolkit, platform)
        for torch, platform in product(planner.torches, platforms)
    ]
    return [caveat for caveat in found if caveat]


def _plan_each(planner: WheelPlanner, wanted: Sequence[WantedWheel]) -> _Planned:
    """Plan each distinct wheel once. If all are refused, raise the first one's reason."""
    plans: dict[Hashable, WheelPlan] = {}
    errors = []
    refused = []
    for wheel in wanted:
        try:
            plan = planner.plan(wheel)
        except UsageError as error:
            errors.append(error)
            refused.append(as_failure(error, wheel.title))
        else:
            plans.setdefault(_wheel_key(plan, planner.standalone), plan)
    if errors and not plans:
        raise errors[0]
    return _Planned(list(plans.values()), refused)


def _wheel_key(plan: WheelPlan, standalone: bool) -> Hashable:
    """A value that is equal for plans that make the same wheel.

    A stable-ABI wheel supports several Pythons, unless it gets modules that are compiled for one.
    """
    if standalone:
        return (plan.base_key, plan.target.cuda, plan.target.python)
    return (plan.base_key, plan.target.cuda)

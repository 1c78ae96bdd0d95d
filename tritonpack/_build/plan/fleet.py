"""`build --machine`: the fewest wheels that support each torch on each machine."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import msgspec

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import MachineFit, Prospect, default_triton, fit_machine
from ..._catalog.pinned import has_base_wheel
from ..._catalog.torch import TorchFit
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import TargetChoice, entries_by_torch, machine_name, parse_machines
from ..._options.targets import BuildTarget, WantedWheel, platforms_or_default, pythons_or_running, with_cuda_of_torches
from ..._triton.compatibility import Compatibility
from ..._triton.platform import Machine, Platform
from ..._triton.versions import Cuda, numbers
from ..results import Failure, FleetCell
from .auto import described_or_this_machine
from .wheel_plan import WheelPlan, WheelPlanner, why_no_torch

# For each machine by name, the CUDA versions that suit it, and how many features it loses with each.
_LostFeatures = Mapping[str, Mapping[Cuda, int]]


class Row(NamedTuple):
    """One row of a fleet's table: a Triton to build, and the torch that it is for, if any."""

    torch: str | None
    entry: CatalogEntry
    compatibility: Compatibility


class FleetWheel(NamedTuple):
    """One wheel of a fleet. `machine` combines the requirements of all the machines that get this wheel."""

    entry: CatalogEntry
    cuda_version: Cuda
    machine: Machine


class Cover(NamedTuple):
    """The wheels for a fleet, and a table with a cell for each row on each machine."""

    wheels: list[FleetWheel]
    table: list[FleetCell]
    caveats: list[str]


class Fleet(NamedTuple):
    """The wheels that a fleet needs, and the table that says which machine gets which."""

    wanted: list[WantedWheel]
    table: list[FleetCell]


def fleet_machines(catalog: Catalog, named: Sequence[str], described: Machine) -> dict[str, Machine]:
    """The machines `named` with --machine, or else the one that `--cuda auto` is for."""
    machines = parse_machines(named, catalog, described.features)
    if machines:
        return machines
    machine = described_or_this_machine(catalog, described)
    return {machine_name(machine): machine}


def choose_for_fleet(
    planner: WheelPlanner,
    entries: Sequence[CatalogEntry],
    targets: TargetChoice,
    machines: Mapping[str, Machine],
    listener: Listener,
) -> Fleet:
    """Choose the wheels. With no recipe named, take the newest Triton that, with torch, suits the most machines."""
    catalog = planner.catalog
    platform = platforms_or_default(targets, catalog.system)[0]
    if planner.torches:
        rows = _rows_for_torches(planner, entries, platform)
    else:
        entry = entries[0] if entries else _default_entry(planner, targets, machines, platform)
        rows = [Row(None, entry, planner.wheel_compatibility(entry, platform))]
    best = _fewest_wheels(catalog, rows, machines, targets)
    for caveat in dict.fromkeys(best.caveats):
        listener.warn(caveat)

    pythons = pythons_or_running(targets)
    wanted = []
    for wheel in best.wheels:
        for python in pythons:
            target = BuildTarget(wheel.cuda_version, python, platform)
            wanted.append(WantedWheel(wheel.entry, target, wheel.machine))
    _warn_where_no_torch_works(catalog, best.table, machines, platform, listener)
    return Fleet(wanted, best.table)


def fleet_failures(table: Sequence[FleetCell]) -> list[Failure]:
    """An error for each cell that can have no wheel."""
    return [_failure(cell) for cell in table if cell.reason]


def table_of_made(table: Sequence[FleetCell], made: Sequence[WheelPlan]) -> list[FleetCell]:
    """The table to report, in which a cell keeps its wheel only if that is among those `made`."""
    made_combinations = {(plan.version, str(plan.target.cuda)) for plan in made}
    reported = []
    for cell in table:
        if not cell.reason and (cell.triton, cell.cuda) not in made_combinations:
            cell = msgspec.structs.replace(cell, cuda=None, reason="its wheel could not be made")
        reported.append(cell)
    return reported


def _fewest_wheels(
    catalog: Catalog,
    rows: Sequence[Row],
    machines: Mapping[str, Machine],
    targets: TargetChoice,
) -> Cover:
    """Choose the wheels, from the CUDA versions of the `targets` if they name any, and say what each cell gets."""
    fitted = []
    for row, (name, machine) in product(rows, machines.items()):
        triton = row.compatibility.triton
        # Torches that pin the same Triton share its wheels.
        torches = [other.torch for other in rows if other.torch and other.entry == row.entry]
        allowed = with_cuda_of_torches(catalog, targets, torches, [triton.platform]).cuda_versions
        fit = fit_machine(catalog, row.compatibility, machine, row.torch).within(allowed)
        cell = FleetCell(torch=row.torch, triton=triton.version, machine=name, reason=fit.reason)
        if fit.torch_build is not None:
            cell.torch_build = fit.torch_build.cuda_version.label
        fitted.append((cell, fit))
    wheels = []
    for row in {row.entry.path: row for row in rows}.values():
        version = row.compatibility.triton.version
        cuda_of = _fill_cells([(cell, fit) for cell, fit in fitted if cell.triton == version and not fit.reason])
        for cuda_version in sorted(set(cuda_of.values())):
            supported = [machines[name] for name in cuda_of if cuda_of[name] == cuda_version]
            wheels.append(FleetWheel(row.entry, cuda_version, _as_one_machine(supported)))
    caveats = [caveat for _, fit in fitted for caveat in fit.caveats]
    return Cover(wheels, [cell for cell, _ in fitted], caveats)


def _fill_cells(cells: Sequence[tuple[FleetCell, MachineFit]]) -> dict[str, Cuda]:
    """Give each possible cell of one Triton its CUDA version, and return that of each machine."""
    cuda_of = _fewest_cuda_versions({cell.machine: fit.lost_features for cell, fit in cells})
    for cell, fit in cells:
        verdict = fit.verdicts[cuda_of[cell.machine]]
        cell.cuda = str(cuda_of[cell.machine])
        cell.losses = list(verdict.losses_on(fit.machine.gpus))
        cell.estimated = not verdict.measured or bool(fit.caveats)
    return cuda_of


def _fewest_cuda_versions(lost_features: _LostFeatures) -> dict[str, Cuda]:
    """A CUDA version for each machine: as few CUDA versions as can be, then the fewest losses, then the newest."""

    def total_lost(cuda_of: Mapping[str, Cuda]) -> int:
        return sum(lost_features[name][cuda_version] for name, cuda_version in cuda_of.items())

    every_version = {cuda_version for lost in lost_features.values() for cuda_version in lost}
    newest_first = sorted(every_version, reverse=True)
    for count in range(1, len(newest_first) + 1):
        attempts = [_assign(cuda_versions, lost_features) for cuda_versions in combinations(newest_first, count)]
        complete = [cuda_of for cuda_of in attempts if len(cuda_of) == len(lost_features)]
        if complete:
            return min(complete, key=total_lost)
    return {}


def _assign(cuda_versions: Sequence[Cuda], lost_features: _LostFeatures) -> dict[str, Cuda]:
    """Give each machine the CUDA version with the fewest lost features. A machine that none suits is left out."""
    cuda_of = {}
    for name, lost in lost_features.items():
        suitable = [cuda_version for cuda_version in cuda_versions if cuda_version in lost]
        if suitable:
            cuda_of[name] = min(suitable, key=lost.__getitem__)
    return cuda_of


def _as_one_machine(machines: Sequence[Machine]) -> Machine:
    """A machine with the GPUs of all of these, and the oldest of their drivers."""
    gpus = sorted({gpu for machine in machines for gpu in machine.gpus})
    drivers = [machine.driver for machine in machines if machine.driver]
    return Machine(tuple(gpus), min(drivers, key=numbers, default=None), machines[0].features)


def _rows_for_torches(planner: WheelPlanner, entries: Sequence[CatalogEntry], platform: Platform) -> list[Row]:
    """A row for each torch."""
    return [
        Row(torch, entry, planner.wheel_compatibility(entry, platform))
        for torch, entry in entries_by_torch(planner.catalog, entries, planner.torches).items()
    ]


def _default_entry(
    planner: WheelPlanner,
    targets: TargetChoice,
    machines: Mapping[str, Machine],
    platform: Platform,
) -> CatalogEntry:
    """The default among the recommended recipes: only those published for the Python, if any is."""
    catalog = planner.catalog

    def prospects_of(entry: CatalogEntry) -> Iterator[Prospect]:
        row = Row(None, entry, planner.wheel_compatibility(entry, platform))
        for cell in _fewest_wheels(catalog, [row], machines, targets).table:
            cuda_version = Cuda.parse(cell.cuda) if cell.cuda else None
            yield Prospect(machines[cell.machine], cuda_version, fits=cell.reason is None)

    python = pythons_or_running(targets)[0]
    published = [entry for entry in catalog.recommended if has_base_wheel(entry, "release", python, platform)]
    # torch's CUDA version counts only if --cuda is given.
    enough = TorchFit.SAME_CUDA if targets.cuda_versions else TorchFit.SAME_DRIVERS
    return default_triton(catalog, published or catalog.recommended, platform, prospects_of, enough).entry


def _warn_where_no_torch_works(
    catalog: Catalog,
    table: Sequence[FleetCell],
    machines: Mapping[str, Machine],
    platform: Platform,
    listener: Listener,
) -> None:
    """Warn of each cell that names no torch and gets a wheel that no torch could use there."""
    for cell in table:
        if cell.torch or cell.reason:
            continue
        if reason := why_no_torch(catalog, cell.triton, machines[cell.machine], platform):
            subject = f"no torch that pins Triton {cell.triton}"
            listener.warn(f"{subject} works on {cell.machine}: {reason}")


def _failure(cell: FleetCell) -> Failure:
    package = f"torch {cell.torch}" if cell.torch else f"Triton {cell.triton}"
    return Failure(
        target=f"{package} on {cell.machine}",
        message=f"{cell.reason}.",
        hint="Leave that combination out, or change its driver or its torch.",
        exit_code=UsageError.exit_code,
    )

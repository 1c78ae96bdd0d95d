"""The fewest CUDA lines with which some Tritons serve every machine of a fleet."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import compatible_cuda_versions, losses_on
from ..._text import listing
from ..._triton.fit import Compatibility
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Machine, gpu_list
from ..._triton.verdict import Cause, Verdict
from ..._triton.versions import numbers
from ..results import FleetCell

# For each machine by name, the lines that suit it, and how many features it loses with each.
_LostFeatures = Mapping[str, Mapping[Cuda, int]]


class Row(NamedTuple):
    """One row of a fleet's table: a Triton to build, and the torch that it is for, if any."""

    torch: str | None
    entry: CatalogEntry
    compatibility: Compatibility


class FleetWheel(NamedTuple):
    """One wheel of a fleet. `machine` sums up all that its machines ask of it."""

    entry: CatalogEntry
    cuda_version: Cuda
    machine: Machine


class Cover(NamedTuple):
    """The wheels for a fleet, and a table with a cell for each row on each machine."""

    wheels: list[FleetWheel]
    table: list[FleetCell]

    def count_unserved(self) -> int:
        """How many cells get no wheel."""
        return sum(cell.reason is not None for cell in self.table)


def cover(
    catalog: Catalog,
    rows: Sequence[Row],
    machines: Mapping[str, Machine],
    allowed: Sequence[Cuda],
) -> Cover:
    """Choose the wheels, from the `allowed` lines if any are named, and say what each cell gets."""
    table = []
    for row in rows:
        table += [_new_cell(catalog, row, name, machine) for name, machine in machines.items()]
    # Torches that pin the same Triton share its wheels.
    row_of_recipe = {row.entry.path: row for row in rows}
    wheels = []
    for row in row_of_recipe.values():
        version = row.compatibility.triton.version
        cells = [cell for cell in table if cell.triton == version and cell.reason is None]
        line_of = _fill_cells(catalog, row.compatibility, cells, machines, allowed)
        for line in sorted(set(line_of.values())):
            supported = [machines[name] for name in line_of if line_of[name] == line]
            wheels.append(FleetWheel(row.entry, line, _as_one_machine(supported)))
    return Cover(wheels, table)


def _new_cell(catalog: Catalog, row: Row, name: str, machine: Machine) -> FleetCell:
    """A cell with no line yet. It has a reason already if its torch cannot run on the machine."""
    cell = FleetCell(torch=row.torch, triton=row.compatibility.triton.version, machine=name)
    if row.torch is None:
        return cell
    platform = row.compatibility.triton.platform
    cell.reason = catalog.torch_builds.why_unusable(row.torch, machine, catalog.toolkit, platform)
    if cell.reason is None:
        build = catalog.torch_builds.best(row.torch, machine, catalog.toolkit, platform)
        if build is not None:
            cell.torch_build = build.cuda_version.label
    return cell


def _fill_cells(
    catalog: Catalog,
    compatibility: Compatibility,
    cells: Sequence[FleetCell],
    machines: Mapping[str, Machine],
    allowed: Sequence[Cuda],
) -> dict[str, Cuda]:
    """Give each cell of one Triton a line or a reason, and return the line of each machine."""
    fitting = {cell.machine: compatible_cuda_versions(catalog, compatibility, machines[cell.machine]) for cell in cells}
    lost_features = {}
    for name, verdicts in fitting.items():
        if lost := _count_lost_features(verdicts, machines[name], allowed):
            lost_features[name] = lost
    line_of = _fewest_lines(lost_features)

    for cell in cells:
        machine = machines[cell.machine]
        line = line_of.get(cell.machine)
        if line is None:
            cell.reason = _why_no_line(catalog, compatibility, machine, sorted(fitting[cell.machine]))
        else:
            verdict = fitting[cell.machine][line]
            cell.cuda = str(line)
            cell.losses = losses_on(verdict, machine)
            cell.estimated = not verdict.measured
    return line_of


def _count_lost_features(
    verdicts: Mapping[Cuda, Verdict],
    machine: Machine,
    allowed: Sequence[Cuda],
) -> dict[Cuda, int]:
    lines = [line for line in verdicts if not allowed or line in allowed]
    return {line: len(losses_on(verdicts[line], machine)) for line in lines}


def _fewest_lines(lost_features: _LostFeatures) -> dict[str, Cuda]:
    """A line for each machine: as few lines as can be, then the fewest losses, then the newest."""

    def total_lost(line_of: Mapping[str, Cuda]) -> int:
        return sum(lost_features[name][line] for name, line in line_of.items())

    every_line = {line for lost in lost_features.values() for line in lost}
    newest_first = sorted(every_line, reverse=True)
    for count in range(1, len(newest_first) + 1):
        attempts = [_assign(lines, lost_features) for lines in combinations(newest_first, count)]
        complete = [line_of for line_of in attempts if len(line_of) == len(lost_features)]
        if complete:
            return min(complete, key=total_lost)
    return {}


def _assign(lines: Sequence[Cuda], lost_features: _LostFeatures) -> dict[str, Cuda]:
    """Give each machine the line that loses it the least. One that none suits is left out."""
    line_of = {}
    for name, lost in lost_features.items():
        suitable = [line for line in lines if line in lost]
        if suitable:
            line_of[name] = min(suitable, key=lost.__getitem__)
    return line_of


def _as_one_machine(machines: Sequence[Machine]) -> Machine:
    """A machine with the GPUs of all of these, and the oldest of their drivers."""
    gpus = sorted({gpu for machine in machines for gpu in machine.gpus})
    drivers = [machine.driver for machine in machines if machine.driver]
    return Machine(tuple(gpus), min(drivers, key=numbers, default=None), machines[0].features)


def _why_no_line(catalog: Catalog, compatibility: Compatibility, machine: Machine, left_out: Sequence[Cuda]) -> str:
    """What stops the line that comes closest. The lines `left_out` by --cuda would have suited."""
    title = f"Triton {compatibility.triton.version}"
    if left_out:
        return f"{title} suits it only with CUDA {listing(left_out, 20)}, which --cuda leaves out"

    with_any_driver = machine._replace(driver=None)
    if fitting := compatible_cuda_versions(catalog, compatibility, with_any_driver):
        oldest = min(fitting)
        return f"{title} needs CUDA {oldest} for it, and so driver {fitting[oldest].oldest_driver}"

    newest_first = reversed(list(compatibility.measurements.cuda_versions))
    verdicts = [compatibility.with_line(line, with_any_driver) for line in newest_first]
    for cause in (Cause.FEATURE, Cause.MATMUL):
        for verdict in verdicts:
            if {incompatibility.cause for incompatibility in verdict.incompatibilities} == {cause}:
                return f"no CUDA line will do: {verdict.incompatibilities[0].reason}"
    return f"{title} does not serve {gpu_list(machine.gpus)} with any CUDA line"

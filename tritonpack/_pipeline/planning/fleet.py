"""`build --machine`: the fewest wheels that serve each torch on each machine."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ..._model.catalog import Catalog, CatalogEntry
from ..._model.choice import fitting_lines, losses_on
from ..._model.report import FleetCell
from ..._text import listing
from ..._triton.fit import Judge
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Machine, Platform, gpu_list
from ..._triton.verdict import Obstacle, Verdict
from ..._triton.versions import meets, numbers


class Row(NamedTuple):
    """A Triton to build, its judge, and the torch that it is for, if any."""

    torch: str | None
    entry: CatalogEntry
    judge: Judge


class Wheel(NamedTuple):
    """One wheel of a fleet, and all that its machines ask of it."""

    entry: CatalogEntry
    line: Cuda
    machine: Machine


def cover(
    catalog: Catalog, rows: Sequence[Row], machines: Mapping[str, Machine], allowed: Sequence[Cuda]
) -> tuple[list[Wheel], list[FleetCell]]:
    """Choose the wheels, from the `allowed` lines if any are named, and say what each pair gets."""
    cells = {(row.torch, name): _start(catalog, row, name, machines[name]) for row in rows for name in machines}
    wheels = []
    for _, entry, judge in {row.entry.path: row for row in rows}.values():
        own = [cell for cell in cells.values() if cell.triton == judge.triton.version and cell.reason is None]
        fitting = {cell.machine: fitting_lines(catalog, judge, machines[cell.machine]) for cell in own}
        choices = {
            name: {c: v for c, v in found.items() if c in allowed or not allowed} for name, found in fitting.items()
        }
        chosen = _fewest_lines({name: found for name, found in choices.items() if found}, machines)
        for cell in own:
            machine = machines[cell.machine]
            if line := chosen.get(cell.machine):
                verdict = choices[cell.machine][line]
                cell.cuda, cell.losses, cell.estimated = str(line), losses_on(verdict, machine), not verdict.measured
            else:
                cell.reason = _why_no_line(catalog, judge, machine, sorted(fitting[cell.machine]))
        for line in sorted(set(chosen.values())):
            wheels.append(Wheel(entry, line, _together([machines[name] for name in chosen if chosen[name] == line])))
    return wheels, list(cells.values())


def why_no_torch(catalog: Catalog, triton: str, machine: Machine, platform: Platform) -> str | None:
    """Why none of the torches that pin a Triton works on a machine, if that is so."""
    torches = [torch for torch, (_, pin) in catalog.torch_pins.items() if meets(triton, pin)]
    reasons = [catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform) for torch in torches]
    return reasons[0] if reasons and all(reasons) else None


def _start(catalog: Catalog, row: Row, name: str, machine: Machine) -> FleetCell:
    """A pair, with a reason already if torch itself cannot run on the machine."""
    cell, platform = (
        FleetCell(torch=row.torch, triton=row.judge.triton.version, machine=name),
        row.judge.triton.platform,
    )
    if row.torch is None:
        return cell
    builds = catalog.torch_builds
    cell.reason = builds.why_unusable(row.torch, machine, catalog.toolkit, platform)
    if cell.reason is None and (build := builds.best(row.torch, machine, catalog.toolkit, platform)):
        cell.torch_build = build.line.label
    return cell


def _fewest_lines(choices: Mapping[str, Mapping[Cuda, Verdict]], machines: Mapping[str, Machine]) -> dict[str, Cuda]:
    """A line for each machine: as few lines as can be, then as few lost features, then the newest."""

    def cost(name: str, line: Cuda) -> int:
        return len(losses_on(choices[name][line], machines[name]))

    lines = sorted({line for found in choices.values() for line in found}, reverse=True)
    for count in range(1, len(lines) + 1):
        covers = [
            {
                name: min((line for line in some if line in found), key=lambda c: cost(name, c))
                for name, found in choices.items()
            }
            for some in combinations(lines, count)
            if all(not found.keys().isdisjoint(some) for found in choices.values())
        ]
        if covers:
            return min(covers, key=lambda chosen: sum(cost(name, line) for name, line in chosen.items()))
    return {}


def _together(machines: Sequence[Machine]) -> Machine:
    drivers = (machine.driver for machine in machines if machine.driver)
    gpus = sorted({gpu for machine in machines for gpu in machine.gpus})
    return Machine(tuple(gpus), min(drivers, key=numbers, default=None), machines[0].features)


def _why_no_line(catalog: Catalog, judge: Judge, machine: Machine, unasked: Sequence[Cuda]) -> str:
    """What stops the line that comes closest."""
    title = f"Triton {judge.triton.version}"
    if unasked:
        return f"{title} suits it only with CUDA {listing(unasked, 20)}, which --cuda leaves out"
    if serving := fitting_lines(catalog, judge, machine._replace(driver=None)):
        oldest = min(serving)
        return f"{title} needs CUDA {oldest} for it, and so driver {serving[oldest].oldest_driver}"
    verdicts = [
        judge.with_line(line, machine._replace(driver=None)) for line in reversed(list(judge.measurements.lines))
    ]
    for obstacle in (Obstacle.FEATURE, Obstacle.MATRIX_PRODUCT):
        for verdict in verdicts:
            if {objection.obstacle for objection in verdict.objections} == {obstacle}:
                return f"no CUDA line will do: {verdict.objections[0].reason}"
    return f"{title} does not serve {gpu_list(machine.gpus)} with any CUDA line"

"""`build --machine`: the fewest wheels that serve each torch on each machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.pinned import has_base_wheel
from ..._catalog.torch import torch_fit
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import TargetChoice, parse_machines
from ..._options.targets import BuildTarget, WantedWheel, platforms_or_default, pythons_or_running
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Machine, Platform, gpu_list
from ..results import Failure, FleetCell
from .auto import described_or_this_machine
from .cover import Cover, Row, cover
from .torch_warnings import why_no_torch
from .wheel_plan import WheelPlan, WheelPlanner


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
    return {f"{gpu_list(machine.gpus)}:{machine.driver or 'any'}": machine}


def choose_for_fleet(
    planner: WheelPlanner,
    entries: Sequence[CatalogEntry],
    torches: Sequence[str],
    targets: TargetChoice,
    machines: Mapping[str, Machine],
    listener: Listener,
) -> Fleet:
    """Choose the wheels. With no recipe named, take the newest Triton that serves the most, with torch too."""
    catalog = planner.catalog
    platform = platforms_or_default(targets, catalog.system)[0]
    if torches:
        alternatives = [_rows_for_torches(planner, entries, torches, platform)]
    else:
        alternatives = []
        for entry in entries or _newest_releases(catalog, targets, platform):
            alternatives.append([Row(None, entry, planner.wheel_judge(entry, platform))])
    covers = [cover(catalog, rows, machines, targets.cuda_versions) for rows in alternatives]

    def preference(found: Cover) -> tuple[int, int]:
        return -found.count_unserved(), _torch_score(catalog, found, machines, targets, platform)

    best = max(covers, key=preference)

    pythons = pythons_or_running(targets)
    wanted = []
    for wheel in best.wheels:
        for python in pythons:
            target = BuildTarget(wheel.cuda_version, python, platform)
            wanted.append(WantedWheel(wheel.entry, target, wheel.machine))
    _warn_where_no_torch_works(catalog, best.table, machines, platform, listener)
    return Fleet(wanted, best.table)


def _torch_score(
    catalog: Catalog,
    found: Cover,
    machines: Mapping[str, Machine],
    targets: TargetChoice,
    platform: Platform,
) -> int:
    """How well torch works on the machines that get a wheel. Its CUDA matters only if --cuda names any."""
    score = 0
    for cell in found.table:
        if cell.cuda is not None:
            fit = torch_fit(catalog, cell.triton, Cuda.parse(cell.cuda), machines[cell.machine], platform)
            score += fit if targets.cuda_versions else bool(fit)
    return score


def _rows_for_torches(
    planner: WheelPlanner,
    entries: Sequence[CatalogEntry],
    torches: Sequence[str],
    platform: Platform,
) -> list[Row]:
    """A row for each torch, with the Triton that it pins, or with that of the `--from` wheel."""
    rows = []
    for torch in torches:
        if planner.named_core is None:
            entry, _ = planner.catalog.torch_pin(torch)
        else:
            entry = entries[0]
        rows.append(Row(torch, entry, planner.wheel_judge(entry, platform)))
    return rows


def _newest_releases(catalog: Catalog, targets: TargetChoice, platform: Platform) -> list[CatalogEntry]:
    """The recommended recipes, newest first: only those published for the Python, if any is."""
    python = pythons_or_running(targets)[0]
    recommended = catalog.recommended[::-1]
    published = [entry for entry in recommended if has_base_wheel(entry, "release", python, platform)]
    return published or recommended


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


def fleet_failures(table: Sequence[FleetCell]) -> list[Failure]:
    """An error for each cell that can have no wheel."""
    return [_failure(cell) for cell in table if cell.reason]


def _failure(cell: FleetCell) -> Failure:
    package = f"torch {cell.torch}" if cell.torch else f"Triton {cell.triton}"
    return Failure(
        target=f"{package} on {cell.machine}",
        message=f"{cell.reason}.",
        hint="Leave that pair out, or change its driver or its torch.",
        exit_code=UsageError.exit_code,
    )


def table_of_made(table: Sequence[FleetCell], made: Sequence[WheelPlan]) -> list[FleetCell]:
    """The table to report, in which a cell keeps its wheel only if that is among those `made`."""
    made_pairs = {(plan.version, str(plan.target.cuda)) for plan in made}
    reported = []
    for cell in table:
        if not cell.reason and (cell.triton, cell.cuda) not in made_pairs:
            cell = msgspec.structs.replace(cell, cuda=None, reason="its wheel could not be made")
        reported.append(cell)
    return reported

"""Turning `build`'s options into plans, before anything is downloaded."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..._errors import UsageError
from ..._events import Listener
from ..._model.build_record import CoreKind
from ..._model.catalog import Catalog, CatalogEntry
from ..._model.choice import Situation
from ..._model.options import BuildOptions, RecipeChoice, TargetChoice, core_kind, parse_machines
from ..._model.pinned import default_core_kind, has_core
from ..._model.recipe import DISTRIBUTION_NAME
from ..._model.report import Failure, FleetCell
from ..._stages.fetch import Fetcher
from ..._stages.verify.criteria import Criteria
from ..._text import listing, suggestion
from ..._triton.fit import Triton
from ..._triton.nvidia.standalone import refuse_triton_2
from ..._triton.payload import NEW_ROOT
from ..._triton.platform import LINUX, WINDOWS, Machine, Platform, gpu_list
from ..._triton.versions import Python, meets, series
from ..._wheels.core import open_core
from ..._wheels.tags import WheelTarget
from . import fleet
from . import plan as planner
from .auto import choose_for_machine, machine_for_auto
from .plan import BuildTarget, Plan


class Plans(NamedTuple):
    """The wheels to make. `refused` holds the combinations that cannot work, when others can."""

    plans: list[Plan]
    refused: list[tuple[str, UsageError]]
    fleet: Sequence[FleetCell] = ()

    @property
    def fleet_errors(self) -> list[Failure]:
        """An error for each pair of the fleet that cannot work."""
        return [
            Failure(
                target=f"{f'torch {cell.torch}' if cell.torch else f'Triton {cell.triton}'} on {cell.machine}",
                message=f"{cell.reason}.",
                hint="Leave that pair out, or change its driver or its torch.",
                exit_code=UsageError.exit_code,
            )
            for cell in self.fleet
            if cell.reason
        ]

    def fleet_with(self, made: Sequence[Plan]) -> list[FleetCell]:
        """The fleet's table, in which a pair has its wheel only if that is among those `made`."""
        have = {(plan.version, str(plan.target.cuda)) for plan in made}
        unmade = {"cuda": None, "reason": "its wheel could not be made"}
        return [
            c if c.reason or (c.triton, c.cuda) in have else msgspec.structs.replace(c, **unmade) for c in self.fleet
        ]


class _Asked(NamedTuple):
    entry: CatalogEntry
    cell: BuildTarget
    machine: Machine = Machine()


def catalog_for(options: BuildOptions, interpreter: Platform | None = None) -> Catalog:
    """The recipes of the system to build for. Unless a flag names that, a `--from` wheel or the interpreter does."""
    catalog = options.choice.catalog()
    if options.choice.system or options.choice.recipe:
        return catalog
    if core_kind(options.core) == "wheel":
        system = WheelTarget.of(Path(str(options.core)).name).platform.system
        return catalog.on(system) if system in (LINUX, WINDOWS) else catalog
    return catalog.on(interpreter.system) if interpreter else catalog


def make_plans(options: BuildOptions, catalog: Catalog, listener: Listener) -> Plans:
    """Plan every wheel that was asked for, or raise if none can work."""
    cells, kind, named_core = options.targets, _core_kind(options), None
    _check_options(options)
    if catalog.system != LINUX:
        _refuse_for_windows(options, kind)
    if kind == "wheel":
        entry, cells, named_core = _follow_wheel(catalog, options.choice, Path(str(options.core)), cells)
        entries = [entry]
    else:
        entries = options.choice.entries(catalog)
    is_auto = [text.strip().lower() for text in cells.cuda] == ["auto"]
    is_auto |= bool(options.machine.gpu or options.machine.driver) and not (cells.cuda or options.everything)
    if (options.machine.gpu or options.machine.driver) and (options.fleet or not is_auto):
        hint = "Leave them out beside --machine." if options.fleet else "Add --cuda auto, or leave them out."
        raise UsageError("--gpu and --driver describe the machine for --cuda auto.", hint)
    if options.fleet or (is_auto and len(entries) > 1):
        cells = replace(cells, cuda=()) if is_auto else cells
        asked, table = _ask_for_fleet(catalog, entries, named_core, cells, options, listener)
        return _plan_each(catalog, kind, asked, named_core, options)._replace(fleet=table)
    if is_auto:
        machine = machine_for_auto(catalog, wanted_machine(options, catalog))
        situation = Situation(None, machine, _pythons(cells)[0], _platforms(cells, catalog)[0])
        entry, line = choose_for_machine(catalog, next(iter(entries), None), named_core, situation, listener)
        entries, cells = [entry], replace(cells, cuda=[str(line)])
        _warn_of_torch(catalog, options.choice.torches(catalog), machine, situation.platform, listener)
    recipes: Sequence[CatalogEntry | None] = entries
    asked = [one for named in recipes or [None] for one in _ask(catalog, named, kind, cells, options.everything)]
    return _plan_each(catalog, kind, asked, named_core, options)


def _warn_of_torch(
    catalog: Catalog, torches: Sequence[str], machine: Machine, platform: Platform, listener: Listener
) -> None:
    for torch in torches:
        if reason := catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform):
            listener.warn(f"the wheel will suit this machine, but {reason}")


def _pythons(cells: TargetChoice) -> list[Python]:
    return cells.pythons or [Python.running()]


def _platforms(cells: TargetChoice, catalog: Catalog) -> list[Platform]:
    return cells.platforms(catalog.system) or [Platform.default(catalog.system)]


def _ask(
    catalog: Catalog, entry: CatalogEntry | None, kind: CoreKind | None, cells: TargetChoice, everything: bool
) -> list[_Asked]:
    """The wheels that the flags ask of one recipe, or of the newest that has each."""
    if everything and kind != "wheel":
        entry = entry or planner.newest_entry(catalog, kind, None, _pythons(cells)[0], _platforms(cells, catalog)[0])
        return [_Asked(entry, cell) for cell in _all_cells(catalog, entry, kind, cells)]
    lines = cells.lines or (entry.recipe.working_lines if entry and everything else [])
    if not lines:
        choices = listing(entry.recipe.working_lines if entry else catalog.toolkit.cuda_lines, 30)
        raise UsageError("Which CUDA line?", f"Give --cuda with one of {choices}; or --cuda auto; or --all.")
    return [
        _Asked(
            entry or planner.newest_entry(catalog, kind, line, python, platform), BuildTarget(line, python, platform)
        )
        for python in _pythons(cells)
        for platform in _platforms(cells, catalog)
        for line in lines
    ]


def _ask_for_fleet(
    catalog: Catalog,
    entries: list[CatalogEntry],
    named_core: Triton | None,
    cells: TargetChoice,
    options: BuildOptions,
    listener: Listener,
) -> tuple[list[_Asked], list[FleetCell]]:
    """The fewest wheels for the machines. With no recipe named, it takes the newest Triton that serves the most."""
    if options.everything or len(_platforms(cells, catalog)) > 1:
        raise UsageError("A fleet has one CPU, and its own CUDA lines.", "Leave out --all, and give one --arch.")
    wanted, platform = wanted_machine(options, catalog), _platforms(cells, catalog)[0]
    machines = parse_machines(options.fleet, catalog, wanted.features)
    if not machines:
        one = machine_for_auto(catalog, wanted)
        machines = {f"{gpu_list(one.gpus)}:{one.driver or 'any'}": one}

    def row(torch: str | None, entry: CatalogEntry) -> fleet.Row:
        judge = catalog.judge(named_core, entry) if named_core else catalog.judge_release(entry, platform)
        return fleet.Row(torch, entry, judge if options.launch_fallback else judge.without_launch_fallback())

    if torches := options.choice.torches(catalog):
        tables = [[row(torch, entries[0] if named_core else catalog.torch_pin(torch)[0]) for torch in torches]]
    else:
        usable = [e for e in catalog.recommended if has_core(e, "release", _pythons(cells)[0], platform)]
        tables = [[row(None, entry)] for entry in entries or reversed(usable or catalog.recommended)]
    covers = (fleet.cover(catalog, rows, machines, cells.lines) for rows in tables)
    wheels, table = min(covers, key=lambda cover: sum(cell.reason is not None for cell in cover[1]))
    for cell in (cell for cell in table if not (cell.torch or cell.reason)):
        if reason := fleet.why_no_torch(catalog, cell.triton, machines[cell.machine], platform):
            listener.warn(f"no torch that pins Triton {cell.triton} works on {cell.machine}: {reason}")
    pythons = _pythons(cells)
    return [
        _Asked(w.entry, BuildTarget(w.line, python, platform), w.machine) for w in wheels for python in pythons
    ], table


def wanted_machine(options: BuildOptions, catalog: Catalog) -> Machine:
    """All that the user has asked a wheel to suit."""
    return replace(options.machine, gpu=[*options.machine.gpu, *options.require_gpu]).parse(catalog)


def _core_kind(options: BuildOptions) -> CoreKind | None:
    """What `--from` says, or implies: any flag of a source build means one."""
    kind = core_kind(options.core)
    given = [name for name, value in vars(options.source).items() if value is not None]
    if not given:
        return kind
    if kind not in (None, "source"):
        raise UsageError(f"--{given[0]} applies only to a build from source.", "Use --from source, or leave it out.")
    return "source"


def _check_options(options: BuildOptions) -> None:
    if options.name is not None and not re.fullmatch(DISTRIBUTION_NAME, options.name):
        raise UsageError(f"{options.name!r} is not a distribution name.", "Write it like pytorch-triton.")
    if options.debug_symbols and not options.strips:
        raise UsageError("Without --slim the debug symbols stay in the wheel.", "Add --slim.")
    if options.out.exists() and not options.out.is_dir():
        raise UsageError(f"{options.out} is a file.", "--out takes a folder.")


def _refuse_for_windows(options: BuildOptions, kind: CoreKind | None) -> None:
    """Raise for what only a wheel for Linux can be given."""
    if options.standalone:
        reason = "triton-windows carries its own C compiler, and so needs none of the machine"
        raise UsageError(f"--standalone is for Linux: {reason}.", "Leave it out.")
    if options.strips:
        flag = "--minimal" if options.minimal else "--slim"
        reason = "triton-windows is published without debug information, CUPTI or disassemblers"
        raise UsageError(f"{flag} is for Linux: {reason}.", "Leave it out.")
    if kind == "source":
        reason = "the compile runs in a manylinux container, which has no MSVC"
        raise UsageError(f"A source build is for Linux: {reason}.", "Compile it yourself, and pass that to --from.")


def _follow_wheel(
    catalog: Catalog, choice: RecipeChoice, path: Path, cells: TargetChoice
) -> tuple[CatalogEntry, TargetChoice, Triton]:
    """Let a named wheel decide the Python, the CPU and, unless one is named too, the recipe."""
    if not path.is_file():
        hint = "Check the path." if path.suffix or path.is_dir() else suggestion(str(path), ["release", "source"])
        raise UsageError(f"--from takes release, source or a wheel, and {path} is not a file.", hint)
    with open_core(path, str(path)) as core:
        target, root = core.target, core.layout.usual_root
        triton = Triton(core.name, core.version, target.platform, core.code.needs)
    if target.python is None or target.platform.system != catalog.system:
        raise UsageError(
            f"{path.name} is not a CPython wheel for {catalog.system}.", "tritonpack builds for Linux and for Windows."
        )
    if not all(map(target.serves, cells.pythons)) or cells.platforms(catalog.system) not in ([], [target.platform]):
        raise UsageError(
            f"{path.name} is for Python {target.python} on {target.platform.arch}.", "Leave out --python and --arch."
        )
    for torch in choice.torches(catalog):
        if not meets(triton.version, pin := catalog.torch_pin(torch)[1]):
            raise UsageError(
                f"{path.name} is Triton {triton.version}, but torch {torch} needs triton{pin}.", "Leave out --torch."
            )
    entry = _entry_for_wheel(catalog, replace(choice, torch=()).entry(catalog), path, triton.version)
    if root != entry.recipe.layout:
        raise UsageError(
            f"{path.name} looks in {root}, but {entry.title} in {entry.recipe.layout}.", "Use another recipe."
        )
    return entry, replace(cells, python=cells.python or [str(target.python)], arch=[target.platform.arch]), triton


def _entry_for_wheel(catalog: Catalog, named: CatalogEntry | None, path: Path, version: str) -> CatalogEntry:
    """The recipe of the wheel's own release or series, which one that the user names must not contradict."""
    own = catalog.of_series(version)
    if own is None and named is None:
        raise UsageError(
            f"No recipe covers Triton {version}.",
            f"Add {catalog.nearest(version).selector} to use the nearest; the proof will show whether that holds.",
        )
    if own is None or (named is not None and named == catalog.named):
        assert named is not None
        return named
    if named is not None and series(named.recipe.version) != series(version):
        raise UsageError(
            f"{path.name} is Triton {version}, not {named.recipe.version}.", "Leave out --triton and --torch."
        )
    return own


def _all_cells(catalog: Catalog, entry: CatalogEntry, kind: CoreKind | None, cells: TargetChoice) -> list[BuildTarget]:
    kind = kind or default_core_kind(entry)
    found = planner.cells(catalog, entry, kind, cells.lines, cells.pythons, cells.platforms(catalog.system))
    if not found:
        raise UsageError(f"{entry.title} has no wheel that matches.", f"See `tritonpack matrix {entry.selector}`.")
    return found


def _plan_each(
    catalog: Catalog,
    kind: CoreKind | None,
    asked: list[_Asked],
    named_core: Triton | None,
    options: BuildOptions,
) -> Plans:
    plans: dict[object, Plan] = {}
    refused = []
    for entry, cell, machine in asked:
        try:
            if options.standalone and entry.recipe.layout != NEW_ROOT:
                raise refuse_triton_2(entry.recipe.version)
            core = kind or default_core_kind(entry)
            plan = planner.plan(catalog, entry, core, cell, named_core, options.launch_fallback)
        except UsageError as error:
            refused.append((planner.title(entry, cell), error))
        else:
            # One stable-ABI wheel serves several Pythons, unless it gets modules that are compiled for one.
            plans.setdefault(
                (plan.core_key, cell.cuda, options.standalone and cell.python), replace(plan, machine=machine)
            )
    if refused and not plans:
        raise refused[0][1]
    return Plans(list(plans.values()), refused)


def settled(options: BuildOptions, fetcher: Fetcher) -> tuple[BuildOptions, Criteria]:
    """The options, with what they leave open taken from a named interpreter, and what the wheels are held to."""
    criteria = Criteria.of(options.checking, "full", catalog_for(options), fetcher)
    if (named := criteria.interpreter) is None or core_kind(options.core) == "wheel":
        return options, criteria
    cells = options.targets
    cells = replace(cells, python=cells.python or [str(named.python)], arch=cells.arch or [named.platform.arch])
    return replace(options, targets=cells), replace(criteria, catalog=catalog_for(options, named.platform))

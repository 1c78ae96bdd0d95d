"""`matrix`: what can be built, as a table of pairs and as jobs for a CI matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from .._errors import UsageError
from .._model.build_record import CoreKind
from .._model.catalog import Catalog, CatalogEntry
from .._model.options import MachineChoice, RecipeChoice, TargetChoice, core_kind
from .._model.pinned import default_core_kind
from .._triton.nvidia.versions import Cuda
from .._triton.platform import Machine, Platform, Vendor, gpu_names
from .._triton.verdict import Obstacle
from .planning import plan as planner


class Pair(msgspec.Struct, kw_only=True):
    """One Triton with one CUDA line. It works unless it has an `error`."""

    triton: str
    cuda: str
    torch: list[str]
    gpus: list[str]
    amd_gpus: list[str]
    features: dict[str, list[str]]
    losses: dict[str, list[str]]
    estimated: bool
    oldest_driver: str | None
    header: str | None
    error: str | None


class Job(msgspec.Struct, kw_only=True):
    """One core, with every CUDA line to assemble from it (comma-separated, as --cuda takes them)."""

    triton: str
    python: str
    arch: str
    cuda: str


class Matrix(msgspec.Struct, kw_only=True):
    """The result of `matrix`. `include` is what GitHub's `strategy.matrix` takes."""

    schema: Literal[1] = 1
    pairs: list[Pair]
    include: list[Job]


@dataclass(frozen=True, kw_only=True)
class MatrixOptions:
    """Which pairs and jobs to list: only those that suit `machine`."""

    choice: RecipeChoice = RecipeChoice()
    targets: TargetChoice = TargetChoice()
    machine: MachineChoice = MachineChoice()
    core: str | None = None


def matrix(options: MatrixOptions, max_jobs: int | None = None) -> Matrix:
    """List the pairs of the recipe that was named, or of every one that has a core."""
    catalog, cells, kind = options.choice.catalog(), options.targets, core_kind(options.core)
    for line in cells.lines:
        catalog.line_folder(line)
    named, machine = options.choice.entry(catalog), options.machine.parse(catalog)
    platform = (cells.platforms(catalog.system) or [Platform.default(catalog.system)])[0]
    pairs, jobs = [], []
    for entry in [named] if named else [e for e in catalog.entries if e.recipe.release or kind == "source"]:
        found = pairs_of(catalog, entry, platform, cells.lines, machine)
        working = [Cuda.parse(pair.cuda) for pair in found if pair.error is None]
        cores = _jobs(catalog, entry, kind or default_core_kind(entry), cells, working) if working else []
        if cores or not (cells.python or cells.arch):
            pairs += found
            jobs += cores
    if max_jobs is not None and not 0 < len(jobs) <= max_jobs:
        raise UsageError(f"That makes {len(jobs)} jobs; there must be from 1 to {max_jobs}.", "Change the filters.")
    return Matrix(pairs=pairs, include=jobs)


def pairs_of(
    catalog: Catalog, entry: CatalogEntry, platform: Platform, lines: Sequence[Cuda] = (), machine: Machine = Machine()
) -> list[Pair]:
    """A recipe's pairs with these lines, or with all. Given a machine, only those that fit it."""
    judge, pairs = catalog.judge_release(entry, platform), []
    for line in judge.measurements.lines:
        verdict = judge.with_line(line, machine)
        if (lines and line not in lines) or (machine != Machine() and not verdict.fits):
            continue
        refusal, header = verdict.objection(Obstacle.ASSEMBLER), verdict.substitutes.get("header")
        pairs.append(
            Pair(
                triton=entry.recipe.version,
                cuda=str(line),
                torch=entry.recipe.torch_versions,
                gpus=gpu_names(verdict.served_of(Vendor.NVIDIA)),
                amd_gpus=gpu_names(verdict.served_of(Vendor.AMD)),
                features={name: gpu_names(gpus) for name, gpus in verdict.abilities.features.items()},
                losses={name: gpu_names(gpus) for name, gpus in verdict.losses.items()},
                estimated=not verdict.measured,
                oldest_driver=verdict.oldest_driver or catalog.toolkit.oldest_driver(line, platform),
                header=str(header) if header else None,
                error=refusal.reason if refusal else None,
            )
        )
    return pairs


def _jobs(catalog: Catalog, entry: CatalogEntry, kind: CoreKind, cells: TargetChoice, lines: list[Cuda]) -> list[Job]:
    by_core: dict[tuple[str, str], list[str]] = {}
    for cell in planner.cells(catalog, entry, kind, lines, cells.pythons, cells.platforms(catalog.system)):
        by_core.setdefault((str(cell.python), cell.platform.arch), []).append(str(cell.cuda))
    version = entry.recipe.version
    return [Job(triton=version, python=py, arch=arch, cuda=",".join(cuda)) for (py, arch), cuda in by_core.items()]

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
from .._triton.verdict import Obstacle, Verdict
from .._triton.versions import Python
from .planning.targets import platforms_or_default, possible_targets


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
    """One core, with the CUDA lines to assemble from it, joined by commas as --cuda takes them."""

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
    catalog = options.choice.catalog()
    targets = options.targets
    kind = core_kind(options.core)
    for line in targets.lines:
        catalog.line_folder(line)  # Raises for a line that is not pinned.
    named = options.choice.entry(catalog)
    machine = options.machine.parse(catalog)
    platform = platforms_or_default(targets, catalog.system)[0]
    if named is not None:
        entries = [named]
    else:
        entries = [entry for entry in catalog.entries if entry.recipe.release or kind == "source"]

    pairs = []
    jobs = []
    for entry in entries:
        own_pairs = pairs_of(catalog, entry, platform, targets.lines, machine)
        own_jobs = _jobs(catalog, entry, kind or default_core_kind(entry), targets, own_pairs)
        # --python and --arch hide a recipe that has no core for them.
        if own_jobs or not (targets.python or targets.arch):
            pairs += own_pairs
            jobs += own_jobs
    if max_jobs is not None and not 0 < len(jobs) <= max_jobs:
        raise UsageError(
            f"That makes {len(jobs)} jobs; there must be from 1 to {max_jobs}.",
            "Change the filters.",
        )
    return Matrix(pairs=pairs, include=jobs)


def pairs_of(
    catalog: Catalog,
    entry: CatalogEntry,
    platform: Platform,
    lines: Sequence[Cuda] = (),
    machine: Machine = Machine(),
) -> list[Pair]:
    """A recipe's pairs with these lines, or with all. Given a machine, only those that fit it."""
    judge = catalog.judge_release(entry, platform)
    pairs = []
    for line in judge.measurements.lines:
        if lines and line not in lines:
            continue
        verdict = judge.with_line(line, machine)
        if verdict.fits or machine == Machine():
            oldest_driver = verdict.oldest_driver or catalog.toolkit.oldest_driver(line, platform)
            pairs.append(_pair(entry, line, verdict, oldest_driver))
    return pairs


def _pair(entry: CatalogEntry, line: Cuda, verdict: Verdict, oldest_driver: str | None) -> Pair:
    header = verdict.substitutes.get("header")
    refusal = verdict.objection(Obstacle.ASSEMBLER)
    return Pair(
        triton=entry.recipe.version,
        cuda=str(line),
        torch=entry.recipe.torch_versions,
        gpus=gpu_names(verdict.served_of(Vendor.NVIDIA)),
        amd_gpus=gpu_names(verdict.served_of(Vendor.AMD)),
        features={name: gpu_names(gpus) for name, gpus in verdict.abilities.features.items()},
        losses={name: gpu_names(gpus) for name, gpus in verdict.losses.items()},
        estimated=not verdict.measured,
        oldest_driver=oldest_driver,
        header=str(header) if header else None,
        error=refusal.reason if refusal else None,
    )


def _jobs(
    catalog: Catalog,
    entry: CatalogEntry,
    kind: CoreKind,
    targets: TargetChoice,
    pairs: Sequence[Pair],
) -> list[Job]:
    """A job for each of a recipe's cores, with the lines of those pairs that work."""
    lines = [Cuda.parse(pair.cuda) for pair in pairs if pair.error is None]
    if not lines:
        return []
    platforms = targets.platforms(catalog.system)
    lines_of_core: dict[tuple[Python, Platform], list[str]] = {}
    for target in possible_targets(catalog, entry, kind, lines, targets.pythons, platforms):
        lines_of_core.setdefault((target.python, target.platform), []).append(str(target.cuda))
    version = entry.recipe.version
    return [
        Job(triton=version, python=str(python), arch=platform.arch, cuda=",".join(cuda))
        for (python, platform), cuda in lines_of_core.items()
    ]

"""`tritonpack matrix`: what can be built, as a table and as jobs for a CI matrix."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec

from .._catalog.build_record import BaseKind
from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.pinned import default_base_kind
from .._errors import UsageError
from .._options import flags
from .._options.flag import Flag
from .._options.flags import recipe_choice, target_choice
from .._options.groups import MachineChoice, RecipeChoice, TargetChoice, base_kind
from .._options.targets import platforms_or_default, possible_targets
from .._options.values import texts
from .._report.console import Console, set_outputs, table
from .._text import qualified
from .._triton.features import feature_list
from .._triton.nvidia.versions import Cuda
from .._triton.platform import Machine, Platform, Vendor, gpu_names
from .._triton.verdict import Cause, Verdict
from .._triton.versions import Python

_GITHUB_MATRIX_LIMIT = 256


class Combination(msgspec.Struct, kw_only=True):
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
    pairs: list[Combination]
    include: list[Job]


def matrix(choice: RecipeChoice, targets: TargetChoice, wanted: MachineChoice, kind: BaseKind | None) -> Matrix:
    """List the pairs that suit the `wanted` machine, for the named recipe or for every one that has a core."""
    catalog = choice.catalog()
    for line in targets.cuda_versions:
        catalog.line_folder(line)  # Raises for a line that is not pinned.
    named = choice.entry(catalog)
    machine = wanted.parse(catalog)
    platform = platforms_or_default(targets, catalog.system)[0]
    if named is not None:
        entries = [named]
    else:
        entries = [entry for entry in catalog.entries if entry.recipe.release or kind == "source"]

    pairs = []
    jobs = []
    for entry in entries:
        own_pairs = pairs_of(catalog, entry, platform, targets.cuda_versions, machine)
        own_jobs = _jobs(catalog, entry, kind or default_base_kind(entry), targets, own_pairs)
        # --python and --arch hide a recipe that has no core for them.
        if own_jobs or not (targets.python or targets.arch):
            pairs += own_pairs
            jobs += own_jobs
    return Matrix(pairs=pairs, include=jobs)


def run(
    console: Console,
    *,
    cuda: flags.Cuda = (),
    python: flags.Python = (),
    arch: flags.Arch = (),
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    core: flags.BaseKind = None,
    gpu: flags.Gpu = (),
    driver: flags.Driver = (),
    require_feature: flags.RequireFeature = (),
    github_output: Annotated[
        bool, Flag(None, "also append `matrix`, one job per core and at most 256, to $GITHUB_OUTPUT")
    ] = False,
) -> int:
    """List what works with what."""
    machine = MachineChoice(gpu=texts(gpu), driver=texts(driver), feature=texts(require_feature))
    found = matrix(
        recipe_choice(triton, torch, recipe, system), target_choice(cuda, python, arch), machine, base_kind(core)
    )
    if github_output:
        if not 0 < len(found.include) <= _GITHUB_MATRIX_LIMIT:
            message = f"That makes {len(found.include)} jobs; there must be from 1 to {_GITHUB_MATRIX_LIMIT}."
            raise UsageError(message, "Change the filters.")
        set_outputs(matrix=json.dumps({"include": msgspec.to_builtins(found.include)}))
    console.show(found, _show(found))
    return 0


def pairs_of(
    catalog: Catalog,
    entry: CatalogEntry,
    platform: Platform,
    lines: Sequence[Cuda] = (),
    machine: Machine = Machine(),
) -> list[Combination]:
    """A recipe's pairs with these lines, or with all. Given a machine, only those that fit it."""
    compatibility = catalog.release_compatibility(entry, platform)
    pairs = []
    for line in compatibility.measurements.cuda_versions:
        if lines and line not in lines:
            continue
        verdict = compatibility.with_line(line, machine)
        if verdict.fits or machine == Machine():
            oldest_driver = verdict.oldest_driver or catalog.toolkit.oldest_driver(line, platform)
            pairs.append(_pair(entry, line, verdict, oldest_driver))
    return pairs


def show_pairs(pairs: Sequence[Combination]) -> Iterator[str]:
    """Give each pair a row. A release is named only on its first."""
    rows = [["Triton", "torch", "CUDA", "driver", "GPUs (sm_)"]]
    named = set()
    for pair in pairs:
        release = ["", ""]
        if pair.triton not in named:
            release = [pair.triton, ", ".join(pair.torch)]
            named.add(pair.triton)
        if pair.error:
            rows.append([*release, pair.cuda, "", f"refused: {pair.error}"])
        else:
            driver_branch = str(pair.oldest_driver).partition(".")[0]
            rows.append([*release, pair.cuda, f"{driver_branch}+", _gpus(pair)])
    return table(rows)


def _pair(entry: CatalogEntry, line: Cuda, verdict: Verdict, oldest_driver: str | None) -> Combination:
    header = verdict.substitutes.get("header")
    refusal = verdict.incompatibility(Cause.ASSEMBLER)
    return Combination(
        triton=entry.recipe.version,
        cuda=str(line),
        torch=entry.recipe.torch_versions,
        gpus=gpu_names(verdict.supported_of(Vendor.NVIDIA)),
        amd_gpus=gpu_names(verdict.supported_of(Vendor.AMD)),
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
    kind: BaseKind,
    targets: TargetChoice,
    pairs: Sequence[Combination],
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


def _gpus(pair: Combination) -> str:
    numbers = " ".join(gpu.removeprefix("sm_") for gpu in pair.gpus)
    text = qualified(numbers, pair.estimated)
    if pair.header:
        text += f"  (with cuda.h {pair.header})"
    if pair.losses:
        text += f"  lacks {feature_list(pair.losses)}"
    return text


def _show(found: Matrix) -> Iterator[str]:
    if not found.pairs:
        yield "No pair of Triton and CUDA matches."
        return
    yield from show_pairs(found.pairs)
    if len({pair.triton for pair in found.pairs}) == 1:
        yield from _show_release(found)


def _show_release(found: Matrix) -> Iterator[str]:
    """What there is room to add for a single release."""
    for pair in found.pairs:
        if pair.amd_gpus:
            yield f"With any line, for AMD: {qualified(', '.join(pair.amd_gpus), pair.estimated)}"
            break
    pythons_by_arch: dict[str, list[str]] = {}
    for job in found.include:
        pythons_by_arch.setdefault(job.arch, []).append(job.python)
    for arch, pythons in pythons_by_arch.items():
        yield f"Python on {arch}: {', '.join(pythons)}"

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
from .._triton.compatibility import Cause, Verdict
from .._triton.platform import Machine, Platform, Vendor, feature_list, gpu_names
from .._triton.versions import Cuda, Python

_GITHUB_MATRIX_LIMIT = 256


class Combination(msgspec.Struct, kw_only=True):
    """One Triton with one CUDA version. It works unless it has an `error`."""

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
    """One base wheel, with the CUDA versions to assemble from it, joined by commas as --cuda takes them."""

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
    """The combinations that suit the `wanted` machine, for the named recipe or for all with a base wheel."""
    catalog = choice.catalog()
    for cuda_version in targets.cuda_versions:
        catalog.cuda_toml_folder(cuda_version)  # Raises for a CUDA version that is not pinned.
    named = choice.entry(catalog)
    machine = wanted.parse(catalog)
    platform = platforms_or_default(targets, catalog.system)[0]
    if named is not None:
        entries = [named]
    else:
        entries = [entry for entry in catalog.entries if entry.recipe.release or kind == "source"]

    combinations = []
    jobs = []
    for entry in entries:
        own_combinations = combinations_of(catalog, entry, platform, targets.cuda_versions, machine)
        own_jobs = _jobs(catalog, entry, kind or default_base_kind(entry), targets, own_combinations)
        # --python and --arch hide a recipe that has no base wheel for them.
        if own_jobs or not (targets.python or targets.arch):
            combinations += own_combinations
            jobs += own_jobs
    return Matrix(pairs=combinations, include=jobs)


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
        bool, Flag(None, "also append `matrix`, one job per base wheel and at most 256, to $GITHUB_OUTPUT")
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


def combinations_of(
    catalog: Catalog,
    entry: CatalogEntry,
    platform: Platform,
    cuda_versions: Sequence[Cuda] = (),
    machine: Machine = Machine(),
) -> list[Combination]:
    """A recipe's combinations with these CUDA versions, or with all. Given a machine, only those that fit it."""
    compatibility = catalog.release_compatibility(entry, platform)
    combinations = []
    for cuda_version in compatibility.measurements.cuda_versions:
        if cuda_versions and cuda_version not in cuda_versions:
            continue
        verdict = compatibility.with_cuda(cuda_version, machine)
        if verdict.fits or machine == Machine():
            oldest_driver = verdict.oldest_driver or catalog.toolkit.oldest_driver(cuda_version, platform)
            combinations.append(_combination(entry, cuda_version, verdict, oldest_driver))
    return combinations


def show_combinations(combinations: Sequence[Combination]) -> Iterator[str]:
    """A table with a row for each combination. A release is named only on its first row."""
    rows = [["Triton", "torch", "CUDA", "driver", "GPUs (sm_)"]]
    named = set()
    for combination in combinations:
        release = ["", ""]
        if combination.triton not in named:
            release = [combination.triton, ", ".join(combination.torch)]
            named.add(combination.triton)
        if combination.error:
            rows.append([*release, combination.cuda, "", f"refused: {combination.error}"])
        else:
            driver_branch = str(combination.oldest_driver).partition(".")[0]
            rows.append([*release, combination.cuda, f"{driver_branch}+", _gpus(combination)])
    return table(rows)


def _combination(entry: CatalogEntry, cuda_version: Cuda, verdict: Verdict, oldest_driver: str | None) -> Combination:
    header = verdict.substitutes.get("header")
    refusal = verdict.incompatibility(Cause.ASSEMBLER)
    return Combination(
        triton=entry.recipe.version,
        cuda=str(cuda_version),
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
    combinations: Sequence[Combination],
) -> list[Job]:
    """A job for each of a recipe's base wheels, with the CUDA versions of those combinations that work."""
    cuda_versions = [Cuda.parse(combination.cuda) for combination in combinations if combination.error is None]
    if not cuda_versions:
        return []
    platforms = targets.platforms(catalog.system)
    versions_of_base: dict[tuple[Python, Platform], list[str]] = {}
    for target in possible_targets(catalog, entry, kind, cuda_versions, targets.pythons, platforms):
        versions_of_base.setdefault((target.python, target.platform), []).append(str(target.cuda))
    version = entry.recipe.version
    return [
        Job(triton=version, python=str(python), arch=platform.arch, cuda=",".join(cuda))
        for (python, platform), cuda in versions_of_base.items()
    ]


def _gpus(combination: Combination) -> str:
    numbers = " ".join(gpu.removeprefix("sm_") for gpu in combination.gpus)
    text = qualified(numbers, combination.estimated)
    if combination.header:
        text += f"  (with cuda.h {combination.header})"
    if combination.losses:
        text += f"  lacks {feature_list(combination.losses)}"
    return text


def _show(found: Matrix) -> Iterator[str]:
    if not found.pairs:
        yield "No combination of Triton and CUDA matches."
        return
    yield from show_combinations(found.pairs)
    if len({combination.triton for combination in found.pairs}) == 1:
        yield from _show_release(found)


def _show_release(found: Matrix) -> Iterator[str]:
    """The details that are shown only when one release is listed."""
    for combination in found.pairs:
        if combination.amd_gpus:
            yield f"With any CUDA version, for AMD: {qualified(', '.join(combination.amd_gpus), combination.estimated)}"
            break
    pythons_by_arch: dict[str, list[str]] = {}
    for job in found.include:
        pythons_by_arch.setdefault(job.arch, []).append(job.python)
    for arch, pythons in pythons_by_arch.items():
        yield f"Python on {arch}: {', '.join(pythons)}"

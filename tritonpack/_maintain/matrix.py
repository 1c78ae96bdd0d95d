"""`tritonpack matrix`: what can be built, as a table and as jobs for a CI matrix."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Literal

import msgspec

from .._catalog.build_record import BaseKind
from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.choice import MachineFit, fit_machine
from .._catalog.pinned import default_base_kind
from .._errors import UsageError
from .._options import flags
from .._options.flag import Flag
from .._options.flags import recipe_choice, target_choice
from .._options.groups import (
    MachineChoice,
    RecipeChoice,
    TargetChoice,
    base_kind,
    entries_by_torch,
    machine_name,
    parse_machines,
)
from .._options.targets import platforms_or_default, possible_targets, with_cuda_of_torches
from .._options.values import Texts, texts
from .._report.console import Console, one_line, set_outputs, table
from .._text import listing, qualified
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


class MachineAnswer(msgspec.Struct, kw_only=True):
    """A named Triton or torch on one machine: the CUDA versions that work there, or the `reason` why none does."""

    torch: str | None
    triton: str
    machine: str
    cuda: list[str]
    torch_build: str | None
    reason: str | None


class Matrix(msgspec.Struct, kw_only=True):
    """The result of `matrix`. `include` is what GitHub's `strategy.matrix` takes.

    `notes` say what the answer could not take into account.
    """

    schema: Literal[1] = 1
    pairs: list[Combination]
    include: list[Job]
    machines: list[MachineAnswer] = []
    notes: list[str] = []


def matrix(
    choice: RecipeChoice, targets: TargetChoice, wanted: MachineChoice, fleet: Sequence[str], kind: BaseKind | None
) -> Matrix:
    """The combinations that suit any machine that is named, for the named recipes or for all with a base wheel."""
    catalog = choice.catalog()
    named = choice.entries(catalog)
    entry_of = entries_by_torch(catalog, named, choice.torches(catalog))
    machines = _machines(catalog, wanted, fleet)
    platform = platforms_or_default(targets, catalog.system)[0]

    found = Matrix(pairs=[], include=[])
    for entry in named or [entry for entry in catalog.entries if entry.recipe.release or kind == "source"]:
        torches = [torch for torch in entry_of if entry_of[torch] == entry]
        allowed = with_cuda_of_torches(catalog, targets, torches, [platform]).cuda_versions
        for cuda_version in allowed:
            catalog.cuda_toml_folder(cuda_version)  # Raises for a CUDA version that is not pinned.
        combinations = combinations_of(catalog, entry, platform, allowed)
        if machines:
            compatibility = catalog.release_compatibility(entry, platform)
            each_torch: Sequence[str | None] = torches or (None,)
            answers = []
            for torch, name in product(each_torch, machines):
                fit = fit_machine(catalog, compatibility, machines[name], torch)
                answers.append(_answer(entry, torch, name, fit, allowed))
                found.notes += [caveat for caveat in fit.caveats if caveat not in found.notes]
            combinations = _suiting(catalog, combinations, answers, machines, platform)
            found.machines += answers if named else []
        elif targets.follows_torch:
            caveats = [catalog.torch_builds.caveat(torch, catalog.toolkit, platform) for torch in torches]
            found.notes += filter(None, caveats)
        jobs = _jobs(catalog, entry, kind or default_base_kind(entry), targets, combinations)
        # --python and --arch hide a recipe that has no base wheel for them.
        if jobs or not (targets.python or targets.arch):
            found.pairs += combinations
            found.include += jobs
    return found


def _machines(catalog: Catalog, wanted: MachineChoice, fleet: Sequence[str]) -> dict[str, Machine]:
    """The machines that --machine names, or the one that the other flags describe, or none."""
    described = wanted.parse(catalog)
    if fleet and (wanted.gpu or wanted.driver):
        raise UsageError("--gpu and --driver describe one machine.", "Leave them out beside --machine.")
    if fleet or described == Machine():
        return parse_machines(fleet, catalog, described.features)
    return {machine_name(described): described}


def _answer(
    entry: CatalogEntry, torch: str | None, name: str, fit: MachineFit, allowed: Sequence[Cuda]
) -> MachineAnswer:
    fit = fit.within(allowed)
    return MachineAnswer(
        torch=torch,
        triton=entry.recipe.version,
        machine=name,
        cuda=[] if fit.reason else [str(cuda) for cuda in fit.verdicts],
        torch_build=fit.torch_build.cuda_version.label if fit.torch_build else None,
        reason=fit.reason,
    )


def _suiting(
    catalog: Catalog,
    combinations: Sequence[Combination],
    answers: Sequence[MachineAnswer],
    machines: Mapping[str, Machine],
    platform: Platform,
) -> list[Combination]:
    """The combinations that suit some machine, each with only the torches that can run on such a machine."""

    def runs(torch: str, machine: Machine) -> bool:
        return not catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform)

    suiting = []
    for combination in combinations:
        if suited := [machines[answer.machine] for answer in answers if combination.cuda in answer.cuda]:
            torches = [torch for torch in combination.torch if any(runs(torch, machine) for machine in suited)]
            suiting.append(msgspec.structs.replace(combination, torch=torches))
    return suiting


def run(
    console: Console,
    *,
    cuda: Annotated[
        Texts, Flag("VERSION", "such as 11.8 or cu118; or torch, for each build of --torch", several=True)
    ] = (),
    python: flags.Python = (),
    arch: flags.Arch = (),
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    core: flags.BaseKind = None,
    gpu: flags.Gpu = (),
    driver: flags.Driver = (),
    machine: Annotated[Texts, Flag("GPU:DRIVER", "list what suits any of these, such as V100:470", several=True)] = (),
    require_feature: flags.RequireFeature = (),
    github_output: Annotated[
        bool, Flag(None, "also append `matrix`, one job per base wheel and at most 256, to $GITHUB_OUTPUT")
    ] = False,
) -> int:
    """List what works with what."""
    described = MachineChoice(gpu=texts(gpu), driver=texts(driver), feature=texts(require_feature))
    choice = recipe_choice(triton, torch, recipe, system)
    found = matrix(choice, target_choice(cuda, python, arch), described, texts(machine), base_kind(core))
    for note in found.notes:
        console.warn(note)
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
) -> list[Combination]:
    """A recipe's combinations with these CUDA versions, or with all."""
    compatibility = catalog.release_compatibility(entry, platform)
    combinations = []
    for cuda_version in compatibility.measurements.cuda_versions:
        if cuda_versions and cuda_version not in cuda_versions:
            continue
        verdict = compatibility.with_cuda(cuda_version)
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
    if found.pairs:
        yield from show_combinations(found.pairs)
    else:
        yield "No combination of Triton and CUDA matches."
    if len({combination.triton for combination in found.pairs}) == 1:
        yield from _show_release(found)
    yield from map(_show_answer, found.machines)


def _show_answer(answer: MachineAnswer) -> str:
    subject = f"torch {answer.torch}" if answer.torch else f"Triton {answer.triton}"
    if answer.reason:
        return one_line(f"{subject} on {answer.machine}: none, since {answer.reason}.")
    line = f"{subject} on {answer.machine}: CUDA {listing(answer.cuda, 20)}"
    if answer.torch_build:
        line += f", with torch's {answer.torch_build} build"
    return one_line(f"{line}.")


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

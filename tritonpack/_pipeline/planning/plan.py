"""From what the user asked for to the wheels to make. Pure: it reads recipes and manifests, nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._errors import UsageError
from ..._model.build_record import CoreKind
from ..._model.catalog import Catalog, CatalogEntry
from ..._model.manifest import ToolchainFile
from ..._model.origin import Artifact
from ..._model.pinned import available_cores, default_core_kind, has_core, published_for, python_choices, toolchain_for
from ..._text import listing
from ..._triton.fit import Triton
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import Part
from ..._triton.platform import Machine, Platform
from ..._triton.verdict import Obstacle, Verdict
from ..._triton.versions import Python, meets, numbers


class BuildTarget(NamedTuple):
    """One wheel of a release."""

    cuda: Cuda
    python: Python
    platform: Platform


@dataclass(frozen=True)
class Plan:
    """How one wheel is to be made, and what it is expected to serve. `machine` is its share of a fleet."""

    entry: CatalogEntry
    target: BuildTarget
    core_kind: CoreKind
    published: Artifact | None
    toolchain: dict[Part, ToolchainFile]
    verdict: Verdict
    version: str
    torch_warning: str | None = None
    machine: Machine = Machine()

    @property
    def title(self) -> str:
        """Its name in messages."""
        return title(self.entry, self.target)

    @property
    def core_key(self) -> object:
        """A value that is equal for plans that share a core."""
        return self.published or (self.entry.path, self.target.python, self.target.platform)

    def notes(self) -> list[str]:
        """What a user of the wheel would not expect."""
        notes = [
            f"{name} is CUDA {file.cuda}'s: {self.entry.title} cannot use that of {self.target.cuda}."
            for name, file in (("cuda.h", self.toolchain["header"]), ("libdevice", self.toolchain["libdevice"]))
            if file.cuda != str(self.target.cuda)
        ]
        if self.verdict.measured and not self.verdict.abilities.features:
            notes.append("Features such as fp8 were not measured for this wheel; --require-feature tries one.")
        if self.torch_warning is not None:
            notes.append(self.torch_warning)
        return notes


def title(entry: CatalogEntry, cell: BuildTarget) -> str:
    """Name a wheel that may not have a plan."""
    return f"{entry.title}, CUDA {cell.cuda}, Python {cell.python}, {cell.platform.arch}"


def cells(
    catalog: Catalog,
    entry: CatalogEntry,
    kind: CoreKind,
    lines: Sequence[Cuda] = (),
    pythons: Sequence[Python] = (),
    platforms: Sequence[Platform] = (),
) -> list[BuildTarget]:
    """Every wheel that the recipe can make, narrowed by the choices that are given."""
    available = available_cores(entry, kind)
    if pythons:
        every = sorted({platform for _, platform in available})
        available = [(python, on) for python in pythons for on in every if has_core(entry, kind, python, on)]
    working = [line for line in entry.recipe.working_lines if line in lines or not lines]
    return [
        BuildTarget(line, python, platform)
        for python, platform in available
        for line in working
        if catalog.cuda_manifest(line).toolchain(platform) and (platform in platforms or not platforms)
    ]


def newest_entry(
    catalog: Catalog, kind: CoreKind | None, cuda: Cuda | None, python: Python, platform: Platform
) -> CatalogEntry:
    """The newest recipe that has this line and a core; failing that, one from which `plan` can say why not."""
    if cuda is not None:
        catalog.line_folder(cuda)
    usable = [e for e in catalog.entries if cuda is None or cuda in e.recipe.working_lines]
    released = [entry for entry in usable if kind == "source" or entry.recipe.release] or usable or catalog.entries
    with_core = (e for e in reversed(released) if has_core(e, kind or default_core_kind(e), python, platform))
    return next(with_core, released[-1])


def plan(
    catalog: Catalog,
    entry: CatalogEntry,
    kind: CoreKind,
    cell: BuildTarget,
    named_core: Triton | None = None,
    edits: bool = True,
) -> Plan:
    """Plan one wheel, or raise the reason why it cannot work.

    `named_core` is the Triton in a `--from` wheel. Without `edits`, its launcher is left as it is.
    """
    verdict = _judge(catalog, entry, cell, named_core, edits)
    toolchain = toolchain_for(catalog, cell.cuda, cell.platform, verdict)
    if not has_core(entry, kind, cell.python, cell.platform):
        raise _no_core(entry, kind, cell)
    published = published_for(entry, cell.python, cell.platform) if kind == "release" else None
    version = named_core.version if named_core else entry.recipe.version
    return Plan(entry, cell, kind, published, toolchain, verdict, version, _torch_warning(catalog, version, cell))


def _torch_warning(catalog: Catalog, version: str, cell: BuildTarget) -> str | None:
    """Say so if every torch that pins a Triton needs a newer driver than this wheel is made for."""
    major = cell.cuda.major

    def oldest_cuda(torch: str) -> int | None:
        return min((build.line.major for build in catalog.torch_builds.of(torch, cell.platform)), default=None)

    pinning = [torch for torch, (_, pin) in catalog.torch_pins.items() if meets(version, pin)]
    oldest = [oldest_cuda(torch) for torch in pinning]
    if not pinning or any(line is None or line <= major for line in oldest):
        return None
    warning = (
        f"No torch that pins Triton {version} has a CUDA {major} build, so it needs a newer driver than this wheel."
    )
    suitable = [
        torch
        for torch, (entry, _) in catalog.torch_pins.items()
        if oldest_cuda(torch) == major and cell.cuda in entry.recipe.working_lines
    ]
    if suitable:
        warning += f" For torch.compile on an old driver, build with --torch {max(suitable, key=numbers)}."
    return warning


def _judge(catalog: Catalog, entry: CatalogEntry, cell: BuildTarget, named_core: Triton | None, edits: bool) -> Verdict:
    """Refuse only what is certain to fail. An estimate is left to the proof."""
    catalog.line_folder(cell.cuda)
    if not entry.recipe.cuda:
        raise UsageError(
            f"{entry.path} lists no CUDA line.",
            f'Run `tritonpack measure {entry.selector}`, or add measured_as = "VERSION".',
        )
    judge = catalog.judge(named_core, entry) if named_core else catalog.judge_release(entry, cell.platform)
    verdict = (judge if edits else judge.without_launch_fallback()).with_line(cell.cuda)
    refusal = verdict.objection(Obstacle.ASSEMBLER)
    if refusal and refusal.certain:
        reason = refusal.reason
    elif named_core is None and str(cell.cuda) not in entry.recipe.cuda:
        reason = "its recipe does not list that line"
    else:
        return verdict
    pairs = [f"{other.selector} --cuda {line}" for other, line in _nearest_pairs(catalog, entry, cell.cuda)]
    raise UsageError(
        f"Triton {judge.triton.version} does not work with CUDA {cell.cuda}: {reason}.",
        f"Nearest pairs that work: {'; '.join(pairs)}." if pairs else "See `tritonpack matrix`.",
    )


def _nearest_pairs(catalog: Catalog, entry: CatalogEntry, cuda: Cuda) -> list[tuple[CatalogEntry, Cuda]]:
    """Working pairs that change only the CUDA line, or only the Triton."""
    lines = entry.recipe.working_lines
    nearby = [line for line in lines if line < cuda][-1:] + [line for line in lines if line > cuda][:1]
    others = [other for other in catalog.recommended if cuda in other.recipe.working_lines]
    version = numbers(entry.recipe.version)
    older = [other for other in others if numbers(other.recipe.version) < version]
    newer = [other for other in others if numbers(other.recipe.version) > version]
    return [(entry, line) for line in nearby] + [(other, cuda) for other in older[-1:] + newer[:1]]


def _no_core(entry: CatalogEntry, kind: CoreKind, cell: BuildTarget) -> UsageError:
    available = available_cores(entry, kind)
    if not available:
        other = "source" if kind == "release" else "release"
        return UsageError(f"The recipe of {entry.title} has no {kind} section.", f"Use --from {other}.")
    pythons = listing(python_choices(entry, kind), 12)
    arches = " and ".join(sorted({platform.arch for _, platform in available}))
    what = "published wheel" if kind == "release" else "source build"
    if kind == "source" and has_core(entry, "release", cell.python, cell.platform):
        pythons += f" (cibuildwheel and PyPA's images may have dropped {cell.python}; --from release has it)"
    return UsageError(
        f"{entry.title} has no {what} for Python {cell.python} on {cell.platform.arch}.",
        f"It has Python {pythons} on {arches}: choose with --python and --arch.",
    )

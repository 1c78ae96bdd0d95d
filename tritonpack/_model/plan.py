"""From what the user asked for to the wheels to make. Pure: it reads recipes and manifests, nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._errors import UsageError
from .._text import listing
from .._triton.fit import Triton
from .._triton.nvidia.versions import Cuda
from .._triton.payload import Part
from .._triton.platform import LINUX, Machine, Platform
from .._triton.verdict import Obstacle, Verdict
from .._triton.versions import Python, meets, numbers
from .._wheels.tags import WheelTarget
from .build_record import CoreKind
from .catalog import Catalog, Entry
from .manifest import ToolchainFile
from .origin import Artifact


class Cell(NamedTuple):
    """One wheel of a release."""

    cuda: Cuda
    python: Python
    platform: Platform


@dataclass(frozen=True)
class Plan:
    """How one wheel is to be made, and what it is expected to serve. `machine` is its share of a fleet."""

    entry: Entry
    cell: Cell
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
        return title(self.entry, self.cell)

    @property
    def core_key(self) -> object:
        """A value that is equal for plans that share a core."""
        return self.published or (self.entry.path, self.cell.python, self.cell.platform)

    def notes(self) -> list[str]:
        """What a user of the wheel would not expect."""
        notes = [
            f"{name} is CUDA {file.cuda}'s: {self.entry.title} cannot use that of {self.cell.cuda}."
            for name, file in (("cuda.h", self.toolchain["header"]), ("libdevice", self.toolchain["libdevice"]))
            if file.cuda != str(self.cell.cuda)
        ]
        if self.verdict.measured and not self.verdict.abilities.features:
            notes.append("Features such as fp8 were not measured for this wheel; --require-feature tries one.")
        if self.torch_warning is not None:
            notes.append(self.torch_warning)
        return notes


def title(entry: Entry, cell: Cell) -> str:
    """Name a wheel that may not have a plan."""
    return f"{entry.title}, CUDA {cell.cuda}, Python {cell.python}, {cell.platform.arch}"


def default_core_kind(entry: Entry) -> CoreKind:
    """The published wheel if the recipe has one, else a compile."""
    return "release" if entry.recipe.release else "source"


def published_wheels(entry: Entry) -> list[Artifact]:
    """Every published wheel that the recipe's manifest pins."""
    unlocked = [origin.key for origin in entry.recipe.release if origin.key not in entry.manifest.inputs]
    if unlocked:
        raise UsageError(
            f"{listing(unlocked)} of {entry.path} is not locked.", f"Run `tritonpack lock {entry.selector}`."
        )
    return [wheel for origin in entry.recipe.release for wheel in entry.manifest.inputs[origin.key]]


def available_cores(entry: Entry, kind: CoreKind) -> list[tuple[Python, Platform]]:
    """The Pythons and platforms that have a core. A stable-ABI wheel counts once, for its oldest Python."""
    if kind == "source":
        source = entry.recipe.source
        return [(Python.parse(p), Platform.linux(a)) for p in source.pythons for a in source.arches] if source else []
    targets = (WheelTarget.of(wheel.filename) for wheel in published_wheels(entry))
    return sorted({(target.python, target.platform) for target in targets if target.python})


def python_choices(entry: Entry, kind: CoreKind) -> list[str]:
    """The Pythons that have a core, for people: `3.12+` is a stable-ABI wheel."""
    targets = [WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)] if kind == "release" else []
    stable = {target.python for target in targets if target.stable_abi}
    pythons = dict.fromkeys(python for python, _ in available_cores(entry, kind))
    return [f"{python}+" if python in stable else str(python) for python in pythons]


def has_core(entry: Entry, kind: CoreKind, python: Python, platform: Platform) -> bool:
    """Whether the recipe can give a core for this Python and platform."""
    if kind == "release":
        return published_for(entry, python, platform) is not None
    return kind == "wheel" or (python, platform) in available_cores(entry, kind)


def published_for(entry: Entry, python: Python, platform: Platform) -> Artifact | None:
    """The published wheel for this Python and platform, preferring its own ABI to the stable one."""
    wheels = [(WheelTarget.of(wheel.filename), wheel) for wheel in published_wheels(entry)]
    matches = [(to.stable_abi, wheel) for to, wheel in wheels if to.platform == platform and to.serves(python)]
    return min(matches, key=lambda match: match[0])[1] if matches else None


def cells(
    catalog: Catalog,
    entry: Entry,
    kind: CoreKind,
    lines: Sequence[Cuda] = (),
    pythons: Sequence[Python] = (),
    platforms: Sequence[Platform] = (),
) -> list[Cell]:
    """Every wheel that the recipe can make, narrowed by the choices that are given."""
    available = available_cores(entry, kind)
    if pythons:
        every = sorted({platform for _, platform in available})
        available = [(python, on) for python in pythons for on in every if has_core(entry, kind, python, on)]
    working = [line for line in entry.recipe.working_lines if line in lines or not lines]
    return [
        Cell(line, python, platform)
        for python, platform in available
        for line in working
        if catalog.cuda_manifest(line).toolchain(platform) and (platform in platforms or not platforms)
    ]


def newest_entry(
    catalog: Catalog, kind: CoreKind | None, cuda: Cuda | None, python: Python, platform: Platform
) -> Entry:
    """The newest recipe that has this line and a core; failing that, one from which `plan` can say why not."""
    if cuda is not None:
        catalog.line_folder(cuda)
    usable = [e for e in catalog.entries if cuda is None or cuda in e.recipe.working_lines]
    released = [entry for entry in usable if kind == "source" or entry.recipe.release] or usable or catalog.entries
    with_core = (e for e in reversed(released) if has_core(e, kind or default_core_kind(e), python, platform))
    return next(with_core, released[-1])


def plan(
    catalog: Catalog, entry: Entry, kind: CoreKind, cell: Cell, named_core: Triton | None = None, edits: bool = True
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


def _torch_warning(catalog: Catalog, version: str, cell: Cell) -> str | None:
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


def _judge(catalog: Catalog, entry: Entry, cell: Cell, named_core: Triton | None, edits: bool) -> Verdict:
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


def _nearest_pairs(catalog: Catalog, entry: Entry, cuda: Cuda) -> list[tuple[Entry, Cuda]]:
    """Working pairs that change only the CUDA line, or only the Triton."""
    lines = entry.recipe.working_lines
    nearby = [line for line in lines if line < cuda][-1:] + [line for line in lines if line > cuda][:1]
    others = [other for other in catalog.recommended if cuda in other.recipe.working_lines]
    version = numbers(entry.recipe.version)
    older = [other for other in others if numbers(other.recipe.version) < version]
    newer = [other for other in others if numbers(other.recipe.version) > version]
    return [(entry, line) for line in nearby] + [(other, cuda) for other in older[-1:] + newer[:1]]


def _no_core(entry: Entry, kind: CoreKind, cell: Cell) -> UsageError:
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


def toolchain_for(catalog: Catalog, cuda: Cuda, platform: Platform, verdict: Verdict) -> dict[Part, ToolchainFile]:
    """A line's files, with those that the verdict wants from another line put in their place."""
    toolchain = dict(line_files(catalog, cuda, platform))
    for part, line in verdict.substitutes.items():
        # Neither libdevice nor cuda.h is machine code, so another CPU's copy will do.
        manifest = catalog.cuda_manifest(line)
        toolchain[part] = (manifest.toolchain(platform) or manifest.arches[min(manifest.arches)])[part]
    return toolchain


def line_files(catalog: Catalog, cuda: Cuda, platform: Platform) -> dict[Part, ToolchainFile]:
    """A line's own three files for a platform."""
    if files := catalog.cuda_manifest(cuda).toolchain(platform):
        return files
    lines = [line for line in catalog.toolkit.cuda_lines if catalog.cuda_manifest(line).toolchain(platform)]
    if not lines:
        raise UsageError(
            f"tritonpack pins no CUDA tools for {platform}.", "It pins those for Linux, and for Windows on x86_64."
        )
    where = platform.arch if platform.system == LINUX else platform
    raise UsageError(
        f"NVIDIA publishes no CUDA {cuda} tools for {where}.",
        f"Lines for {where}: {listing(lines, 20)}.",
    )


def entry_for_torch(catalog: Catalog, torch: str) -> Entry:
    """The recipe of the very Triton that a torch pins."""
    entry, pin = catalog.torch_pin(torch)
    pinned = numbers(pin.lstrip("=~"))
    if pin.startswith("==") and pinned != numbers(entry.recipe.version):
        exact = ".".join(map(str, pinned))
        matching = entry.recipe.torch_versions
        raise UsageError(
            f"torch {torch} pins Triton {exact}, which has no recipe of its own.",
            f"Run `pip download --no-deps triton=={exact}` and pass that wheel to --from"
            + (f", or move to torch {matching[-1]}." if matching else "."),
        )
    return entry

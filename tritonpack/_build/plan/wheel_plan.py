"""The plan for one wheel, with its warnings, or the reason why it cannot work. Only recipes and manifests are read."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from ..._catalog.build_record import BaseKind
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import Prospect, default_triton
from ..._catalog.manifest import Artifact, ToolchainFile
from ..._catalog.pinned import (
    available_base_wheels,
    base_target,
    default_base_kind,
    has_base_wheel,
    published_for,
    python_choices,
    toolchain_for,
)
from ..._catalog.torch import MatchingTorch, TorchFit, matching_torch, torches_pinning
from ..._errors import UsageError
from ..._options.targets import BuildTarget, WantedWheel
from ..._text import listing
from ..._triton.compatibility import Cause, Compatibility, Triton, Verdict
from ..._triton.nvidia.standalone import refuse_triton_2
from ..._triton.payload import NEW_ROOT, Part
from ..._triton.platform import Machine, Platform
from ..._triton.versions import Cuda, Python, numbers, without_label
from ..._wheels.tags import WheelTarget

# The parts of a toolchain that may come from another CUDA version, by their names in messages.
_BORROWABLE: dict[Part, str] = {"header": "cuda.h", "libdevice": "libdevice"}
_UNMEASURED = "Features such as fp8 were not measured for this wheel; --require-feature tries one."


@dataclass(frozen=True, kw_only=True)
class WheelPlan:
    """How one wheel is to be made, and what it is expected to support.

    `title` is its name in messages, `published` is its base wheel if upstream publishes that,
    and `machine` combines the fleet's machines that get it. `name` and `version` are those of the Triton inside.
    """

    title: str
    entry: CatalogEntry
    target: BuildTarget
    machine: Machine
    base_kind: BaseKind
    published: Artifact | None
    toolchain: dict[Part, ToolchainFile]
    verdict: Verdict
    name: str
    version: str
    torch: MatchingTorch | None
    torch_warning: str | None

    @property
    def base_key(self) -> Hashable:
        """A value that is equal for plans that share a base wheel."""
        if self.published is not None:
            return self.published
        return (self.entry.path, self.compiled_for or (self.target.python, self.target.platform))

    @property
    def compiled_for(self) -> WheelTarget | None:
        """The tags of the base wheel, if it is compiled. The stable ABI's may name an older Python than `target`."""
        if self.base_kind != "source":
            return None
        return base_target(self.entry, "source", self.target.python, self.target.platform)

    def notes(self) -> list[str]:
        """Notes on what a user of the wheel would not expect."""
        notes = []
        for part, name in _BORROWABLE.items():
            cuda_version = self.toolchain[part].cuda
            if cuda_version != str(self.target.cuda):
                reason = f"{self.entry.title} cannot use that of {self.target.cuda}"
                notes.append(f"{name} is CUDA {cuda_version}'s: {reason}.")
        if self.verdict.measured and not self.verdict.abilities.features:
            notes.append(_UNMEASURED)
        if self.torch_warning is not None:
            notes.append(self.torch_warning)
        return notes


@dataclass(frozen=True)
class WheelPlanner:
    """Plans wheels, with the choices that all those of one build share.

    `base_kind` is None where each recipe's default is to be used, and `named_base` is the Triton
    in a `--from` wheel. `torches` are the releases that --torch names, and `machine` is what every wheel must suit.
    A build that `is_own_source` compiles another commit than its recipe's, which no torch release pins.
    """

    catalog: Catalog
    base_kind: BaseKind | None = None
    named_base: Triton | None = None
    launch_fallback: bool = True
    standalone: bool = False
    torches: Sequence[str] = ()
    machine: Machine = Machine()
    is_own_source: bool = False

    def base_compatibility(self, entry: CatalogEntry, platform: Platform) -> Compatibility:
        """The compatibility of the `--from` wheel's Triton, or else of the recipe's own release."""
        if self.named_base is not None:
            return self.catalog.compatibility(self.named_base, entry)
        return self.catalog.release_compatibility(entry, platform)

    def wheel_compatibility(self, entry: CatalogEntry, platform: Platform) -> Compatibility:
        """`base_compatibility`, adjusted for a build with --no-launch-fallback."""
        compatibility = self.base_compatibility(entry, platform)
        if self.launch_fallback:
            return compatibility
        return compatibility.without_launch_fallback()

    def default_entry(self, cuda_versions: Sequence[Cuda], python: Python, platform: Platform) -> CatalogEntry:
        """The newest recipe whose wheels suit the machine, and whose torch has a build for these CUDA versions.

        If there is none, it is the one that comes closest, whose plan will then say what is missing.
        """
        for cuda_version in cuda_versions:
            self.catalog.cuda_toml_folder(cuda_version)  # Raises for a CUDA version that is not pinned.

        def own_versions(entry: CatalogEntry) -> list[Cuda]:
            return [cuda for cuda in cuda_versions if cuda in entry.recipe.working_cuda_versions]

        def buildability(entry: CatalogEntry) -> tuple[int, ...]:
            return (
                len(own_versions(entry)),
                self.base_kind == "source" or bool(entry.recipe.release),
                has_base_wheel(entry, self.base_kind or default_base_kind(entry), python, platform),
                not self.standalone or entry.recipe.layout == NEW_ROOT,
            )

        def prospects_of(entry: CatalogEntry) -> list[Prospect]:
            compatibility = self.wheel_compatibility(entry, platform)
            return [
                Prospect(self.machine, cuda, compatibility.with_cuda(cuda, self.machine).fits)
                for cuda in own_versions(entry)
            ]

        best = max(map(buildability, self.catalog.entries))
        entries = [entry for entry in self.catalog.entries if buildability(entry) == best]
        enough = TorchFit.NONE if self.is_own_source else TorchFit.SAME_CUDA
        return default_triton(self.catalog, entries, platform, prospects_of, enough).entry

    def plan(self, wanted: WantedWheel) -> WheelPlan:
        """Plan one wheel, or raise the reason why it cannot work."""
        entry, target, machine = wanted
        if self.standalone and entry.recipe.layout != NEW_ROOT:
            raise refuse_triton_2(entry.recipe.version)
        verdict = self._verdict(entry, target)
        toolchain = toolchain_for(self.catalog, target.cuda, target.platform, verdict)

        kind = self.base_kind or default_base_kind(entry)
        if not has_base_wheel(entry, kind, target.python, target.platform):
            raise _no_base_wheel(entry, kind, target)
        published = None
        if kind == "release":
            published = published_for(entry, target.python, target.platform)

        name = entry.recipe.name
        version = entry.recipe.version
        if self.named_base is not None:
            name = self.named_base.name
            version = self.named_base.version
        return WheelPlan(
            title=wanted.title,
            entry=entry,
            target=target,
            machine=machine,
            base_kind=kind,
            published=published,
            toolchain=toolchain,
            verdict=verdict,
            name=name,
            version=version,
            torch=self._torch_for(version, wanted),
            torch_warning=_driver_warning(self.catalog, version, target),
        )

    def _torch_for(self, triton: str, wanted: WantedWheel) -> MatchingTorch | None:
        releases = torches_pinning(self.catalog, triton)
        if self.torches:
            releases = [torch for torch in self.torches if without_label(torch) in releases]
        machine = self.machine
        if wanted.machine.gpus:
            machine = wanted.machine
        return matching_torch(self.catalog, releases, wanted.target.cuda, machine, wanted.target.platform)

    def _verdict(self, entry: CatalogEntry, target: BuildTarget) -> Verdict:
        """The wheel's compatibility verdict. Only a certain failure is refused: an estimate is left to the proof."""
        self.catalog.cuda_toml_folder(target.cuda)  # Raises for a CUDA version that is not pinned.
        if not entry.recipe.cuda:
            raise UsageError(
                f"{entry.path} lists no CUDA version.",
                f'Run `tritonpack measure {entry.selector}`, or add measured_as = "VERSION".',
            )
        compatibility = self.wheel_compatibility(entry, target.platform)
        verdict = compatibility.with_cuda(target.cuda)
        refusal = verdict.incompatibility(Cause.ASSEMBLER)
        if refusal and refusal.certain:
            reason = refusal.reason
        elif self.named_base is None and str(target.cuda) not in entry.recipe.cuda:
            reason = "its recipe does not list that CUDA version"
        else:
            return verdict
        raise UsageError(
            f"Triton {compatibility.triton.version} does not work with CUDA {target.cuda}: {reason}.",
            _nearest_combinations_hint(self.catalog, entry, target.cuda),
        )


def nightly_warnings(catalog: Catalog, torches: Sequence[str]) -> Iterator[str]:
    """Warn that each nightly torch is treated as a release, although a nightly pins a different Triton."""
    for torch in torches:
        if "dev" in without_label(torch.lower()):
            yield (
                f"torch {torch} is a nightly, and is taken for release {catalog.torch_release(torch)}. "
                "A nightly pins a Triton of its own: give --torch the path or URL of its wheel."
            )


def why_no_torch(catalog: Catalog, triton: str, machine: Machine, platform: Platform) -> str | None:
    """Why none of the torches that pin a Triton works on a machine, if that is so."""
    reasons = [
        catalog.torch_builds.why_unusable(torch, machine, catalog.toolkit, platform)
        for torch in torches_pinning(catalog, triton)
    ]
    if reasons and all(reasons):
        return reasons[0]
    return None


def _driver_warning(catalog: Catalog, triton: str, target: BuildTarget) -> str | None:
    """A warning if every torch that pins this Triton needs a newer driver than the wheel does."""
    major = target.cuda.major
    pinning = torches_pinning(catalog, triton)
    oldest_majors = [_oldest_cuda_major(catalog, torch, target.platform) for torch in pinning]
    if not pinning or any(oldest is None or oldest <= major for oldest in oldest_majors):
        return None
    warning = (
        f"No torch that pins Triton {triton} has a CUDA {major} build, "
        "so torch will not run on the oldest drivers that this wheel supports."
    )
    suitable = []
    for torch, (entry, _) in catalog.torch_pins.items():
        has_build = _oldest_cuda_major(catalog, torch, target.platform) == major
        if has_build and target.cuda in entry.recipe.working_cuda_versions:
            suitable.append(torch)
    if suitable:
        newest = max(suitable, key=numbers)
        warning += f" For torch.compile on an old driver, build with --torch {newest}."
    return warning


def _oldest_cuda_major(catalog: Catalog, torch: str, platform: Platform) -> int | None:
    """The oldest CUDA that a torch is built for, if its builds are on record."""
    builds = catalog.torch_builds.of(torch, platform)
    return min((build.cuda_version.major for build in builds), default=None)


def _nearest_combinations_hint(catalog: Catalog, entry: CatalogEntry, cuda: Cuda) -> str:
    """Suggest the working combinations that change only the CUDA version, or only the Triton."""
    older_versions = [cuda_version for cuda_version in entry.recipe.working_cuda_versions if cuda_version < cuda]
    newer_versions = [cuda_version for cuda_version in entry.recipe.working_cuda_versions if cuda_version > cuda]
    combinations = [
        f"{entry.selector} --cuda {cuda_version}" for cuda_version in older_versions[-1:] + newer_versions[:1]
    ]

    version = numbers(entry.recipe.version)
    others = [other for other in catalog.recommended if cuda in other.recipe.working_cuda_versions]
    older = [other for other in others if numbers(other.recipe.version) < version]
    newer = [other for other in others if numbers(other.recipe.version) > version]
    combinations += [f"{other.selector} --cuda {cuda}" for other in older[-1:] + newer[:1]]

    if not combinations:
        return "See `tritonpack matrix`."
    return f"Nearest combinations that work: {'; '.join(combinations)}."


def _no_base_wheel(entry: CatalogEntry, kind: BaseKind, target: BuildTarget) -> UsageError:
    """The error for a Python or a CPU for which the recipe has no base wheel of this kind."""
    if kind == "release":
        base_name = "published wheel"
        other_kind = "source"
    else:
        base_name = "source build"
        other_kind = "release"
    available = available_base_wheels(entry, kind)
    if not available:
        return UsageError(
            f"The recipe of {entry.title} has no {kind} section.",
            f"Use --from {other_kind}.",
        )
    pythons = listing(python_choices(entry, kind), 12)
    arches = " and ".join(sorted({platform.arch for _, platform in available}))
    if kind == "source" and has_base_wheel(entry, "release", target.python, target.platform):
        dropped = f"cibuildwheel and PyPA's images may have dropped {target.python}"
        pythons += f" ({dropped}; --from release has it)"
    return UsageError(
        f"{entry.title} has no {base_name} for Python {target.python} on {target.platform.arch}.",
        f"It has Python {pythons} on {arches}: choose with --python and --arch.",
    )

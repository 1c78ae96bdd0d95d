"""Whether a build of torch can use a GPU and a driver. If not, no Triton makes up for it."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .._schema import Schema
from .nvidia.tables import NvidiaTables
from .platform import Gpu, Machine, Platform, Vendor, gpu_list
from .versions import Cuda, driver_meets, numbers, series

OLDEST_FOR_INDUCTOR = Gpu.sm(70)
# Jetson's GPUs run only code that was compiled for them, and no other GPU runs theirs.
_JETSONS = (53, 62, 72, 87, 101)
# CUDA 13 calls Thor's sm_101 sm_110.
_RENAMED = {101: 110}
_LABEL_WITHOUT_CUDA = re.compile(r"\+(cpu|rocm|xpu)")

TorchProblem = Literal["inductor", "cuda", "gpu", "driver"]


class TorchBuild(Schema, frozen=True, kw_only=True):
    """A build of torch for one CUDA version.

    It has machine code for `gpus`, and PTX, which the driver compiles, for `ptx`. `torch` is a
    release or a series. The `default` build is the one on the Python package index.
    """

    torch: str
    platform: str
    cuda: str
    gpus: tuple[int, ...]
    ptx: tuple[int, ...] = ()
    default: bool = False
    measured: bool = False

    @classmethod
    def installed(cls, torch: str, platform: Platform, cuda: str, architectures: str) -> "TorchBuild":
        """A build by the `architectures` that it names itself, such as `sm_80 sm_90 compute_90`."""
        gpus = tuple(int(number) for number in re.findall(r"sm_(\d+)", architectures))
        ptx = tuple(int(number) for number in re.findall(r"compute_(\d+)", architectures))
        return cls(torch=torch, platform=str(platform), cuda=cuda, gpus=gpus, ptx=ptx, measured=True)

    @property
    def cuda_version(self) -> Cuda:
        """The build's CUDA version."""
        return Cuda.parse(self.cuda)

    def has_code_for(self, gpu: Gpu) -> bool:
        """Whether the build has machine code that runs on a GPU."""
        return any(_runs_on(built, gpu.number) for built in self.gpus)

    def unsupported_gpus(self, machine: Machine) -> list[Gpu]:
        """The machine's GPUs for which the build has neither machine code nor PTX."""
        nvidia = [gpu for gpu in machine.gpus if gpu.vendor is Vendor.NVIDIA]
        return [gpu for gpu in nvidia if not self.has_code_for(gpu) and not self._has_ptx_for(gpu)]

    def _has_ptx_for(self, gpu: Gpu) -> bool:
        return any(capability <= gpu.number for capability in self.ptx)

    def driver_lacking(self, machine: Machine, tables: NvidiaTables, platform: Platform) -> str | None:
        """The driver that the build needs, if the machine's is older."""
        oldest = tables.oldest_driver(self.cuda_version, platform)
        if oldest and machine.driver and not driver_meets(machine.driver, oldest):
            return oldest
        return None


def _runs_on(built: int, gpu: int) -> bool:
    """Whether machine code for `built` runs on `gpu`. It also runs on the later GPUs of its generation."""
    if built in _JETSONS or gpu in _JETSONS:
        return gpu in (built, _RENAMED.get(built))
    return built // 10 == gpu // 10 and built <= gpu


class TorchVerdict(NamedTuple):
    """A torch on a machine: the best `build` that runs there, and the `problems` that stop torch.compile."""

    build: TorchBuild | None
    problems: dict[TorchProblem, str]

    @property
    def reason(self) -> str | None:
        """The first problem."""
        return next(iter(self.problems.values()), None)


def torch_verdict(
    torch: str, builds: Sequence[TorchBuild], machine: Machine, tables: NvidiaTables, platform: Platform
) -> TorchVerdict:
    """Check a torch against a machine. `builds` are those to choose from, or the one that is installed."""

    def preference(build: TorchBuild) -> tuple[bool, bool, Cuda]:
        has_machine_code = all(build.has_code_for(gpu) for gpu in machine.gpus)
        return has_machine_code, build.default, build.cuda_version

    problems: dict[TorchProblem, str] = {}
    nvidia = [gpu for gpu in machine.gpus if gpu.vendor is Vendor.NVIDIA]
    if too_old := [gpu for gpu in nvidia if gpu < OLDEST_FOR_INDUCTOR]:
        refusal = f"torch.compile refuses GPUs before {OLDEST_FOR_INDUCTOR}"
        problems["inductor"] = f"{refusal}, such as {gpu_list(too_old)}, with any Triton"
    if machine.gpus and not nvidia:  # No build for CUDA is of use there.
        return TorchVerdict(None, problems)
    if not builds:
        if _LABEL_WITHOUT_CUDA.search(torch) and (nvidia or machine.driver):
            problems["cuda"] = f"torch {torch} is not built for CUDA"
        return TorchVerdict(None, problems)

    supporting = [build for build in builds if not build.unsupported_gpus(machine)]
    if not supporting:
        problems["gpu"] = _why_no_code(torch, builds, machine, tables)
    oldest = min(supporting or builds, key=lambda build: build.cuda_version)
    if needed := oldest.driver_lacking(machine, tables, platform):
        cause = f"torch {torch} is built for CUDA {oldest.cuda}"
        if len(builds) > 1:
            cause = f"torch {torch}'s oldest build for this GPU is {oldest.cuda_version.label}"
        problems["driver"] = f"{cause}, which needs driver {needed}, not {machine.driver}"
    running = [build for build in supporting if not build.driver_lacking(machine, tables, platform)]
    return TorchVerdict(max(running, key=preference, default=None), problems)


def _why_no_code(torch: str, builds: Sequence[TorchBuild], machine: Machine, tables: NvidiaTables) -> str:
    if len(builds) > 1:
        labels = ", ".join(build.cuda_version.label for build in builds)
        return f"none of torch {torch}'s builds ({labels}) has code for {gpu_list(machine.gpus)}"
    (build,) = builds
    shown = ", ".join(tables.describe(gpu) for gpu in build.unsupported_gpus(machine))
    basis = "" if build.measured else ", by estimate"
    return f"torch {torch}, built for CUDA {build.cuda}, has no code for {shown}{basis}"


def build_label(torch: str) -> str:
    """The part of a version that says which build it is, such as `+cu118` or `+cpu`. It may be empty."""
    if cuda := Cuda.of_wheel(torch):
        return f"+{cuda.label}"
    found = _LABEL_WITHOUT_CUDA.search(torch)
    return torch[found.start() :] if found else ""


class TorchBuilds(Schema, frozen=True):
    """The contents of recipes/tables/torch-builds.toml.

    A torch whose version has a label, such as `2.7.1+cu118`, has that one build.
    """

    schema: Literal[1]
    builds: tuple[TorchBuild, ...]

    def of(self, torch: str, platform: Platform) -> list[TorchBuild]:
        """The builds on record for a release, or else those for its series."""
        here = [build for build in self.builds if build.platform == str(platform)]
        of_release = [build for build in here if numbers(build.torch) == numbers(torch)]
        builds = of_release or [build for build in here if numbers(build.torch) == series(torch)]
        return [build for build in builds if build_label(torch) in ("", f"+{build.cuda_version.label}")]

    def expected(self, torch: str, tables: NvidiaTables, platform: Platform) -> list[TorchBuild]:
        """The builds on record, or else an estimate: the build in the label, or those for x86_64.

        An estimated build has code for every GPU that its CUDA version knows.
        """
        if on_record := self.of(torch, platform):
            return on_record
        if cuda := Cuda.of_wheel(torch):
            cuda_versions = [cuda]
        else:
            cuda_versions = [build.cuda_version for build in self.of(torch, platform._replace(arch="x86_64"))]
        builds = []
        for cuda in cuda_versions:
            gpus = tuple(gpu.number for gpu in sorted(tables.targets(cuda)))
            builds.append(TorchBuild(torch=torch, platform=str(platform), cuda=str(cuda), gpus=gpus))
        return builds

    def caveat(self, torch: str, tables: NvidiaTables, platform: Platform) -> str | None:
        """What to tell a user whose torch is not on record."""
        if self.of(torch, platform) and ".dev" not in torch:
            return None
        if self.expected(torch, tables, platform):
            return f"torch {torch} for {platform} is not on record, so what it supports is an estimate"
        return f"no CUDA build of torch {torch} for {platform} is on record, so what it supports is not checked"

    def verdict(self, torch: str, machine: Machine, tables: NvidiaTables, platform: Platform) -> TorchVerdict:
        """Check a torch that is not installed against a machine."""
        verdict = torch_verdict(torch, self.expected(torch, tables, platform), machine, tables, platform)
        if "driver" in verdict.problems and not (self.of(torch, platform) or build_label(torch)):
            verdict.problems["driver"] += ", by estimate"
        return verdict

    def why_unusable(self, torch: str, machine: Machine, tables: NvidiaTables, platform: Platform) -> str | None:
        """Why this torch's `torch.compile` cannot work on a machine with any Triton, if known."""
        return self.verdict(torch, machine, tables, platform).reason

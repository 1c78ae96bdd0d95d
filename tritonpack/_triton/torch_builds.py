"""Whether a build of torch can use a GPU and a driver. If not, no Triton makes up for it."""

from typing import Literal

from .._schema import Schema
from .nvidia.tables import NvidiaTables
from .platform import Gpu, Machine, Platform, Vendor, gpu_list
from .versions import Cuda, driver_meets, numbers, series

OLDEST_FOR_INDUCTOR = Gpu.sm(70)
# Jetson's GPUs run only code that was compiled for them, and no other GPU runs theirs.
_JETSONS = (53, 62, 72, 87, 101)
# CUDA 13 calls Thor's sm_101 sm_110.
_RENAMED = {101: 110}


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

    def suits(self, machine: Machine, tables: NvidiaTables, platform: Platform) -> bool:
        """Whether the build runs on a machine's GPUs and driver."""
        return not (self.unsupported_gpus(machine) or self.driver_lacking(machine, tables, platform))


def _runs_on(built: int, gpu: int) -> bool:
    """Whether machine code for `built` runs on `gpu`. It also runs on the later GPUs of its generation."""
    if built in _JETSONS or gpu in _JETSONS:
        return gpu in (built, _RENAMED.get(built))
    return built // 10 == gpu // 10 and built <= gpu


class TorchBuilds(Schema, frozen=True):
    """The contents of recipes/tables/torch-builds.toml."""

    schema: Literal[1]
    builds: tuple[TorchBuild, ...]

    def of(self, torch: str, platform: Platform) -> list[TorchBuild]:
        """The builds on record for a release, or else those for its series."""
        here = [build for build in self.builds if build.platform == str(platform)]
        if of_release := [build for build in here if numbers(build.torch) == numbers(torch)]:
            return of_release
        return [build for build in here if numbers(build.torch) == series(torch)]

    def best(self, torch: str, machine: Machine, tables: NvidiaTables, platform: Platform) -> TorchBuild | None:
        """The build of a release that best suits a machine, if any does."""

        def preference(build: TorchBuild) -> tuple[bool, bool, Cuda]:
            has_machine_code = all(build.has_code_for(gpu) for gpu in machine.gpus)
            return has_machine_code, build.default, build.cuda_version

        compatible = [build for build in self.of(torch, platform) if build.suits(machine, tables, platform)]
        return max(compatible, key=preference, default=None)

    def why_unusable(self, torch: str, machine: Machine, tables: NvidiaTables, platform: Platform) -> str | None:
        """Why this release's `torch.compile` cannot work on a machine with any Triton, if known."""
        nvidia = [gpu for gpu in machine.gpus if gpu.vendor is Vendor.NVIDIA]
        too_old = [gpu for gpu in nvidia if gpu < OLDEST_FOR_INDUCTOR]
        if too_old:
            return f"torch.compile refuses GPUs before {OLDEST_FOR_INDUCTOR}, such as {gpu_list(too_old)}"
        if self.of(torch, platform) and not self.best(torch, machine, tables, platform):
            return self.why_none(torch, machine, tables, platform)
        return None

    def why_none(self, torch: str, machine: Machine, tables: NvidiaTables, platform: Platform) -> str:
        """Why `best` found nothing among the builds on record."""
        builds = self.of(torch, platform)
        if supporting := [build for build in builds if not build.unsupported_gpus(machine)]:
            oldest = min(supporting, key=lambda build: build.cuda_version)
            needed = oldest.driver_lacking(machine, tables, platform)
            return (
                f"torch {torch}'s oldest build for this GPU is {oldest.cuda_version.label}, which needs driver {needed}"
            )
        labels = ", ".join(build.cuda_version.label for build in builds)
        return f"none of torch {torch}'s builds ({labels}) has code for {gpu_list(machine.gpus)}"

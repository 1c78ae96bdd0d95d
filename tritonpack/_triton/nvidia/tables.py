"""NVIDIA's GPUs and drivers as recipes/cuda.toml lists them, and what each driver can load."""

import re
from typing import Literal

from ..._errors import UsageError
from ..._schema import Schema
from ..._text import listing
from ..platform import LINUX, WINDOWS, Gpu, Platform
from ..versions import Cuda, driver_meets, numbers
from .gpu_names import GpuNameRow, GpuNames, GpuNameTable, name_key

_FIRST_WITH_LAUNCH_EX = Cuda(11, 8)


class GpuRow(Schema, frozen=True):
    """One compute capability, some models that have it, and the CUDA versions whose ptxas accepts it."""

    capability: int
    names: tuple[str, ...]
    since: str
    removed: str | None = None

    @property
    def gpu(self) -> Gpu:
        """The GPU that this row is about."""
        return Gpu.sm(self.capability)

    def known_to(self, cuda: Cuda) -> bool:
        """Whether this CUDA version's ptxas accepts the GPU."""
        if cuda < Cuda.parse(self.since):
            return False
        return not self.removed or cuda < Cuda.parse(self.removed)


class NvidiaTables(Schema, frozen=True, kw_only=True):
    """What holds for NVIDIA's GPUs and drivers, whatever the Triton. `drivers` are Linux's."""

    drivers: dict[str, str] = {}
    windows_drivers: dict[str, str] = {}
    launch_ex_driver: str = ""
    gpus: tuple[GpuRow, ...] = ()

    def targets(self, cuda: Cuda) -> set[Gpu]:
        """The GPUs that this CUDA version's ptxas knows, whatever Triton makes of them."""
        return {row.gpu for row in self.gpus if row.known_to(cuda)}

    def oldest_driver(self, cuda: Cuda, platform: Platform) -> str | None:
        """The oldest driver of this system that loads the CUDA version's kernels, if that is on record."""
        by_system = {LINUX: self.drivers, WINDOWS: self.windows_drivers}
        by_major = by_system.get(platform.system, {})
        return by_major.get(str(cuda.major))

    def row(self, gpu: Gpu) -> GpuRow | None:
        """The table's row for a GPU, if it has one."""
        for row in self.gpus:
            if row.gpu == gpu:
                return row
        return None

    def describe(self, gpu: Gpu) -> str:
        """A GPU with the models that people know it by."""
        row = self.row(gpu)
        if row is None or not row.names:
            return str(gpu)
        return f"{gpu} ({', '.join(row.names)})"

    def parse_gpu(self, text: str) -> Gpu:
        """Read a target such as `sm_90`, or a model such as `H100` as nvidia-smi prints it."""
        if gpu := self._target(text) or self._model(text):
            return gpu
        if alike := self._models().containing(text):
            problem = f"is not a GPU's whole name: it is part of {listing(alike, 6)}"
        else:
            problem = "is not a GPU that tritonpack knows by name"
        raise UsageError(
            f"{text!r} {problem}.",
            "Write its compute capability, like sm_90 or 9.0: `nvidia-smi --query-gpu=compute_cap --format=csv`.",
        )

    def find_gpu(self, text: str) -> Gpu | None:
        """The GPU whose model name starts `text`, such as a log's line; None if not sure."""
        return self._models().leading(text)

    def gpu_name_table(self) -> GpuNameTable:
        """The models beyond those that the rows name. The catalog's subclass reads a file."""
        return GpuNameTable(schema=1)

    def _target(self, text: str) -> Gpu | None:
        gpu = Gpu.of_target(text)
        # 120 is a capability, but 980 is a GeForce.
        if gpu and not self.row(gpu) and re.fullmatch(r"[2-9]\d\d", text.strip()):
            return None
        return gpu

    def _model(self, text: str) -> Gpu | None:
        if text.rstrip().endswith("..."):  # nvidia-smi cut it short.
            return self.find_gpu(text)
        return self._listed(text) or self._models().named(text)

    def _listed(self, text: str) -> Gpu | None:
        """The GPU of the row with this very name, which spares reading the table of models."""
        wanted = _plain(text)
        gpus = {row.gpu for row in self.gpus if wanted in map(_plain, row.names)}
        if wanted and len(gpus) == 1:
            return gpus.pop()
        return None

    def _models(self) -> GpuNames:
        own = [GpuNameRow(str(row.gpu), row.names) for row in self.gpus]
        return GpuNames(self.gpu_name_table(), own)


def driver_by_libcuda(reported: str | None, cuda: Cuda, tables: NvidiaTables, platform: Platform) -> str | None:
    """The driver that a machine counts as, given the CUDA version that its libcuda supports.

    That is the `reported` one, unless the libcuda can do more than that driver, or less. The reported number
    may mislead: JetPack 5 has no NVML to report one, and `cuda-compat` replaces libcuda.
    """
    milestones = _milestones(tables, platform)
    by_libcuda = [driver for cuda_version, driver in milestones.items() if cuda_version <= cuda]
    by_number = []
    if reported:
        by_number = [driver for driver in milestones.values() if driver_meets(reported, driver)]
    if by_libcuda == by_number:
        return reported
    return max(by_libcuda, key=numbers, default=reported)


class DriverStep(Schema, frozen=True):
    """The calls that one driver adds to those before it."""

    driver: str
    read_from: tuple[str, ...]
    adds: tuple[str, ...]


class DriverExports(Schema, frozen=True):
    """The contents of driver-exports.json, oldest driver first."""

    schema: Literal[1]
    steps: tuple[DriverStep, ...]

    def of(self, driver: str) -> list[str]:
        """The calls that a driver is known to have."""
        calls: list[str] = []
        for step in self.steps:
            if driver_meets(driver, step.driver):
                calls += step.adds
        return calls


def _plain(name: str) -> str:
    """A name as rows are matched, where the commonest brands count on neither side."""
    return re.sub("^(nvidia|geforce|tesla)+(?=.)", "", name_key(name))


def _milestones(tables: NvidiaTables, platform: Platform) -> dict[Cuda, str]:
    """The CUDA versions at which libcuda gained something that Triton needs, with their drivers."""
    milestones = {}
    if tables.launch_ex_driver:
        milestones[_FIRST_WITH_LAUNCH_EX] = tables.launch_ex_driver
    for major in tables.drivers:
        cuda_version = Cuda(int(major), 0)
        if driver := tables.oldest_driver(cuda_version, platform):
            milestones[cuda_version] = driver
    return milestones

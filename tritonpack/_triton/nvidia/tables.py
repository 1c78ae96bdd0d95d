"""NVIDIA's GPUs and drivers, as recipes/cuda.toml lists them."""

import re

from ..._errors import UsageError
from ..._schema import Schema
from ..._text import listing
from ..platform import LINUX, WINDOWS, Gpu, Platform
from .gpu_names import GpuNameTable, ProductRow, Products, name_key
from .versions import Cuda


class GpuRow(Schema, frozen=True):
    """One compute capability, some products that have it, and the lines whose ptxas accepts it."""

    capability: int
    names: tuple[str, ...]
    since: str
    removed: str | None = None

    @property
    def gpu(self) -> Gpu:
        """The GPU that this row is about."""
        return Gpu.sm(self.capability)

    def known_to(self, cuda: Cuda) -> bool:
        """Whether this line's ptxas accepts it."""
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
        """The GPUs that this line's ptxas knows, whatever Triton makes of them."""
        return {row.gpu for row in self.gpus if row.known_to(cuda)}

    def oldest_driver(self, cuda: Cuda, platform: Platform) -> str | None:
        """The oldest driver of this system that loads the line's kernels, if that is on record."""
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
        """A GPU with the products that people know it by."""
        row = self.row(gpu)
        if row is None or not row.names:
            return str(gpu)
        return f"{gpu} ({', '.join(row.names)})"

    def parse_gpu(self, text: str) -> Gpu:
        """Read a target such as `sm_90`, or a product such as `H100` as nvidia-smi prints it."""
        if gpu := self._target(text) or self._product(text):
            return gpu
        if alike := self._products().containing(text):
            problem = f"is not a GPU's whole name: it is part of {listing(alike, 6)}"
        else:
            problem = "is not a GPU that tritonpack knows by name"
        raise UsageError(
            f"{text!r} {problem}.",
            "Write its compute capability, like sm_90 or 9.0: `nvidia-smi --query-gpu=compute_cap --format=csv`.",
        )

    def find_gpu(self, text: str) -> Gpu | None:
        """The GPU whose product name starts `text`, such as a log's line; None if not sure."""
        return self._products().leading(text)

    def gpu_name_table(self) -> GpuNameTable:
        """The products beyond those that the rows name. The catalog's subclass reads a file."""
        return GpuNameTable(schema=1)

    def _target(self, text: str) -> Gpu | None:
        gpu = Gpu.of_target(text)
        # 120 is a capability, but 980 is a GeForce.
        if gpu and not self.row(gpu) and re.fullmatch(r"[2-9]\d\d", text.strip()):
            return None
        return gpu

    def _product(self, text: str) -> Gpu | None:
        if text.rstrip().endswith("..."):  # nvidia-smi cut it short.
            return self.find_gpu(text)
        return self._listed(text) or self._products().named(text)

    def _listed(self, text: str) -> Gpu | None:
        """The GPU of the row with this very name, which spares reading the table of products."""
        wanted = _plain(text)
        gpus = {row.gpu for row in self.gpus if wanted in map(_plain, row.names)}
        if wanted and len(gpus) == 1:
            return gpus.pop()
        return None

    def _products(self) -> Products:
        own = [ProductRow(str(row.gpu), row.names) for row in self.gpus]
        return Products(self.gpu_name_table(), own)


def _plain(name: str) -> str:
    """A name as rows are matched, where the commonest brands count on neither side."""
    return re.sub("^(nvidia|geforce|tesla)+(?=.)", "", name_key(name))

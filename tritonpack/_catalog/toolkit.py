"""recipes/cuda.toml: where each CUDA version's files come from, beside NVIDIA's GPUs and drivers."""

import re
from collections.abc import Callable
from typing import Literal

import msgspec

from .._schema import Schema
from .._triton.nvidia.gpu_names import GpuNameTable
from .._triton.nvidia.tables import NvidiaTables
from .._triton.versions import Cuda
from .manifest import Origin


class CudaOrigins(Schema, frozen=True):
    """For each part of one CUDA version, the archives to look in; `lock` takes the one for each CPU."""

    ptxas: tuple[Origin, ...]
    libdevice: tuple[Origin, ...]
    header: tuple[Origin, ...]


class Toolkit(NvidiaTables, frozen=True, kw_only=True):
    """The contents of a cuda.toml."""

    schema: Literal[1]
    lines: dict[str, CudaOrigins] = {}

    def __post_init__(self) -> None:
        for cuda_version in self.lines:
            if not re.fullmatch(r"\d+\.\d+", cuda_version):
                raise ValueError(f'lines: write CUDA versions like "11.8", not {cuda_version!r}')

    def extended_by(self, other: "Toolkit") -> "Toolkit":
        """Add another file's rows to these; where both have one, the other's wins."""
        gpus = {row.capability: row for row in (*self.gpus, *other.gpus)}
        return Toolkit(
            schema=1,
            drivers=self.drivers | other.drivers,
            windows_drivers=self.windows_drivers | other.windows_drivers,
            launch_ex_driver=other.launch_ex_driver or self.launch_ex_driver,
            gpus=tuple(gpus[capability] for capability in sorted(gpus)),
            lines=self.lines | other.lines,
        )

    def with_gpu_names(self, read: Callable[[], GpuNameTable]) -> "Toolkit":
        """A copy that knows more GPUs by name. `read` is called only to look such a name up."""
        return _ToolkitWithGpuNames(**msgspec.structs.asdict(self), read_gpu_names=read)

    @property
    def cuda_versions(self) -> list[Cuda]:
        """Every CUDA version that the file defines, oldest first."""
        return sorted(map(Cuda.parse, self.lines))


class _ToolkitWithGpuNames(Toolkit, frozen=True, kw_only=True):
    """A subclass, since any field added to Toolkit would be a key that a cuda.toml may set."""

    read_gpu_names: Callable[[], GpuNameTable]

    def gpu_name_table(self) -> GpuNameTable:
        """Every GPU model that is known by name."""
        return self.read_gpu_names()

"""What `lock` writes and `build` trusts."""

from typing import Literal

from .._table import Table
from .._triton.payload import Part
from .._triton.platform import LINUX, WINDOWS, Platform
from .origin import Artifact, Sha256


class ToolchainFile(Table, frozen=True, kw_only=True):
    """One of NVIDIA's files, and the archive that holds it."""

    cuda: str
    version: str
    path: str
    size: int
    sha256: Sha256
    license_path: str
    archive: Artifact


class CudaManifest(Table, frozen=True):
    """One CUDA line's files for each CPU: `arches` on Linux, and `windows` on Windows.

    `origins` are the keys of the archives that they were locked from.
    """

    schema: Literal[1]
    origins: tuple[str, ...]
    arches: dict[str, dict[Part, ToolchainFile]]
    windows: dict[str, dict[Part, ToolchainFile]] = {}

    def toolchain(self, platform: Platform) -> dict[Part, ToolchainFile] | None:
        """The line's files for a platform, if NVIDIA publishes them."""
        if platform.system == LINUX:
            return self.arches.get(platform.arch)
        if platform.system == WINDOWS:
            return self.windows.get(platform.arch)
        return None


class RecipeManifest(Table, frozen=True):
    """A recipe's pins, by the key of their origin. `unlocked` lists what could not be pinned."""

    schema: Literal[1]
    inputs: dict[str, tuple[Artifact, ...]] = {}
    commits: dict[str, str] = {}
    unlocked: tuple[str, ...] = ()

"""What `lock` writes and `build` trusts."""

from typing import Literal

from .documents import Table
from .origin import Artifact, Sha256
from .toolkit import Part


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
    schema: Literal[1]
    origins: tuple[str, ...]
    arches: dict[str, dict[Part, ToolchainFile]]


class RecipeManifest(Table, frozen=True):
    """Inputs by the key of their origin. Those that could not be pinned are listed in `unlocked`."""

    schema: Literal[1]
    inputs: dict[str, tuple[Artifact, ...]] = {}
    commits: dict[str, str] = {}
    unlocked: tuple[str, ...] = ()

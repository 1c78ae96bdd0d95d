"""Where an input comes from (`Origin`), and what `lock` pins: its `Artifact`, and a release's `FileList`."""

import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, structs

from .._schema import Schema
from .._triton.payload import Part
from .._triton.platform import LINUX, WINDOWS, Platform
from .._wheels.dist_info import installed_path, record_digest

Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
FileName = Annotated[str, Meta(pattern=r"^(?!\.\.?$)[^/\\\x00]+$")]

ENTRY_POINTS = ".dist-info/entry_points.txt"
# 96 bits of a SHA-256: too many to forge a file for, and few enough to keep a list near 25 kB.
_HASH_LENGTH = 16

Hashes = dict[str, str]
_HashesByFolder = dict[str, Hashes]


class Origin(Schema, frozen=True, kw_only=True):
    """A release on a package index, a URL, or a file beside the recipe."""

    project: str | None = None
    version: str | None = None
    url: str | None = None
    path: str | None = None
    sha256: Sha256 | None = None

    def __post_init__(self) -> None:
        if [self.project, self.url, self.path].count(None) != 2:
            raise ValueError("give exactly one of project, url and path")
        if "" in (self.project, self.path):
            raise ValueError("project or path is empty")
        if (self.project is None) != (self.version is None):
            raise ValueError("project and version go together")
        if self.url is not None:
            _check_url(self.url)

    @property
    def key(self) -> str:
        """The origin's key in a manifest. Any change to the origin changes the key."""
        if self.sha256:
            return f"{self._location}#sha256={self.sha256}"
        return self._location

    @property
    def _location(self) -> str:
        if self.project:
            return f"{self.project}=={self.version}"
        return self.url or self.path or ""


class Artifact(Schema, frozen=True, kw_only=True):
    """One file, pinned. An index's address is never part of it."""

    project: str | None = None
    url: str | None = None
    path: str | None = None
    filename: FileName
    size: int
    sha256: Sha256

    def publishable(self) -> "Artifact":
        """This file as a wheel may name it: a path outside the recipe's folder becomes a name."""
        if self.path is None or _stays_inside(self.path):
            return self
        return structs.replace(self, path=self.filename)


def inside_tree(path: str, key: str) -> None:
    """Refuse a recipe's path that would leave the source tree."""
    if not _stays_inside(path):
        raise ValueError(f"{key} must be a relative path inside the tree, not {path!r}")


class ToolchainFile(Schema, frozen=True, kw_only=True):
    """One of NVIDIA's files, and the archive that holds it."""

    cuda: str
    version: str
    path: str
    size: int
    sha256: Sha256
    license_path: str
    archive: Artifact


class CudaManifest(Schema, frozen=True):
    """One CUDA version's files for each CPU: `arches` on Linux, and `windows` on Windows.

    `origins` are the keys of the archives that they were locked from.
    """

    schema: Literal[1]
    origins: tuple[str, ...]
    arches: dict[str, dict[Part, ToolchainFile]]
    windows: dict[str, dict[Part, ToolchainFile]] = {}

    def toolchain(self, platform: Platform) -> dict[Part, ToolchainFile] | None:
        """The CUDA version's files for a platform, if NVIDIA publishes them."""
        if platform.system == LINUX:
            return self.arches.get(platform.arch)
        if platform.system == WINDOWS:
            return self.windows.get(platform.arch)
        return None


class RecipeManifest(Schema, frozen=True):
    """A recipe's pins, by the key of their origin. `unlocked` lists what could not be pinned."""

    schema: Literal[1]
    inputs: dict[str, tuple[Artifact, ...]] = {}
    commits: dict[str, str] = {}
    unlocked: tuple[str, ...] = ()


class FileList(Schema, frozen=True):
    """The files of a release's published wheels, from which `verify` tells offline whether a Triton is whole.

    `shared` has the files that all wheels have alike, and `wheels` the rest of each wheel.
    """

    schema: Literal[1]
    shared: _HashesByFolder
    wheels: dict[Sha256, _HashesByFolder]

    @classmethod
    def of(cls, wheels: Mapping[str, Hashes]) -> "FileList":
        """Gather the files of one or more wheels."""
        paths_and_hashes = [set(files.items()) for files in wheels.values()]
        shared = dict(set.intersection(*paths_and_hashes))
        own = {}
        for sha256, files in wheels.items():
            unshared = {path: files[path] for path in files if path not in shared}
            own[sha256] = _by_folder(unshared)
        return cls(1, _by_folder(shared), own)

    def in_every_wheel(self) -> Hashes:
        """The files that depend on neither the Python nor the CPU."""
        return _by_path(self.shared)

    def in_wheel(self, sha256: str) -> Hashes:
        """Every file of one wheel."""
        return _by_path(self.shared) | _by_path(self.wheels[sha256])


def short_hash(sha256: str) -> str:
    """A file's hash as a list keeps it: the start of what RECORD gives."""
    return record_digest(sha256).removeprefix("sha256=")[:_HASH_LENGTH]


def listed_path(member: str) -> str | None:
    """A member's name in a list. Of the metadata, only the file that Triton reads is listed."""
    top, _, rest = member.partition("/")
    if not top.endswith(".dist-info"):
        return installed_path(member)
    if rest == "entry_points.txt":
        return ENTRY_POINTS
    return None


def _check_url(url: str) -> None:
    if not url.startswith(("https://", "http://")):
        raise ValueError("url must start with https:// or http://; use path for a local file")
    host = url.split("/")[2]
    if "@" in host or "?" in url:
        raise ValueError("url is copied into wheels, so it may hold no password or query; use ~/.netrc or path")


def _stays_inside(path: str) -> bool:
    return not path.startswith(("/", "~")) and ".." not in PurePosixPath(path).parts


def _by_folder(files: Hashes) -> _HashesByFolder:
    folders: _HashesByFolder = {}
    for path, file_hash in files.items():
        folder, name = posixpath.split(path)
        folders.setdefault(folder, {})[name] = file_hash
    return folders


def _by_path(folders: _HashesByFolder) -> Hashes:
    by_path = {}
    for folder, files in folders.items():
        for name, file_hash in files.items():
            by_path[posixpath.join(folder, name)] = file_hash
    return by_path

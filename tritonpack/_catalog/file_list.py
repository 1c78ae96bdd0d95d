"""The files in a release's published wheels.

`lock` pins them, so that `verify` can tell offline whether a Triton is whole.
"""

import posixpath
from collections.abc import Mapping
from typing import Literal

from .._schema import Schema
from .._wheels.dist_info import installed_path, record_digest
from .manifest import Sha256

ENTRY_POINTS = ".dist-info/entry_points.txt"
# 96 bits of a SHA-256: too many to forge a file for, and few enough to keep a list near 25 kB.
_HASH_LENGTH = 16

Hashes = dict[str, str]
_HashesByFolder = dict[str, Hashes]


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

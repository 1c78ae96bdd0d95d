"""A Triton wheel opened as the base of another."""

import copy
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from packaging.version import InvalidVersion, Version

from .._errors import BadWheelError
from .._triton.code import (
    MAX_SOURCE_BYTES,
    SourceFile,
    TritonCode,
    find_package,
    paths_inside,
    read_source,
    shows_needs,
)
from .._triton.versions import Python
from .dist_info import BUILD_AGAIN, DistInfo, WheelFile, wheel_inside
from .tags import WheelTarget
from .zip_reader import ZipReader
from .zip_rules import require_safe

_NOT_TRITON = "Name a wheel of Triton, or of a fork with its NVIDIA backend."
_VALID_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_VALID_TAG = re.compile(r"[\w.]+-[\w.]+-[\w.]+", re.ASCII)


class BaseWheel:
    """A wheel that has a safe archive and valid metadata, and holds a Triton for NVIDIA."""

    def __init__(self, archive: ZipReader) -> None:
        require_safe(archive)
        self.archive = archive
        if wheel_inside(archive):
            hint = "Unzip it, and name the wheel inside."
            raise BadWheelError("it is not a wheel, but a ZIP that holds one", hint)
        self.dist_info = DistInfo(archive)
        self.metadata = self.dist_info.headers("METADATA")
        self.name = self.metadata.get("Name")
        self.tags = self.dist_info.headers("WHEEL").all("Tag")
        self.version = _normalized_version(self.metadata.get("Version"))
        _require_valid_name_and_tags(self.name, self.tags)
        self._replaced: dict[str, bytes] = {}
        self._removed: frozenset[str] = frozenset()
        self.code = self._read_code(find_package(archive.files))
        if self.code.layout is None:
            raise BadWheelError("it holds no Triton with an NVIDIA backend", _NOT_TRITON)
        self.layout = self.code.layout
        self.target = WheelTarget.of(self.tags[0])

    def _read_code(
        self, package: str, known: Mapping[str, SourceFile] = {}, changed: Collection[str] = ()
    ) -> TritonCode:
        """Read the files that show what the Triton needs. `known` ones are reused unless `changed`."""
        members = (self.archive.files.keys() - self._removed) | self._replaced.keys()
        paths = paths_inside(package, members)
        files = {}
        for path in filter(shows_needs, paths):
            member = f"{package}/{path}"
            if path in known and member not in changed:
                files[path] = known[path]
            else:
                data = self._replaced.get(member) or self.archive.read(member, MAX_SOURCE_BYTES)
                files[path] = read_source(path, data)
        return TritonCode(package, paths, files)

    def holds(self, member: str) -> bool:
        """Whether the wheel has a member, as any transform so far has left it."""
        if member in self._replaced:
            return True
        return member in self.archive.files and member not in self._removed

    def read(self, member: str, limit: int) -> bytes:
        """The content of a member, as any transform so far has left it."""
        if member in self._replaced:
            return self._replaced[member]
        data = self.archive.read(member, limit)
        # A changed file gets a new hash, so this is the last chance to notice that it was altered.
        self.dist_info.require_unaltered(member, [data])
        return data

    def with_files(self, replaced: Mapping[str, bytes], removed: Iterable[str] = ()) -> "BaseWheel":
        """A copy of this base wheel with files removed, and then small ones replaced or added.

        The archive is shared, and unchanged.
        """
        changed = copy.copy(self)
        changed._removed = self._removed.union(removed)
        changed._replaced = self._replaced | dict(replaced)
        changed.code = changed._read_code(self.code.package, self.code.files, replaced)
        changed.layout = changed.code.layout or self.layout
        return changed

    def only_for(self, python: Python) -> "BaseWheel":
        """A copy of this base wheel whose tags for the stable ABI are narrowed to one Python."""
        changed = copy.copy(self)
        if self.target.stable_abi:
            changed.tags = [f"{python.tags}-{tag.rpartition('-')[2]}" for tag in self.tags]
            changed.target = WheelTarget.of(changed.tags[0])
        return changed

    def files(self) -> dict[str, WheelFile]:
        """Every file but RECORD, ready to be written to another wheel."""
        copies = self.dist_info.copies()
        files = {name: file for name, file in copies.items() if name not in self._removed}
        for name, data in self._replaced.items():
            # Left uncompressed, so that the bytes depend on no compressor's version.
            file = WheelFile.uncompressed(data)
            files[name] = file._replace(executable=data.startswith(b"#!"))
        return files


def _normalized_version(text: str) -> str:
    try:
        return str(Version(text[:200]))
    except InvalidVersion:
        raise BadWheelError("its METADATA has no valid version", BUILD_AGAIN) from None


def _require_valid_name_and_tags(name: str, tags: list[str]) -> None:
    tags_are_valid = all(_VALID_TAG.fullmatch(tag) for tag in tags)
    if not tags or not tags_are_valid or not _VALID_NAME.fullmatch(name):
        raise BadWheelError("its name or its tags are missing or not valid", BUILD_AGAIN)


@contextmanager
def open_base(path: Path, shown_as: str) -> Iterator[BaseWheel]:
    """Open a base wheel. `shown_as` is what errors call it."""
    try:
        with ZipReader(path) as archive:
            yield BaseWheel(archive)
    except BadWheelError as error:
        raise BadWheelError(f"Cannot use {shown_as}: {error.message}.", error.hint) from None

"""Preparing a source tree for the container, and checking that its files reached the wheel."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import CatalogEntry
from ..._catalog.recipe import Input, SourceEdit
from ..._catalog.source_inputs import RECURSIVE_GLOBS, source_of
from ..._errors import SourceBuildError, UsageError
from ..._events import Listener
from ..._system import git
from ..._system.folders import sha256_file
from ..._text import listing
from ..._triton.versions import numbers
from ..._wheels.dist_info import DistInfo, hex_digest, installed_path
from ..._wheels.zip_reader import ZipReader
from .pins import read_checksum, reader_of

# Where Triton's setup.py puts the folders of its tree. The first pattern that matches decides.
_WHEEL_PATHS = (
    (r"python/triton/(?P<rest>.+)", r"triton/\g<rest>"),
    (r"third_party/proton/proton/(?P<rest>.+)", r"triton/profiler/\g<rest>"),
    (r"third_party/(?P<vendor>\w+)/backend/(?P<rest>.+)", r"triton/backends/\g<vendor>/\g<rest>"),
    (r"third_party/(nvidia|amd)/(?P<kind>language|tools)/(?P<rest>.+)", r"triton/\g<kind>/extra/\g<rest>"),
)


class Tree:
    """An exported source tree, with a record of every file staged in it."""

    def __init__(self, entry: CatalogEntry, root: Path) -> None:
        self._entry = entry
        self._source = source_of(entry)
        self._root = root
        self._staged: dict[str, str] = {}

    def _path(self, name: str) -> Path:
        path = self._root / name
        if not path.resolve().is_relative_to(self._root.resolve()):
            message = f"{name} is a link that leaves the source tree."
            raise SourceBuildError(message, "Make it a real folder or file.")
        return path

    def patch(self) -> None:
        """Apply the recipe's patches, and then its edits."""
        for patch in patch_files(self._entry):
            git.apply_patch(self._root, patch, patch.name)
        for edit in self._source.edits:
            self._apply_edit(edit)
        package = self._path(self._source.subfolder)
        if not any((package / name).is_file() for name in ("setup.py", "pyproject.toml")):
            raise SourceBuildError(
                f"The source has no setup.py or pyproject.toml in {self._source.subfolder!r}.",
                f"Correct source.subfolder in {self._entry.path}.",
            )

    def _apply_edit(self, edit: SourceEdit) -> None:
        path = self._path(edit.file)
        old = edit.old.encode()
        if not path.is_file() or old not in path.read_bytes():
            raise SourceBuildError(
                f"{edit.file} does not contain {edit.old!r}.",
                f"Correct source.edits in {self._entry.path}.",
            )
        path.write_bytes(path.read_bytes().replace(old, edit.new.encode()))

    def checksums(self, items: Iterable[Input], listener: Listener) -> dict[str, str]:
        """The SHA-256 that this tree gives for each input, by the input's key."""
        found = {}
        for item in items:
            if sha256 := read_checksum(item, reader_of(self._root)):
                found[item.key] = sha256
            elif item.checksum is not None:
                place = f"{item.checksum.key} in {item.checksum.file}"
                listener.warn(f"this source has no SHA-256 at {place}, so nothing confirms the hash of {item.name}")
        return found

    def stage_input(self, item: Input, unpacked: Path) -> None:
        """Copy the parts of an unpacked input that the recipe stages."""
        for member, destination in item.stage.items():
            origin = unpacked / member
            if not origin.exists():
                raise UsageError(
                    f"The input {item.name} has no {member}.",
                    f"Correct its `stage` in {self._entry.path}.",
                )
            for file in _files_to_stage(origin):
                name = str(Path(destination, file.relative_to(origin)))
                executable = bool(file.stat().st_mode & 0o111)
                self.stage(name, file.read_bytes(), executable)

    def stage(self, name: str, data: bytes, executable: bool) -> None:
        """Put a file in the tree, and remember that it must reach the wheel."""
        path = self._path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if executable else 0o644)
        self._staged[str(Path(name))] = sha256_file(path)

    def check_shipped(self, wheel: Path, packaged: Collection[str], tools: Mapping[str, str]) -> None:
        """Raise unless every staged file is in the wheel, unaltered.

        `packaged` lists the wheel as it was before auditwheel.
        """
        with ZipReader(wheel) as archive:
            files = DistInfo(archive).copies()
        shipped = {name: hex_digest(file.digest) for name, file in files.items()}
        cuda_folder = f"{Path(self._source.cuda_folder)}/"
        missing = []
        altered = []
        for name, sha256 in sorted(self._staged.items()):
            if name.startswith(cuda_folder):
                path = f"{self._entry.recipe.layout}/{name.removeprefix(cuda_folder)}"
                if path not in shipped:
                    missing.append(path)
                elif shipped[path] != sha256:
                    altered.append(path)
            elif sha256 not in shipped.values():  # setup.py may put any other file anywhere.
                missing.append(name)
        if missing:
            raise _dropped_error(missing, packaged, tools)
        if altered:
            raise SourceBuildError(
                f"The build changed NVIDIA's files: {listing(altered, 10)}.",
                "setup.py must not download over them or strip them; check source.cuda and source.env.",
            )


class _Shipped(NamedTuple):
    size: int
    sha256: str | None


def patch_files(entry: CatalogEntry) -> list[Path]:
    """The recipe's patches, all of which must exist."""
    patches = [entry.path.parent / name for name in source_of(entry).patches]
    for patch in patches:
        if not patch.is_file():
            message = f"{entry.path}: source.patches: {patch} does not exist."
            raise UsageError(message, "Paths start at the recipe.")
    return patches


def check_against_tree(wheel: Path, tree: Path, published: Collection[str], listener: Listener) -> None:
    """Raise if the wheel lacks a file of the tree that it needs, and warn of what else differs.

    A tree also holds what no wheel should, so a loss is certain only for the paths that a
    `published` wheel has.
    """
    shipped = _shipped_files(wheel)
    lost = []
    unshipped_code = []
    altered = []
    for file, path in _files_for_wheel(tree):
        if path not in shipped:
            if _is_switched_off(path, shipped):
                continue
            if path in published:
                lost.append(path)
            elif path.endswith(".py"):
                unshipped_code.append(path)
        elif shipped[path].size == 0 and file.stat().st_size > 0:
            lost.append(f"{path} (emptied)")
        elif path.endswith((".py", ".c", ".h")) and shipped[path].sha256 != sha256_file(file):
            altered.append(path)
    if lost:
        raise SourceBuildError(
            f"In the source tree, but lost from the wheel: {listing(lost, 10)}.",
            "Check `packages` and `package_data` in setup.py, and MANIFEST.in.",
        )
    if unshipped_code:
        listener.warn(f"in the source tree, but not in the wheel: {listing(unshipped_code, 10)}")
    if altered:
        listener.warn(f"the build changed these files of the source tree: {listing(altered, 10)}")


def _files_to_stage(origin: Path) -> list[Path]:
    """A file itself, or the files anywhere in a folder."""
    paths = [origin]
    if origin.is_dir():
        paths = sorted(origin.rglob("*"))
    # NVIDIA's wheels make every folder a Python package, which Triton's must not become.
    return [path for path in paths if path.is_file() and path.name != "__init__.py"]


def _dropped_error(missing: list[str], packaged: Collection[str], tools: Mapping[str, str]) -> SourceBuildError:
    """The error for staged files that are not in the wheel. It names the tool that lost them."""
    setuptools = tools.get("setuptools", "")
    culprit = f"setuptools {setuptools} while packaging"
    if all(name in packaged for name in missing):
        culprit = f"auditwheel {tools.get('auditwheel', '')}"
        hint = "Try an image with another auditwheel."
    elif numbers(setuptools) < RECURSIVE_GLOBS.release:
        hint = (
            f"setuptools before {RECURSIVE_GLOBS} ignores `**` in package_data. The recipe's pin did not take effect."
        )
    else:
        hint = (
            "Check that package_data or MANIFEST.in covers them, and that source.cuda_folder is where setup.py looks."
        )
    message = f"Staged in the source tree, but dropped by {culprit}: {listing(missing, 10)}."
    return SourceBuildError(message, hint)


def _shipped_files(wheel: Path) -> dict[str, _Shipped]:
    with ZipReader(wheel) as archive:
        files = DistInfo(archive).copies()
    shipped = {}
    for name, file in files.items():
        shipped[installed_path(name)] = _Shipped(file.content.size, hex_digest(file.digest))
    return shipped


def _files_for_wheel(tree: Path) -> Iterator[tuple[Path, str]]:
    """Each file that could belong in the wheel, with its path there."""
    for file in sorted(tree.rglob("*")):
        name = file.relative_to(tree).as_posix()
        for pattern, wheel_path in _WHEEL_PATHS:
            found = re.fullmatch(pattern, name)
            if found and file.is_file():
                yield file, found.expand(wheel_path)
                break


def _is_switched_off(path: str, shipped: Collection[str]) -> bool:
    """Whether a path belongs to the profiler in a build that has none, which upstream allows."""
    if not path.startswith("triton/profiler/"):
        return False
    return not any(name.startswith(("triton/profiler/", "triton/_C/libproton")) for name in shipped)

"""Preparing a source tree for the container, and checking that what was put in it came out in the wheel."""

from collections.abc import Collection, Mapping
from pathlib import Path

from ..._errors import SourceBuildError, UsageError
from ..._model.catalog import CatalogEntry
from ..._model.recipe import Input
from ..._model.source_inputs import RECURSIVE_GLOBS, source_of
from ..._system import git
from ..._system.hashing import sha256_file
from ..._text import listing
from ..._triton.versions import numbers
from ..._wheels.dist_info import DistInfo, hex_digest
from ..._wheels.zip_reader import ZipReader


def patch_files(entry: CatalogEntry) -> list[Path]:
    """The recipe's patches, all of which must exist."""
    patches = [entry.path.parent / name for name in source_of(entry).patches]
    for patch in patches:
        if not patch.is_file():
            raise UsageError(f"{entry.path}: source.patches: {patch} does not exist.", "Paths start at the recipe.")
    return patches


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
            raise SourceBuildError(f"{name} is a link that leaves the source tree.", "Make it a real folder or file.")
        return path

    def patch(self) -> None:
        """Apply the recipe's patches, and then its edits."""
        for patch in patch_files(self._entry):
            git.apply_patch(self._root, patch, patch.name)
        for edit in self._source.edits:
            path = self._path(edit.file)
            text = path.read_bytes() if path.is_file() else b""
            if edit.old.encode() not in text:
                raise SourceBuildError(
                    f"{edit.file} does not contain {edit.old!r}.", f"Correct source.edits in {self._entry.path}."
                )
            path.write_bytes(text.replace(edit.old.encode(), edit.new.encode()))
        package = self._path(self._source.subfolder)
        if not any((package / name).is_file() for name in ("setup.py", "pyproject.toml")):
            raise SourceBuildError(
                f"The source has no setup.py or pyproject.toml in {self._source.subfolder!r}.",
                f"Correct source.subfolder in {self._entry.path}.",
            )

    def stage_input(self, item: Input, unpacked: Path) -> None:
        """Copy the parts of an unpacked input that the recipe stages."""
        for member, destination in item.stage.items():
            origin = unpacked / member
            if not origin.exists():
                raise UsageError(
                    f"The input {item.name} has no {member}.", f"Correct its `stage` in {self._entry.path}."
                )
            for file in sorted(origin.rglob("*")) if origin.is_dir() else [origin]:
                # NVIDIA's wheels make every folder a Python package, which Triton's must not become.
                if file.is_file() and file.name != "__init__.py":
                    name = str(Path(destination, file.relative_to(origin)))
                    self.stage(name, file.read_bytes(), bool(file.stat().st_mode & 0o111))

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
            shipped = {name: hex_digest(file.digest) for name, file in DistInfo(archive).copies().items()}
        cuda_folder = f"{Path(self._source.cuda_folder)}/"
        missing, altered = [], []
        for name, sha256 in sorted(self._staged.items()):
            if not name.startswith(cuda_folder):  # Where it belongs in the wheel is for setup.py to say.
                if sha256 not in shipped.values():
                    missing.append(name)
            elif (path := f"{self._entry.recipe.layout}/{name.removeprefix(cuda_folder)}") not in shipped:
                missing.append(path)
            elif shipped[path] != sha256:
                altered.append(path)
        if missing:
            culprit, hint = _who_dropped(missing, packaged, tools)
            raise SourceBuildError(
                f"Staged in the source tree, but dropped by {culprit}: {listing(missing, 10)}.", hint
            )
        if altered:
            raise SourceBuildError(
                f"The build changed NVIDIA's files: {listing(altered, 10)}.",
                "setup.py must not download over them or strip them; check source.cuda and source.env.",
            )


def _who_dropped(missing: list[str], packaged: Collection[str], tools: Mapping[str, str]) -> tuple[str, str]:
    """Name the tool that lost these files, and give a hint."""
    if all(name in packaged for name in missing):
        return f"auditwheel {tools.get('auditwheel', '')}", "Try an image with another auditwheel."
    setuptools = tools.get("setuptools", "")
    if numbers(setuptools) < RECURSIVE_GLOBS.release:
        hint = (
            f"setuptools before {RECURSIVE_GLOBS} ignores `**` in package_data. The recipe's pin did not take effect."
        )
    else:
        hint = (
            "Check that package_data or MANIFEST.in covers them, and that source.cuda_folder is where setup.py looks."
        )
    return f"setuptools {setuptools} while packaging", hint

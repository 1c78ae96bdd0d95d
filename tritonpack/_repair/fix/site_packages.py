"""Installing and removing distributions as steps of a journal, with no pip in the environment."""

import json
import os
import shutil
import stat
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from ..._system.folders import sha256_file
from ..._triton.platform import WINDOWS, Platform
from ..._wheels.installed import Distribution
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_rules import require_safe
from ..journal import SET_ASIDE_MARK, Journal, Step, contents_of


class Changes:
    """Gathers steps for a journal. Until they are carried out, only the journal's folder is written to."""

    def __init__(self, journal: Journal, scheme: Mapping[str, str], python: str) -> None:
        self.steps: list[Step] = []
        self._journal = journal
        self._scheme = scheme
        self._python = python
        self._site = Path(scheme["platlib"])
        self._old = journal.new_folder("old")
        self._gone: set[Path] = set()

    def _is_there(self, path: Path) -> bool:
        """Whether something will be at a path once the steps so far have been taken."""
        return os.path.lexists(path) and self._gone.isdisjoint((path, *path.parents))

    def make_executable(self, path: Path) -> None:
        """Let whoever can read a file run it."""
        if not self._is_there(path):
            return
        mode = stat.S_IMODE(path.stat().st_mode)
        executable = _with_execute_bits(mode)
        if path.is_symlink() or path.stat().st_nlink > 1:
            # uv and conda link one file into many environments, and a mode belongs to the file.
            copy = Path(shutil.copy2(path, self._journal.new_folder("new")))
            copy.chmod(executable)
            self._add(copy, path)
        else:
            self.steps.append(Step(str(path), modes=(mode, executable)))

    def remove(self, path: Path, keeping: Collection[Path] = ()) -> None:
        """Move a file or a folder into the journal's folder, all but the files in `keeping`."""
        if path in keeping or not self._is_there(path):
            return
        if not path.is_symlink() and any(path in kept.parents for kept in keeping):
            for child in sorted(path.iterdir()):
                self.remove(child, keeping)
            return
        self.steps.append(Step(str(path), str(self._old / f"{len(self.steps)}-{path.name}")))
        self._gone.add(path)

    def set_aside_cached(self, path: Path) -> None:
        """Rename a cache's entry where it lies.

        A cache is often on another file system, and looks only for its own names.
        """
        if self._is_there(path):
            self.steps.append(Step(str(path), str(_set_aside_name(path)), cached=True))
            self._gone.add(path)

    def uninstall(self, distributions: Iterable[Distribution]) -> None:
        """Remove distributions. Whatever a RECORD says, only packages and scripts are touched."""
        for distribution in distributions:
            self.remove(distribution.folder)
            site = distribution.folder.parent
            files = {Path(os.path.normpath(site / name)) for name in distribution.files}
            in_packages = {file for file in files if self._is_in_a_package(file)}
            for package in sorted({self._top_level(file) for file in in_packages}):
                self._remove_from_package(package, files)
            for file in sorted(files - in_packages):
                if self._is_script(file):
                    self.remove(file)

    def _top_level(self, file: Path) -> Path:
        """The site's own file or folder that a file belongs to."""
        return self._site / file.relative_to(self._site).parts[0]

    def _is_in_a_package(self, file: Path) -> bool:
        return self._site in file.parents and not self._top_level(file).name.startswith(".")

    def _is_script(self, file: Path) -> bool:
        return file.parent == Path(self._scheme["scripts"]) and not file.name.startswith("python")

    def _remove_from_package(self, package: Path, own_files: set[Path]) -> None:
        """Remove a package, but for the files that others have put in it."""
        if not self._is_there(package):
            return
        files = {path for path in package.rglob("*") if path.is_file()}
        others = {file for file in files - own_files if "__pycache__" not in file.parts}
        self.remove(package, keeping=others)

    def install(self, wheel: Path, is_on_index: bool) -> None:
        """Unpack a wheel beside the site, and move it in."""
        metadata = {"INSTALLER": b"tritonpack\n"}
        if not is_on_index:
            metadata["direct_url.json"] = _direct_url(wheel)
        with ZipReader(wheel) as archive:
            require_safe(archive)
        stage = self._journal.new_folder("new")
        with zipfile.ZipFile(wheel) as archive:
            installer.install(WheelFile(archive), self._staged_destination(stage), metadata)
        for staged in sorted(stage.iterdir()):
            self._add(staged, Path(self._site.anchor, staged.name))

    def _staged_destination(self, stage: Path) -> SchemeDictionaryDestination:
        """Where installer writes: the environment's whole paths, repeated under `stage`."""
        folders = {name: self._scheme[name] for name in ("purelib", "platlib", "scripts", "data")}
        folders["headers"] = os.path.join(folders["data"], "include")
        if Platform.running().system == WINDOWS:
            return SchemeDictionaryDestination(folders, self._python, "win-amd64", destdir=str(stage))
        return SchemeDictionaryDestination(folders, self._python, "posix", destdir=str(stage))

    def _add(self, staged: Path, target: Path) -> None:
        if staged.is_dir() and self._is_shared_folder(target):
            # Metadata goes in last, so that no installer takes half of a package for the whole.
            for child in sorted(staged.iterdir(), key=_metadata_last):
                self._add(child, target / child.name)
            return
        self.remove(target)
        self.steps.append(Step(str(staged), str(target), contents=contents_of(staged)))

    def _is_shared_folder(self, target: Path) -> bool:
        """Whether a folder is to be added to, and not put in place as a whole."""
        # Two wheels of one round may both need these folders, so they are created as part of neither.
        if target in (Path(self._scheme["scripts"]), self._site, *self._site.parents):
            return True
        return target.is_dir() and self._is_there(target)


def _metadata_last(path: Path) -> tuple[bool, str]:
    return path.suffix == ".dist-info", path.name


def _with_execute_bits(mode: int) -> int:
    executable = mode | stat.S_IXUSR
    if mode & stat.S_IRGRP:
        executable |= stat.S_IXGRP
    if mode & stat.S_IROTH:
        executable |= stat.S_IXOTH
    return executable


def _set_aside_name(path: Path) -> Path:
    number = 1
    while True:
        candidate = path.with_name(f"{path.name}{SET_ASIDE_MARK}{number}")
        if not candidate.exists():
            return candidate
        number += 1


def _direct_url(wheel: Path) -> bytes:
    """Where a wheel came from (PEP 610). Without it, a freeze names a version that no index has."""
    digest = sha256_file(wheel)
    archive = {"hash": f"sha256={digest}", "hashes": {"sha256": digest}}
    return json.dumps({"url": wheel.absolute().as_uri(), "archive_info": archive}).encode()

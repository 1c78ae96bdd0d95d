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

from ..._system.hashing import sha256_file
from ..._triton.platform import WINDOWS, Platform
from ..._wheels.installed import Distribution
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_rules import require_safe
from ..journal import SET_ASIDE_MARK, Journal, Step, contents_of


class Changes:
    """Gathers steps. Until the journal takes them, only its own folder is written to."""

    def __init__(self, journal: Journal, scheme: Mapping[str, str], python: str) -> None:
        self.steps: list[Step] = []
        self._journal, self._scheme, self._python = journal, scheme, python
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
        executable = mode | 0o100 | (mode & 0o044) >> 2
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
        """Rename a cache's entry. A cache is often on another file system, and looks only for its own names."""
        names = (path.with_name(f"{path.name}{SET_ASIDE_MARK}{number}") for number in range(1, 1 << 20))
        if self._is_there(path):
            self.steps.append(Step(str(path), str(next(name for name in names if not name.exists())), cached=True))
            self._gone.add(path)

    def uninstall(self, distributions: Iterable[Distribution]) -> None:
        """Remove these distributions. Whatever a RECORD says, only packages and scripts are touched."""
        for distribution in distributions:
            self.remove(distribution.folder)
            files = {Path(os.path.normpath(distribution.folder.parent / name)) for name in distribution.files}
            inside = {
                file for file in files if self._site in file.parents and file.parts[len(self._site.parts)][0] != "."
            }
            for top in sorted({self._site / file.relative_to(self._site).parts[0] for file in inside}):
                if self._is_there(top):
                    others = (file for file in top.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
                    self.remove(top, {file for file in others if file not in files})
            for file in sorted(files - inside):
                if file.parent == Path(self._scheme["scripts"]) and not file.name.startswith("python"):
                    self.remove(file)

    def install(self, wheel: Path, is_on_index: bool) -> None:
        """Unpack a wheel beside the site, and move it in."""
        metadata = {"INSTALLER": b"tritonpack\n"}
        if not is_on_index:
            metadata["direct_url.json"] = _direct_url(wheel)
        with ZipReader(wheel) as archive:
            require_safe(archive)
        stage = self._journal.new_folder("new")
        places = {name: self._scheme[name] for name in ("purelib", "platlib", "scripts", "data")}
        destination = SchemeDictionaryDestination(
            places | {"headers": os.path.join(places["data"], "include")},
            self._python,
            "win-amd64" if Platform.running().system == WINDOWS else "posix",
            destdir=str(stage),
        )
        with zipfile.ZipFile(wheel) as archive:
            installer.install(WheelFile(archive), destination, metadata)
        for staged in sorted(stage.iterdir()):
            self._add(staged, Path(self._site.anchor, staged.name))

    def _add(self, staged: Path, target: Path) -> None:
        # A folder that two wheels of one round both need is made as part of neither.
        is_shared = target in (Path(self._scheme["scripts"]), *self._site.parents, self._site)
        if staged.is_dir() and (is_shared or (target.is_dir() and self._is_there(target))):
            # Its metadata goes in last, so that no installer takes half of a package for the whole.
            for child in sorted(staged.iterdir(), key=lambda child: (child.suffix == ".dist-info", child.name)):
                self._add(child, target / child.name)
            return
        self.remove(target)
        self.steps.append(Step(str(staged), str(target), contents=contents_of(staged)))


def _direct_url(wheel: Path) -> bytes:
    """Where a wheel came from (PEP 610). Without it, a freeze names a version that no index has."""
    digest = sha256_file(wheel)
    archive = {"hash": f"sha256={digest}", "hashes": {"sha256": digest}}
    return json.dumps({"url": wheel.absolute().as_uri(), "archive_info": archive}).encode()

"""Changing an environment so that every step can be taken back, even after a kill.

Nothing is overwritten or deleted: each step moves a file or a folder, or changes a mode. The journal is written
before each, beside what was moved away, so the next run finds how far an earlier one got.
"""

import errno
import filecmp
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from .._errors import StorageError

FOLDER = ".tritonpack_undo"
SET_ASIDE_MARK = ".set-aside-"
_FILE, _DRAFT = "journal.json", ".tritonpack-draft"


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """Move `source` to `target`; or, with `modes`, change the mode of `source` from the first to the second.

    `contents` identifies what a step installed. What takes the place of something `cached` may be thrown away.
    """

    source: str
    target: str = ""
    modes: tuple[int, int] | None = None
    contents: str = ""
    cached: bool = False


class _State(msgspec.Struct, kw_only=True):
    """The first `begun` steps have been started, and the last of those is `partial` unless it was finished."""

    schema: Literal[1] = 1
    written_in: str = ""
    summary: list[str] = []
    steps: list[Step] = []
    begun: int = 0
    partial: bool = False
    finished: bool = False


class Journal:
    """The changes of one run. `kept` lists what undoing found in its way, and moved aside."""

    def __init__(self, folder: Path, state: _State) -> None:
        self.folder, self._state = folder, state
        self.kept: list[Path] = []

    @classmethod
    def start(cls, site: Path) -> "Journal":
        """Begin a journal, after any that a site already has."""
        folder = site / FOLDER / str(max((int(folder.name) for folder in _folders(site)), default=0) + 1)
        folder.mkdir(parents=True)
        journal = cls(folder, _State(written_in=str(folder)))
        journal._save()
        return journal

    @classmethod
    def last(cls, site: Path) -> "Journal | None":
        """A site's latest journal. A folder without one was being made or removed, and holds nothing of the user's."""
        for folder in _folders(site)[-1:]:
            try:
                return cls(folder, msgspec.json.decode((folder / _FILE).read_bytes(), type=_State))
            except FileNotFoundError:
                return cls(folder, _State())
            except msgspec.DecodeError as error:
                raise StorageError(
                    f"{folder / _FILE} cannot be read: {error}.",
                    "Upgrade tritonpack; or save what you need from that folder, and delete it.",
                ) from None
        return None

    @property
    def finished(self) -> bool:
        """Whether its run came to an end."""
        return self._state.finished

    @property
    def summary(self) -> list[str]:
        """What was done, in words."""
        return self._state.summary

    @property
    def steps(self) -> list[Step]:
        """Every step that was planned, in order."""
        return self._state.steps

    @property
    def begun(self) -> list[Step]:
        """The steps that undoing has to take back. Only the last can be incomplete."""
        return self._state.steps[: self._state.begun]

    @property
    def is_unfinished(self) -> bool:
        """Whether its run has begun to change the site, and has not come to an end."""
        return bool(self.begun) and not self.finished

    @property
    def written_in(self) -> Path:
        """Its folder, as the paths of its steps spell it."""
        return Path(self._state.written_in)

    @property
    def has_moved(self) -> bool:
        """Whether the environment was moved or copied, so that the steps name another one's files."""
        return bool(self.begun) and os.path.realpath(self.written_in) != os.path.realpath(self.folder)

    @property
    def saved_at(self) -> int:
        """When it was last written, in nanoseconds by its file system's clock."""
        return (self.folder / _FILE).stat().st_mtime_ns

    def new_folder(self, purpose: str) -> Path:
        """A folder beside the site, and so on its file system, that lasts as long as the journal."""
        folder = self.folder / f"{purpose}-{len(list(self.folder.iterdir()))}"
        folder.mkdir()
        return folder

    def carry_out(self, steps: Sequence[Step], summary: Sequence[str]) -> None:
        """Take these steps."""
        state = self._state
        state.steps += steps
        state.summary += summary
        for step in steps:
            state.begun, state.partial = state.begun + 1, True
            self._save()
            if step.modes:
                os.chmod(step.source, step.modes[1])
            else:
                _move(Path(step.source), Path(step.target))
        state.partial = False
        self._save()

    def finish(self) -> None:
        """Keep the changes, until `undo` is asked for."""
        self._state.finished = True
        self._save()

    def undo(self) -> None:
        """Take back every step that was begun, last first, and remove the journal."""
        state = self._state
        if self.has_moved:
            raise StorageError(
                f"This environment has been moved or copied since that `fix`, whose journal was {state.written_in}.",
                f"Undo it with the environment back at that path. The old files are in {self.folder}.",
            )
        state.finished = False
        while state.begun:
            step = state.steps[state.begun - 1]
            if not (state.partial and is_half_moved(step)):
                state.partial = False
                self._save()
                self._clear_way_for(step)
                state.partial = True
                self._save()
            if step.modes:
                with suppress(FileNotFoundError):
                    os.chmod(step.source, step.modes[0])
            else:
                _move(Path(step.target), Path(step.source))
            state.begun, state.partial = state.begun - 1, False
            self._save()
        (self.folder / _FILE).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()

    def place_when_abandoned(self) -> Path:
        """Where `abandon` would keep its files."""
        return next(folder for folder in self._kept_folders() if not os.path.lexists(folder)) / self.folder.name

    def abandon(self) -> None:
        """Stop being a journal, with no step taken back and no file deleted."""
        _move(self.folder, self.place_when_abandoned())

    def _kept_folders(self) -> Iterator[Path]:
        return (self.folder.parent / f"kept-{number}" for number in itertools.count(1))

    def _clear_way_for(self, step: Step) -> None:
        """Save what has been changed or put there since a step was taken, which undoing it would otherwise lose."""
        source, target = Path(step.source), Path(step.target)
        if step.contents and os.path.lexists(target) and contents_of(target) != step.contents:
            self._keep(target)
        elif not step.modes and os.path.lexists(source) and os.path.lexists(target):
            if step.cached:
                shutil.rmtree(source)
            else:
                self._keep(source)

    def _keep(self, path: Path) -> None:
        places = (folder / path.name for folder in self._kept_folders())
        self.kept.append(next(place for place in places if not os.path.lexists(place)))
        _move(path, self.kept[-1])

    def _save(self) -> None:
        draft = self.folder / f"{_FILE}.draft"
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self._state))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / _FILE)


def is_unfinished(site: Path) -> bool:
    """Whether a run has begun to change a site, and has not come to an end."""
    with suppress(OSError, StorageError):
        return (journal := Journal.last(site)) is not None and journal.is_unfinished
    return False


def contents_of(path: Path) -> str:
    """Identify a file or a tree by its names, sizes and times, less what Python caches in it."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    found = ((file, file.lstat()) for file in files if "__pycache__" not in file.parts)
    facts = [(str(f.relative_to(path)), s.st_size, int(s.st_mtime)) for f, s in found if not stat.S_ISDIR(s.st_mode)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def is_half_moved(step: Step) -> bool:
    """Whether both ends of a step exist because a move stopped midway, and not because something new came since."""

    def collides(one: Path, other: Path) -> bool:
        if not os.path.lexists(other) or one.is_symlink():
            return False
        if one.is_dir() and other.is_dir():
            return any(collides(child, other / child.name) for child in one.iterdir())
        return not filecmp.cmp(one, other)

    source, target = Path(step.source), Path(step.target)
    return not step.modes and os.path.lexists(source) and os.path.lexists(target) and not collides(source, target)


def _folders(site: Path) -> list[Path]:
    return sorted(
        (path for path in (site / FOLDER).glob("*") if path.name.isdecimal()), key=lambda path: int(path.name)
    )


def _move(source: Path, target: Path) -> None:
    """Move a file or a tree, or finish moving one. A container's file system cannot rename a folder of its image."""
    for abandoned in (_draft_of(source), _draft_of(target)):
        if os.path.lexists(abandoned):
            abandoned.unlink()
    if not os.path.lexists(source):
        return
    is_folder = source.is_dir() and not source.is_symlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (is_folder and target.exists()):
        try:
            os.replace(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    if is_folder:
        before = source.stat()
        target.mkdir(exist_ok=True)
        shutil.copymode(source, target)
        names = {child.name.removesuffix(_DRAFT) for child in source.iterdir()}
        # A journal's folder counts as empty once its file has left, so that goes last.
        for name in sorted(names, key=lambda name: (name == _FILE, name)):
            _move(source / name, target / name)
        # A newer time would make a distribution look installed since.
        os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
        source.rmdir()
    else:
        # A copy gets its name only once it is whole.
        Path(shutil.copy2(source, _draft_of(target), follow_symlinks=False)).replace(target)
        source.unlink()


def _draft_of(path: Path) -> Path:
    return path.with_name(path.name + _DRAFT)

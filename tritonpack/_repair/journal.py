"""Changing an environment so that every step can be taken back, even after a kill.

Nothing is overwritten or deleted: each step moves a file or a folder, or changes a mode. The
journal is written before each step, beside what was moved away, so the next run finds how far an
earlier one got.
"""

import errno
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from .._catalog.documents import parse_versioned_json
from .._errors import StorageError

FOLDER = ".tritonpack_undo"
SET_ASIDE_MARK = ".set-aside-"
_FILE = "journal.json"
_DRAFT = ".tritonpack-draft"


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """Move `source` to `target`, or change the mode of `source` from one of `modes` to the other.

    `contents` is set if the step installs something, and identifies that. `cached` marks a cache's
    entry: what has taken its place may be thrown away when the step is undone.
    """

    source: str
    target: str = ""
    modes: tuple[int, int] | None = None
    contents: str = ""
    cached: bool = False


class _State(msgspec.Struct, kw_only=True):
    """The contents of a journal's file.

    The first `begun` steps have been started. If `partial`, the last of those may be half done.
    """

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
        self.folder = folder
        self._state = state
        self.kept: list[Path] = []

    @classmethod
    def start(cls, site: Path) -> "Journal":
        """Begin a journal, after any that a site already has."""
        last_number = max(map(_number_of, _folders(site)), default=0)
        folder = site / FOLDER / str(last_number + 1)
        folder.mkdir(parents=True)
        journal = cls(folder, _State(written_in=str(folder)))
        journal._save()
        return journal

    @classmethod
    def last(cls, site: Path) -> "Journal | None":
        """A site's latest journal, if it has any."""
        folders = _folders(site)
        if not folders:
            return None
        folder = max(folders, key=_number_of)
        return cls(folder, _read_state(folder / _FILE))

    @property
    def finished(self) -> bool:
        """Whether the journal's run finished."""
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
        """Whether the journal's run has begun to change site-packages, and has not finished."""
        return bool(self.begun) and not self.finished

    @property
    def written_in(self) -> Path:
        """The journal's folder, as the paths of its steps spell it."""
        return Path(self._state.written_in)

    @property
    def has_moved(self) -> bool:
        """Whether the environment was moved or copied, so that the steps name another environment's files."""
        if not self.begun:
            return False
        return os.path.realpath(self.written_in) != os.path.realpath(self.folder)

    @property
    def saved_at(self) -> int:
        """When the journal was last written, in nanoseconds by its file system's clock."""
        return (self.folder / _FILE).stat().st_mtime_ns

    def new_folder(self, purpose: str) -> Path:
        """A folder on the site's file system, which lasts as long as the journal."""
        number = len(os.listdir(self.folder))
        folder = self.folder / f"{purpose}-{number}"
        folder.mkdir()
        return folder

    def carry_out(self, steps: Sequence[Step], summary: Sequence[str]) -> None:
        """Take these steps."""
        state = self._state
        state.steps += steps
        state.summary += summary
        for step in steps:
            state.begun += 1
            state.partial = True
            self._save()
            if step.modes:
                _, new_mode = step.modes
                os.chmod(step.source, new_mode)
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
            self._undo_last_step()
        (self.folder / _FILE).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()

    def _undo_last_step(self) -> None:
        state = self._state
        step = state.steps[state.begun - 1]
        stopped_midway = state.partial and is_half_moved(step)
        if not stopped_midway:
            state.partial = False
            self._save()
            self._clear_way_for(step)
            state.partial = True
            self._save()
        if step.modes:
            old_mode, _ = step.modes
            with suppress(FileNotFoundError):
                os.chmod(step.source, old_mode)
        else:
            _move(Path(step.target), Path(step.source))
        state.begun -= 1
        state.partial = False
        self._save()

    def path_when_abandoned(self) -> Path:
        """Where `abandon` would keep the journal's files."""
        number = 1
        while os.path.lexists(self._kept_folder(number)):
            number += 1
        return self._kept_folder(number) / self.folder.name

    def abandon(self) -> None:
        """Rename the folder so that it no longer counts as a journal. No step is undone and no file deleted."""
        _move(self.folder, self.path_when_abandoned())

    def _kept_folder(self, number: int) -> Path:
        return self.folder.parent / f"kept-{number}"

    def _clear_way_for(self, step: Step) -> None:
        """Save whatever has changed or appeared since a step, so that undoing it loses nothing."""
        source = Path(step.source)
        target = Path(step.target)
        if step.contents and os.path.lexists(target) and contents_of(target) != step.contents:
            self._keep(target)
        elif _has_both_ends(step):
            if step.cached:
                shutil.rmtree(source)
            else:
                self._keep(source)

    def _keep(self, path: Path) -> None:
        number = 1
        while os.path.lexists(self._kept_folder(number) / path.name):
            number += 1
        kept_path = self._kept_folder(number) / path.name
        self.kept.append(kept_path)
        _move(path, kept_path)

    def _save(self) -> None:
        draft = self.folder / f"{_FILE}.draft"
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self._state))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / _FILE)


def is_unfinished(site: Path) -> bool:
    """Whether a run has begun to change a site, and has not come to an end."""
    try:
        journal = Journal.last(site)
    except (OSError, StorageError):
        return False
    return journal is not None and journal.is_unfinished


def contents_of(path: Path) -> str:
    """Identify a file or a tree by its names, sizes and times, less what Python caches in it."""
    files = [path]
    if path.is_dir():
        files = sorted(path.rglob("*"))
    facts = []
    for file in files:
        if "__pycache__" in file.parts:
            continue
        status = file.lstat()
        if not stat.S_ISDIR(status.st_mode):
            facts.append((str(file.relative_to(path)), status.st_size, int(status.st_mtime)))
    # Journals store this hash, so the form of `facts` must not change.
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def is_half_moved(step: Step) -> bool:
    """Whether a step's source and target both exist because the move stopped, not because a new file came."""
    return _has_both_ends(step) and not _collides(Path(step.source), Path(step.target))


def _has_both_ends(step: Step) -> bool:
    return not step.modes and os.path.lexists(step.source) and os.path.lexists(step.target)


def _collides(source: Path, target: Path) -> bool:
    """Whether some file is at both paths, with different contents."""
    if not os.path.lexists(target) or source.is_symlink():
        return False
    if source.is_dir() and target.is_dir():
        return any(_collides(child, target / child.name) for child in source.iterdir())
    return not filecmp.cmp(source, target)


def _folders(site: Path) -> list[Path]:
    return [path for path in (site / FOLDER).glob("*") if path.name.isdecimal()]


def _number_of(folder: Path) -> int:
    return int(folder.name)


def _read_state(path: Path) -> _State:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        # The journal's folder was being made or removed, and holds nothing of the user's.
        return _State()
    hint = "Upgrade tritonpack; or save what you need from that folder, and delete it."
    return parse_versioned_json(data, _State, name=str(path), newest_schema=1, error=StorageError, hint=hint)


def _move(source: Path, target: Path) -> None:
    """Move a file or a tree, or finish a move that was cut short."""
    for abandoned in (_draft_of(source), _draft_of(target)):
        if os.path.lexists(abandoned):
            abandoned.unlink()
    if not os.path.lexists(source):
        return
    is_folder = source.is_dir() and not source.is_symlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    was_cut_short = is_folder and target.exists()
    if not was_cut_short and _try_rename(source, target):
        return
    if is_folder:
        _move_each_child(source, target)
    else:
        _copy_and_delete(source, target)


def _try_rename(source: Path, target: Path) -> bool:
    """Rename, and say whether that worked. A container cannot rename a folder of its image."""
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
        raise
    return True


def _move_each_child(source: Path, target: Path) -> None:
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


def _copy_and_delete(source: Path, target: Path) -> None:
    # A copy gets its name only once it is whole.
    draft = _draft_of(target)
    shutil.copy2(source, draft, follow_symlinks=False)
    draft.replace(target)
    source.unlink()


def _draft_of(path: Path) -> Path:
    return path.with_name(path.name + _DRAFT)

"""The cache: files named by their SHA-256, and small notes that remember which file some work produced."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import platformdirs

from . import users
from .folders import private_folder, storage_errors, sweep, write_atomically
from .hashing import sha256_file

# A new layout gets a new folder, so that releases can share one cache.
_LAYOUT = "v1"
# Apart, so that CI can share downloads between jobs and keep each job's cores by themselves.
_FILE_FOLDERS = ("downloads", "cores")
_WORK_FOLDERS = ("git", "compiler", "logs", "partial", "fixes", "wine", "scans")

T = TypeVar("T")


class Item(NamedTuple):
    """One file or folder that can be pruned."""

    kind: str
    name: str
    size: int
    last_used: float
    path: Path


def key_of(*parts: object) -> str:
    """A name for some work, from everything that decides its result."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def _usual_place() -> str:
    """The user's cache folder. A uid with no passwd entry and no HOME has none, and gets a temporary one."""
    with suppress(RuntimeError, KeyError):
        if not (usual := platformdirs.user_cache_dir("tritonpack")).startswith("~"):
            return usual
    return os.path.join(tempfile.gettempdir(), f"tritonpack-{getattr(os, 'getuid', int)()}")


class Store:
    """The cache."""

    def __init__(self, root: Path | None = None) -> None:
        chosen = root or os.environ.get("TRITONPACK_CACHE_DIR") or _usual_place()
        self.root = Path(os.path.expanduser(chosen)).absolute()
        self.home = self.root / _LAYOUT
        self._checked: set[str] = set()

    def writing(self) -> AbstractContextManager[None]:
        """Turn the system's errors into one that names the cache."""
        return storage_errors(
            f"write to the cache in {self.root}",
            "Run `tritonpack cache prune`, or set TRITONPACK_CACHE_DIR to a writable folder with room.",
        )

    def folder(self, *names: str) -> Path:
        """A folder in the cache, made if need be and marked as used."""
        path = self.home.joinpath(*names)
        users.sign_in(self.home)
        with self.writing():
            path.mkdir(parents=True, exist_ok=True)
            os.utime(path)
        return path

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A private folder on the cache's file system, from which files can be moved in."""
        with self.writing(), private_folder(self.home / "scratch") as folder:
            yield folder

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Let one process do the work for `key` while the others wait for its result."""
        from filelock import FileLock

        lock = FileLock(self.folder("locks") / key)
        with self.writing():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _path(self, sha256: str) -> Path:
        paths = [self.home / folder / sha256 for folder in _FILE_FOLDERS]
        return next((path for path in paths if os.path.exists(path)), paths[0])

    def has(self, sha256: str) -> bool:
        """Whether a file is there, whole or not."""
        return self._path(sha256).is_file()

    def get(self, sha256: str) -> Path | None:
        """The file, once its hash has been checked; None if it is absent or damaged."""
        path = self._path(sha256)
        if not os.path.exists(path):
            return None
        users.sign_in(self.home)
        with suppress(OSError):  # A read-only cache still serves what it has.
            os.utime(path)
        try:
            if not (sha256 in self._checked and path.exists()) and sha256_file(path) != sha256:
                return None
        except OSError:
            return None
        self._checked.add(sha256)
        return path

    def put(self, file: Path, name: str, sha256: str | None = None, made_here: bool = False) -> str:
        """Move `file`, which must be inside the cache, to its address."""
        sha256 = sha256 or sha256_file(file)
        with self.writing():
            os.utime(file)
            (self.folder("names") / sha256).write_text(name, encoding="utf-8")
            file.replace(
                self._path(sha256) if self.has(sha256) else self.folder("cores" if made_here else "downloads") / sha256
            )
        self._checked.add(sha256)
        return sha256

    def recall(self, key: str, kind: type[T], shelf: str = "notes") -> T | None:
        """The note kept under a key, if there is a readable one of this kind."""
        try:
            return msgspec.json.decode((self.home / shelf / key).read_bytes(), type=kind)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def remember(self, key: str, note: object, shelf: str = "notes") -> None:
        """Keep a note under a key."""
        write_atomically(self.folder(shelf) / key, msgspec.json.encode(note))

    def made_once(self, key: str, name: str, make: Callable[[Path], None]) -> tuple[str, Path]:
        """The hash and path of the file that `make` writes, which runs only if no earlier result is whole."""

        def earlier() -> tuple[str, Path] | None:
            sha256 = self.recall(key, str)
            return (sha256, path) if sha256 and (path := self.get(sha256)) else None

        if found := earlier():
            return found
        with self.lock(key), self.workspace() as folder:
            if found := earlier():
                return found
            make(folder / "result")
            sha256 = self.put(folder / "result", name, made_here=True)
            self.remember(key, sha256)
            return sha256, self._path(sha256)

    def items(self) -> list[Item]:
        """Everything that can be pruned."""
        found = []
        for kind in (*_FILE_FOLDERS, *_WORK_FOLDERS):
            for path in sorted((self.home / kind).glob("[!.]*")):
                with suppress(FileNotFoundError):  # Another run may be pruning.
                    found.append(Item(kind, self._name(path), _size(path), path.stat().st_mtime, path))
        return found

    def _name(self, path: Path) -> str:
        label = self.home / "names" / path.name
        return label.read_text(encoding="utf-8", errors="replace") if label.is_file() else path.name

    def prune(self, unused_days: float) -> list[Item]:
        """Remove what has not been used for so many days, and return that. What a running command has used stays."""
        busy_since = users.in_use_since(self.home)
        stale = [
            item
            for item in self.items()
            if item.last_used <= time.time() - unused_days * 86400
            and (busy_since is None or item.last_used < busy_since)
        ]
        with storage_errors(f"prune the cache in {self.root}", "Check who owns that folder."):
            sweep(self.home / "scratch")
            for item in stale:
                if item.path.is_dir():
                    # Renamed first, so that an interrupted prune leaves no half of a repository.
                    with private_folder(self.home / "scratch") as trash:
                        shutil.move(item.path, trash / "item")
                else:
                    item.path.unlink(missing_ok=True)
                    (self.home / "names" / item.path.name).unlink(missing_ok=True)
            for note in (self.home / "notes").glob("[!.]*") if unused_days == 0 and busy_since is None else ():
                note.unlink(missing_ok=True)
        return stale


def _size(path: Path) -> int:
    if not path.is_dir():
        return path.lstat().st_size
    return sum(os.lstat(Path(top, name)).st_size for top, _, names in os.walk(path) for name in names)

"""The cache: files named by their SHA-256, notes of which work produced each, and pruning around running commands."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import platformdirs

from .._events import Listener
from .folders import LONGEST_RUN_SECONDS, private_folder, sha256_file, storage_errors, sweep, write_atomically

RUNS_FOLDER = "running"
_guard = threading.Lock()

# A new layout gets a new folder, so that releases can share one cache.
_LAYOUT = "v1"
# Separate folders, so that CI can share downloads between jobs and cache each job's base wheels apart.
_FILE_FOLDERS = ("downloads", "cores")
_WORK_FOLDERS = (
    "git",
    "compiler",
    "logs",
    "partial",
    "fixes",
    "wine",
    "scans",
    "kernels",
    "written",
    "replaced",
    "torches",
)
_SECONDS_IN_A_DAY = 86400

T = TypeVar("T")


class _Run(NamedTuple):
    """The caches that a run has registered in, and what removes its markers from them as it ends."""

    cleanup: ExitStack
    caches: set[Path]


_runs: list[_Run] = []


@contextmanager
def protecting_cache_entries() -> Iterator[None]:
    """Keep the cache entries that the block uses from being pruned. An unused cache gets no marker."""
    with ExitStack() as cleanup:
        run = _Run(cleanup, caches=set())
        _runs.append(run)
        try:
            yield
        finally:
            _runs.remove(run)


def register_run(cache: Path) -> None:
    """Mark a cache as used by the runs of this process. The marker expires with the process."""
    with _guard:
        for run in list(_runs):
            if cache not in run.caches:
                run.caches.add(cache)
                with suppress(OSError):  # Nothing can be pruned from a read-only cache either.
                    run.cleanup.enter_context(private_folder(cache / RUNS_FOLDER))


def in_use_since(cache: Path) -> float | None:
    """When the earliest run that is still using a cache began to."""
    sweep(cache / RUNS_FOLDER)
    starts = []
    for marker in (cache / RUNS_FOLDER).glob(".*"):
        with suppress(FileNotFoundError):
            starts.append(marker.stat().st_mtime)
    return min((start for start in starts if time.time() - start < LONGEST_RUN_SECONDS), default=None)


class Item(NamedTuple):
    """One file or folder that can be pruned."""

    kind: str
    name: str
    size: int
    last_used: float
    path: Path


class StoredFile(NamedTuple):
    """A file in the cache."""

    sha256: str
    path: Path


def key_of(*parts: object) -> str:
    """A name for some work, from everything that decides its result."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


class Store:
    """The cache."""

    def __init__(self, root: Path | None = None) -> None:
        location = _default_root() if root is None else str(root)
        self.root = Path(os.path.expanduser(location)).absolute()
        self.home = self.root / _LAYOUT
        self._checked: set[str] = set()

    def writing(self) -> AbstractContextManager[None]:
        """Turn an OSError into a StorageError that names the cache."""
        return storage_errors(
            f"write to the cache in {self.root}",
            "Run `tritonpack cache prune`, or set TRITONPACK_CACHE_DIR to a writable folder with room.",
        )

    def folder(self, *names: str) -> Path:
        """A folder in the cache, made if need be and marked as used."""
        path = self.home.joinpath(*names)
        register_run(self.home)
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
        # filelock is slow to import, and a run that finds all it needs in the cache takes no lock.
        from filelock import FileLock

        lock = FileLock(self.folder("locks") / key)
        with self.writing():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _path(self, sha256: str) -> Path:
        """Where a file is, or where it would be as a download."""
        for folder in _FILE_FOLDERS:
            path = self.home / folder / sha256
            if os.path.exists(path):
                return path
        return self.home / "downloads" / sha256

    def has(self, sha256: str) -> bool:
        """Whether the cache has a file, intact or not."""
        return self._path(sha256).is_file()

    def get(self, sha256: str) -> Path | None:
        """The file, once its hash has been checked; None if it is absent or damaged."""
        path = self._path(sha256)
        if not os.path.exists(path):
            return None
        register_run(self.home)
        with suppress(OSError):  # A read-only cache can still be read.
            os.utime(path)
        try:
            was_checked = sha256 in self._checked and path.exists()
            if not was_checked and sha256_file(path) != sha256:
                return None
        except OSError:
            return None
        self._checked.add(sha256)
        return path

    def put(self, file: Path, name: str, sha256: str | None = None, made_here: bool = False) -> str:
        """Move `file`, which must be inside the cache, to the path that its SHA-256 gives it."""
        sha256 = sha256 or sha256_file(file)
        with self.writing():
            os.utime(file)
            (self.folder("names") / sha256).write_text(name, encoding="utf-8")
            if self.has(sha256):
                file.replace(self._path(sha256))
            elif made_here:
                file.replace(self.folder("cores") / sha256)
            else:
                file.replace(self.folder("downloads") / sha256)
        self._checked.add(sha256)
        return sha256

    def recall(self, key: str, kind: type[T], subfolder: str = "notes") -> T | None:
        """The note kept under a key, if there is a readable one of this kind."""
        try:
            return msgspec.json.decode((self.home / subfolder / key).read_bytes(), type=kind)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def remember(self, key: str, note: object, subfolder: str = "notes") -> None:
        """Keep a note under a key."""
        write_atomically(self.folder(subfolder) / key, msgspec.json.encode(note))

    def made_once(self, key: str, name: str, make: Callable[[Path], None]) -> StoredFile:
        """The file that `make` writes, which runs only if no earlier result is whole."""
        if earlier := self._earlier_result(key):
            return earlier
        with self.lock(key), self.workspace() as folder:
            # Another process may have made it while this one waited for the lock.
            if earlier := self._earlier_result(key):
                return earlier
            make(folder / "result")
            sha256 = self.put(folder / "result", name, made_here=True)
            self.remember(key, sha256)
            return StoredFile(sha256, self._path(sha256))

    def _earlier_result(self, key: str) -> StoredFile | None:
        sha256 = self.recall(key, str)
        if not sha256:
            return None
        path = self.get(sha256)
        if path is None:
            return None
        return StoredFile(sha256, path)

    def items(self) -> list[Item]:
        """Everything that can be pruned."""
        found = []
        for kind in (*_FILE_FOLDERS, *_WORK_FOLDERS):
            for path in sorted((self.home / kind).glob("[!.]*")):
                with suppress(FileNotFoundError):  # Another run may be pruning.
                    item = Item(kind, self._name(path), _size(path), path.stat().st_mtime, path)
                    found.append(item)
        return found

    def _name(self, path: Path) -> str:
        label = self.home / "names" / path.name
        if not label.is_file():
            return path.name
        return label.read_text(encoding="utf-8", errors="replace")

    def prune(self, unused_days: float) -> list[Item]:
        """Remove what has not been used for so many days, and return that.

        What a running command has used stays.
        """
        cutoff = time.time() - unused_days * _SECONDS_IN_A_DAY
        removed = []
        with storage_errors(f"prune the cache in {self.root}", "Check who owns that folder."):
            sweep(self.home / "scratch")
            for item in self.items():
                if item.last_used <= cutoff and self._is_still_unused(item.path, cutoff):
                    self._remove(item.path)
                    removed.append(item)
            if unused_days == 0 and in_use_since(self.home) is None:
                for note in (self.home / "notes").glob("[!.]*"):
                    note.unlink(missing_ok=True)
        return removed

    def _is_still_unused(self, path: Path, cutoff: float) -> bool:
        """This is asked just before each removal, since a command may start while the cache is being listed."""
        busy_since = in_use_since(self.home)
        try:
            last_used = path.stat().st_mtime
        except FileNotFoundError:  # Another run is pruning.
            return False
        return last_used <= cutoff and (busy_since is None or last_used < busy_since)

    def _remove(self, path: Path) -> None:
        if path.is_dir():
            # Renamed first, so that an interrupted prune leaves no half of a repository.
            with private_folder(self.home / "scratch") as trash:
                shutil.move(path, trash / "item")
        else:
            path.unlink(missing_ok=True)
            (self.home / "names" / path.name).unlink(missing_ok=True)


def save_before_replacing(path: Path, new_sha256: str, store: Store, listener: Listener) -> None:
    """Copy any other wheel at this path into the cache. It may have been the input, or have needed a GPU."""
    if not path.is_file():
        return
    sha256 = sha256_file(path)
    if sha256 == new_sha256:
        return
    with store.writing():
        copy = shutil.copyfile(path, store.folder("replaced", sha256[:12]) / path.name)
    listener.warn(f"{path} replaces a different wheel of that name, which is kept as {copy}")


def _default_root() -> str:
    """The folder that the variable names, or else the user's cache folder."""
    if named := os.environ.get("TRITONPACK_CACHE_DIR"):
        return named
    with suppress(RuntimeError, KeyError):
        folder = platformdirs.user_cache_dir("tritonpack")
        if not folder.startswith("~"):
            return folder
    # A uid with no passwd entry and no HOME has no cache folder.
    uid = os.getuid() if hasattr(os, "getuid") else 0
    return os.path.join(tempfile.gettempdir(), f"tritonpack-{uid}")


def _size(path: Path) -> int:
    if not path.is_dir():
        return path.lstat().st_size
    total = 0
    for folder, _, names in os.walk(path):
        total += sum(Path(folder, name).lstat().st_size for name in names)
    return total

"""Getting pinned files into the cache. Nothing is used before its SHA-256 has been checked."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

from .._errors import FetchError, FullDiskError, StorageError
from .._events import Listener
from .._model.origin import Artifact
from .._system import parallel
from .._system.hashing import sha256_file
from .._system.store import Store, key_of
from .._text import redact, size_text

if TYPE_CHECKING:
    from .._system.http import Http
    from .._system.package_index import Link, PackageIndex

_PARALLEL_DOWNLOADS = 4
_OTHER_BYTES = "A published file never changes, so name a mirror of the Python package index with --index-url."
_CHANGED = "If it was changed on purpose, run `tritonpack lock`."

T = TypeVar("T")


class Fetcher:
    """Gets pinned files, from the cache if it has them."""

    def __init__(self, store: Store, listener: Listener, index_url: str | None = None, offline: bool = False) -> None:
        self._store = store
        self._listener = listener
        self._offline = offline
        self._index_url = index_url
        self._failures: dict[str, FetchError | StorageError] = {}
        self._clients: tuple[Http, PackageIndex] | None = None
        self._guard = threading.Lock()

    def _network(self) -> "tuple[Http, PackageIndex]":
        """The HTTP and index clients, made on the first cache miss: a warm run never pays for importing them."""
        with self._guard:
            if self._clients is None:
                from .._system.http import Http
                from .._system.package_index import PackageIndex
                from .._system.pip_config import PipConfig

                config = PipConfig()
                http = Http(config, self._listener)
                self._clients = http, PackageIndex(http, config, self._index_url)
            return self._clients

    @property
    def index(self) -> "PackageIndex":
        """The package index's client."""
        return self._network()[1]

    def cached_size(self, sha256: str) -> int | None:
        """The size of a file that is already in the cache."""
        path = self._store.get(sha256)
        return path.stat().st_size if path else None

    def prefetch(self, wanted: Iterable[tuple[Artifact, Path]]) -> None:
        """Fetch in parallel. A failure is kept for whoever asks for that file with `get`."""

        def attempt(item: tuple[Artifact, Path]) -> None:
            with suppress(FetchError, StorageError):
                self.get(*item)

        distinct = {artifact.sha256: (artifact, folder) for artifact, folder in wanted}
        parallel.run_all(attempt, sorted(distinct.values(), key=lambda item: -item[0].size), _PARALLEL_DOWNLOADS)

    def get(self, artifact: Artifact, folder: Path = Path()) -> Path:
        """The cached copy of a file, fetched first if need be.

        `folder` is that of the recipe, against which a local file's path is resolved.
        """
        if artifact.sha256 in self._failures:
            raise self._failures[artifact.sha256]
        try:
            return self._store.get(artifact.sha256) or self._fetch(artifact, folder)
        except (FetchError, StorageError) as error:
            # A cache that is only read-only has simply missed.
            failure = error if isinstance(error, FullDiskError) else FetchError(error.message, error.hint)
            self._failures[artifact.sha256] = failure
            raise failure from None

    def look_into(self, artifact: Artifact, folder: Path, read: Callable[[IO[bytes]], T]) -> T:
        """Run `read` on a file. Of one that an index has in ranges, only what it reads is fetched, and not hashed."""
        from .._system.remote_file import RangesRefusedError, open_remote

        if artifact.project is not None and not self._store.has(artifact.sha256):
            location = next(self._locations(artifact, folder), None)
            if isinstance(location, str) and location.startswith(("http://", "https://")):
                with suppress(RangesRefusedError), open_remote(self._network()[0], location, artifact.size) as file:
                    return read(file)
        with self.get(artifact, folder).open("rb") as file:
            return read(file)

    def _fetch(self, artifact: Artifact, folder: Path) -> Path:
        """Try each place that offers a file, while other processes that want it wait."""
        state = "damaged in" if self._store.has(artifact.sha256) else "not in"
        if self._offline and artifact.path is None:
            raise FetchError(f"{artifact.filename} is {state} the cache.", "Run once without --offline.")
        with self._store.lock(artifact.sha256):
            if path := self._store.get(artifact.sha256):  # Another process was fetching it.
                return path
            if self._store.has(artifact.sha256):
                self._listener.warn(f"{artifact.filename} is damaged in the cache; fetching it again")
            problems = []
            for location in self._locations(artifact, folder):
                try:
                    if isinstance(location, FetchError):
                        raise location
                    return self._fetch_from(location, artifact)
                except FetchError as error:
                    problems.append(error)
        if problems:
            raise problems[0]
        if artifact.project is None:
            raise FetchError(f"{artifact.filename} is {state} the cache, and has no address.", "Build it again.")
        raise FetchError(f"No index offers {artifact.filename}.", "Name a mirror that has it with --index-url.")

    def _locations(self, artifact: Artifact, folder: Path) -> Iterator[str | FetchError]:
        if artifact.project is not None:
            yield from self.index.locations(artifact.project, artifact.filename, artifact.sha256)
        elif artifact.url is not None:
            yield artifact.url
        elif artifact.path is not None:
            yield (folder / artifact.path).absolute().as_uri()

    def _fetch_from(self, url: str, artifact: Artifact) -> Path:
        self._listener.step(f"Fetching {artifact.filename} ({size_text(artifact.size)})")
        partial = self._store.folder("partial") / artifact.sha256
        # What an earlier run left may be bad, so a resumed download gets a second try from the start.
        for _ in range(2 if partial.exists() else 1):
            self._transfer(url, partial, artifact.filename, artifact.size)
            actual = sha256_file(partial)
            if actual == artifact.sha256:
                self._store.put(partial, artifact.filename, actual)
                return self.get(artifact)
            partial.unlink()
        raise FetchError(
            f"{artifact.filename} from {redact(url)} has SHA-256 {actual}, but {artifact.sha256} is pinned.",
            "The file was discarded. " + (_OTHER_BYTES if artifact.project else _CHANGED),
        )

    def offered(self, project: str) -> "list[Link]":
        """The files of a project on the main index."""
        if self._offline:
            raise FetchError(f"Looking {project} up needs the index, which --offline forbids.", "Name a wheel instead.")
        return self.index.files(project)

    def get_from(self, url: str, filename: str, sha256: str | None) -> Path:
        """The cached copy of a file that no manifest pins. If its hash is known, it must have that."""
        if sha256 is not None and (path := self._store.get(sha256)):
            return path
        if self._offline:
            raise FetchError(f"{filename} is not in the cache.", "Run once without --offline.")
        actual, size = self.discover(url, filename, "")
        if sha256 not in (None, actual):
            raise FetchError(f"{redact(url)} has SHA-256 {actual}, not the {sha256} given for it.", "Find out why.")
        return self.get(Artifact(filename=filename, size=size, sha256=actual))

    def discover(self, url: str, filename: str, purpose: str = " to pin it") -> tuple[str, int]:
        """Fetch a file that is not pinned. Returns its SHA-256 and size."""
        self._listener.step(f"Fetching {filename}{purpose}")
        with self._store.lock(key_of(url)), self._store.workspace() as folder:
            self._transfer(url, folder / "file", filename, None)
            size = (folder / "file").stat().st_size
            return self._store.put(folder / "file", filename), size

    def _transfer(self, url: str, file: Path, name: str, size: int | None) -> None:
        from .._system.package_index import local_path

        source = local_path(url)
        if source is not None and not source.is_file():
            raise FetchError(f"{source} does not exist.", "Put the file there, or correct the recipe's path.")
        with self._store.writing():
            if source is None:
                self._network()[0].download(url, file, name, size)
            else:
                shutil.copyfile(source, file)

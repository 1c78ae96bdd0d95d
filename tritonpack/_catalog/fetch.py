"""Getting pinned files into the cache. Nothing is used before its SHA-256 has been checked."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from .._errors import FetchError, FullDiskError, StorageError
from .._events import Listener
from .._system import parallel
from .._system.folders import sha256_file
from .._system.store import Store, key_of
from .._text import redact, size_text
from .manifest import Artifact

# The network's modules load requests, which is slow. They are imported where they are used, so
# that a run which finds everything in the cache does not wait for that.
if TYPE_CHECKING:
    from .._system.http import Http
    from .._system.package_index import Link, PackageIndex

_PARALLEL_DOWNLOADS = 4

T = TypeVar("T")


class Discovered(NamedTuple):
    """The hash and size of a download that no manifest pins."""

    sha256: str
    size: int


class _Clients(NamedTuple):
    http: "Http"
    package_index: "PackageIndex"


class Fetcher:
    """Gets pinned files, from the cache if it has them."""

    def __init__(self, store: Store, listener: Listener, index_url: str | None = None, offline: bool = False) -> None:
        self._store = store
        self._listener = listener
        self.offline = offline
        self.index_url = index_url
        self._failures: dict[str, FetchError | FullDiskError] = {}
        self._clients: _Clients | None = None
        self._clients_lock = threading.Lock()

    def _network(self) -> _Clients:
        """The clients, which are made on the first cache miss and shared by all threads."""
        with self._clients_lock:
            if self._clients is None:
                from .._system.http import Http
                from .._system.package_index import PackageIndex
                from .._system.pip_config import PipConfig

                config = PipConfig()
                http = Http(config, self._listener)
                self._clients = _Clients(http, PackageIndex(http, config, self.index_url))
            return self._clients

    @property
    def index(self) -> "PackageIndex":
        """The package index's client."""
        return self._network().package_index

    def cached_size(self, sha256: str) -> int | None:
        """The size of a file that is already in the cache."""
        path = self._store.get(sha256)
        if path is None:
            return None
        return path.stat().st_size

    def prefetch(self, wanted: Iterable[tuple[Artifact, Path]]) -> None:
        """Fetch in parallel. A failure is kept for whoever asks for that file with `get`."""

        def attempt(download: tuple[Artifact, Path]) -> None:
            artifact, folder = download
            with suppress(FetchError, StorageError):
                self.get(artifact, folder)

        distinct = {artifact.sha256: (artifact, folder) for artifact, folder in wanted}
        largest_first = sorted(distinct.values(), key=lambda download: -download[0].size)
        parallel.run_all(attempt, largest_first, _PARALLEL_DOWNLOADS)

    def get(self, artifact: Artifact, folder: Path = Path()) -> Path:
        """The cached copy of a file, fetched first if need be.

        `folder` is that of the recipe, against which a local file's path is resolved.
        """
        if artifact.sha256 not in self._failures:
            try:
                return self._store.get(artifact.sha256) or self._fetch(artifact, folder)
            except FullDiskError as error:
                self._failures[artifact.sha256] = error
            except (FetchError, StorageError) as error:
                # A cache that is merely read-only counts as a miss, so this is a FetchError.
                self._failures[artifact.sha256] = FetchError(error.message, error.hint)
        raise self._failures[artifact.sha256] from None

    def look_into(self, artifact: Artifact, folder: Path, read: Callable[[IO[bytes]], T]) -> T:
        """Run `read` on a file.

        If an index serves it in ranges, only the parts that are read are fetched, and its hash is
        not checked.
        """
        from .._system.http import RangesRefusedError, open_remote

        if artifact.project is not None and not self._store.has(artifact.sha256):
            location = next(self._locations(artifact, folder), None)
            if isinstance(location, str) and location.startswith(("http://", "https://")):
                http = self._network().http
                with suppress(RangesRefusedError), open_remote(http, location, artifact.size) as file:
                    return read(file)
        with self.get(artifact, folder).open("rb") as file:
            return read(file)

    def look_into_url(self, url: str, filename: str, sha256: str | None, read: Callable[[IO[bytes]], T]) -> T:
        """Run `read` on a file that no manifest pins, in ranges if the server allows.

        Only a whole file shows its hash, so one whose `sha256` is given is fetched whole.
        """
        if sha256 is None and not self.offline:
            from .._system.http import RangesRefusedError, open_remote, remote_size

            http = self._network().http
            with suppress(RangesRefusedError), open_remote(http, url, remote_size(http, url)) as file:
                return read(file)
        with self.get_from(url, filename, sha256).open("rb") as file:
            return read(file)

    def _fetch(self, artifact: Artifact, folder: Path) -> Path:
        """Try each location that offers a file, while other processes that want it wait."""
        if self.offline and artifact.path is None:
            raise FetchError(f"{self._cache_miss(artifact)}.", "Run once without --offline.")
        problems = []
        with self._store.lock(artifact.sha256):
            if path := self._store.get(artifact.sha256):  # Another process was fetching it.
                return path
            if self._store.has(artifact.sha256):
                self._listener.warn(f"{self._cache_miss(artifact)}; fetching it again")
            for location in self._locations(artifact, folder):
                if isinstance(location, FetchError):
                    problems.append(location)
                    continue
                try:
                    return self._fetch_from(location, artifact)
                except FetchError as error:
                    problems.append(error)
        if problems:
            raise problems[0]
        if artifact.project is None:
            message = f"{self._cache_miss(artifact)}, and has no address."
            raise FetchError(message, "Build it again.")
        hint = "Name a mirror that has it with --index-url."
        raise FetchError(f"No index offers {artifact.filename}.", hint)

    def _cache_miss(self, artifact: Artifact) -> str:
        """Say why the cache cannot give a file."""
        if self._store.has(artifact.sha256):
            return f"{artifact.filename} is damaged in the cache"
        return f"{artifact.filename} is not in the cache"

    def _locations(self, artifact: Artifact, folder: Path) -> Iterator[str | FetchError]:
        """Each URL to try, or else the reason why an index could not give one."""
        if artifact.project is not None:
            yield from self.index.locations(artifact.project, artifact.filename, artifact.sha256)
        elif artifact.url is not None:
            yield artifact.url
        elif artifact.path is not None:
            yield (folder / artifact.path).absolute().as_uri()

    def _fetch_from(self, url: str, artifact: Artifact) -> Path:
        self._listener.step(f"Fetching {artifact.filename} ({size_text(artifact.size)})")
        partial = self._store.folder("partial") / artifact.sha256
        attempts = 1
        if partial.exists():
            # What an earlier run left may be bad, so a resumed download gets a second, fresh try.
            attempts = 2
        for _ in range(attempts):
            self._transfer(url, partial, artifact.filename, artifact.size)
            actual = sha256_file(partial)
            if actual == artifact.sha256:
                self._store.put(partial, artifact.filename, actual)
                return self.get(artifact)
            partial.unlink()
        raise _wrong_hash_error(artifact, url, actual)

    def offered(self, project: str) -> "list[Link]":
        """The files of a project on the main index."""
        if self.offline:
            message = f"Looking {project} up needs the index, which --offline forbids."
            raise FetchError(message, "Name a wheel instead.")
        return self.index.files(project)

    def get_from(self, url: str, filename: str, sha256: str | None) -> Path:
        """The cached copy of a file that no manifest pins. It must have `sha256`, if given."""
        if sha256 is not None:
            path = self._store.get(sha256)
            if path is not None:
                return path
        if self.offline:
            raise FetchError(f"{filename} is not in the cache.", "Run once without --offline.")
        found = self.discover(url, filename, purpose="")
        if sha256 not in (None, found.sha256):
            message = f"{redact(url)} has SHA-256 {found.sha256}, not the {sha256} given for it."
            raise FetchError(message, "Find out why.")
        return self.get(Artifact(filename=filename, size=found.size, sha256=found.sha256))

    def discover(self, url: str, filename: str, purpose: str = " to pin it") -> Discovered:
        """Fetch a file that is not pinned into the cache."""
        self._listener.step(f"Fetching {filename}{purpose}")
        with self._store.lock(key_of(url)), self._store.workspace() as folder:
            file = folder / "file"
            self._transfer(url, file, filename, None)
            size = file.stat().st_size
            return Discovered(self._store.put(file, filename), size)

    def _transfer(self, url: str, file: Path, name: str, size: int | None) -> None:
        """Download or copy what is at `url` to `file`."""
        from .._system.package_index import local_path

        source = local_path(url)
        if source is not None and not source.is_file():
            hint = "Put the file there, or correct the recipe's path."
            raise FetchError(f"{source} does not exist.", hint)
        with self._store.writing():
            if source is None:
                self._network().http.download(url, file, name, size)
            else:
                shutil.copyfile(source, file)


def _wrong_hash_error(artifact: Artifact, url: str, actual: str) -> FetchError:
    if artifact.project:
        advice = "A published file never changes, so name a mirror of the Python package index with --index-url."
    else:
        advice = "If it was changed on purpose, run `tritonpack lock`."
    return FetchError(
        f"{artifact.filename} from {redact(url)} has SHA-256 {actual}, but {artifact.sha256} is pinned.",
        f"The file was discarded. {advice}",
    )

"""Triton's cache during a rehearsal, and the compile that a miss starts.

The cache lies within tritonpack's, whichever folder the program asks for.
"""

import json
import os
import tempfile
import threading
from typing import Any, Callable, Dict, NamedTuple, Optional

from ..pack_runtime import identity, inputs

GROUP_PREFIX = "__grp__"
INPUTS_FILE = "inputs"
_TIMINGS = ".autotune.json"


def write_atomically(path: str, data: bytes) -> None:
    """Write a file so that no other process sees a part of it."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".")
    with open(descriptor, "wb") as file:
        file.write(data)
    os.replace(draft, path)


class CacheRoots(NamedTuple):
    """The folder that caches kernels for later rehearsals, and the folder for this rehearsal alone."""

    persistent: str
    temporary: str


def _do_nothing(*args: object) -> None:
    pass


class CacheEntry:
    """The files of one key, with the methods of Triton's cache managers.

    A kernel has a folder for each set of inputs that its key leaves out. If those cannot be known, it is cached
    for this rehearsal alone.
    `on_request` is called when a kernel is wanted, and may have it compiled before Triton learns that it was missing.
    """

    def __init__(
        self,
        roots: CacheRoots,
        key: str,
        on_request: Callable[["CacheEntry", str], None] = _do_nothing,
        on_missing_module: Callable[["CacheEntry"], None] = _do_nothing,
    ) -> None:
        self.key = key
        self.inputs = None
        self.cache_dir = os.path.join(roots.persistent, key)
        if roots.persistent != roots.temporary:
            self.inputs = inputs.current(key)
        if self.inputs is not None:
            self.cache_dir = _folder_for(roots, key, self.inputs)
        self.lock_path = self.path("lock")
        self._on_request = on_request
        self._on_missing_module = on_missing_module
        os.makedirs(self.cache_dir, exist_ok=True)

    def path(self, filename: str) -> str:
        """Where a file of this key is, or would be."""
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        """Whether a file is cached."""
        return os.path.exists(self.path(filename))

    def get_file(self, filename: str) -> Optional[str]:
        """The path of a cached file."""
        if self.has_file(filename):
            return self.path(filename)
        if filename.endswith(".so"):
            self._on_missing_module(self)
        return None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Store a file, unless it has an autotuner's timings, which here are made up."""
        if not isinstance(data, bytes):
            data = str(data).encode()
        if not filename.endswith(_TIMINGS):
            write_atomically(self.path(filename), data)
        return self.path(filename)

    def complete_group(self, filename: str) -> Optional[Dict[str, str]]:
        """A kernel's files by their names, if each is there at its full size."""
        try:
            with open(self.path(GROUP_PREFIX + filename), encoding="utf-8") as file:
                sizes = json.load(file)
            is_whole = all(os.path.getsize(self.path(name)) == size for name, size in sizes.items())
        except (OSError, ValueError):
            return None
        if not is_whole:
            return None
        return {name: self.path(name) for name in sizes}

    def get_group(self, filename: str) -> Optional[Dict[str, str]]:
        """A kernel's files by their names. If there are none, Triton compiles it."""
        self._on_request(self, filename)
        return self.complete_group(filename)

    def put_group(self, filename: str, group: Dict[str, str]) -> str:
        """Note that a kernel is complete, and which files it has."""
        sizes = {name: os.path.getsize(path) for name, path in group.items()}
        if self.inputs is not None and self.inputs.settings:
            digests = {"settings": self.inputs.settings, "values": self.inputs.values(), "ir": self.inputs.ir()}
            self.put(json.dumps(digests), INPUTS_FILE)
        return self.put(json.dumps(sizes), GROUP_PREFIX + filename)


class MirroredCache:
    """The program's own cache, where Inductor looks for files, kept in step with an entry of tritonpack's."""

    def __init__(self, own: Any, entry: CacheEntry, on_compiled: Callable[[], object] = _do_nothing) -> None:
        self._own = own
        self._entry = entry
        self._on_compiled = on_compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def get_group(self, filename: str) -> Optional[Dict[str, str]]:
        """A kernel's files, if the entry has them. Whatever the program's own cache has may be stale."""
        group = self._entry.get_group(filename)
        return group and _copy(group, filename, self._own)

    def put_group(self, filename: str, group: Dict[str, str]) -> Any:
        """Keep a kernel in both."""
        _copy(group, filename, self._entry)
        self._on_compiled()
        return self._own.put_group(filename, group)


def _copy(group: Dict[str, str], filename: str, cache: Any) -> Dict[str, str]:
    copies = {}
    for name, path in group.items():
        with open(path, "rb") as file:
            copies[name] = cache.put(file.read(), name)
    cache.put_group(filename, copies)
    return copies


class CompilePendingError(BaseException):
    """A kernel is being compiled elsewhere, and this process is not waiting for it."""


class CrashError(BaseException):
    """The compiler crashed. On a GPU that ends the program, so the program must not catch this."""


class Request(threading.local):
    """The compile that this thread is in. Triton's `key` and the compiler's `output` are found on the way."""

    is_open = False
    may_go_on_without = False
    is_inductors = False
    is_compiled_here = False
    key: Optional[str] = None
    output = ""


class Compiler:
    """Compiles in the program's own process: on Windows, and with a Triton whose cache is out of reach."""

    survives_crashes = False

    def __init__(self) -> None:
        self.request = Request()

    def compile(self, work: Callable[[], Any], may_go_on_without: bool = False) -> Any:
        """The result of `work`, which has Triton compile one kernel or find it in its cache."""
        self.request.is_open = True
        self.request.may_go_on_without = may_go_on_without
        self.request.is_compiled_here = False
        self.request.key = None
        self.request.output = ""
        try:
            return work()
        finally:
            self.request.is_open = False

    def on_request(self, files: CacheEntry, filename: str) -> None:
        """Called when Triton looks up a kernel, which it will compile on a miss."""

    def on_missing_module(self, files: CacheEntry) -> None:
        """Called when Triton is about to compile a C module."""


def _folder_for(roots: CacheRoots, key: str, made_from: inputs.Inputs) -> str:
    code = made_from.settings and (made_from.values() or made_from.ir())
    if not code:
        return os.path.join(roots.temporary, key)
    return os.path.join(roots.persistent, key + identity.digest(made_from.settings, code))

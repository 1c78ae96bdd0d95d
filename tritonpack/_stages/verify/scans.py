"""Scanning equal bytes once: within a wheel, among the wheels of one run, and from one run to the next."""

import hashlib
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import TypeVar

from ..._errors import StorageError
from ..._resources import PACKAGE
from ..._system.python_files import read_modules
from ..._system.store import Store, key_of
from ..._triton.modules import Module
from ..._version import __version__
from ..._wheels.file_facts import FileFacts, role
from ..._wheels.zip_reader import Member, ZipReader

T = TypeVar("T")

# The code that decides what a scan finds.
_READERS = (
    "_wheels/file_facts.py",
    "_wheels/binaries.py",
    "_wheels/python_abi.py",
    "_wheels/zip_reader.py",
    "_triton/bitcode.py",
    "_triton/code.py",
    "_triton/nvidia/files.py",
    "_probes/read_python.py",
)


@cache
def version_of_checks() -> str:
    """A name that changes whenever a scan could find something else in the same bytes."""
    code = hashlib.sha256(b"".join((PACKAGE / name).read_bytes() for name in _READERS)).hexdigest()
    return f"{__version__} {sys.version_info[:2]} {code}"


class SharedScans:
    """Equal bytes give equal facts.

    With a `store`, the parse of Python files outlasts the run. So do the facts of large members if `remembers_members`,
    which `verify` never sets: it inflates all that it is given. Unless `several` wheels are to come, only the
    twins within one are worth looking up.
    """

    def __init__(self, store: Store | None = None, *, remembers_members: bool = False, several: bool = True) -> None:
        self.looks_up_all = several or remembers_members
        self._store = store
        self._member_store = store if remembers_members else None
        self._facts: dict[str, FileFacts] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()
        self._modules: dict[str, Module] = {}

    def facts(self, archive: ZipReader, member: Member, gather: Callable[[], FileFacts]) -> FileFacts:
        """The facts of a member, from `gather` unless its stored bytes have the hash of one that is known."""
        header = (role(member.filename), member.compress_type, member.flag_bits, member.CRC, member.file_size)
        stored = hashlib.sha256()
        for chunk in archive.raw_chunks(member):
            stored.update(chunk)
        key = key_of("scan", version_of_checks() if self._member_store else "", header, stored.hexdigest())
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._facts:
                self._facts[key] = _recalled_or_found(self._member_store, key, FileFacts, gather)
            return self._facts[key]

    def modules(self, sources: Mapping[str, bytes]) -> dict[str, Module]:
        """What each Python file imports and defines. Both mappings are by the files' SHA-256."""
        if new := sorted(sources.keys() - self._modules.keys()):
            key = key_of("modules", version_of_checks(), new) if self._store else ""
            found = _recalled_or_found(self._store, key, list[Module], lambda: read_modules([sources[s] for s in new]))
            self._modules.update(zip(new, found, strict=True))
        return {sha256: self._modules[sha256] for sha256 in sources}


def _recalled_or_found(store: Store | None, key: str, kind: type[T], find: Callable[[], T]) -> T:
    if store is None:
        return find()
    if (found := store.recall(key, kind)) is None:
        found = find()
        with suppress(StorageError):  # A read-only cache only costs the shortcut.
            store.remember(key, found)
    return found

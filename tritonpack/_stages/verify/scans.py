"""Scanning equal bytes once: within a wheel, among the wheels of one run, and from one run to the next."""

import hashlib
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import TypeVar

import msgspec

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
    "_triton/modules.py",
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
        self.several = several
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
        key = key_of("scan", header, stored.hexdigest())
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._facts:
                self._facts[key] = _recalled_or_found(self._member_store, key, FileFacts, gather)
            return self._facts[key]

    def modules(self, sources: Mapping[str, bytes]) -> dict[str, Module]:
        """What each Python file imports and defines. Both mappings are by the files' SHA-256."""
        if new := sorted(sources.keys() - self._modules.keys()):
            found = _recalled_or_found(
                self._store,
                key_of("modules", new),
                list[Module],
                lambda: read_modules([sources[sha256] for sha256 in new]),
                # A parser that was short of memory would give a file another answer next time.
                worth_keeping=lambda modules: not any(module.syntax_error for module in modules),
            )
            self._modules.update(zip(new, found, strict=True))
        return {sha256: self._modules[sha256] for sha256 in sources}


class _Note(msgspec.Struct):
    """A scan in the cache. Its seal shows that it is undamaged, and under its own key."""

    seal: str
    found: msgspec.Raw


def _recalled_or_found(
    store: Store | None, key: str, kind: type[T], find: Callable[[], T], worth_keeping: Callable[[T], bool] = bool
) -> T:
    if store is None:
        return find()
    # A folder for each version of the checks, which is pruned once that version is no longer used.
    shelf = f"scans/{key_of(version_of_checks())[:32]}"
    if (note := store.recall(key, _Note, shelf)) and note.seal == _seal(key, bytes(note.found)):
        with suppress(StorageError):
            store.folder(shelf)
        return msgspec.json.decode(note.found, type=kind)
    found = find()
    if worth_keeping(found):
        text = msgspec.json.encode(found)
        with suppress(StorageError):  # A read-only cache only costs the shortcut.
            store.remember(key, _Note(_seal(key, text), msgspec.Raw(text)), shelf)
    return found


def _seal(key: str, text: bytes) -> str:
    return hashlib.sha256(key.encode() + text).hexdigest()

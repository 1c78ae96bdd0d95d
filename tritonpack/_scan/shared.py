"""Scanning equal bytes once: within a wheel, among the wheels of one run, and from one build to the next."""

import hashlib
import marshal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from .._errors import BadWheelError, StorageError
from .._resources import PACKAGE, code_digest
from .._system import process
from .._system.store import Store, key_of
from .._triton.modules import Import, Module
from .._wheels.file_facts import FileFacts, role
from .._wheels.zip_reader import Member, ZipReader

_TIMEOUT = 300

T = TypeVar("T")


def read_modules(sources: Sequence[bytes]) -> list[Module]:
    """What each file imports and defines."""
    if not sources:
        return []
    command = [sys.executable, "-I", "-S", str(PACKAGE / "_guest/common/read_python.py")]
    answer = process.answer_of(command, marshal.dumps(list(sources)), _TIMEOUT)
    if answer is None:
        problem = "Python's parser crashed or hung on the wheel's files."
        raise BadWheelError(problem, "Build the wheel again.")
    modules = []
    for raw_imports, defined, error in marshal.loads(answer):
        imports = tuple(Import(*fields) for fields in raw_imports)
        modules.append(Module(imports, defined, error))
    return modules


def version_of_checks() -> str:
    """A cache key that changes whenever a scan could find something else in the same bytes."""
    # The version of Python decides what parses.
    return key_of(code_digest(), sys.version_info[:2])


class SharedScans:
    """Caches scan results by content, so that equal bytes are scanned once.

    With a `store`, the facts outlast the run. Only `build` passes one: `verify` must read every byte.
    Unless `several` wheels are to come, only the duplicates within one are worth looking up.
    """

    def __init__(self, store: Store | None = None, *, several: bool = True) -> None:
        self.several = several
        self._notes = _Notes(store)
        self._facts: dict[str, FileFacts] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()
        self._modules: dict[str, Module] = {}

    def facts(self, archive: ZipReader, member: Member, gather: Callable[[], FileFacts]) -> FileFacts:
        """The facts of a member, from `gather` unless its stored bytes have been seen."""
        key = _key_of_member(archive, member)
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key in self._facts:
                return self._facts[key]
            facts = self._notes.recall(key, FileFacts)
            if facts is None:
                facts = gather()
                self._notes.keep(key, facts)
            self._facts[key] = facts
            return facts

    def modules(self, sources: Mapping[str, bytes]) -> dict[str, Module]:
        """What each Python file imports and defines. Both mappings are by the files' SHA-256."""
        unseen = sorted(sources.keys() - self._modules.keys())
        if unseen:
            parsed = self._parse(unseen, sources)
            self._modules.update(zip(unseen, parsed, strict=True))
        return {sha256: self._modules[sha256] for sha256 in sources}

    def _parse(self, hashes: list[str], sources: Mapping[str, bytes]) -> list[Module]:
        key = key_of("modules", hashes)
        if remembered := self._notes.recall(key, list[Module]):
            return remembered
        modules = read_modules([sources[sha256] for sha256 in hashes])
        # A parser that was short of memory would give a file another answer next time.
        if not any(module.syntax_error for module in modules):
            self._notes.keep(key, modules)
        return modules


class _Note(msgspec.Struct):
    """A cached scan. The checksum shows that it is undamaged, and stored under the right key."""

    checksum: str
    found: msgspec.Raw


class _Notes:
    """The scans in a cache. With no cache, nothing is recalled and nothing is kept."""

    def __init__(self, store: Store | None) -> None:
        self._store = store

    def recall(self, key: str, kind: type[T]) -> T | None:
        if self._store is None:
            return None
        note = self._store.recall(key, _Note, _scans_folder())
        if note is None or note.checksum != _checksum(key, bytes(note.found)):
            return None
        with suppress(StorageError):  # A read-only cache cannot mark the folder as used.
            self._store.folder(_scans_folder())
        return msgspec.json.decode(note.found, type=kind)

    def keep(self, key: str, found: object) -> None:
        if self._store is None:
            return
        text = msgspec.json.encode(found)
        note = _Note(_checksum(key, text), msgspec.Raw(text))
        with suppress(StorageError):  # A read-only cache only means that the next run scans again.
            self._store.remember(key, note, _scans_folder())


def _key_of_member(archive: ZipReader, member: Member) -> str:
    """A cache key for a member's compressed bytes, and for all else that decides how they are read."""
    stored = hashlib.sha256()
    for chunk in archive.raw_chunks(member):
        stored.update(chunk)
    header = (
        role(member.filename),
        member.compress_type,
        member.flag_bits,
        member.CRC,
        member.file_size,
    )
    return key_of("scan", header, stored.hexdigest())


def _scans_folder() -> str:
    """A folder for each version of the checks, which is pruned once that version is out of use."""
    return f"scans/{version_of_checks()[:32]}"


def _checksum(key: str, text: bytes) -> str:
    return hashlib.sha256(key.encode() + text).hexdigest()

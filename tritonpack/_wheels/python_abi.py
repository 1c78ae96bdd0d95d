"""Telling from a compiled module's bytes which Python it was built for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# The marks lie among the symbols and strings, which come before LLVM's code and debug information.
_SEARCHED_BYTES = 96 << 20
# Enough to hold a mark that is split between two chunks.
_OVERLAP = 32

# pybind11 holds the version as a string of its own, and refuses any other Python with this message.
_PYBIND11 = b"Python version mismatch"
_VERSION = re.compile(rb"\x003\.([6-9]|[1-9]\d)\0")
_VERSION_START = b"\x003."

# nanobind holds no version, but it uses a call that Python 3.12 added whenever it can.
_NANOBIND = b"8nanobind"
_NEWER_CALL = b"\0PyType_FromMetaclass\0"
_NEWER_CALL_SINCE = 12
# Both names are in the table of symbols, which is about 14 MB long.
_SYMBOL_TABLE_BYTES = 24 << 20


class BuiltFor(NamedTuple):
    """The minor versions of Python 3 that can load a module."""

    oldest: int
    newest: int | None

    def __str__(self) -> str:
        if self.oldest == self.newest:
            return f"Python 3.{self.oldest}"
        if self.newest is None:
            return f"Python 3.{self.oldest} or newer"
        return f"Python 3.{self.newest} or older"


class PythonScanner:
    """Looks for the marks that pybind11 and nanobind leave."""

    def __init__(self) -> None:
        self._bytes_left = _SEARCHED_BYTES
        self._tail = b""
        self._marks: set[bytes] = set()
        self._minors: set[int] = set()

    def feed(self, chunk: bytes) -> None:
        """Look through the next bytes, until there is an answer."""
        if self._bytes_left <= 0:
            return
        self._search(self._tail + chunk[:_OVERLAP])
        self._search(chunk)
        self._tail = (self._tail + chunk[-_OVERLAP:])[-_OVERLAP:]
        self._bytes_left -= len(chunk)

        answer = self.built_for
        if answer is None:
            return
        if answer.oldest:
            self._bytes_left = 0
        else:
            # It is nanobind, and the newer call may yet come in the same table.
            self._bytes_left = min(self._bytes_left, _SYMBOL_TABLE_BYTES)

    def _search(self, data: bytes) -> None:
        wanted = [_NEWER_CALL]
        if _NANOBIND not in self._marks:
            wanted += [_PYBIND11, _NANOBIND]
        self._marks.update(mark for mark in wanted if mark in data)
        if _NANOBIND not in self._marks:
            self._minors.update(_minor_versions_in(data))

    @property
    def built_for(self) -> BuiltFor | None:
        """The answer, if the marks give one."""
        if _PYBIND11 in self._marks:
            if len(self._minors) != 1:
                return None
            (minor,) = self._minors
            return BuiltFor(minor, minor)
        if _NANOBIND not in self._marks:
            return None
        if _NEWER_CALL in self._marks:
            return BuiltFor(_NEWER_CALL_SINCE, None)
        return BuiltFor(0, _NEWER_CALL_SINCE - 1)


def _minor_versions_in(data: bytes) -> Iterator[int]:
    """The minor version of each string such as "3.11"."""
    position = data.find(_VERSION_START)
    while position >= 0:
        if found := _VERSION.match(data, position):
            yield int(found[1])
        position = data.find(_VERSION_START, position + 1)

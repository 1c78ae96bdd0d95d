"""`explain`: opening the log."""

import gzip
import io
import sys
import tempfile
import zlib
from pathlib import Path
from typing import BinaryIO, cast

from .._errors import UsageError
from .._text import size_text
from . import Explanation, explain

# A small file can inflate to a log that would take hours. One that is not compressed has no limit.
MAX_INFLATED_BYTES = 10**9
_CHUNK_BYTES = 1 << 20
_GZIP_START = b"\x1f\x8b"
# How other archives start, and the command that prints each.
# Read as text, they would seem to hold no cause.
_OTHER_ARCHIVES = {
    b"PK\x03\x04": "unzip -p",
    b"\xfd7zXZ": "xzcat",
    b"\x28\xb5\x2f\xfd": "zstdcat",
    b"BZh9": "bzcat",
}


def explain_file(name: str | None, shell: str | None = None) -> Explanation:
    """Explain the log in a file, or on standard input for `-`. It may be gzipped."""
    if name is None and sys.stdin.isatty():
        raise UsageError("Which log?", "Name its file, or pipe it in.")
    if name is None or name == "-":
        return _explain_stream(cast(io.BufferedReader, sys.stdin.buffer), "The log", shell)
    try:
        with Path(name).open("rb") as log:
            return _explain_stream(log, name, shell)
    except OSError as error:
        hint = "Name a log file, or use - for standard input."
        raise UsageError(f"Cannot read {name}: {error.strerror}.", hint) from None


def explain_text(text: str, shell: str | None = None) -> Explanation:
    """Explain a log that a program holds."""
    return explain(io.BytesIO(text.encode(errors="replace")), shell)


def _explain_stream(log: io.BufferedReader, title: str, shell: str | None) -> Explanation:
    head = log.peek(len(_GZIP_START))
    for start, command in _OTHER_ARCHIVES.items():
        if head.startswith(start):
            raise UsageError(f"{title} is compressed, and not with gzip.", _pipe_hint(command))
    if not head.startswith(_GZIP_START):
        return explain(log, shell)
    if log.seekable():
        return _explain_gzip(log, title, shell)
    # A gzipped log is read twice, and a pipe can be read only once.
    with tempfile.TemporaryFile() as copy:
        while chunk := log.read(_CHUNK_BYTES):
            copy.write(chunk)
            _check_size(copy.tell(), title)
        copy.seek(0)
        return _explain_gzip(copy, title, shell)


def _explain_gzip(log: BinaryIO, title: str, shell: str | None) -> Explanation:
    start = log.tell()
    _check_gzip(log, title)
    log.seek(start)
    with gzip.open(log) as inflated:
        return explain(cast(BinaryIO, inflated), shell)


def _check_gzip(log: BinaryIO, title: str) -> None:
    """Refuse a damaged or huge log early. Inflating it is far quicker than searching it."""
    try:
        with gzip.open(log) as inflated:
            size = 0
            while chunk := inflated.read(_CHUNK_BYTES):
                size += len(chunk)
                _check_size(size, title)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        hint = f"Fetch it again. {_pipe_hint('zcat')} That reads as much as is whole."
        raise UsageError(f"{title} is gzipped, and is cut short or damaged.", hint) from None


def _check_size(size: int, title: str) -> None:
    if size > MAX_INFLATED_BYTES:
        limit = size_text(MAX_INFLATED_BYTES)
        message = f"{title} inflates to more than {limit}, the limit for a gzipped log."
        raise UsageError(message, _pipe_hint("zcat"))


def _pipe_hint(command: str) -> str:
    return f"Pipe its text in: `{command} FILE | tritonpack explain`."

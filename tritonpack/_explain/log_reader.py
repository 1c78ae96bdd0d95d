"""A log of any size and encoding, as blocks of whole lines in which ASCII text is plain bytes."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple

from .._text import encoding_of, shorten

_BLOCK_BYTES = 1 << 20
# How far above an error its frames are looked for. It allows for source, carets and line prefixes.
TRACEBACK_BYTES = 24 << 10
# Each block starts with the end of the one before, so that a match may span the cut.
_OVERLAP_BYTES = TRACEBACK_BYTES + 4096
# How much of a very long line is read on either side of a match.
_LINE_REACH_BYTES = 400
# One expression for each spelling of the escape character: with a fixed start, each is quick.
_ESCAPES = {
    start: re.compile(re.escape(start) + rb"\[[\d;?]{0,24}[A-Za-z]")
    for start in (b"\x1b", b"\xe2\x90\x9b", b"^[", b"\\x1b", b"\\033")
}
_COMMON_ESCAPES = 4
# What CI, Docker, pytest and launchers put before a line: timestamps, ranks and the like.
_PREFIX = re.compile(
    r"(?:\s*(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?|\[\d\d:\d\d:\d\d\]"
    r"|\[(?:rank|default)\d+\]:?|\(\w+ pid=\d+\)|#\d+ [\d.]+ |E {3}"
    r"|(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:]+ \[?[\w./]+:\d+\]|[EWI]\d{4} [\d:.]+ \d+ \S+:\d+\](?: \[[\d/_]+\])?))*"
)
_FRAME = re.compile(rb'File "[^\n]{1,600}", line \d')
# From 3.13, a statement of several lines is quoted whole.
_STATEMENT_BYTES = 2000
# pytest marks the line that raised with >, and IPython numbers every line.
_STATEMENT = re.compile(r"(?:-*> +)?(?:\d+ +)?(?:(?:raise|assert|except) |\w+ \+?= )")


class Block(NamedTuple):
    """A piece of a log. The bytes before `fresh_from` were also the end of the previous block."""

    data: bytes
    first_line: int
    fresh_from: int


def blocks(log: BinaryIO) -> Iterator[Block]:
    """Cut a log into blocks that overlap a little."""
    overlap = b""
    first_line = 1
    for text in _cleaned(log):
        data = overlap + text
        yield Block(data, first_line, len(overlap))
        overlap = data[-_OVERLAP_BYTES:]
        first_line += data.count(b"\n", 0, len(data) - len(overlap))


def _cleaned(log: BinaryIO) -> Iterator[bytes]:
    """The log in cleaned pieces, each cut after a whole line unless one line fills it."""
    rest = b""
    for chunk in _utf8_chunks(log):
        data = rest + chunk
        cut = data.rfind(b"\n") + 1
        if cut == 0 and len(data) >= _BLOCK_BYTES:
            cut = len(data)
        rest = data[cut:]
        yield _clean(data[:cut])
    yield _clean(rest)


def _utf8_chunks(log: BinaryIO) -> Iterator[bytes]:
    """The log's bytes, with UTF-16 and UTF-32 turned into UTF-8.

    Legacy code pages pass through: they agree with UTF-8 on all that a rule matches.
    """
    head = log.read(_BLOCK_BYTES)
    chunks = chain([head.removeprefix(codecs.BOM_UTF8)], iter(partial(log.read, _BLOCK_BYTES), b""))
    encoding = encoding_of(head)
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


def _clean(data: bytes) -> bytes:
    if b"\0" in data:  # UTF-16 appended to a UTF-8 log, as PowerShell's >> does.
        data = data.replace(b"\0", b"")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xc2" in data:  # Web pages paste no-break spaces.
        data = data.replace(b"\xc2\xa0", b" ")
    for start, escape in _ESCAPES.items():
        if start[:1] in data:
            data = _without(escape, data)
    return data


def _without(escape: re.Pattern[bytes], data: bytes) -> bytes:
    """Remove escape sequences."""
    # Most logs use a few over and over, and a plain replace is quicker for those.
    for _ in range(_COMMON_ESCAPES):
        found = escape.search(data)
        if found is None:
            return data
        data = data.replace(found.group(), b"")
    return escape.sub(b"", data)


def line_at(data: bytes, position: int) -> str:
    """The line around `position`, without its timestamp or rank, and cut down if very long."""
    earliest = max(0, position - _LINE_REACH_BYTES)
    start = max(earliest, data.rfind(b"\n", earliest, position) + 1)
    raw, _, _ = data[start : position + _LINE_REACH_BYTES].partition(b"\n")
    line = raw.decode(errors="replace")
    if prefix := _PREFIX.match(line):
        line = line[prefix.end() :]
    return shorten(line.strip(), 600)


def is_quoted_source(data: bytes, position: int) -> bool:
    """Whether a line is source that a traceback quotes.

    Such a line may hold the text of an error that was never raised.
    """
    if _STATEMENT.match(line_at(data, position)):
        return True
    return _is_indented_under_a_frame(data, position)


def _is_indented_under_a_frame(data: bytes, position: int) -> bool:
    frame = data.rfind(b'File "', max(0, position - _STATEMENT_BYTES), position)
    if frame < 0 or not _FRAME.match(data, frame):
        return False
    # Going by the column allows for whatever prefix the lines have.
    frame_start = data.rfind(b"\n", max(0, frame - _STATEMENT_BYTES), frame) + 1
    column = frame - frame_start
    below = data[frame : position + 1].split(b"\n")[1:]
    indent = slice(max(0, column - 2), column + 2)
    return bool(below) and all(line[indent].isspace() for line in below)

"""A log of any size and encoding, as blocks of whole lines in which ASCII text is plain bytes."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..._text import shorten, sniff_encoding

_BLOCK_BYTES = 1 << 20
# How far above an error its frames are looked for, with their source, carets and a prefix on every line.
TRACEBACK_BYTES = 24 << 10
# Each block starts with the end of the one before, so that a match may span the cut.
_OVERLAP_BYTES = TRACEBACK_BYTES + 4096
# One expression for each way that a log spells the escape character: with a fixed start, each is quick.
_ESCAPES = {
    start: re.compile(re.escape(start) + rb"\[[\d;?]{0,24}[A-Za-z]")
    for start in (b"\x1b", b"\xe2\x90\x9b", b"^[", b"\\x1b", b"\\033")
}
_COMMON_ESCAPES = 4
_PREFIX = re.compile(
    r"(?:\s*(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?|\[\d\d:\d\d:\d\d\]"
    r"|\[(?:rank|default)\d+\]:?|\(\w+ pid=\d+\)|#\d+ [\d.]+ |E {3}"
    r"|(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:]+ \[?[\w.]+:\d+\]))*"
)


class Block(NamedTuple):
    """A piece of a log. Matches that end at or before `fresh_from` were already seen in the previous block."""

    data: bytes
    first_line: int
    fresh_from: int


def blocks(log: BinaryIO) -> Iterator[Block]:
    """Cut a log into blocks that overlap a little."""
    overlap, first_line = b"", 1
    for text in _cleaned(log):
        data = overlap + text
        yield Block(data, first_line, len(overlap))
        overlap = data[-_OVERLAP_BYTES:]
        first_line += data.count(b"\n", 0, len(data) - len(overlap))


def _cleaned(log: BinaryIO) -> Iterator[bytes]:
    rest = b""
    for chunk in _as_utf8(log):
        data = rest + chunk
        # Cut after a whole line, unless one line fills the block.
        cut = data.rfind(b"\n") + 1 or (len(data) if len(data) >= _BLOCK_BYTES else 0)
        rest = data[cut:]
        yield _clean(data[:cut])
    yield _clean(rest)


def _as_utf8(log: BinaryIO) -> Iterator[bytes]:
    """Decode UTF-16 and UTF-32. Legacy code pages pass through: they agree with UTF-8 on all that a rule matches."""
    chunk = log.read(_BLOCK_BYTES)
    encoding = sniff_encoding(chunk)
    decoder = None if encoding == "utf-8-sig" else codecs.getincrementaldecoder(encoding)("replace")
    chunk = chunk.removeprefix(codecs.BOM_UTF8)
    while chunk:
        yield decoder.decode(chunk).encode(errors="replace") if decoder else chunk
        chunk = log.read(_BLOCK_BYTES)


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
    """Remove escape sequences. Most logs use a few over and over, and a plain replace is quicker for those."""
    for _ in range(_COMMON_ESCAPES):
        if (found := escape.search(data)) is None:
            return data
        data = data.replace(found.group(), b"")
    return escape.sub(b"", data)


def line_at(data: bytes, position: int) -> str:
    """The line around `position`, without its timestamp or rank, and cut down if it is very long."""
    start = max(data.rfind(b"\n", max(0, position - 400), position) + 1, position - 400, 0)
    raw = data[start : position + 400].partition(b"\n")[0]
    try:
        line = raw.decode()
    except UnicodeDecodeError:
        line = raw.decode("cp1252", "replace")
    prefix = _PREFIX.match(line)
    return shorten(line[prefix.end() if prefix else 0 :].strip(), 600)

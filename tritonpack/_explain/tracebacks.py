"""What the shape of a Python traceback says about a line in it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from .log_reader import TRACEBACK_BYTES, line_at

_HEADER = b"Traceback (most recent call last)"
_FRAME = re.compile(rb'File "[^\n]{1,600}", line \d')
# From 3.13, a statement of several lines is quoted whole.
_STATEMENT_BYTES = 2000
# pytest marks the line that raised with >, and IPython numbers every line.
_STATEMENT = re.compile(r"(?:-*> +)?(?:\d+ +)?(?:(?:raise|assert) |\w+ \+?= )")
_PACKAGE = re.compile(rb"(?:site|dist)-packages[/\\]{1,2}(\w{1,60})")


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


def under_frames(
    data: bytes, frames: Iterable[re.Match[bytes]], errors: Iterable[re.Match[bytes]]
) -> Iterator[re.Match[bytes]]:
    """Those of the errors that have one of the frames above them, in the same traceback."""
    frame_ends = [frame.end() for frame in frames]
    headers = [header.start() for header in re.finditer(re.escape(_HEADER), data)]
    for error in errors:
        frame = _last_before(frame_ends, error.start())
        is_near = frame >= 0 and error.start() - frame <= TRACEBACK_BYTES
        if is_near and _last_before(headers, error.start()) < frame:
            yield error


def _last_before(positions: list[int], limit: int) -> int:
    """The last of these sorted positions that is not past `limit`, or -1 as `find` gives."""
    count = bisect_right(positions, limit)
    if count == 0:
        return -1
    return positions[count - 1]


def library_above(data: bytes, position: int) -> str:
    """The last package in the traceback above a line, other than Triton itself."""
    start = max(0, position - TRACEBACK_BYTES)
    start = max(start, data.rfind(_HEADER, start, position))
    end = max(start, data.rfind(b"\n", start, position))
    for name in reversed(_PACKAGE.findall(data, start, end)):
        if name != b"triton":
            return str(name.decode())
    return "the library that imports it"

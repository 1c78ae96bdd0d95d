"""`explain`: opening a log, which may be gzipped, and showing its causes."""

import gzip
import io
import sys
import textwrap
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, cast

from .._errors import UsageError
from .._options import flags
from .._options.flag import Flag, public
from .._options.values import StrPath, optional_text
from .._report.console import Console, indented, one_line
from .._report.results import Finding
from .._text import size_text
from . import Explanation
from . import explain as search_log

# A small file can inflate to a log that would take hours. One that is not compressed has no limit.
MAX_INFLATED_BYTES = 10**9
_GZIP_START = b"\x1f\x8b"
# How other archives start, and the command that prints each.
# Read as text, they would seem to hold no cause.
_OTHER_ARCHIVES = {
    b"PK\x03\x04": "unzip -p",
    b"\xfd7zXZ": "xzcat",
    b"\x28\xb5\x2f\xfd": "zstdcat",
    b"BZh9": "bzcat",
}

_WIDTH = 100
_AT_FAULT = {True: "the wheel's contents", False: "not the wheel's contents", None: "undetermined"}


@public
def explain(
    log: Annotated[
        StrPath | None, Flag("FILE|-", "default: standard input, if that is not a terminal", positional=True)
    ] = None,
    *,
    text: str | None = None,
    shell: flags.Shell = None,
) -> Explanation:
    """Find the known causes in a log, the root one first, as `tritonpack explain` does.

    `log` is the log's file. A program that has the log itself passes it as `text`.
    """
    if text is None:
        return _explain_file(optional_text(log), shell)
    if log is not None:
        raise UsageError("There are two logs to explain.", "Pass a file as `log`, or its content as `text`.")
    if not isinstance(text, str):
        raise UsageError("`text` must be a string.", "Decode it, or pass the log's file as `log`.")
    return search_log(io.BytesIO(text.encode(errors="replace")), shell)


FUNCTION = explain


def run(console: Console, **options: Any) -> int:
    """Find the causes in a log."""
    explanation = explain(**options)
    console.show(explanation, _show(explanation))
    return 0


def show_finding(finding: Finding, title: str) -> Iterator[str]:
    """Show one cause, the log line that matched, and the fix."""
    location = f"line {finding.line_number}"
    if finding.count > 1:
        location += f", {finding.count} times"
    yield f"{title}: {finding.id} (at fault: {_AT_FAULT[finding.packaging]})"
    yield f"  {location}: {one_line(finding.line)}"
    yield from textwrap.wrap(finding.cause, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    for candidate in finding.candidates:
        yield from textwrap.wrap(candidate, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
    yield "  To fix it:"
    yield from indented(finding.fix, "    ")


def _explain_file(name: str | None, shell: str | None) -> Explanation:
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


def _explain_stream(log: io.BufferedReader, title: str, shell: str | None) -> Explanation:
    head = log.peek(len(_GZIP_START))
    for start, command in _OTHER_ARCHIVES.items():
        if head.startswith(start):
            raise UsageError(f"{title} is compressed, and not with gzip.", _pipe_hint(command))
    if not head.startswith(_GZIP_START):
        return search_log(log, shell)
    try:
        with _Inflated(fileobj=log, mode="rb") as inflated:
            return search_log(cast(BinaryIO, inflated), shell)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        hint = f"Fetch it again. {_pipe_hint('zcat')} That reads as much as is whole."
        raise UsageError(f"{title} is gzipped, and is cut short or damaged.", hint) from None


class _Inflated(gzip.GzipFile):
    """A gzipped log, which is refused once it passes the limit."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if self.tell() > MAX_INFLATED_BYTES:
            message = f"The log inflates to more than {size_text(MAX_INFLATED_BYTES)}, the limit for a gzipped log."
            raise UsageError(message, _pipe_hint("zcat"))
        return data


def _pipe_hint(command: str) -> str:
    return f"Pipe its text in: `{command} FILE | tritonpack explain`."


def _show(found: Explanation) -> Iterator[str]:
    if not found.findings:
        yield "No known cause is in this log. If something did fail, tritonpack does not know why;"
        yield "`tritonpack doctor` inspects the active environment itself."
        yield "Give the whole log: most causes are named only where it shows Triton at work."
        return
    root, *others = found.findings
    yield from show_finding(root, "Root cause")
    for finding in others:
        yield from show_finding(finding, "\nAlso")
    if found.facts:
        facts = ", ".join(f"{name} {value}" for name, value in found.facts.items())
        yield f"\nRead from the log: {facts}."

"""The terminal: results on standard output, progress and errors on standard error."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

from .._errors import TritonpackError, UsageError
from .._events import Listener
from .._system.folders import append_text
from .._text import printable, size_text

if TYPE_CHECKING:
    from .progress import Bars

_COLOURS = {"pass": 32, "ok": 32, "warn": 33, "warning:": 33, "FAIL": 31, "error:": 31, "skip": 2}
_STATUS_WORD = re.compile(rf"(?m)^( *)({'|'.join(_COLOURS)})(?= )")
_LOG_STEP_BYTES = 50_000_000
STATUS_WORDS = {"pass": "pass", "warn": "warn", "fail": "FAIL", "skip": "skip"}
_CHANGES_SHOWN = 12
# A label and its value.
Field = tuple[str, str]


class Annotation(NamedTuple):
    """A GitHub Actions annotation, which points at a line of the repository if it has a `file`."""

    level: str
    title: str
    message: str
    file: str = ""
    line: int = 0


class Console(Listener):
    """Shows results, progress and errors, as text or as JSON."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.is_quiet = False
        self._lock = threading.RLock()
        self._bars: Bars | None = None
        self._logged: dict[str, int] = {}

    def show(self, document: object, lines: Iterable[str]) -> None:
        """Print a command's result: the document under --json, else its lines."""
        if self.as_json:
            import msgspec  # Not at the top: an error must be printed even where nothing is installed.

            print(json.dumps(msgspec.to_builtins(document), indent=2))
        else:
            self._write(sys.stdout, "\n".join(lines))

    def complain(self, lines: Iterable[str]) -> None:
        """Print lines on standard error."""
        self._write(sys.stderr, "\n".join(lines))

    def ask(self, question: str, hint: str) -> bool:
        """Ask a yes-or-no question. `hint` goes in the error that is raised if there is no answer."""
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = _read_answer()
        if not answer:
            print(file=sys.stderr)
            raise UsageError("There was no answer.", hint)
        return answer.strip().lower() in ("y", "yes")

    def error(self, error: TritonpackError) -> None:
        """Print the error that stopped a command, with its hint."""
        self.complain([f"error: {error.message}"])
        if error.hint:
            self.complain([f"hint: {error.hint}"])
        self.annotate([Annotation("error", "tritonpack", f"{error.message}\n{error.hint}".strip())])
        if self.as_json:
            failure = {"message": error.message, "hint": error.hint, "exit_code": error.exit_code}
            print(json.dumps({"schema": 1, "ok": False, "errors": [failure]}, indent=2))

    def annotate(self, annotations: Iterable[Annotation]) -> None:
        """In a GitHub Actions job, emit annotations. The runner reads them from standard error too."""
        if os.environ.get("GITHUB_ACTIONS") != "true":
            return
        for level, title, message, file, line in annotations:
            properties = f"title={_as_property(title)}"
            if file:
                properties = f"file={_as_property(file)},line={line},{properties}"
            self._print(sys.stderr, f"::{level} {properties}::{_for_github(message)}")

    def step(self, message: str) -> None:
        """Print that a stage has started."""
        if not self.is_quiet:
            self._write(sys.stderr, message)

    def warn(self, message: str) -> None:
        """Print a warning."""
        self._write(sys.stderr, f"warning: {message}")

    def transfer(self, name: str, done: int, total: int | None) -> None:
        """Show a download's progress: a bar on a terminal, and a line now and then in a log."""
        with self._lock:
            if _is_terminal(sys.stderr) and not self.is_quiet:
                self._draw_bar(name, done, total)
            elif done - self._logged.setdefault(name, 0) >= _LOG_STEP_BYTES:
                self._logged[name] = done
                line = f"  {name}: {size_text(done)}"
                if total:
                    line += f" of {size_text(total)}"
                self.step(line)

    def transfer_ended(self, name: str) -> None:
        """Remove a download's progress bar."""
        with self._lock:
            if self._bars is not None:
                self._bars.remove(name)
                if self._bars.is_empty:
                    self.close()

    def close(self) -> None:
        """Stop drawing bars."""
        with self._lock:
            if self._bars is not None:
                self._bars.stop()
                self._bars = None

    def _draw_bar(self, name: str, done: int, total: int | None) -> None:
        from .progress import Bars  # rich is slow to import, and only a terminal needs it.

        if self._bars is None:
            self._bars = Bars()
        self._bars.update(name, done, total)

    def _write(self, stream: TextIO, text: str) -> None:
        # GitHub Actions obeys lines that start with `::`, and `##[` anywhere.
        text = re.sub(r"(?m)^(\s*)::", r"\1: :", printable(text)).replace("##[", "## [")
        if _shows_colour(stream):
            text = _STATUS_WORD.sub(_coloured, text)
        self._print(stream, text)

    def _print(self, stream: TextIO, text: str) -> None:
        encoding = stream.encoding or "utf-8"
        with self._lock:
            if text:
                print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def set_outputs(**outputs: str) -> None:
    """Set outputs of the current GitHub Actions step."""
    file = os.environ.get("GITHUB_OUTPUT")
    if not file:
        raise UsageError("--github-output needs GITHUB_OUTPUT to name a file.", "Leave it out when running locally.")
    append_text(Path(file), "".join(f"{name}={value}\n" for name, value in outputs.items()))


def one_line(text: str) -> str:
    """Spell out line breaks, so that a name or message cannot start a line of its own."""
    return text.replace("\n", "\\n")


def table(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Lay rows out in columns."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        yield (indent + "  ".join(padded)).rstrip()


def fields(labelled: Iterable[Field], indent: str = "  ") -> Iterator[str]:
    """Lay out labelled values, and leave out those that are empty."""
    return table([(label, value) for label, value in labelled if value], indent)


def indented(text: str, indent: str) -> list[str]:
    """Indent every line of a text."""
    return [indent + line for line in text.splitlines()]


def drift(changes: Sequence[str]) -> list[str]:
    """The first lines by which a file differs from what a command would write."""
    return [f"    {change}" for change in changes[:_CHANGES_SHOWN]]


def _read_answer() -> str:
    """A line of standard input, which is empty if there is none to read."""
    if sys.stdin is None:
        return ""
    try:
        return str(sys.stdin.readline())
    except (OSError, ValueError):
        return ""


def _shows_colour(stream: TextIO) -> bool:
    is_old_windows_console = os.name == "nt" and "WT_SESSION" not in os.environ
    return _is_terminal(stream) and "NO_COLOR" not in os.environ and not is_old_windows_console


def _coloured(found: re.Match[str]) -> str:
    indent, word = found.groups()
    return f"{indent}\x1b[{_COLOURS[word]}m{word}\x1b[0m"


def _for_github(text: str) -> str:
    """Keep text within one workflow command."""
    return printable(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "## [")


def _as_property(text: str) -> str:
    return _for_github(text).replace(":", "%3A").replace(",", "%2C")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"

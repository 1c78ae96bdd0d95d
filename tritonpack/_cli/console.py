"""The terminal: results on standard output, progress and errors on standard error."""

import os
import re
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from .._errors import TritonpackError, UsageError
from .._events import Listener
from .._text import printable, size_text

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_COLOURS = {"pass": 32, "ok": 32, "warn": 33, "warning:": 33, "FAIL": 31, "error:": 31, "skip": 2}
_STATUS_WORD = re.compile(rf"(?m)^( *)({'|'.join(_COLOURS)})(?= )")
_LOG_STEP_BYTES = 50_000_000


class Console(Listener):
    """Shows results, progress and errors, as text or as JSON."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._lock = threading.RLock()
        self._progress: Progress | None = None
        self._bars: dict[str, TaskID] = {}
        self._logged: dict[str, int] = {}

    def show(self, document: object, lines: Iterable[str]) -> None:
        """Print a command's result: the document under --json, else its lines."""
        if self._as_json:
            import json

            import msgspec

            print(json.dumps(msgspec.to_builtins(document), indent=2))
        else:
            self._write(sys.stdout, "\n".join(lines))

    def complain(self, lines: Iterable[str]) -> None:
        """Print lines on standard error."""
        self._write(sys.stderr, "\n".join(lines))

    def ask(self, question: str, hint: str) -> bool:
        """Put a question that takes yes or no. `hint` is for when nobody is there to answer."""
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        try:
            answer = sys.stdin.readline() if sys.stdin else ""
        except (OSError, ValueError):
            answer = ""
        if not answer:
            print(file=sys.stderr)
            raise UsageError("There was no answer.", hint)
        return answer.strip().lower() in ("y", "yes")

    def error(self, error: TritonpackError) -> None:
        """Print the error that stopped a command, with its hint."""
        self.complain([f"error: {error.message}", *([f"hint: {error.hint}"] if error.hint else [])])
        self.annotate([("error", "tritonpack", f"{error.message}\n{error.hint}".strip())])
        if self._as_json:
            import json

            failure = {"message": error.message, "hint": error.hint, "exit_code": error.exit_code}
            print(json.dumps({"schema": 1, "ok": False, "errors": [failure]}, indent=2))

    def annotate(self, annotations: Iterable[tuple[str, str, str]]) -> None:
        """In a GitHub job, pin each (level, title, message) to the run. Its runner reads standard error too."""
        for level, title, message in annotations if os.environ.get("GITHUB_ACTIONS") == "true" else ():
            property_ = _for_github(title).replace(":", "%3A").replace(",", "%2C")
            self._print(sys.stderr, f"::{level} title={property_}::{_for_github(message)}")

    def step(self, message: str) -> None:
        """Print that a stage has started."""
        self._write(sys.stderr, message)

    def warn(self, message: str) -> None:
        """Print a warning."""
        self._write(sys.stderr, f"warning: {message}")

    def transfer(self, name: str, done: int, total: int | None) -> None:
        """Show a download's progress: a bar on a terminal, and a line now and then in a log."""
        with self._lock:
            if _is_terminal(sys.stderr):
                self._draw_bar(name, done, total)
            elif done - self._logged.setdefault(name, 0) >= _LOG_STEP_BYTES:
                self._logged[name] = done
                self.step(f"  {name}: {size_text(done)}" + (f" of {size_text(total)}" if total else ""))

    def transfer_ended(self, name: str) -> None:
        """Take a download's bar away."""
        with self._lock:
            if self._progress is not None and name in self._bars:
                self._progress.remove_task(self._bars.pop(name))
            if not self._bars:
                self.close()

    def close(self) -> None:
        """Stop drawing bars."""
        with self._lock:
            if self._progress is not None:
                self._progress.stop()
                self._progress = None

    def _draw_bar(self, name: str, done: int, total: int | None) -> None:
        if self._progress is None:
            from rich import console, progress

            self._progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
                console=console.Console(file=sys.stderr),
                transient=True,
            )
            self._progress.start()
        if name not in self._bars:
            self._bars[name] = self._progress.add_task(printable("-".join(name.split("-")[:2])), total=total)
        self._progress.update(self._bars[name], completed=done)

    def _write(self, stream: TextIO, text: str) -> None:
        # GitHub Actions obeys lines that start with `::`, and `##[` anywhere.
        text = re.sub(r"(?m)^(\s*)::", r"\1: :", printable(text)).replace("##[", "## [")
        if _is_terminal(stream) and "NO_COLOR" not in os.environ and (os.name != "nt" or "WT_SESSION" in os.environ):
            text = _STATUS_WORD.sub(lambda found: f"{found[1]}\x1b[{_COLOURS[found[2]]}m{found[2]}\x1b[0m", text)
        self._print(stream, text)

    def _print(self, stream: TextIO, text: str) -> None:
        encoding = stream.encoding or "utf-8"
        with self._lock:
            if text:
                print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _for_github(text: str) -> str:
    """Keep text within one workflow command."""
    return printable(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "## [")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"

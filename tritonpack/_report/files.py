"""The files of `--junit`, `--html` and `--summary`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._errors import StorageError, UsageError
from .._system.folders import append_text, storage_errors, write_atomically

_Report = TypeVar("_Report")
_Named = str | os.PathLike[str] | None
_EACH_A_FILE = "--junit, --html and --summary each take a file name."
_HINT = "Make it writable, or choose another path."


class ReportFiles:
    """The files that a command was asked to write. Make this before the work, since it refuses a bad path."""

    def __init__(self, *, junit: _Named = None, html: _Named = None, summary: _Named = None) -> None:
        self._junit = junit
        self._html = html
        self._summary = summary
        for file in filter(None, (junit, html)):
            _require_writable(Path(file), is_replaced=_is_replaced(Path(file)))
        if summary:
            _require_writable(Path(summary), is_replaced=False)

    def write(
        self,
        report: _Report,
        *,
        junit: Callable[[_Report], bytes] | None = None,
        html: Callable[[_Report], bytes] | None = None,
        summary: Callable[[_Report], str],
    ) -> None:
        """Write each file with the function for its format. The summary is appended, since a job's steps share it."""
        for file, render in ((self._junit, junit), (self._html, html)):
            if file and render:
                _write(Path(file), render(report))
        if self._summary:
            append_text(Path(self._summary), summary(report))


def _is_replaced(file: Path) -> bool:
    """Whether a rename writes a file. A link or a stream, such as /dev/stdout, is written through instead."""
    return not file.is_symlink() and (file.is_file() or not file.exists())


def _write(file: Path, data: bytes) -> None:
    if _is_replaced(file):
        write_atomically(file, data)
        return
    with storage_errors(f"write {file}", _HINT):
        file.write_bytes(data)


def _require_writable(file: Path, is_replaced: bool) -> None:
    if file.suffix == ".whl" or file.is_dir():
        raise UsageError(f"{file} cannot be a report's file.", _EACH_A_FILE)
    if file.exists() and not os.access(file, os.W_OK):
        raise StorageError(f"Cannot write {file}: the file is read-only.", _HINT)
    if file.exists() and not is_replaced:
        return
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise StorageError(f"Cannot write {file}: {folder} is not a folder.", "Choose another path.")
    if not os.access(folder, os.W_OK):
        raise StorageError(f"Cannot write {file}: {folder} is not writable.", _HINT)

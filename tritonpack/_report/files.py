"""The files of `--junit`, `--html` and `--summary`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._errors import StorageError
from .._system.folders import append_text, write_atomically

_Report = TypeVar("_Report")
_Named = str | os.PathLike[str] | None
_HINT = "Make it writable, or choose another path."


class ReportFiles:
    """The files that a command was asked to write. Make this before the work, since it refuses a read-only one."""

    def __init__(self, *, junit: _Named = None, html: _Named = None, summary: _Named = None) -> None:
        self._junit = junit
        self._html = html
        self._summary = summary
        for file in (junit, html, summary):
            if file and os.path.exists(file) and not os.access(file, os.W_OK):
                raise StorageError(f"Cannot write {file}: the file is read-only.", _HINT)
        for file in (junit, html):  # These are replaced by a rename, which changes the folder.
            if file and os.path.isfile(file) and not os.access(folder := Path(file).absolute().parent, os.W_OK):
                raise StorageError(f"Cannot write {file}: {folder} is not writable.", _HINT)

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
                write_atomically(Path(file), render(report))
        if self._summary:
            append_text(Path(self._summary), summary(report))

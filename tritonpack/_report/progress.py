"""Progress bars for downloads. This is imported when the first is drawn, since rich is slow to import."""

import sys

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn, TransferSpeedColumn

from .._text import printable


class Bars:
    """A bar for each download that is under way."""

    def __init__(self) -> None:
        self._tasks: dict[str, TaskID] = {}
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            DownloadColumn(),
            TransferSpeedColumn(),
            console=Console(file=sys.stderr),
            transient=True,
        )
        self._progress.start()

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing left to draw."""
        return not self._tasks

    def update(self, filename: str, done: int, total: int | None) -> None:
        """Draw a download's bar."""
        if filename not in self._tasks:
            name_and_version = "-".join(filename.split("-")[:2])
            self._tasks[filename] = self._progress.add_task(printable(name_and_version), total=total)
        self._progress.update(self._tasks[filename], completed=done)

    def remove(self, filename: str) -> None:
        """Remove a download's bar."""
        if filename in self._tasks:
            self._progress.remove_task(self._tasks.pop(filename))

    def stop(self) -> None:
        """Stop drawing, and restore the terminal."""
        self._progress.stop()

"""A rehearsal in the terminal, and as a GitHub job's annotations."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...._report.console import Annotation
from ...._report.results import SourceLocation
from ...._report.writers import as_text
from ..schema import RehearsalReport
from .files import _document
from .summary import entries_of


def show_rehearsal(report: RehearsalReport, verbose: bool) -> Iterator[str]:
    """The report as lines of text."""
    return as_text(_document(report, in_full=verbose))


def job_annotations(report: RehearsalReport) -> Iterator[Annotation]:
    """An error for each failure, and after them a warning for each known one: GitHub shows only ten."""
    entries = entries_of(report, in_full=False)
    for tone, level in (("fail", "error"), ("warn", "warning")):
        for entry in entries:
            if entry.tone != tone:
                continue
            annotation = Annotation(level, "tritonpack rehearse", entry.text)
            if location := _first_in_repository(entry.locations):
                annotation = annotation._replace(file=location.file, line=location.line)
            yield annotation


def _first_in_repository(locations: Sequence[SourceLocation]) -> SourceLocation | None:
    """GitHub takes paths from the repository's root, and cannot show a line of an installed library."""
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for location in locations:
        file = Path(location.file).resolve()
        if file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts:
            return SourceLocation(file.relative_to(root).as_posix(), location.line)
    return None

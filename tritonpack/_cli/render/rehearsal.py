"""A rehearsal in the terminal, and as a GitHub job's annotations."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._api.rehearsal_reports.account import account, conclusion
from ..._api.rehearsal_reports.grid import Grid, grid_of
from ..._model.rehearsal import Place, RehearsalReport
from ..console import Annotation
from .layout import one_line, table

_WIDTH_OF_A_LOG = 120
_LEAST_WIDTH = 80
_LEAST_NAME_WIDTH = 16


def show_rehearsal(report: RehearsalReport, verbose: bool) -> Iterator[str]:
    """The table, then each thing that there is to tell, then the conclusion."""
    grid = grid_of(report)
    if grid.rows:
        columns = shutil.get_terminal_size((_WIDTH_OF_A_LOG, 0)).columns
        yield from _show_grid(grid, max(columns, _LEAST_WIDTH))
        yield ""
    for entry in account(report, in_full=verbose):
        yield entry.text
        if entry.lines or entry.tone == "fail":
            yield ""
    yield conclusion(report)


def _show_grid(grid: Grid, width: int) -> Iterator[str]:
    """A table that is too wide gets shorter cells, and then its longest names get lines of their own."""
    is_brief = max(map(len, table([grid.heading, *grid.texts()]))) > width
    rows = [grid.heading, *grid.texts(is_brief)]
    results = max(map(len, table(["", *row[1:]] for row in rows)))
    name_width = max(width - results, _LEAST_NAME_WIDTH)
    names = [one_line(row[0]) for row in rows]
    alone = {}
    for position, name in enumerate(names):
        if position > 1 and name == names[position - 1]:  # The same kernel, with another Triton.
            rows[position][0] = ""
        elif len(name) > name_width:
            rows[position][0] = ""
            alone[position] = name
    for position, line in enumerate(table(rows)):
        if position in alone:
            yield alone[position]
        yield line
    if legend := list(grid.legend(is_brief)):
        yield ""
        yield from legend


def job_annotations(report: RehearsalReport) -> Iterator[Annotation]:
    """An error for each failure, and after them a warning for each known one: GitHub shows only ten."""
    entries = account(report, in_full=False)
    for tone, level in (("fail", "error"), ("warn", "warning")):
        for entry in entries:
            if entry.tone != tone:
                continue
            annotation = Annotation(level, "tritonpack rehearse", entry.text)
            if place := _first_in_repository(entry.places):
                annotation = annotation._replace(file=place.file, line=place.line)
            yield annotation


def _first_in_repository(places: Sequence[Place]) -> Place | None:
    """GitHub takes paths from the repository's root, and cannot show a line of an installed library."""
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for place in places:
        file = Path(place.file).resolve()
        if file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts:
            return Place(file.relative_to(root).as_posix(), place.line)
    return None

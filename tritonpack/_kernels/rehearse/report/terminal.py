"""A rehearsal in the terminal, and as a GitHub job's annotations."""

import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...._report.console import Annotation, one_line, table
from ..schema import Place, RehearsalReport
from .grid import Grid, grid_of
from .summary import account, conclusion
from .words import Entry

_WIDTH_OF_A_LOG = 120
_LEAST_WIDTH = 80
_LEAST_NAME_WIDTH = 16
_HANGING_INDENT = 4


def show_rehearsal(report: RehearsalReport, verbose: bool) -> Iterator[str]:
    """The table, then each thing that there is to tell, then the conclusion."""
    grid = grid_of(report)
    if grid.rows:
        yield from _show_grid(grid, max(_columns() or _WIDTH_OF_A_LOG, _LEAST_WIDTH))
    for entry in account(report, in_full=verbose):
        yield from _show_entry(entry)
    yield from _wrapped(conclusion(report))


def _columns() -> int:
    """The terminal's width, which is 0 for a file or a pipe."""
    return shutil.get_terminal_size((0, 0)).columns


def _wrapped(text: str) -> Iterator[str]:
    """Break lines between words, but only on a terminal: a log is searched by whole lines."""
    width = _columns()
    for line in text.split("\n"):
        if not width or len(line) <= width:
            yield line
            continue
        indent = " " * (len(line) - len(line.lstrip()) + _HANGING_INDENT)
        yield from textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _show_entry(entry: Entry) -> Iterator[str]:
    yield from _wrapped(entry._replace(quoted=()).text)
    for line in entry.quoted:
        yield f"    {line}".rstrip()
    if entry.body or entry.tone == "fail":
        yield ""


def _show_grid(grid: Grid, width: int) -> Iterator[str]:
    """A table that is too wide gets shorter cells, and is split by GPUs if that is not enough."""
    is_brief = max(map(len, table([grid.heading, *grid.texts()]))) > width
    for part in _parts_that_fit(grid, is_brief, width):
        yield from _show_table(part, is_brief, width)
        yield ""
    if legend := "\n".join(grid.legend(is_brief)):
        yield from _wrapped(legend)
        yield ""


def _parts_that_fit(grid: Grid, is_brief: bool, width: int) -> Iterator[Grid]:
    longest_name = max(len(row.label) for row in grid.rows)
    room = width - _width_of_results(grid, is_brief)
    if len(grid.gpus) < 2 or room >= min(longest_name, _LEAST_NAME_WIDTH):
        yield grid
        return
    middle = (len(grid.gpus) + 1) // 2
    yield from _parts_that_fit(grid.part(slice(middle)), is_brief, width)
    yield from _parts_that_fit(grid.part(slice(middle, None)), is_brief, width)


def _width_of_results(grid: Grid, is_brief: bool) -> int:
    rows = [grid.heading, *grid.texts(is_brief)]
    return max(map(len, table(["", *row[1:]] for row in rows)))


def _show_table(grid: Grid, is_brief: bool, width: int) -> Iterator[str]:
    """A name that is too long gets a line of its own."""
    rows = [grid.heading, *grid.texts(is_brief)]
    name_width = max(width - _width_of_results(grid, is_brief), _LEAST_NAME_WIDTH)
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

"""`tritonpack diff`."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any

from ..._options.flag import Flag
from ..._report.console import Annotation, Console, Field, fields, one_line, table
from ..._text import count, qualified, size_text
from ..._triton.features import feature_list
from . import reports
from .api import diff
from .results import Change, Difference, Regression, SetDifference

FUNCTION = diff
_FILES_SHOWN = 15

Verbose = Annotated[bool, Flag(None, "list every file", spellings=("--verbose", "-v"))]


def run(console: Console, *, verbose: Verbose = False, **options: Any) -> int:
    """Compare two wheels, or two folders or sites."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    found = diff(**options)
    console.show(found, _show(found, verbose))
    if found.fail_on == "regression":
        console.annotate(map(_annotation, found.regressions))
    return int(not found.ok)


def _show(found: Difference | SetDifference, verbose: bool) -> Iterator[str]:
    if isinstance(found, SetDifference):
        yield from _sets(found, verbose)
        yield from _verdict(found)
        return
    yield from _wheels(found, verbose)
    if found.fail_on == "regression":
        yield ""
        yield from _verdict(found)


def _sets(found: SetDifference, verbose: bool) -> Iterator[str]:
    for pair in found.pairs:
        yield from _heading(pair)
        yield from fields([*_summary(pair), ("files", reports.file_counts(pair))])
        if verbose:
            yield from _every_file_list(pair, verbose)
        yield ""
    unpaired = [("no longer there", name) for name in found.wheels_removed]
    unpaired += [("new", name) for name in found.wheels_added]
    if unpaired:
        yield from fields(unpaired, indent="")
        yield ""
    if found.passed_over:
        yield reports.passed_over(found)
        yield ""


def _verdict(found: Difference | SetDifference) -> Iterator[str]:
    for wheel, regressions in groupby(found.regressions, key=attrgetter("wheel")):
        yield f"Since {one_line(wheel)}"
        yield from table(map(_regression_row, regressions), "  ")
        yield ""
    yield reports.conclusion(found)
    if advice := reports.how_to_accept(found):
        yield advice


def _regression_row(regression: Regression) -> list[str]:
    return [reports.status(regression), regression.id, reports.wording(regression)]


def _annotation(regression: Regression) -> Annotation:
    message = f"Since {regression.wheel}: {reports.wording(regression)}"
    if regression.accepted:
        return Annotation("warning", f"{regression.id} (accepted)", message)
    return Annotation("error", regression.id, message)


def _wheels(found: Difference, verbose: bool) -> Iterator[str]:
    if found.identical:
        yield "The wheels hold the same files."
        return
    yield from _heading(found)
    yield from fields(_summary(found))
    yield from _every_file_list(found, verbose)


def _heading(found: Difference) -> Iterator[str]:
    yield f"--- {one_line(found.old)}"
    yield f"+++ {one_line(found.new)}"


def _every_file_list(found: Difference, verbose: bool) -> Iterator[str]:
    yield from _files(found.added, "added", verbose)
    yield from _files(found.removed, "removed", verbose)
    yield from _files(found.changed, "changed", verbose)
    yield from _files(found.modes, "with another mode", verbose)


def _summary(found: Difference) -> Iterator[Field]:
    for change in (*found.summary, *found.tools):
        yield _row(change)
    yield "GPUs gained", qualified(", ".join(found.gpus_gained), found.estimated)
    yield "GPUs lost", qualified(", ".join(found.gpus_lost), found.estimated)
    yield "features gained", qualified(feature_list(found.features_gained), found.estimated)
    yield "features lost", qualified(feature_list(found.features_lost), found.estimated)
    for requirement in found.requirements_added:
        yield "now requires", requirement
    for requirement in found.requirements_removed:
        yield "no longer requires", requirement


def _files(changes: list[Change], how: str, verbose: bool) -> Iterator[str]:
    """List files, the largest first."""
    if not changes:
        return
    shown = sorted(changes, key=_size, reverse=True)
    if not verbose:
        shown = shown[:_FILES_SHOWN]
    yield f"\n{count(len(changes), 'file')} {how}"
    yield from table(map(_row, shown), "  ")
    if len(shown) < len(changes):
        yield f"  and {len(changes) - len(shown)} smaller (--verbose lists them)"


def _size(change: Change) -> int:
    return max((value for value in (change.old, change.new) if isinstance(value, int)), default=0)


def _row(change: Change) -> Field:
    return change.name, f"{_value(change.old)} -> {_value(change.new)}"


def _value(value: str | int | None) -> str:
    if isinstance(value, int):
        return size_text(value)
    return value or "none"

"""`tritonpack diff`."""

from collections.abc import Iterator
from typing import Annotated, Any

from ..._api.diff import diff
from ..._api.flag import Flag
from ..._stages.diff import Change, Difference
from ..._text import count, qualified, size_text
from ..._triton.features import feature_list
from ..console import Console
from ..render.layout import Field, fields, one_line, table

FUNCTION = diff
_FILES_SHOWN = 15

Verbose = Annotated[bool, Flag(None, "list every file", spellings=("--verbose", "-v"))]


def run(console: Console, *, verbose: Verbose = False, **options: Any) -> int:
    """Compare two wheels."""
    difference = diff(**options)
    console.show(difference, _show(difference, verbose))
    return int(not difference.identical)


def _show(found: Difference, verbose: bool) -> Iterator[str]:
    if found.identical:
        yield "The wheels hold the same files."
        return
    yield f"--- {one_line(found.old)}"
    yield f"+++ {one_line(found.new)}"
    yield from fields(_summary(found))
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

"""`tritonpack cache`."""

import time
from collections.abc import Iterator
from typing import Annotated

from ..._api.flag import Flag
from ..._api.values import read_count
from ..._pipeline.cache import CacheItem, CacheReport, cache
from ..._text import count, size_text
from ..console import Console
from ..render.layout import table

Action = Annotated[str, Flag("ACTION", "what to do", positional=True, choices=("list", "prune", "path"))]
Days = Annotated[int, Flag("N", "prune what was not used for N days (default: %(default)s)", read=read_count)]
All = Annotated[bool, Flag(None, "prune everything")]


def run(console: Console, *, action: Action, days: Days = 30, all: All = False) -> int:
    """List, prune or locate the cache."""
    if all:
        days = 0
    report = cache(action, days)
    console.show(report, _show(report, action, days))
    if report.in_use and action == "prune":
        console.warn("another tritonpack is running, so what it has used was kept")
    return 0


def _show(report: CacheReport, action: str, days: int) -> Iterator[str]:
    if action == "path":
        yield report.path
        return
    yield from table(map(_row, report.items))
    size = size_text(sum(item.size for item in report.items))
    total = f"{count(len(report.items), 'item')}, {size}"
    if action == "list":
        yield f"{total}, in {report.path}"
    elif days:
        yield f"Removed {total}. Anything used in the last {count(days, 'day')} was kept; --all removes that too."
    else:
        yield f"Removed {total}."


def _row(item: CacheItem) -> list[str]:
    last_used = time.strftime("%Y-%m-%d", time.localtime(item.last_used))
    return [size_text(item.size).rjust(8), last_used, item.kind, item.name]

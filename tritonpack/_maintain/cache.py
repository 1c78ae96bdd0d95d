"""`tritonpack cache`: show or prune what tritonpack has kept."""

import time
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from .._options.flag import Flag
from .._options.values import read_count
from .._report.console import Console, table
from .._system.store import RUNS_FOLDER, Store, in_use_since
from .._text import count, size_text


class CacheItem(msgspec.Struct):
    """One file or folder in the cache."""

    kind: str
    name: str
    size: int
    last_used: int


class CacheReport(msgspec.Struct, kw_only=True):
    """The result of `cache`. `items` are those present for `list`, and those removed for `prune`.

    If the cache is `in_use`, pruning left what the running commands have used.
    """

    schema: Literal[1] = 1
    path: str
    items: list[CacheItem]
    in_use: bool = False


def cache(action: str, unused_days: float) -> CacheReport:
    """List the cache, prune it, or only say where it is."""
    store = Store()
    if action == "prune":
        found = store.prune(unused_days)
    elif action == "list":
        found = store.items()
    else:
        found = []
    items = [CacheItem(item.kind, item.name, item.size, int(item.last_used)) for item in found]
    items.sort(key=lambda item: (item.kind, item.name))
    in_use = in_use_since(store.home) is not None
    return CacheReport(path=str(store.root), items=items, in_use=in_use)


def run(
    console: Console,
    *,
    action: Annotated[str, Flag("ACTION", "what to do", positional=True, choices=("list", "prune", "path"))],
    days: Annotated[int, Flag("N", "prune what was not used for N days (default: %(default)s)", read=read_count)] = 30,
    all: Annotated[bool, Flag(None, "prune everything")] = False,
) -> int:
    """List, prune or locate the cache."""
    if all:
        days = 0
    report = cache(action, days)
    console.show(report, _show(report, action, days))
    if report.in_use and action == "prune":
        console.warn(
            "another tritonpack is running, so what it has used was kept. A run on another machine, or one that a "
            f"restart cut short, counts for a week, unless you remove {Store().home / RUNS_FOLDER}"
        )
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

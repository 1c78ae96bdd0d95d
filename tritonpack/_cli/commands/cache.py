"""`tritonpack cache`."""

from typing import Annotated

from ..._api.flag import Flag
from ..._api.values import read_count
from ..._pipeline.cache import cache
from .. import render
from ..console import Console

Action = Annotated[str, Flag("ACTION", "what to do", positional=True, choices=("list", "prune", "path"))]
Days = Annotated[int, Flag("N", "prune what was not used for N days (default: %(default)s)", read=read_count)]
All = Annotated[bool, Flag(None, "prune everything")]


def run(console: Console, *, action: Action, days: Days = 30, all: All = False) -> int:
    """List, prune or locate the cache."""
    if all:
        days = 0
    report = cache(action, days)
    console.show(report, render.cache(report, action, days))
    if report.in_use and action == "prune":
        console.warn("another tritonpack is running, so what it has used was kept")
    return 0

"""`tritonpack diff`."""

from typing import Annotated, Any

from ..._api.diff import diff
from ..._api.flag import Flag
from .. import render
from ..console import Console

FUNCTION = diff

Verbose = Annotated[bool, Flag(None, "list every file", spellings=("--verbose", "-v"))]


def run(console: Console, *, verbose: Verbose = False, **options: Any) -> int:
    """Compare two wheels."""
    difference = diff(**options)
    console.show(difference, render.difference(difference, verbose))
    return int(not difference.identical)

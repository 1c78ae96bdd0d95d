"""`tritonpack rebuild`."""

from pathlib import Path
from typing import Annotated

from ..._api import options
from ..._api.flag import Flag
from ..._api.values import optional_path
from ..._pipeline.rebuild import rebuild
from .. import render
from ..console import Console

Wheel = Annotated[str, Flag("WHEEL", "a wheel that tritonpack built", positional=True)]
Core = Annotated[str | None, Flag("WHEEL", "the wheel that it was made from, if unpublished", spellings=("--from",))]


def run(
    console: Console,
    *,
    wheel: Wheel,
    core: Core = None,
    index_url: options.IndexUrl = None,
    offline: options.Offline = False,
) -> int:
    """Assemble a wheel again and compare it."""
    result = rebuild(Path(wheel), optional_path(core), index_url, offline, console)
    console.show(result, render.rebuilt(result))
    return int(not result.identical)

"""`tritonpack rebuild`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ..._api import options
from ..._api.flag import Flag
from ..._api.values import optional_path
from ..._pipeline.rebuild import Rebuilt, rebuild
from ..._text import listing
from ..console import Console
from ..render.layout import fields

_FILES_SHOWN = 15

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
    console.show(result, _show(result))
    return int(not result.identical)


def _show(result: Rebuilt) -> Iterator[str]:
    facts = [("sha256", result.sha256)]
    if result.identical:
        yield f"ok {result.file} rebuilds to the same bytes"
    else:
        yield f"FAIL {result.file} rebuilds to other bytes"
        facts.append(("rebuilt", result.rebuilt_sha256))
        facts.append(("differs", listing(result.differences, _FILES_SHOWN) or "only in how it is zipped"))
    facts += [("note", note) for note in result.notes]
    yield from fields(facts)

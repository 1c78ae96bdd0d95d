"""`tritonpack.diff`."""

import os
from typing import Annotated

from .._events import current_listener
from .._pipeline import diff as pipeline
from .._stages.diff import Difference
from . import options
from .flag import Flag, public
from .values import StrPath

Old = Annotated[StrPath, Flag("OLD", "a wheel, its URL, or a requirement such as triton==3.6.0", positional=True)]
New = Annotated[StrPath, Flag("NEW", "the wheel to compare with it, named in any of those ways", positional=True)]


@public
def diff(old: Old, new: New, *, index_url: options.IndexUrl = None, offline: options.Offline = False) -> Difference:
    """Compare two wheels as `tritonpack diff` does. Test the result's `identical`."""
    return pipeline.diff(os.fspath(old), os.fspath(new), current_listener(), index_url, offline)

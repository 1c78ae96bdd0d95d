"""`diff`."""

import os
from pathlib import Path

from .._errors import UsageError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.options import TargetChoice
from .._stages.diff import Difference, compare
from .._stages.fetch import Fetcher
from .._system.store import Store
from .._wheels.tags import WheelTarget
from .named_wheels import found_targets


def diff(old: str, new: str, listener: Listener, index_url: str | None, offline: bool) -> Difference:
    """Compare two wheels. A requirement stands for its wheel for the other one's Python and CPU."""
    catalog, store, cells = Catalog(), Store(), TargetChoice()
    system = catalog.system
    for name in (old, new):
        if os.path.isdir(name):
            raise UsageError(f"{name} is not a file.", "diff takes two wheels.")
        if name.endswith(".whl") and (target := WheelTarget.of(Path(name).name)).python is not None:
            system = target.platform.system
            cells = TargetChoice(python=[str(target.python)], arch=[target.platform.arch])
    with found_targets([old, new], cells, system, Fetcher(store, listener, index_url, offline), store) as found:
        if site := next((one for one in found if one.published is not None), None):
            raise UsageError(f"{site.name} is a site.", "diff takes two wheels.")
        return compare(found[0].wheels[0], found[1].wheels[0], catalog)

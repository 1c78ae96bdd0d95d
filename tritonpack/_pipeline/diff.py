"""`diff`: find two wheels, and compare them."""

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
from .named_wheels import find_wheels

_TWO_WHEELS = "diff takes two wheels."


def diff(old: str, new: str, listener: Listener, index_url: str | None, offline: bool) -> Difference:
    """Compare two wheels. A requirement stands for its wheel for the other one's Python and CPU."""
    catalog = Catalog()
    store = Store()
    system = catalog.system
    targets = TargetChoice()
    for name in (old, new):
        if os.path.isdir(name):
            raise UsageError(f"{name} is not a file.", _TWO_WHEELS)
        if name.endswith(".whl"):
            made_for = WheelTarget.of(Path(name).name)
            if made_for.python is not None:
                system = made_for.platform.system
                targets = TargetChoice(python=[str(made_for.python)], arch=[made_for.platform.arch])

    fetcher = Fetcher(store, listener, index_url, offline)
    with find_wheels([old, new], targets, system, fetcher, store) as (found_old, found_new):
        for named in (found_old, found_new):
            if named.published is not None:
                raise UsageError(f"{named.name} is a site.", _TWO_WHEELS)
        return compare(found_old.wheels[0], found_new.wheels[0], catalog)

"""`cache`: show or prune what tritonpack has kept."""

from typing import Literal

import msgspec

from .._system.store import Store
from .._system.users import in_use_since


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

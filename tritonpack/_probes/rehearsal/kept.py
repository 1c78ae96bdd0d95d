"""Triton's cache during a rehearsal. It lies in tritonpack's, whatever the program asks for."""

import json
import os
import tempfile
from typing import Any, Callable, Dict, Optional

from ..in_pack import identity

GROUP_PREFIX = "__grp__"
_TIMINGS = ".autotune.json"


def write_whole(path: str, data: bytes) -> None:
    """Write a file so that no other process sees a part of it."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".")
    with open(descriptor, "wb") as file:
        file.write(data)
    os.replace(draft, path)


def _do_nothing(*arguments: object) -> None:
    pass


class KeptFiles:
    """The files of one key, with the methods of Triton's cache managers.

    A kernel has a folder for each set of values that it has read from outside its source.
    `on_request` hears that a kernel is wanted, and may have it compiled before Triton learns that it was missing.
    """

    def __init__(
        self,
        root: str,
        key: str,
        on_request: Callable[["KeptFiles", str], None] = _do_nothing,
        on_missing_module: Callable[["KeptFiles"], None] = _do_nothing,
    ) -> None:
        self.key = key
        self.outside = identity.outside_digest()
        self.cache_dir = os.path.join(root, key + self.outside)
        self.lock_path = self.path("lock")
        self._on_request = on_request
        self._on_missing_module = on_missing_module
        os.makedirs(self.cache_dir, exist_ok=True)

    def path(self, filename: str) -> str:
        """Where a file of this key is, or would be."""
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        """Whether a file is kept."""
        return os.path.exists(self.path(filename))

    def get_file(self, filename: str) -> Optional[str]:
        """The path of a file that is kept."""
        if self.has_file(filename):
            return self.path(filename)
        if filename.endswith(".so"):
            self._on_missing_module(self)
        return None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Keep a file, unless it has an autotuner's timings, which here are made up."""
        if not isinstance(data, bytes):
            data = str(data).encode()
        if not filename.endswith(_TIMINGS):
            write_whole(self.path(filename), data)
        return self.path(filename)

    def whole_group(self, filename: str) -> Optional[Dict[str, str]]:
        """A kernel's files by their names, if each is there at its full size."""
        try:
            with open(self.path(GROUP_PREFIX + filename), encoding="utf-8") as file:
                sizes = json.load(file)
            is_whole = all(os.path.getsize(self.path(name)) == size for name, size in sizes.items())
        except (OSError, ValueError):
            return None
        if not is_whole:
            return None
        return {name: self.path(name) for name in sizes}

    def get_group(self, filename: str) -> Optional[Dict[str, str]]:
        """A kernel's files by their names. If there are none, Triton compiles it."""
        self._on_request(self, filename)
        return self.whole_group(filename)

    def put_group(self, filename: str, group: Dict[str, str]) -> str:
        """Note that a kernel is complete, and which files it has."""
        sizes = {name: os.path.getsize(path) for name, path in group.items()}
        return self.put(json.dumps(sizes), GROUP_PREFIX + filename)

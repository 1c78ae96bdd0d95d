"""Sparing torch and Triton the hashing of their own files, which would hold up the first graph.

A pack has their hashes, with a fingerprint of the files that gave them. Another process takes the fingerprint here
while Dynamo traces. If it differs, or anything goes wrong, each hashes itself as usual.
"""

import functools
import importlib
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, Dict, List

from . import fingerprint, identity, pack
from .graph_identity import CODE_CACHE

_FOLDER = os.path.join("torch", "hashes")
_USERS_OF_TRITON_KEY = (*identity.TRITON_KEY_MODULES, "torch._inductor.runtime.triton_compat")
_MOST_SECONDS = 30


def as_packed() -> str:
    """This machine's hashes, as a pack stores them."""
    hashes = {"torch": _hash_of_torch().hex(), "triton": identity.triton_key()}
    return json.dumps({fingerprint.of(_packages()): hashes})


class Hashes:
    """The packed hashes that hold on this machine."""

    def __init__(self) -> None:
        self._found: Dict[str, str] = {}
        self._search = threading.Thread(target=self._find, daemon=True)

    def begin_search(self) -> None:
        """Start to look for them, once."""
        with suppress(RuntimeError):
            self._search.start()

    def hand_over(self) -> None:
        """Wait for the search, and give each hash to the function that would compute it."""
        if self._search.is_alive():
            self._search.join()
        found, self._found = self._found, {}
        if not found:
            return
        with suppress(AttributeError, AssertionError):  # torch 2.7 takes none, and a later one keeps what it has.
            sys.modules[CODE_CACHE].torch_key.set(bytes.fromhex(found["torch"]))
        triton_key = functools.lru_cache(maxsize=None)(lambda: found["triton"])
        for module in map(sys.modules.get, _USERS_OF_TRITON_KEY):
            if hasattr(module, "triton_key"):
                vars(module)["triton_key"] = triton_key

    def _find(self) -> None:
        with suppress(Exception):
            packed = [json.loads(pack.read_verified(name)) for name in pack.files_in(_FOLDER)]
            # Where Python is embedded, its executable is the host's.
            if packed and os.path.basename(sys.executable).startswith("python"):
                command = [sys.executable, "-I", "-S", fingerprint.__file__, *_packages()]
                done = subprocess.run(command, input="", capture_output=True, text=True, timeout=_MOST_SECONDS)
                self._found = next((each[done.stdout] for each in packed if done.stdout in each), {})


def _hash_of_torch() -> Any:
    """That of its files, though the program may have given torch another."""
    key = sys.modules[CODE_CACHE].torch_key
    in_use = key()
    if not hasattr(key, "set"):
        return in_use
    key.clear()
    try:
        return key()
    finally:
        key.clear()
        key.set(in_use)


def _packages() -> List[str]:
    return [importlib.import_module(name).__path__[0] for name in ("torch", "triton")]

"""Sparing torch and Triton the hashing of their own files, which would hold up the first graph.

A pack has their hashes, with a fingerprint of the files that gave them. Another process takes the fingerprint here
while Dynamo traces. Where it differs, each hashes itself as usual.
"""

import atexit
import importlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any, Dict, List

from . import fingerprint, identity, pack
from .graph_identity import CODE_CACHE


def as_packed() -> str:
    """This machine's hashes, as a pack stores them."""
    hashes = {"torch": sys.modules[CODE_CACHE].torch_key().hex(), "triton": identity.triton_key()}
    return json.dumps({fingerprint.of(_packages()): hashes})


class Hashes:
    """Takes the place of the function that starts Dynamo, and of the two that hash. Each is given the original."""

    def __init__(self) -> None:
        self._is_started = False
        self._process: Any = None
        self._known: Dict[str, str] = {}

    def start(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """Dynamo is about to trace a frame."""
        if not self._is_started:
            self._is_started = True
            with suppress(OSError, ImportError):
                command = [sys.executable, "-I", "-S", fingerprint.__file__, *_packages()]
                self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                atexit.register(self._wait)  # A backend other than Inductor asks for no hash.
        return original(*args, **kwargs)

    def of_torch(self, original: Any) -> Any:
        """torch's `torch_key`."""
        return bytes.fromhex(self._wait().get("torch", "")) or original()

    def of_triton(self, original: Any) -> Any:
        """Triton's `triton_key`."""
        return self._wait().get("triton") or original()

    def _wait(self) -> Dict[str, str]:
        process, self._process = self._process, None
        if process is not None:
            found = process.communicate()[0].decode()
            with suppress(OSError, ValueError):
                for name in pack.files_in(os.path.join("torch", "hashes")):
                    self._known.update(json.loads(pack.read_verified(name)).get(found, {}))
        return self._known


def _packages() -> List[str]:
    return [importlib.import_module(name).__path__[0] for name in ("torch", "triton")]

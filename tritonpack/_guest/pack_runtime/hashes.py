"""Sparing torch and Triton the hashing of their own files, which would hold up the first kernel or graph.

A pack has each one's hash, with a fingerprint of the files that gave it. A fingerprint is quicker to take, and for
torch.compile another process takes it while Dynamo traces. If it differs, or anything goes wrong, each hashes itself.
"""

import functools
import importlib
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, Dict, Optional

from . import fingerprint, identity, pack
from .graph_identity import CODE_CACHE

_PACKAGES = ("torch", "triton")
_MOST_SECONDS = 30

# By the package's name.
_fingerprints: Dict[str, str] = {}


def as_packed(package: str) -> str:
    """This machine's hash of "torch" or "triton", as a pack stores it."""
    value = identity.triton_key_function()() if package == "triton" else _hash_of_torch().hex()
    return json.dumps({fingerprint.of(_folder_of(package)): value})


def begin_fingerprints() -> None:
    """Have another process take them, once."""
    with suppress(RuntimeError):
        _elsewhere.start()


def spare_triton() -> None:
    """Have Triton ask the pack for its hash."""
    compute = identity.triton_key_function()

    @functools.lru_cache(maxsize=None)
    def triton_key() -> Any:
        _wait_for_fingerprints()
        found = None
        with suppress(Exception):
            found = _packed_hash(_fingerprints.pop("triton", "") or fingerprint.of(_folder_of("triton")))
        return found or compute()

    for name, module in list(sys.modules.items()):
        if name.startswith("triton.") and getattr(module, "triton_key", None) is compute:
            vars(module)["triton_key"] = triton_key


def spare_torch() -> None:
    """Give torch its hash. torch 2.7 takes none, and a later one keeps any that it has."""
    _wait_for_fingerprints()
    with suppress(Exception):
        found = _packed_hash(_fingerprints.pop("torch"))
        if found is not None:
            sys.modules[CODE_CACHE].torch_key.set(bytes.fromhex(found))


def _packed_hash(of_files: str) -> Optional[str]:
    packed = (json.loads(pack.read_verified(name)) for name in pack.files_in("hashes"))
    return next((str(each[of_files]) for each in packed if of_files in each), None)


def _take_fingerprints() -> None:
    with suppress(Exception):
        if os.path.basename(sys.executable).startswith("python"):  # Where Python is embedded, it is the host's.
            command = [sys.executable, "-I", "-S", fingerprint.__file__, *map(_folder_of, _PACKAGES)]
            done = subprocess.run(command, input="", capture_output=True, text=True, timeout=_MOST_SECONDS)
            _fingerprints.update(zip(_PACKAGES, done.stdout.split()))


_elsewhere = threading.Thread(target=_take_fingerprints, daemon=True)


def _wait_for_fingerprints() -> None:
    if _elsewhere.is_alive():
        _elsewhere.join()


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


def _folder_of(package: str) -> str:
    return str(importlib.import_module(package).__path__[0])

"""The files of this pack, read in place. Each look-up opens a file by its name, so none grows with the pack."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from typing import Any, Dict, Optional

FOLDER = os.path.dirname(os.path.abspath(__file__))
NAME = os.path.basename(FOLDER)
VARIABLE = "TRITONPACK_PACKS"
MODES = ("", "on", "off", "log", "strict")


def mode() -> str:
    """What TRITONPACK_PACKS asks for. A program may set it after Python has started."""
    return os.environ.get(VARIABLE, "").strip().lower()


def say(text: str) -> None:
    """Print a line, unless packs are to work in silence. A misspelt mode is as loud as `log`."""
    if mode() not in ("", "on", "off"):
        sys.stderr.write("tritonpack: %s\n" % text)


def record() -> Dict[str, Any]:
    """What the pack holds, and for whom."""
    with open(os.path.join(FOLDER, "pack.json"), encoding="utf-8") as file:
        return dict(json.load(file))


def sums_of(key: str) -> Optional[Dict[str, Any]]:
    """What vouches for a variant, if the pack was made with it. It is empty if it cannot be read."""
    try:
        with open(os.path.join(FOLDER, "variants", key, "sums"), encoding="utf-8") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError):
        return {}


def variant(key: str, outside: str) -> Optional[Dict[str, str]]:
    """A variant's files by their names, if all are whole. One that cannot be compiled has none.

    `outside` stands for the values that its kernel reads from other places.
    """
    sums = sums_of(key) or {}
    if (sums.get("key"), sums.get("outside")) != (key, outside):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        paths = {name: os.path.join(FOLDER, "variants", key, name) for name in sums["files"]}
        if all(_sha256(paths[name]) == sums["files"][name] for name in paths):
            return paths
    return None


def choice(tuning: str) -> Optional[str]:
    """The configuration that an autotuner measured to be best."""
    try:
        with open(os.path.join(FOLDER, "choices", tuning), encoding="utf-8") as file:
            return file.read()
    except (OSError, ValueError):
        return None


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()

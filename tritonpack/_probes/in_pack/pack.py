"""The files of this pack, read in place. Each look-up opens a file by its name, so none grows with the pack."""

import hashlib
import json
import os
import sys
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


def has_variant(key: str) -> bool:
    """Whether it was made with this variant, whole or not."""
    return os.path.isdir(os.path.join(FOLDER, "variants", key))


def variant(key: str) -> Optional[Dict[str, str]]:
    """A variant's files by their names, if all are whole. One that cannot be compiled has none."""
    folder = os.path.join(FOLDER, "variants", key)
    try:
        with open(os.path.join(folder, "sums"), encoding="utf-8") as file:
            sums = json.load(file)
        paths = {name: os.path.join(folder, name) for name in sums["files"]}
        if sums["key"] == key and all(_sha256(paths[name]) == sums["files"][name] for name in paths):
            return paths
    except (OSError, ValueError, LookupError, TypeError):
        pass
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

"""The files of this pack, read in place. Each look-up opens a file by its name, so none grows with the pack."""

import hashlib
import itertools
import json
import os
import sys
from contextlib import suppress
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

FOLDER = os.path.dirname(os.path.abspath(__file__))
NAME = os.path.basename(FOLDER)
VARIABLE = "TRITONPACK_PACKS"
MODES = ("", "on", "off", "log", "strict")


class MissError(RuntimeError):
    """No pack has a variant or a graph, and TRITONPACK_PACKS is strict."""


def mode() -> str:
    """What TRITONPACK_PACKS asks for. A program may set it after Python has started."""
    return os.environ.get(VARIABLE, "").strip().lower()


def is_loud() -> bool:
    """Whether misses are reported. A misspelt mode is as loud as `log`."""
    return mode() not in ("", "on", "off")


def say(text: str) -> None:
    """Print a line, unless packs are to work in silence."""
    if is_loud():
        sys.stderr.write("tritonpack: %s\n" % text)


def miss(text: str) -> None:
    """Report what no pack has."""
    if mode() == "strict":
        raise MissError("%s=strict, and %s" % (VARIABLE, text))
    say(text)


def record() -> Dict[str, Any]:
    """The pack's pack.json: what it holds, and for which Triton and GPUs."""
    with open(os.path.join(FOLDER, "pack.json"), encoding="utf-8") as file:
        return dict(json.load(file))


def sums_of(key: str) -> Iterator[Tuple[str, Dict[str, Any]]]:
    """The folder of each variant that has this key, and its checksums, which are empty if unreadable."""
    for number in itertools.count(1):
        folder = os.path.join(FOLDER, "variants", folder_name(key, number))
        try:
            with open(os.path.join(folder, "sums"), encoding="utf-8") as file:
                sums = dict(json.load(file))
        except FileNotFoundError:
            return
        except (OSError, ValueError, TypeError):
            sums = {}
        yield folder, sums
        if not sums:
            return


def folder_name(key: str, number: int) -> str:
    """The folder name of a key's nth variant. Variants share a key if they differ only in what the key leaves out."""
    if number == 1:
        return key
    return "%s-%d" % (key, number)


def variant(key: str, is_current: Callable[[Dict[str, Any]], bool]) -> Optional[Dict[str, str]]:
    """A variant's files by their names, if all checksums match. A variant that cannot be compiled has none."""
    for folder, sums in sums_of(key):
        if sums.get("key") != key or (sums.get("files") and not is_current(sums)):
            continue
        with suppress(OSError, ValueError, LookupError, TypeError):
            paths = {name: os.path.join(folder, name) for name in sums["files"]}
            if all(_sha256(paths[name]) == sums["files"][name] for name in paths):
                return paths
    return None


def text_of(folder: str, name: str) -> Optional[str]:
    """What was measured on a real GPU: one of the `choices` or `timings`."""
    try:
        with open(os.path.join(FOLDER, folder, name), encoding="utf-8") as file:
            return file.read()
    except (OSError, ValueError):
        return None


def files_in(folder: str) -> List[str]:
    """The paths, within the pack, of a folder's files."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(os.path.join(FOLDER, folder)))]
    except OSError:
        return []


def read_verified(path: str) -> bytes:
    """A file that is named by its SHA-256."""
    with open(os.path.join(FOLDER, path), "rb") as file:
        data = file.read()
    if hashlib.sha256(data).hexdigest() != os.path.basename(path):
        raise ValueError("%s is damaged" % path)
    return data


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()

"""Converting and checking options' values, as people type them and programs pass them."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from .._errors import UsageError
from .._text import redact
from .groups import split

StrPath = str | os.PathLike[str]
Texts = str | Sequence[str]
Paths = StrPath | Sequence[StrPath]

_PATH_OR_URL = re.compile(r"\.whl|[/\\]")
_MAX_VERSION_LENGTH = 100  # A version has to fit in a file's name.
# One letter before the colon is a drive. A Path has only one of an address's two slashes.
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def texts(values: object) -> list[str]:
    """None, one value or several, as a list."""
    if values is None:
        return []
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]


def names(values: Paths | None) -> list[str]:
    """One name or several. Commas separate the names in a string, and a path object is always one name."""
    if isinstance(values, os.PathLike):
        return [os.fspath(values)]
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [name for value in values for name in names(value)]
    return split(texts(values))


class TorchNames(NamedTuple):
    """What --torch names: versions, and the paths or URLs of wheels."""

    versions: list[str]
    wheels: list[str]

    @classmethod
    def of(cls, torch: Paths | None) -> "TorchNames":
        """Sort the flag's values."""
        each = []
        for text in texts(torch or None):
            if "://" in text:
                each += re.split(r",(?=https?://)", text)  # A signed address may have commas of its own.
            else:
                each += names(text)
        wheels = [name for name in each if _PATH_OR_URL.search(name)]
        return cls([name for name in each if name not in wheels], wheels)


def paths(values: Paths) -> list[Path]:
    """One path or several."""
    found = names(values)
    if "" in found:  # As a path, it would be the working folder.
        raise UsageError("A path is empty.", "Name a file or a folder.")
    return [Path(name) for name in found]


def out_folder(value: StrPath) -> Path:
    """The folder that --out names, which must be on this machine."""
    text = os.fspath(value)
    if _ADDRESS.match(text):
        raise UsageError(
            f"--out takes a folder on this machine, and {redact(text)} is an address.",
            "Write to a folder, and then copy that to the server.",
        )
    return Path(text)


def optional_path(value: StrPath | None) -> Path | None:
    """A path, if one was given."""
    if value is None:
        return None
    return Path(value)


def optional_text(value: StrPath | None) -> str | None:
    """A name that may be a path, if one was given."""
    if value is None:
        return None
    return os.fspath(value)


def read_size(text: str) -> int:
    """A number of bytes, from `100MB`, `2GiB` or a plain number."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]i?)?b?", text.strip().lower(), re.ASCII)
    if not found or not float(found[1]):
        raise ValueError("That is not a size such as 100MB.")
    return max(1, int(float(found[1]) * _SIZE_UNITS[found[2] or ""]))


def read_percent(text: str) -> float:
    """A percentage, with or without its sign."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?%?", text.strip(), re.ASCII)
    if not found:
        raise ValueError("Give a percentage, such as 10 or 2.5.")
    return float(found[1])


def read_version(text: str) -> str:
    """A version, in the normal form that a wheel's file name must have."""
    if len(text) > _MAX_VERSION_LENGTH:
        raise ValueError(f"A version may have at most {_MAX_VERSION_LENGTH} characters.")
    try:
        return str(Version(text))
    except InvalidVersion:
        raise ValueError("That is not a version such as 3.6.0+git1a2b3c4d.") from None


def read_count(text: str) -> int:
    """A whole number, which may be 0."""
    if not re.fullmatch(r"\d{1,9}", text.strip(), re.ASCII):
        raise ValueError("That is not a whole number.")
    return int(text)


def read_positive(text: str) -> int:
    """A whole number from 1 up."""
    if read_count(text) == 0:
        raise ValueError("The number must be at least 1.")
    return int(text)


def require_separate_files(*files: StrPath | None) -> None:
    """Refuse one file for two purposes, since one would overwrite the other."""
    seen = set()
    for file in files:
        if not file or _is_stream(Path(file)):
            continue
        real_path = os.path.realpath(file)
        if real_path in seen:
            raise UsageError(f"{file} is named twice.", "Give each report, and the baseline, a file of its own.")
        seen.add(real_path)


def _is_stream(file: Path) -> bool:
    """Whether a path is a stream such as /dev/stdout, where one report does not overwrite another."""
    return file.exists() and not file.is_file()

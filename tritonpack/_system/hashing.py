"""The SHA-256 of a file, and SHA256SUMS in the form that `sha256sum -c` reads."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from .._text import decode
from .folders import write_atomically


def sha256_file(path: Path) -> str:
    """Hash a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


FILE = "SHA256SUMS"


def read(folder: Path) -> dict[str, str]:
    """The hashes that a folder lists, by file name."""
    path = folder / FILE
    if not path.is_file():
        return {}
    lines = re.findall(r"(?m)^([0-9a-fA-F]{64}) [ *](.+)$", decode(path.read_bytes()))
    return {name: sha256.lower() for sha256, name in lines}


def render(hashes: Mapping[str, str]) -> bytes:
    """The text of SHA256SUMS, as `sha256sum -c` reads it."""
    return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()


def update(folder: Path, hashes: Mapping[str, str]) -> None:
    """Add these hashes to SHA256SUMS, and forget files that have gone. The caller holds the folder's lock."""
    kept = {name: sha256 for name, sha256 in read(folder).items() if (folder / name).exists()}
    write_atomically(folder / FILE, render({**kept, **hashes}))

"""The SHA-256 of a file."""

import hashlib
from pathlib import Path


def sha256_file(path: Path) -> str:
    """Hash a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

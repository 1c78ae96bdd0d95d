"""Where the data folders are: inside an installed package, or beside it in a checkout."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
DATA = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent


@cache
def code_digest() -> str:
    """A name for this very tritonpack. Its version is not one: a checkout's checks change under the same number."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".toml"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def shipped_text(name: str) -> str:
    """One of the files that transforms copy into a wheel."""
    return (PACKAGE / "_shipped" / name).read_text(encoding="utf-8")

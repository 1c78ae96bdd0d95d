"""Where the data folders are: inside an installed package, or beside it in a checkout."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
DATA = PACKAGE / "_data"
if not DATA.is_dir():
    DATA = PACKAGE.parent


@cache
def code_digest() -> str:
    """A hash of tritonpack's own code, which changes in a checkout while the version does not."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".toml"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def shipped_text(name: str) -> str:
    """One of the files that transforms copy into a wheel."""
    return (PACKAGE / "_shipped" / name).read_text(encoding="utf-8")

"""Keeping the bytecode of installed packages. A rehearsal's writes do not last, and compiling torch takes 20 s."""

import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any


def keep_in(folder: str) -> None:
    """Write it to this folder, and read it from there where a package has none."""
    read = SourceFileLoader.get_data
    write = SourceFileLoader.set_data

    def is_kept(path: Any) -> bool:
        return isinstance(path, str) and path.endswith(".pyc") and "-packages/" in path

    def read_or_find_kept(loader: Any, path: str) -> bytes:
        try:
            return read(loader, path)
        except FileNotFoundError:
            if not is_kept(path):
                raise
            return read(loader, folder + os.path.abspath(path))

    def keep(loader: Any, path: str, *arguments: Any, **options: Any) -> None:
        if is_kept(path):
            write(loader, folder + os.path.abspath(path), *arguments, **options)
        elif not was_forbidden:
            write(loader, path, *arguments, **options)

    os.makedirs(folder, exist_ok=True)
    os.utime(folder)  # For `cache prune`.
    was_forbidden = sys.dont_write_bytecode
    sys.dont_write_bytecode = False
    SourceFileLoader.get_data = read_or_find_kept  # type: ignore[method-assign, assignment]
    SourceFileLoader.set_data = keep  # type: ignore[method-assign, assignment]

"""A fingerprint of every file that torch or Triton hashes for the keys of its caches. This also runs as a script."""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator

# Neither hashes the libraries, headers and programs in these, unless they are packages.
_LEFT_OUT = ("__pycache__", "bin", "include", "lib", "test")
_PIECE_BYTES = 4 << 20
_THREADS = 8


def of(package: str) -> str:
    """A digest of the names and contents of a package's files. The pieces of a large one are hashed side by side."""
    digest = hashlib.sha256()
    with ThreadPoolExecutor(_THREADS) as threads:
        for path in _files_in(package):
            starts = range(0, os.path.getsize(path), _PIECE_BYTES)
            for_each = threads.map if len(starts) > 1 else map
            pieces = list(for_each(_hash_of_piece, [path] * len(starts), starts))
            digest.update(ascii((path[len(package) :], pieces)).encode())
    return digest.hexdigest()


def _files_in(package: str) -> Iterator[str]:
    for folder, inner, names in os.walk(package, followlinks=True):
        if os.path.basename(folder) in _LEFT_OUT and "__init__.py" not in names:
            inner.clear()
            continue
        inner.sort()
        yield from (os.path.join(folder, name) for name in sorted(names))


def _hash_of_piece(path: str, start: int) -> str:
    with open(path, "rb") as file:
        file.seek(start)
        return hashlib.sha256(file.read(_PIECE_BYTES)).hexdigest()


if __name__ == "__main__":
    sys.stdout.write(" ".join(map(of, sys.argv[1:])))

"""A fingerprint of every file that torch or Triton hashes for the keys of its caches. This also runs as a script."""

import functools
import hashlib
import os
import sys
from typing import Iterable

# Neither hashes the libraries, headers and programs in these, unless they are packages.
_LEFT_OUT = ("__pycache__", "bin", "include", "lib", "test")
_CHUNK_BYTES = 1 << 20


def of(packages: Iterable[str]) -> str:
    """A digest of the names and contents of the files in these folders."""
    digest = hashlib.sha256()
    for package in packages:
        for folder, inner, names in os.walk(package, followlinks=True):
            if os.path.basename(folder) in _LEFT_OUT and "__init__.py" not in names:
                inner.clear()
                continue
            inner.sort()
            for path in (os.path.join(folder, name) for name in sorted(names)):
                digest.update(ascii((path[len(package) :], os.path.getsize(path))).encode())
                with open(path, "rb", buffering=0) as file:
                    for chunk in iter(functools.partial(file.read, _CHUNK_BYTES), b""):
                        digest.update(chunk)
    return digest.hexdigest()


if __name__ == "__main__":
    sys.stdout.write(of(sys.argv[1:]))

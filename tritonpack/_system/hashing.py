"""The SHA-256 of a file, which a command may start on before it has loaded the rest of its code."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Large, since a thread that hashes must wait for the interpreter between pieces.
_PIECE_BYTES = 2 << 20
_started: dict[Path, tuple[threading.Thread, list[str]]] = {}


def sha256_file(path: Path) -> str:
    """Hash a file."""
    if started := _started.pop(path, None):
        thread, answer = started
        thread.join()
        if answer:
            return answer[0]
    return _read_and_hash(path)


@contextmanager
def hashing_ahead(path: Path) -> Iterator[None]:
    """Start on a file that the block is likely to hash. The answer serves once, and only within the block."""
    answer: list[str] = []

    def work() -> None:
        with suppress(OSError, ValueError):  # Whoever asks for the hash will meet the error.
            if path.is_file():
                answer.append(_read_and_hash(path))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    _started[path] = thread, answer
    try:
        yield
    finally:
        _started.pop(path, None)


def _read_and_hash(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES):
            hasher.update(piece)
    return hasher.hexdigest()

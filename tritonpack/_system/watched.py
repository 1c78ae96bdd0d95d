"""Running a program of the user's, which may hang, and may start others that outlive it."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from . import process
from .parallel import stop_if_interrupted

_POLL_SECONDS = 0.05
_MAX_SWEEPS = 20


def run_until_silent(
    command: process.Command,
    env: Mapping[str, str],
    log: Path,
    timeout: float,
    has_news: Callable[[], bool],
) -> int | None:
    """A program's exit status, or None once it has had neither output nor news for a whole timeout."""
    with log.open("ab") as output, process.started(command, output, output, env=env) as child:
        written = 0
        deadline = time.monotonic() + timeout
        while child.poll() is None and time.monotonic() < deadline:
            stop_if_interrupted()
            time.sleep(_POLL_SECONDS)
            size = log.stat().st_size
            if has_news() or size > written:
                deadline = time.monotonic() + timeout
            written = size
        return child.returncode


def kill_all_with(variable: str, value: str) -> None:
    """Kill every process that was started with this in its environment. Only Linux can list them."""
    entry = os.fsencode(f"{variable}={value}")
    for _ in range(_MAX_SWEEPS):  # One of them may fork while the others are being killed.
        marked = [int(folder.name) for folder in Path("/proc").glob("[0-9]*") if _has(folder, entry)]
        if not marked:
            return
        for pid in marked:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _has(folder: Path, entry: bytes) -> bool:
    try:
        return entry in (folder / "environ").read_bytes().split(b"\0")
    except OSError:  # It has ended, or is another user's.
        return False

"""Workarounds for Windows, which has no process groups to kill and cannot lock a folder."""

import ctypes
import hashlib
import os
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_QUOTA_AND_TERMINATE = 0x0101


def is_wine() -> bool:
    """Whether this Windows is really Wine."""
    return hasattr(ctypes.CDLL("ntdll"), "wine_get_version")


@contextmanager
def killing_descendants(pid: int) -> Iterator[None]:
    """End a process and all that it starts, when the block is left or this process dies."""
    if sys.platform != "win32":
        raise NotImplementedError
    else:  # So that mypy passes over it on other systems.
        kernel = ctypes.WinDLL("kernel32")
        handle = ctypes.c_void_p
        kernel.CreateJobObjectW.restype = handle
        kernel.OpenProcess.restype = handle
        job = handle(kernel.CreateJobObjectW(None, None))
        child = handle(kernel.OpenProcess(_QUOTA_AND_TERMINATE, False, pid))
        # A JOBOBJECT_EXTENDED_LIMIT_INFORMATION in which only the flags are set.
        limits = struct.pack("16xI124x", _KILL_ON_CLOSE)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, child)
        try:
            yield
        finally:
            kernel.TerminateJobObject(job, 1)
            kernel.CloseHandle(child)
            kernel.CloseHandle(job)


@contextmanager
def held(folder: Path, wait: bool) -> Iterator[None]:
    """Lock a folder through a file elsewhere. Without `wait`, one that is held is an OSError."""
    path = os.path.normcase(folder.resolve())
    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
    lock_file = Path(tempfile.gettempdir(), "tritonpack-locks", name)
    with FileLock(lock_file, blocking=wait):
        yield

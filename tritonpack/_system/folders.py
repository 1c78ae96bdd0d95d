"""Locked folders and atomic writes, which leave nothing half-made behind, and a folder's SHA256SUMS."""

import errno
import functools
import hashlib
import os
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._errors import FullDiskError, StorageError
from .._text import decode

_PRIVATE_FOLDER = re.compile(r"\.tritonpack\.([0-9a-f]{8}|unlocked)-\w{8}")
_UNLOCKED_PREFIX = ".tritonpack.unlocked-"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_OTHER_TEMPORARY = () if os.name == "nt" else ("/var/tmp", "/tmp")
_SPECIAL_TO_A_SHELL = set(" \t\n'\"$:,;&()`")
_WRITE_HINT = "Free some space, or choose a folder that you can write to."

CHECKSUMS_FILE = "SHA256SUMS"
LONGEST_RUN_SECONDS = 7 * 86400


@contextmanager
def storage_errors(action: str, hint: str) -> Iterator[None]:
    """Turn an OSError into a StorageError that says what could not be done."""
    try:
        yield
    except OSError as error:
        message = f"Cannot {action}: {error.strerror or error}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise FullDiskError(message, hint) from None
        raise StorageError(message, hint) from None


@contextmanager
def held(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder itself, and say whether that worked.

    No lock file is left behind, and the lock ends with its process. Without `wait`, a folder that
    cannot be locked at once is an OSError.
    """
    if os.name == "nt":
        from . import windows  # Only Windows needs it.

        with windows.held(folder, wait):
            yield True
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield _lock(descriptor, wait)
    finally:
        os.close(descriptor)


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder. If this process is killed, a later run removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_locked_prefix(), dir=parent))
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                is_locked = stack.enter_context(held(folder))
                if not is_locked:
                    # A machine that can lock it would sweep it under this name, while it is in use.
                    folder.rmdir()
                    folder = Path(tempfile.mkdtemp(prefix=_UNLOCKED_PREFIX, dir=parent))
            if folder.is_dir():  # Else another process swept it before it was locked.
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                yield folder
                return


def sweep(parent: Path) -> None:
    """Remove the private folders whose process has died. Where its lock cannot be seen, only their age shows that."""
    for folder in parent.glob(".tritonpack.*"):
        if not _PRIVATE_FOLDER.fullmatch(folder.name):
            continue
        with suppress(OSError):
            if folder.name.startswith(_locked_prefix()):
                with held(folder, wait=False):
                    shutil.rmtree(folder, ignore_errors=True)
            elif time.time() - folder.lstat().st_mtime > LONGEST_RUN_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that readers see the old bytes or the new, never a part."""
    with storage_errors(f"write {path}", _WRITE_HINT):
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            path.write_bytes(data)
            return
        with private_folder(path.parent) as folder:
            (folder / "draft").write_bytes(data)
            (folder / "draft").replace(path)


def append_text(path: Path, text: str) -> None:
    """Add to a file that other programs add to as well."""
    with storage_errors(f"write {path}", _WRITE_HINT):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(text)


def link_or_copy(file: Path, name: Path) -> None:
    """Hard-link a file, or copy it where the file system has no hard links. The name is replaced at once."""
    with private_folder(name.parent) as folder:
        try:
            os.link(file, folder / "draft")
        except OSError:
            shutil.copyfile(file, folder / "draft")
        (folder / "draft").replace(name)


def allows_programs(folder: Path) -> bool:
    """Whether programs can run from a folder's file system."""
    if not hasattr(os, "ST_NOEXEC"):  # Only Linux has this flag.
        return True
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


@contextmanager
def scratch_folder(cache: Path, needed_bytes: int) -> Iterator[Path]:
    """A private folder from which programs can run, in the first location that will do."""
    rejected = []
    for parent in _scratch_parents(cache):
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(private_folder(parent))
            except OSError as error:
                rejected.append(f"{parent} ({error.strerror})")
                continue
            problem = _scratch_problem(folder, needed_bytes)
            if problem is None:
                yield folder
                return
            rejected.append(f"{parent} ({problem})")
    megabytes = needed_bytes // 10**6 + 1
    raise StorageError(
        f"There is no usable scratch folder: {'; '.join(rejected)}.",
        f"Set TMPDIR to a folder that allows programs to run and has {megabytes} MB free.",
    )


def sha256_file(path: Path) -> str:
    """Hash a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_checksums(folder: Path) -> dict[str, str]:
    """The hashes that a folder lists, by file name."""
    path = folder / CHECKSUMS_FILE
    if not path.is_file():
        return {}
    lines = re.findall(r"(?m)^([0-9a-fA-F]{64}) [ *](.+)$", decode(path.read_bytes()))
    return {name: sha256.lower() for sha256, name in lines}


def render_checksums(hashes: Mapping[str, str]) -> bytes:
    """The text of SHA256SUMS, as `sha256sum -c` reads it."""
    return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()


def update_checksums(folder: Path, hashes: Mapping[str, str]) -> None:
    """Add these hashes to SHA256SUMS, and forget files that have gone. The caller holds the folder's lock."""
    kept = {name: sha256 for name, sha256 in read_checksums(folder).items() if (folder / name).exists()}
    write_atomically(folder / CHECKSUMS_FILE, render_checksums({**kept, **hashes}))


@functools.cache
def _locked_prefix() -> str:
    """How a private folder's name starts, for the processes that see each other's locks on it.

    Those share a kernel, even on NFS. On Windows they also share the temporary folder, where its locks are.
    """
    if os.name == "nt":
        scope = f"{platform.node()} {tempfile.gettempdir()}"
    elif _BOOT_ID.exists():
        scope = _BOOT_ID.read_text()
    else:
        scope = platform.node()
    return f".tritonpack.{hashlib.sha256(os.fsencode(scope)).hexdigest()[:8]}-"


def _lock(descriptor: int, wait: bool) -> bool:
    import fcntl  # Windows has no fcntl.

    if not wait:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        # Some file systems cannot lock a folder. Going on unlocked is safe; sweeping it is not.
        return False
    return True


def _scratch_parents(cache: Path) -> list[Path]:
    parents = [Path(tempfile.gettempdir())]
    for parent in (cache / "scratch", *map(Path, _OTHER_TEMPORARY)):
        if parent not in parents:
            parents.append(parent)
    return parents


def _scratch_problem(folder: Path, needed_bytes: int) -> str | None:
    if not allows_programs(folder):
        return "mounted noexec"
    if shutil.disk_usage(folder).free < needed_bytes:
        return "too little space"
    # Triton 2.x hands its own paths to a shell unquoted.
    if os.name != "nt" and _SPECIAL_TO_A_SHELL.intersection(str(folder)):
        return "a space or punctuation in its path"
    return None

"""Writing files so that a failed or killed run leaves nothing half-made behind."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._errors import FullDiskError, StorageError

_PREFIX = ".tritonpack-"
_OTHER_TEMPORARY = () if os.name == "nt" else ("/var/tmp", "/tmp")


@contextmanager
def storage_errors(action: str, hint: str) -> Iterator[None]:
    """Turn the system's errors into one that says what could not be done."""
    try:
        yield
    except OSError as error:
        kind = FullDiskError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
        raise kind(f"Cannot {action}: {error.strerror or error}.", hint) from None


@contextmanager
def held(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder itself, and say whether that worked. No lock file is left behind, and death releases it."""
    if os.name == "nt":
        from . import windows

        with windows.held(folder, wait):
            yield True
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        is_locked = False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_locked = True
        except OSError:
            # NFS cannot lock a folder. Going on unlocked is safe; sweeping it is not.
            if not wait:
                raise
        yield is_locked
    finally:
        os.close(descriptor)


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards or, if this process is killed, by the next to come here."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(held(folder))
            if folder.is_dir():  # Else another process swept it before it was locked.
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                yield folder
                return


def sweep(parent: Path) -> None:
    """Remove the private folders whose process has died."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), held(folder, wait=False):
            shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that readers see the old bytes or the new, never a part."""
    with storage_errors(f"write {path}", "Free some space, or choose a folder that you can write to."):
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            path.write_bytes(data)
            return
        with private_folder(path.parent) as folder:
            (folder / "draft").write_bytes(data)
            (folder / "draft").replace(path)


def append_text(path: Path, text: str) -> None:
    """Add to a file that other programs add to as well."""
    with storage_errors(f"write {path}", "Free some space, or choose a folder that you can write to."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(text)


def link_or_copy(file: Path, name: Path) -> None:
    """Give a file a second name, or where its file system has none, a copy."""
    try:
        os.link(file, name)
    except OSError:
        shutil.copyfile(file, name)


def allows_programs(folder: Path) -> bool:
    """Whether programs can run from a folder's file system."""
    return os.name == "nt" or not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)


@contextmanager
def scratch_folder(cache: Path, needed_bytes: int) -> Iterator[Path]:
    """A private folder from which programs can run: in the temporary folder if it will do, else elsewhere."""
    rejected = []
    for parent in dict.fromkeys((Path(tempfile.gettempdir()), cache / "scratch", *map(Path, _OTHER_TEMPORARY))):
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(private_folder(parent))
            except OSError as error:
                rejected.append(f"{parent} ({error.strerror})")
                continue
            if not allows_programs(folder):
                rejected.append(f"{parent} (mounted noexec)")
            elif shutil.disk_usage(folder).free < needed_bytes:
                rejected.append(f"{parent} (too little space)")
            elif os.name != "nt" and any(character in str(folder) for character in " \t\n'\"$:,;&()`"):
                # Triton 2.x hands its own paths to a shell unquoted.
                rejected.append(f"{parent} (a space or punctuation in its path)")
            else:
                yield folder
                return
    raise StorageError(
        f"There is no usable scratch folder: {'; '.join(rejected)}.",
        f"Set TMPDIR to a folder that allows programs to run and has {needed_bytes // 10**6 + 1} MB free.",
    )

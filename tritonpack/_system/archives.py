"""Zip and tar archives behind one interface: list, read a member, or unpack safely."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._errors import BadWheelError, UsageError
from .._wheels.zip_reader import ZipReader, has_executable_bit
from .._wheels.zip_rules import require_safe

_MAX_MEMBER_BYTES = 1 << 30
_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    BadWheelError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
)


def is_zip(path: Path) -> bool:
    """Tell a zip from a tar by its first bytes."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn the errors of a damaged archive into one that names it."""
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise UsageError(
            f"{name} is not a usable zip or tar archive: {reason}.", "Check the recipe's address."
        ) from None


def names(path: Path, name: str) -> list[str]:
    """List an archive's files. `name` is what errors call it."""
    with _reading(name):
        if is_zip(path):
            with ZipReader(path) as archive:
                return list(archive.files)
        with tarfile.open(path) as tar:
            return [member.name for member in tar if member.isfile()]


def read(path: Path, name: str, member: str) -> bytes:
    """Read one member. `name` is what errors call the archive."""
    with _reading(name):
        if is_zip(path):
            with ZipReader(path) as archive:
                return archive.read(member, _MAX_MEMBER_BYTES)
        with tarfile.open(path) as tar:
            return _read_from_tar(tar, member)


def _read_from_tar(tar: tarfile.TarFile, member: str) -> bytes:
    file = None
    # getmember() would decompress the whole archive, however early the member comes.
    for entry in tar:
        if entry.name == member:
            file = tar.extractfile(entry)
            break
    if file is None:
        raise tarfile.TarError(f"it has no {member}")
    return file.read(_MAX_MEMBER_BYTES)


def unpack(path: Path, name: str, folder: Path) -> Path:
    """Unpack into `folder`. Returns the content's root: its top folder, if there is only one."""
    folder.mkdir(parents=True, exist_ok=True)
    with _reading(name):
        if is_zip(path):
            _extract_zip(path, folder)
        else:
            extract_tar(path, folder)
    top = list(folder.iterdir())
    if len(top) == 1 and top[0].is_dir():
        return top[0]
    return folder


def _extract_zip(path: Path, folder: Path) -> None:
    with ZipReader(path) as archive:
        require_safe(archive)
        for name, member in archive.files.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(archive.chunks(member))
            target.chmod(0o755 if has_executable_bit(member) else 0o644)


def extract_tar(path: Path, folder: Path) -> None:
    """Unpack a tar, of which nothing may land or point outside `folder`."""
    with tarfile.open(path) as tar:
        if hasattr(tarfile, "data_filter"):
            tar.extractall(folder, filter="data")
            return
        # Python 3.11.0 to 3.11.3, which Debian 12 ships, has no filters.
        root = folder.resolve()
        for member in tar:
            if member.isdev() or not _stays_inside(member, root):
                raise tarfile.TarError(f"{member.name} would land outside the folder")
            member.mode &= 0o755
            tar.extract(member, root)


def _stays_inside(member: tarfile.TarInfo, root: Path) -> bool:
    """Whether a member, and whatever it links to, lie in `root`."""
    target = root / member.name
    # A symbolic link is read from its own folder, and a hard link from the archive's top.
    link_base = target.parent if member.issym() else root
    linked = link_base / member.linkname
    return target.resolve().is_relative_to(root) and linked.resolve().is_relative_to(root)

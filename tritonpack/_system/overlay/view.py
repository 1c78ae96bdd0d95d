"""The files as the command sees them: the real ones, with its own changes laid over them.

A path is absolute, in bytes, and empty for the root. The copy of /a/b lies at UPPER/a/b.
"""

import errno
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from .tracee import AT_FDCWD, checked, error, libc

_MAX_LINKS = 40


class Resolved(NamedTuple):
    """A path with no link in it. If it `is_diverted`, the kernel would not find the same file by itself."""

    path: bytes
    is_diverted: bool


class RefusedError(OSError):
    """A write that would reach something real, and cannot be sent to a copy."""

    def __init__(self, path: bytes, reason: str) -> None:
        super().__init__(errno.EROFS, reason, os.fsdecode(path))


def _parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


class View:
    """Copies a file into `upper` when it is first changed. Files under the `exempt` paths are changed in place."""

    def __init__(self, upper: bytes, exempt: Sequence[bytes]) -> None:
        self._upper = upper
        self._exempt = tuple(path + b"/" for path in (b"/proc", *exempt))
        # For these paths and all below them, only `upper` counts. One that `upper` lacks has been removed.
        self._taken: set[bytes] = set()
        # The real folders that have such a path somewhere below them.
        self._changed_folders: set[bytes] = set()
        self._folders: dict[bytes, Resolved] = {b"": Resolved(b"", False)}

    # Reading

    def real(self, path: bytes) -> bytes:
        """Where the file that the command sees at a path is."""
        if self._is_taken(path):
            return self._upper + path
        return path or b"/"

    def apparent(self, real: bytes) -> bytes:
        """The path at which the command sees a file."""
        return real.removeprefix(self._upper) or b"/"

    def is_original(self, real: bytes) -> bool:
        """Whether this is one of the user's own files."""
        return real.startswith(b"/") and not (real + b"/").startswith((self._upper + b"/", *self._exempt))

    def resolve(self, path: bytes, follow: bool, links: int = 0) -> Resolved:
        """Follow a path as the kernel would if the changes were real. Its last part need not exist."""
        folder_name, _, name = path.rpartition(b"/")
        folder = self._folders.get(folder_name) or self._resolve_folder(folder_name, links)
        if name in (b"", b"."):
            return folder
        if name == b"..":
            return Resolved(_parent(folder.path), folder.is_diverted)
        path = folder.path + b"/" + name
        if path == self._upper:  # The kernel names a copy by its real path, and the command may pass that on.
            return Resolved(b"", True)
        is_diverted = folder.is_diverted or path in self._taken
        if follow and not path.startswith(b"/proc/"):  # The links in /proc lead elsewhere for each process.
            try:
                target = os.readlink(self.real(path) if is_diverted else path)
            except OSError:
                return Resolved(path, is_diverted)
            if links == _MAX_LINKS:
                raise error(errno.ELOOP)
            found = self.resolve(os.path.join(folder.path + b"/", target), True, links + 1)
            return Resolved(found.path, is_diverted or found.is_diverted)
        return Resolved(path, is_diverted)

    def _resolve_folder(self, path: bytes, links: int) -> Resolved:
        found = self.resolve(path, True, links)
        if not found.path.startswith(b"/proc/") and not stat.S_ISDIR(os.stat(self.real(found.path)).st_mode):
            raise error(errno.ENOTDIR)
        self._folders[path] = found
        return found

    def is_changed_folder(self, real: bytes) -> bool:
        """Whether the kernel's listing of a real folder is out of date."""
        return real.rstrip(b"/") in self._changed_folders or (self.is_original(real) and self._is_taken(real))

    def entries(self, folder: bytes) -> dict[bytes, int]:
        """The inode of each name in a folder."""
        found = {}
        for real in {self.real(folder), self._upper + folder}:
            with suppress(FileNotFoundError), os.scandir(real) as listing:
                for entry in listing:
                    if self.real(folder + b"/" + entry.name) == entry.path:
                        found[entry.name] = entry.inode()
        return found

    def changed_at(self, folder: bytes) -> int | None:
        """When the command last added a name to a real folder, in nanoseconds, if it ever did."""
        if folder not in self._changed_folders or self._is_taken(folder):
            return None
        return os.stat(self._upper + folder).st_mtime_ns

    def _is_taken(self, path: bytes) -> bool:
        while path and path not in self._taken:
            path = _parent(path)
        return bool(path)

    def _is_writable_in_place(self, path: bytes) -> bool:
        return self._is_taken(path) or (path + b"/").startswith(self._exempt)

    # Writing. Each method returns the real path that the call is to be given.

    def to_create(self, path: bytes) -> bytes:
        """Get ready for a new file, folder or link."""
        if os.path.lexists(self.real(path)):
            raise error(errno.EEXIST)
        self._require_writable(_parent(path))
        self._take(path)
        return self.real(path)

    def to_write(self, path: bytes, truncates: bool) -> bytes:
        """Get ready for a file that exists to be opened for writing."""
        if self._is_writable_in_place(path):
            return self.real(path)
        mode = os.lstat(self.real(path)).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISBLK(mode):
            raise RefusedError(path, "it is a pipe or a disk")
        if stat.S_ISREG(mode):
            self._require_writable(path)
            self._copy_up(path, with_contents=not truncates)
        return self.real(path)

    def to_change(self, path: bytes) -> bytes:
        """Get ready for a change to a file's mode, times, size or links. A change to a real folder is never seen."""
        if not self._is_writable_in_place(path) and stat.S_ISDIR(os.lstat(self.real(path)).st_mode):
            return self.folder_for_new_files(path)
        self._copy_up(path)
        return self.real(path)

    def folder_for_new_files(self, folder: bytes) -> bytes:
        """Where the new files of a folder go."""
        if self._is_writable_in_place(folder):
            return self.real(folder)
        try:
            os.makedirs(self._upper + folder, exist_ok=True)
        except OSError as cause:
            raise RefusedError(folder, f"its copy cannot be made: {cause.strerror}") from None
        return self._upper + folder

    def remove(self, path: bytes, is_folder: bool) -> None:
        """Do what unlink or rmdir does."""
        self._require_writable(_parent(path))
        if self._is_writable_in_place(path):
            (os.rmdir if is_folder else os.unlink)(self.real(path))
        elif stat.S_ISDIR(os.lstat(self.real(path)).st_mode) != is_folder:
            raise error(errno.ENOTDIR if is_folder else errno.EISDIR)
        elif is_folder and self.entries(path):
            raise error(errno.ENOTEMPTY)
        else:
            self._take(path)
            with suppress(FileNotFoundError):
                os.rmdir(self._upper + path)
        self._forget_folders()

    def rename(self, old: bytes, new: bytes, flags: int) -> None:
        """Do what renameat2 does."""
        for path in (old, new):
            self._require_writable(_parent(path))
        self._copy_up(old)
        # The kernel decides by what is there, unless one file plainly replaces another.
        if os.path.lexists(self.real(new)) and (flags or any(os.path.isdir(self.real(path)) for path in (old, new))):
            self._copy_up(new)
        destination = self.real(new)
        if not self._is_writable_in_place(new):
            destination = self.folder_for_new_files(_parent(new)) + new.removeprefix(_parent(new))
        checked(libc.renameat2(AT_FDCWD, self.real(old), AT_FDCWD, destination, flags))
        self._take(new)
        self._forget_folders()

    def _require_writable(self, path: bytes) -> None:
        """Fail as the real write would."""
        real = self.real(path)
        if not os.access(real, os.W_OK):
            raise error(errno.EROFS if os.statvfs(real).f_flag & os.ST_RDONLY else errno.EACCES)

    def _take(self, path: bytes) -> None:
        if self._is_writable_in_place(path):
            return
        self.folder_for_new_files(_parent(path))
        self._taken.add(path)
        while path:
            path = _parent(path)
            self._changed_folders.add(path)

    def _forget_folders(self) -> None:
        """Clear the cache of resolved folders: any may have been reached through a link or folder that has gone."""
        self._folders = {b"": self._folders[b""]}

    def _copy_up(self, path: bytes, with_contents: bool = True) -> None:
        if self._is_writable_in_place(path):
            return
        os.lstat(path)  # If the file is missing, the command gets this error.
        if self._upper.startswith(path + b"/"):
            raise RefusedError(path, "it holds tritonpack's cache")
        self.folder_for_new_files(_parent(path))
        try:
            self._copy(path, with_contents)
        except OSError as cause:
            with suppress(OSError):
                os.unlink(self._upper + path)
            raise RefusedError(path, f"it cannot be copied: {cause.strerror}") from None
        self._take(path)
        self._forget_folders()

    def _copy(self, path: bytes, with_contents: bool = True) -> None:
        copy = self._upper + path
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            os.makedirs(copy, exist_ok=True)
            for name in os.listdir(path):
                if path + b"/" + name not in self._taken:
                    self._copy(path + b"/" + name)
        elif stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and with_contents):
            shutil.copyfile(path, copy, follow_symlinks=False)
        else:
            os.mknod(copy, mode)
        shutil.copystat(path, copy, follow_symlinks=False)

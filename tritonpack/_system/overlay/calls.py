"""Making each system call act on the view, by changing its arguments or by answering it."""

import errno
import itertools
import os
import re
import socket
import struct
from collections.abc import Callable

from .syscalls import ARCH, BY_NUMBER, LSEEK, SYSCALLS, Effect, Syscall
from .tracee import AT_FDCWD, Tracee, error
from .view import RefusedError, Resolved, View

_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
_OWN_PROCESS = re.compile(rb"^/proc/(thread-)?self(?=/)")
_UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)
_INTERPRETER = re.compile(rb"#![ \t]*(/\S+)[ \t]*([^\n]*?)[ \t]*\n")
_POINTER = struct.Struct("Q")
_MAX_ARGUMENTS = 4096
_MTIME_IN_STAT, _MTIME_IN_STATX = 88, 112
_DIRENT = struct.Struct("QqHB")
# Positions in a folder's listing that no file system is likely to have given out.
_FIRST_POSITION = 0x5EED0000


class Calls:
    """Handles every call of one run. Sockets are made in `sockets`, since their paths must be short."""

    def __init__(self, view: View, sockets: bytes) -> None:
        self._view = view
        self._sockets = sockets
        self._numbers = itertools.count(_FIRST_POSITION)
        self._unlisted: dict[int, list[tuple[bytes, int]]] = {}
        self._handlers: dict[Effect, Callable[[Tracee, Syscall], object]] = {
            effect: getattr(self, f"_{effect.name.lower()}") for effect in Effect
        }

    def handle(self, tracee: Tracee) -> None:
        """Redirect or answer one system call. Raises the OSError that the call is to fail with."""
        call = BY_NUMBER[tracee.number]
        self._handlers[call.effect](tracee, call)

    # Paths

    def _resolve(self, tracee: Tracee, call: Syscall, follow: bool | None = None) -> Resolved | None:
        """The file that a call names, unless it names it by a descriptor alone."""
        path = b"" if call.path is None else tracee.string(call.path)
        if not path:
            return None
        if follow is None:
            flags = _flags(tracee, call)
            follow = not flags & _AT_SYMLINK_NOFOLLOW and (call.follows or bool(flags & _AT_SYMLINK_FOLLOW))
        return self._resolve_path(tracee, AT_FDCWD if call.at is None else tracee.integer(call.at), path, follow)

    def _resolve_path(self, tracee: Tracee, at: int, path: bytes, follow: bool) -> Resolved:
        if not path.startswith(b"/"):
            path = tracee.path_of(at) + b"/" + path
        return self._view.resolve(path.rstrip(b"/"), follow)

    def _target(self, tracee: Tracee, call: Syscall, follow: bool | None = None) -> bytes:
        """The file that a call would change. A link in /proc may lead to any of the user's files."""
        found = self._resolve(tracee, call, follow)
        if found is None:
            raise error(errno.ENOENT)
        if found.path.startswith(b"/proc/"):
            target = os.path.realpath(_OWN_PROCESS.sub(b"/proc/%d" % tracee.thread, found.path))
            if not target.startswith(b"/proc/") and not target.endswith(b" (deleted)"):
                return self._view.resolve(target, False).path
        return found.path

    # Calls that change nothing

    def _read(self, tracee: Tracee, call: Syscall, follow: bool | None = None) -> Resolved | None:
        try:
            found = self._resolve(tracee, call, follow)
        except PermissionError:  # A process may forbid us its memory, as ssh-agent does. It reads the real files.
            return None
        if found is not None and found.is_diverted:
            _point_at(tracee, call, self._view.real(found.path))
        return found

    def _stat(self, tracee: Tracee, call: Syscall) -> None:
        """Handle stat. A changed folder needs a new mtime, or Python would miss a module that was just written."""
        found = self._read(tracee, call)
        changed_at = found and self._view.changed_at(found.path)
        if not changed_at or call.path is None:
            return
        address = tracee.arguments[call.path + 1] + _MTIME_IN_STAT
        if call is SYSCALLS["statx"]:
            address = tracee.arguments[4] + _MTIME_IN_STATX

        def set_time(result: int) -> int:
            if result == 0:
                tracee.write(address, struct.pack("qq", *divmod(changed_at, 10**9)))
            return result

        tracee.on_return = set_time

    def _execute(self, tracee: Tracee, call: Syscall) -> None:
        """Handle exec. The kernel finds a script's interpreter by itself, and would miss one that the command made."""
        found = self._read(tracee, call)
        if (
            found is None
            or not found.is_diverted
            or call.path is None
            or not os.path.isfile(self._view.real(found.path))
        ):
            return
        with open(self._view.real(found.path), "rb") as script:
            first_line = _INTERPRETER.match(script.readline(256))
        if first_line is None or not os.access(self._view.real(found.path), os.X_OK):
            return
        argv = [tracee.push(arg) for arg in (*first_line.groups(), found.path) if arg]
        pointers = tracee.read(tracee.arguments[call.path + 1], _MAX_ARGUMENTS * _POINTER.size)
        arguments = itertools.takewhile(bool, (pointer for (pointer,) in _POINTER.iter_unpack(pointers)))
        argv += [*list(arguments)[1:], 0]
        tracee.arguments[call.path + 1] = tracee.push(b"".join(map(_POINTER.pack, argv)))
        _point_at(tracee, call, self._view.real(self._view.resolve(first_line[1], True).path))

    def _getcwd(self, tracee: Tracee, call: Syscall) -> None:
        real = tracee.path_of(AT_FDCWD)
        path = self._view.apparent(real) + b"\0"
        if path[:-1] == real or real.endswith(b" (deleted)"):
            return
        if len(path) > tracee.arguments[1]:
            raise error(errno.ERANGE)
        tracee.write(tracee.arguments[0], path)
        tracee.answer(len(path))

    def _list(self, tracee: Tracee, call: Syscall) -> None:
        """List a folder that has changed. The call becomes a seek, so that the kernel keeps our position in it."""
        descriptor = tracee.integer(0)
        folder = tracee.path_of(descriptor)
        if not self._view.is_changed_folder(folder):
            return
        with open(f"/proc/{tracee.thread}/fdinfo/{descriptor}") as status:
            position = int(status.readline().split()[1])
        if position == 0:
            entries = [*self._view.entries(folder.rstrip(b"/")).items(), (b"..", 1), (b".", 1)]
        elif position in self._unlisted:
            entries = self._unlisted.pop(position)
        else:
            return  # The kernel began this listing before the folder changed.
        position = next(self._numbers)
        data = _take_dirents(entries, position, room=tracee.integer(2))
        self._unlisted[position] = entries
        tracee.write(tracee.arguments[1], data)
        tracee.number = LSEEK[ARCH]
        tracee.arguments[1:3] = [position, os.SEEK_SET]
        tracee.on_return = lambda result: result if result < 0 else len(data)

    def _connect(self, tracee: Tracee, call: Syscall) -> None:
        found = self._socket_path(tracee, follow=True)
        if found is not None and found.is_diverted:
            _set_address(tracee, self._view.real(found.path))

    def _socket_path(self, tracee: Tracee, follow: bool) -> Resolved | None:
        address = tracee.read(tracee.arguments[1], max(tracee.integer(2), 0))
        path = address[len(_UNIX_FAMILY) :].partition(b"\0")[0]
        if not address.startswith(_UNIX_FAMILY) or not path:
            return None
        return self._resolve_path(tracee, AT_FDCWD, path, follow)

    # Calls that may change a file

    def _open(self, tracee: Tracee, call: Syscall) -> None:
        flags = _flags(tracee, call)
        follow = not flags & os.O_NOFOLLOW
        if flags & os.O_PATH or not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
            self._read(tracee, call, follow)
        else:
            self._open_to_write(tracee, call, flags, follow)

    def _creat(self, tracee: Tracee, call: Syscall) -> None:
        self._open_to_write(tracee, call, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, follow=True)

    def _open_to_write(self, tracee: Tracee, call: Syscall, flags: int, follow: bool) -> None:
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        path = self._target(tracee, call, follow and not must_be_new)
        if path.startswith(b"/proc/"):
            return
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            real = self._view.folder_for_new_files(path)
        elif must_be_new or (flags & os.O_CREAT and not os.path.lexists(self._view.real(path))):
            real = self._view.to_create(path)
        else:
            real = self._view.to_write(path, truncates=bool(flags & os.O_TRUNC))
        _point_at(tracee, call, real)

    def _change(self, tracee: Tracee, call: Syscall) -> None:
        if call.at is not None and (call.path is None or not tracee.string(call.path)):
            real = tracee.path_of(tracee.integer(call.at))
            if self._view.is_original(real) and not real.endswith(b" (deleted)"):
                raise RefusedError(real, "its mode, owner or times were changed through a descriptor")
        else:
            _point_at(tracee, call, self._view.to_change(self._target(tracee, call)))

    def _create(self, tracee: Tracee, call: Syscall) -> None:
        _point_at(tracee, call, self._view.to_create(self._target(tracee, call)))

    def _link(self, tracee: Tracee, call: Syscall) -> None:
        self._change(tracee, call)
        self._create(tracee, _second_path(call))

    def _unlink(self, tracee: Tracee, call: Syscall) -> None:
        is_folder = call.effect is Effect.RMDIR or bool(_flags(tracee, call) & _AT_REMOVEDIR)
        self._view.remove(self._target(tracee, call, follow=False), is_folder)
        tracee.answer(0)

    _rmdir = _unlink

    def _rename(self, tracee: Tracee, call: Syscall) -> None:
        flags = tracee.integer(4) if call is SYSCALLS["renameat2"] else 0
        self._view.rename(self._target(tracee, call), self._target(tracee, _second_path(call)), flags)
        tracee.answer(0)

    def _bind(self, tracee: Tracee, call: Syscall) -> None:
        found = self._socket_path(tracee, follow=False)
        if found is None:
            return
        short_path = b"%s/%x" % (self._sockets, next(self._numbers))
        try:
            os.symlink(short_path, self._view.to_create(found.path))
        except FileExistsError:
            raise error(errno.EADDRINUSE) from None
        _set_address(tracee, short_path)


def _flags(tracee: Tracee, call: Syscall) -> int:
    if call.flags is None:
        return 0
    return tracee.integer(call.flags)


def _second_path(call: Syscall) -> Syscall:
    """The new name of a rename or a link."""
    if call.at is None:
        return call._replace(path=1)
    return call._replace(at=2, path=3, flags=None)


def _point_at(tracee: Tracee, call: Syscall, real: bytes) -> None:
    assert call.path is not None
    if tracee.string(call.path).endswith(b"/"):
        real += b"/"
    tracee.arguments[call.path] = tracee.push(real)


def _set_address(tracee: Tracee, path: bytes) -> None:
    address = _UNIX_FAMILY + path
    tracee.arguments[1:3] = [tracee.push(address), len(address) + 1]


def _take_dirents(entries: list[tuple[bytes, int]], position: int, room: int) -> bytes:
    """As many entries from the end of the list as fit. Their d_type is unknown, so the caller has to stat them."""
    data = bytearray()
    while entries:
        name, inode = entries[-1]
        size = (_DIRENT.size + len(name) + 8) & ~7
        if len(data) + size > room:
            break
        data += (_DIRENT.pack(inode, position, size, 0) + name).ljust(size, b"\0")
        entries.pop()
    return bytes(data)

"""The system calls that name a file, what each does to it, and the seccomp filter that traps them."""

import platform
import struct
from enum import Enum, auto
from typing import NamedTuple


class Effect(Enum):
    """What a call does to the file that it names."""

    READ = auto()
    STAT = auto()
    EXECUTE = auto()
    OPEN = auto()
    CREAT = auto()
    CHANGE = auto()
    CREATE = auto()
    LINK = auto()
    UNLINK = auto()
    RMDIR = auto()
    RENAME = auto()
    BIND = auto()
    CONNECT = auto()
    LIST = auto()
    GETCWD = auto()


class Syscall(NamedTuple):
    """A call's number on each CPU, and the positions of its arguments.

    A `path` starts at the folder `at`. With no `path`, `at` is the file itself. `flags` are the AT_* flags, or for
    OPEN the O_* ones. Unless the flags say otherwise, the call `follows` a symbolic link at the end of its path.
    """

    x86_64: int
    aarch64: int | None
    effect: Effect
    path: int | None = 0
    at: int | None = None
    flags: int | None = None
    follows: bool = True


SYSCALLS = {
    "access": Syscall(21, None, Effect.READ),
    "bind": Syscall(49, 200, Effect.BIND),
    "chdir": Syscall(80, 49, Effect.READ),
    "chmod": Syscall(90, None, Effect.CHANGE),
    "chown": Syscall(92, None, Effect.CHANGE),
    "connect": Syscall(42, 203, Effect.CONNECT),
    "creat": Syscall(85, None, Effect.CREAT),
    "execve": Syscall(59, 221, Effect.EXECUTE),
    "execveat": Syscall(322, 281, Effect.EXECUTE, path=1, at=0, flags=4),
    "faccessat": Syscall(269, 48, Effect.READ, path=1, at=0),
    "faccessat2": Syscall(439, 439, Effect.READ, path=1, at=0, flags=3),
    "fchmod": Syscall(91, 52, Effect.CHANGE, path=None, at=0),
    "fchmodat": Syscall(268, 53, Effect.CHANGE, path=1, at=0),
    "fchmodat2": Syscall(452, 452, Effect.CHANGE, path=1, at=0, flags=3),
    "fchown": Syscall(93, 55, Effect.CHANGE, path=None, at=0),
    "fchownat": Syscall(260, 54, Effect.CHANGE, path=1, at=0, flags=4),
    "fremovexattr": Syscall(199, 16, Effect.CHANGE, path=None, at=0),
    "fsetxattr": Syscall(190, 7, Effect.CHANGE, path=None, at=0),
    "futimesat": Syscall(261, None, Effect.CHANGE, path=1, at=0),
    "getcwd": Syscall(79, 17, Effect.GETCWD),
    "getdents64": Syscall(217, 61, Effect.LIST),
    "getxattr": Syscall(191, 8, Effect.READ),
    "inotify_add_watch": Syscall(254, 27, Effect.READ, path=1),
    "lchown": Syscall(94, None, Effect.CHANGE, follows=False),
    "lgetxattr": Syscall(192, 9, Effect.READ, follows=False),
    "link": Syscall(86, None, Effect.LINK, follows=False),
    "linkat": Syscall(265, 37, Effect.LINK, path=1, at=0, flags=4, follows=False),
    "listxattr": Syscall(194, 11, Effect.READ),
    "llistxattr": Syscall(195, 12, Effect.READ, follows=False),
    "lremovexattr": Syscall(198, 15, Effect.CHANGE, follows=False),
    "lsetxattr": Syscall(189, 6, Effect.CHANGE, follows=False),
    "lstat": Syscall(6, None, Effect.STAT, follows=False),
    "mkdir": Syscall(83, None, Effect.CREATE, follows=False),
    "mkdirat": Syscall(258, 34, Effect.CREATE, path=1, at=0, follows=False),
    "mknod": Syscall(133, None, Effect.CREATE, follows=False),
    "mknodat": Syscall(259, 33, Effect.CREATE, path=1, at=0, follows=False),
    "newfstatat": Syscall(262, 79, Effect.STAT, path=1, at=0, flags=3),
    "open": Syscall(2, None, Effect.OPEN, flags=1),
    "openat": Syscall(257, 56, Effect.OPEN, path=1, at=0, flags=2),
    "readlink": Syscall(89, None, Effect.READ, follows=False),
    "readlinkat": Syscall(267, 78, Effect.READ, path=1, at=0, follows=False),
    "removexattr": Syscall(197, 14, Effect.CHANGE),
    "rename": Syscall(82, None, Effect.RENAME, follows=False),
    "renameat": Syscall(264, 38, Effect.RENAME, path=1, at=0, follows=False),
    "renameat2": Syscall(316, 276, Effect.RENAME, path=1, at=0, follows=False),
    "rmdir": Syscall(84, None, Effect.RMDIR, follows=False),
    "setxattr": Syscall(188, 5, Effect.CHANGE),
    "stat": Syscall(4, None, Effect.STAT),
    "statfs": Syscall(137, 43, Effect.READ),
    "statx": Syscall(332, 291, Effect.STAT, path=1, at=0, flags=2),
    "symlink": Syscall(88, None, Effect.CREATE, path=1, follows=False),
    "symlinkat": Syscall(266, 36, Effect.CREATE, path=2, at=1, follows=False),
    "truncate": Syscall(76, 45, Effect.CHANGE),
    "unlink": Syscall(87, None, Effect.UNLINK, follows=False),
    "unlinkat": Syscall(263, 35, Effect.UNLINK, path=1, at=0, flags=2, follows=False),
    "utime": Syscall(132, None, Effect.CHANGE),
    "utimensat": Syscall(280, 88, Effect.CHANGE, path=1, at=0, flags=3),
    "utimes": Syscall(235, None, Effect.CHANGE),
}

ARCH = platform.machine()
BY_NUMBER = {getattr(call, ARCH): call for call in SYSCALLS.values() if getattr(call, ARCH, None) is not None}
LSEEK = {"x86_64": 8, "aarch64": 62}
AT_EMPTY_PATH = 0x1000

# Other ways to reach a file: io_uring_setup, openat2, and every call from setxattrat on.
# Programs do without them, as on an older kernel.
_UNAVAILABLE = (425, 437)
_FIRST_UNKNOWN = 463
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _FOURTH_ARGUMENT_AT = 0, 4, 40
_ALLOW, _TRACE, _ENOSYS = 0x7FFF0000, 0x7FF00000, 0x00050000 | 38


def seccomp_filter() -> bytes:
    """The BPF program. A test that fails skips as many instructions as its third number."""
    program = [(_LOAD, 0, 0, _ARCH_AT), (_IF_EQUAL, 1, 0, _AUDIT_ARCH[ARCH]), (_RETURN, 0, 0, _ENOSYS)]
    program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), (_RETURN, 0, 0, _ENOSYS)]
    # This is how glibc spells fstat, which needs no help, and is one call in three.
    program += [(_IF_EQUAL, 0, 4, getattr(SYSCALLS["newfstatat"], ARCH)), (_LOAD, 0, 0, _FOURTH_ARGUMENT_AT)]
    program += [(_IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)]
    for numbers, answer in ((_UNAVAILABLE, _ENOSYS), (BY_NUMBER, _TRACE)):
        for number in numbers:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, answer)]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)

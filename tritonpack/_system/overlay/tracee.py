"""A thread that is stopped at a system call: its registers and its memory."""

import ctypes
import errno
import os
from collections.abc import Callable
from typing import NamedTuple

from .syscalls import ARCH

CONTINUE, UNTIL_RETURN, SEIZE, LISTEN = 7, 24, 0x4206, 0x4208
AT_FDCWD = -100
_GET_REGISTERS, _SET_REGISTERS = 0x4204, 0x4205
_GENERAL_REGISTERS, _ARM_SYSCALL_NUMBER = 1, 0x404
_PATH_MAX = 4096
# A function may use this much below the stack pointer.
_RED_ZONE = 128

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long] * 4
libc.ptrace.restype = ctypes.c_long


class _Layout(NamedTuple):
    """The positions of registers among a thread's `count`."""

    count_: int
    number: int
    arguments: tuple[int, ...]
    result: int
    stack: int


_LAYOUTS = {
    "x86_64": _Layout(27, number=15, arguments=(14, 13, 12, 7, 9, 8), result=10, stack=19),
    "aarch64": _Layout(34, number=8, arguments=(0, 1, 2, 3, 4, 5), result=0, stack=31),
}
IS_SUPPORTED = ARCH in _LAYOUTS
_LAYOUT = _LAYOUTS.get(ARCH, _LAYOUTS["x86_64"])
_Registers = ctypes.c_int64 * _LAYOUT.count_
_Vector = ctypes.c_size_t * 2


def error(number: int) -> OSError:
    """The error that the kernel would give."""
    return OSError(number, os.strerror(number))


def checked(result: int) -> int:
    """The result of a C function, or its error."""
    if result < 0:
        raise error(ctypes.get_errno())
    return result


def ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    """Call ptrace on a thread."""
    checked(libc.ptrace(request, thread, address, data))


def _transfer(request: int, thread: int, kind: int, buffer: "ctypes.Array[ctypes.c_int64] | ctypes.c_int") -> None:
    vector = _Vector(ctypes.addressof(buffer), ctypes.sizeof(buffer))
    ptrace(request, thread, kind, ctypes.addressof(vector))


class Tracee:
    """One system call. Its handler may change `arguments`, `answer` it, or ask for its result with `on_return`."""

    def __init__(self, thread: int) -> None:
        self.thread = thread
        self._registers = _Registers()
        _transfer(_GET_REGISTERS, thread, _GENERAL_REGISTERS, self._registers)
        self.number: int = self._registers[_LAYOUT.number]
        self._own_arguments: list[int] = [self._registers[position] for position in _LAYOUT.arguments]
        self.arguments = list(self._own_arguments)
        self.on_return: Callable[[int], int] | None = None
        self._answer: int | None = None
        self._free_stack: int = self._registers[_LAYOUT.stack] - _RED_ZONE

    def integer(self, position: int) -> int:
        """An argument that is a C int, whose register's upper half means nothing."""
        return ctypes.c_int(self.arguments[position]).value

    def read(self, address: int, size: int) -> bytes:
        """Read `size` bytes of the thread's memory, or fewer where the mapping ends."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def string(self, position: int) -> bytes:
        """The string that an argument points to. A null pointer gives an empty one."""
        if not self.arguments[position]:
            return b""
        return self.read(self.arguments[position], _PATH_MAX).partition(b"\0")[0]

    def write(self, address: int, data: bytes) -> None:
        """Write to the thread's memory."""
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def push(self, data: bytes) -> int:
        """Put bytes and a NUL on the thread's stack, below the red zone, and return their address."""
        self._free_stack = (self._free_stack - len(data) - 1) & ~15
        self.write(self._free_stack, data + b"\0")
        return self._free_stack

    def path_of(self, descriptor: int) -> bytes:
        """The real path of one of the thread's open files, or of its working folder."""
        if descriptor == AT_FDCWD:
            return os.readlink(b"/proc/%d/cwd" % self.thread)
        try:
            return os.readlink(b"/proc/%d/fd/%d" % (self.thread, descriptor))
        except FileNotFoundError:
            raise error(errno.EBADF) from None

    def answer(self, result: int) -> None:
        """Skip the system call, and have it return `result`."""
        self._answer = result

    def resume(self) -> bool:
        """Let the call go on. Returns whether the thread will stop again, for `finish`."""
        if self._answer is not None:
            self._registers[_LAYOUT.result] = self._answer
            self._store(number=-1)
        elif self.arguments != self._own_arguments or self.on_return is not None:
            self._set_arguments(self.arguments)
            self._store(self.number)
            ptrace(UNTIL_RETURN, self.thread)
            return True
        ptrace(CONTINUE, self.thread)
        return False

    def finish(self) -> None:
        """Give the thread back its own arguments, which a system call must leave as they were."""
        _transfer(_GET_REGISTERS, self.thread, _GENERAL_REGISTERS, self._registers)
        result = self._registers[_LAYOUT.result]
        self._set_arguments(self._own_arguments)
        self._registers[_LAYOUT.result] = self.on_return(result) if self.on_return else result
        _transfer(_SET_REGISTERS, self.thread, _GENERAL_REGISTERS, self._registers)
        ptrace(CONTINUE, self.thread)

    def _set_arguments(self, arguments: list[int]) -> None:
        for position, value in zip(_LAYOUT.arguments, arguments, strict=True):
            self._registers[position] = value

    def _store(self, number: int) -> None:
        if ARCH == "aarch64":
            _transfer(_SET_REGISTERS, self.thread, _ARM_SYSCALL_NUMBER, ctypes.c_int(number))
        else:
            self._registers[_LAYOUT.number] = number
        _transfer(_SET_REGISTERS, self.thread, _GENERAL_REGISTERS, self._registers)

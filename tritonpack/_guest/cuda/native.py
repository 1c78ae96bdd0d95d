"""Writing small C functions as machine code, since the user may have no C compiler.

torch makes some calls while it holds a lock, while an exception is on its way up, or after Python has ended.
A Python function cannot answer those: it would wait for the GIL, lose the exception, or crash.
"""

import ctypes
import mmap
import platform
import struct
from contextlib import contextmanager
from typing import Callable, Iterator, NamedTuple, Sequence, Union

from .calls import SimulatedLibrary, keep_forever

_ARGUMENTS = 7
# Room for 32 variables and a return address, with the stack aligned as each CPU requires.
_X86_FRAME = 264
_ARM_FRAME = 272
_VARIABLES = 32
_ALL_BITS = 2**64 - 1
_CODE_BYTES = 1 << 16
_UNLOADING = 4  # What both the driver and the runtime answer while a process exits.

# Functions of one or two integers, with which all else is written. A store through a null pointer does nothing.
_PRIMITIVES = ("add", "multiply", "low_half", "load", "fetch_add", "store_int", "store")


class Variable(NamedTuple):
    """An integer of 64 bits on a function's stack."""

    number: int


Operand = Union[Variable, int]


class _X86:
    primitives = (
        "488d0437 c3",  # lea rax, [rdi + rsi]
        "4889f8 480fafc6 c3",  # mov rax, rdi; imul rax, rsi
        "89f8 c3",  # mov eax, edi
        "488b07 c3",  # mov rax, [rdi]
        "4889f0 f0480fc107 c3",  # mov rax, rsi; lock xadd [rdi], rax
        "4885ff 7402 8937 c3",  # test rdi, rdi; jz out; mov [rdi], esi
        "4885ff 7403 488937 c3",  # test rdi, rdi; jz out; mov [rdi], rsi
    )
    arguments = (7, 6, 2, 1, 8, 9)  # rdi, rsi, rdx, rcx, r8, r9
    result = 0  # rax

    def enter(self) -> bytes:
        code = b"\x48\x81\xec" + struct.pack("<I", _X86_FRAME)  # sub rsp, frame
        code += b"".join(self.save(register, number) for number, register in enumerate(self.arguments))
        # The seventh argument lies above the return address.
        return code + self.restore(self.result, _X86_FRAME // 8 + 1) + self.save(self.result, 6)

    def leave(self) -> bytes:
        return b"\x48\x81\xc4" + struct.pack("<I", _X86_FRAME) + b"\xc3"  # add rsp, frame; ret

    def save(self, register: int, number: int) -> bytes:
        return self._move(0x89, register, number)

    def restore(self, register: int, number: int) -> bytes:
        return self._move(0x8B, register, number)

    def constant(self, register: int, value: int) -> bytes:
        return struct.pack("<BBQ", 0x48 | register >> 3, 0xB8 | register & 7, value)

    def call(self, address: int) -> bytes:
        return self.constant(11, address) + b"\x41\xff\xd3"  # call r11

    def skip_unless_above(self, length: int) -> bytes:
        return b"\x48\x39\xf7\x0f\x86" + struct.pack("<I", length)  # cmp rdi, rsi; jbe

    def _move(self, opcode: int, register: int, number: int) -> bytes:
        prefix = 0x48 | (register >> 3) << 2
        return struct.pack("<BBBBI", prefix, opcode, 0x84 | (register & 7) << 3, 0x24, 8 * number)


class _Arm:
    primitives = (
        "0000018b c0035fd6",  # add x0, x0, x1
        "007c019b c0035fd6",  # mul x0, x0, x1
        "e003002a c0035fd6",  # mov w0, w0
        "000040f9 c0035fd6",  # ldr x0, [x0]
        # again: ldaxr x2, [x0]; add x3, x2, x1; stlxr w4, x3, [x0]; cbnz w4, again; mov x0, x2
        "02fc5fc8 4300018b 03fc04c8 a4ffff35 e00302aa c0035fd6",
        "400000b4 010000b9 c0035fd6",  # cbz x0, out; str w1, [x0]
        "400000b4 01fc9fc8 c0035fd6",  # cbz x0, out; stlr x1, [x0]
    )
    arguments = (0, 1, 2, 3, 4, 5, 6)
    result = 0

    def enter(self) -> bytes:
        code = _words(0xD10003FF | _ARM_FRAME << 10) + self.save(30, _VARIABLES)  # sub sp, frame; keep the link
        return code + b"".join(self.save(register, register) for register in self.arguments)

    def leave(self) -> bytes:
        return self.restore(30, _VARIABLES) + _words(0x910003FF | _ARM_FRAME << 10, 0xD65F03C0)  # add sp, frame; ret

    def save(self, register: int, number: int) -> bytes:
        return _words(0xF90003E0 | number << 10 | register)  # str

    def restore(self, register: int, number: int) -> bytes:
        return _words(0xF94003E0 | number << 10 | register)  # ldr

    def constant(self, register: int, value: int) -> bytes:
        # One movk for each 16 bits.
        return _words(*(0xF2800000 | part << 21 | (value >> 16 * part & 0xFFFF) << 5 | register for part in range(4)))

    def call(self, address: int) -> bytes:
        return self.constant(16, address) + _words(0xD63F0200)  # blr x16

    def skip_unless_above(self, length: int) -> bytes:
        return _words(0xEB01001F, 0x54000009 | (length // 4 + 1) << 5)  # cmp x0, x1; b.ls


def _words(*instructions: int) -> bytes:
    return struct.pack("<%dI" % len(instructions), *instructions)


class Assembler:
    """Writes functions into executable memory. They can be called once `finish` has been."""

    def __init__(self) -> None:
        self.cpu: Union[_X86, _Arm] = {"x86_64": _X86(), "aarch64": _Arm()}[platform.machine()]  # type: ignore[assignment]
        self.libc = ctypes.CDLL(None)
        self._memory = keep_forever(mmap.mmap(-1, _CODE_BYTES, mmap.MAP_PRIVATE))
        self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self.primitives = {
            name: self._append(bytes.fromhex(code)) for name, code in zip(_PRIMITIVES, self.cpu.primitives)
        }

    def function(self, body: Callable[..., None]) -> int:
        """The address of a function that returns 0, unless it leaves earlier.

        `body` writes it, and is given a `Function` and as many of the arguments as it names.
        """
        function = Function(self)
        count = body.__code__.co_argcount - hasattr(body, "__self__") - 1
        body(function, *map(Variable, range(count)))
        function.leave(0)
        return self._append(function.code)

    def finish(self) -> None:
        """Make the memory executable."""
        protection = mmap.PROT_READ | mmap.PROT_EXEC
        if self.libc.mprotect(ctypes.c_void_p(self._start), ctypes.c_size_t(_CODE_BYTES), protection):
            raise OSError("this system does not let a program make executable memory")

    def _append(self, code: bytes) -> int:
        address: int = self._start + self._memory.tell()
        self._memory.write(code)
        return address


class Function:
    """A function that is being written."""

    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        self._cpu = assembler.cpu
        self._variables = iter(range(_ARGUMENTS, _VARIABLES))
        self.code = self._cpu.enter()

    def call(self, name: str, *operands: Operand) -> Variable:
        """Call one of the primitives, or a function of libc's."""
        address = self._assembler.primitives.get(name)
        if address is None:
            address = ctypes.cast(self._assembler.libc[name], ctypes.c_void_p).value
        self._pass(*operands)
        result = Variable(next(self._variables))
        self.code += self._cpu.call(address or 0) + self._cpu.save(self._cpu.result, result.number)
        return result

    def leave(self, result: Operand) -> None:
        """Return a value."""
        self.code += self._fetch(self._cpu.result, result) + self._cpu.leave()

    @contextmanager
    def if_above(self, left: Operand, right: Operand) -> Iterator[None]:
        """What is written in the block runs only if `left` is the greater, with both taken as unsigned."""
        self._pass(left, right)
        before = self.code
        self.code = b""
        yield
        self.code = before + self._cpu.skip_unless_above(len(self.code)) + self.code

    def _pass(self, *operands: Operand) -> None:
        self.code += b"".join(map(self._fetch, self._cpu.arguments, operands))

    def _fetch(self, register: int, operand: Operand) -> bytes:
        if isinstance(operand, Variable):
            return self._cpu.restore(register, operand.number)
        return self._cpu.constant(register, operand & _ALL_BITS)


def outlive_python(libraries: Sequence[SimulatedLibrary]) -> None:
    """Have machine code refuse Python's share of the calls once Python has ended. C++ destructors run after that."""
    assembler = Assembler()
    refuse = assembler.function(lambda f: f.leave(_UNLOADING))

    def replace_tables(f: Function) -> None:
        for library in libraries:
            table, replacement = library.table_without_python(refuse)
            f.call("memcpy", ctypes.addressof(table), ctypes.addressof(replacement), ctypes.sizeof(table))

    at_exit = assembler.function(replace_tables)
    assembler.finish()
    ctypes.pythonapi.Py_AtExit(ctypes.c_void_p(at_exit))

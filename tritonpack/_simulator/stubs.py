"""The code of the stand-in's library: each call jumps through its slot in a table.

A probe fills the table. The library is written as bytes, and not compiled, so that making one
needs no C compiler for its platform.
"""

import struct

TABLE_NAME = "tritonpack_calls"
SLOT_BYTES = 8
STUB_BYTES = 32
_NOT_INITIALIZED = 3  # What a call returns in a process where no probe has filled the table.


def stubs(arch: str, count: int, at_text: int, at_table: int) -> bytes:
    """The code of `count` calls that is to lie at `at_text`, for a table at `at_table`."""
    write_stub = {"x86_64": _x86_64, "aarch64": _aarch64}[arch]
    code = b""
    for number in range(count):
        at_slot = at_table + number * SLOT_BYTES
        at_stub = at_text + number * STUB_BYTES
        code += write_stub(at_slot - at_stub).ljust(STUB_BYTES, b"\0")
    return code


def aligned(offset: int, step: int) -> int:
    """An offset rounded up to a multiple of `step`."""
    return (offset + step - 1) // step * step


def _x86_64(distance: int) -> bytes:
    instructions = (
        b"\x4c\x8b\x1d" + struct.pack("<i", distance - 7),  # mov r11, [slot]
        b"\x4d\x85\xdb",  # test r11, r11
        b"\x74\x03",  # jz +3
        b"\x41\xff\xe3",  # jmp r11
        b"\xb8" + struct.pack("<I", _NOT_INITIALIZED),  # mov eax, 3
        b"\xc3",  # ret
    )
    return b"".join(instructions)


def _aarch64(distance: int) -> bytes:
    instructions = (
        0x58000010 | (distance // 4) << 5,  # ldr x16, slot
        0xB4000050,  # cbz x16, +8
        0xD61F0200,  # br x16
        0x52800000 | _NOT_INITIALIZED << 5,  # mov w0, 3
        0xD65F03C0,  # ret
    )
    return struct.pack("<5I", *instructions)

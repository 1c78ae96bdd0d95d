"""Tiny cubins that hold no code, only what the driver reads."""

import struct


def record(kind, *numbers):
    return struct.pack(f"<BBH{len(numbers)}I", 4, kind, 4 * len(numbers), *numbers)


def cubin(flags=90, version=7, registers=8, stack=0, shared=0, own=b"", others=(), name="kernel"):
    """One kernel. `own` are its records, and `others` are (name, data, info) of more sections."""
    symbol = 6
    info = record(0x2F, symbol, registers) + record(0x11, symbol + 1, 999) + record(0x12, symbol, stack)
    sections = [
        (".nv.info", info, 0),
        (f".nv.info.{name}", b"\x03\x1b\xff\x00" + own, 0),
        (f".text.{name}", b"", registers << 24 | symbol),
        (f".nv.shared.{name}", bytes(shared), 0),
        *others,
    ]
    names = b"\0" + b"".join(name.encode() + b"\0" for name, _, _ in sections)
    body = b""
    table = b""
    for name, data, info in [("", names, 0), *sections]:
        name_at = names.index(name.encode() + b"\0")
        table += struct.pack("<IIQQQQIIQQ", name_at, 1, 0, 0, 64 + len(body), len(data), 0, info, 1, 0)
        body += data
    identity = b"\x7fELF\2\1\1\x33" + bytes([version])
    fields = (2, 190, 1, 0, 0, 64 + len(body), flags, 64, 0, 0, 64, len(sections) + 1, 0)
    return struct.pack("<16sHHIQQQIHHHHHH", identity, *fields) + body + table

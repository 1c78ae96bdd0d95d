"""Recognising LLVM bitcode, in which both vendors ship their device libraries."""

import string

_MAGIC = b"BC\xc0\xde"
_ENTER_BLOCK = 1
_MODULE_BLOCK = 8
_CHAR6 = string.ascii_lowercase + string.ascii_uppercase + string.digits + "._"


def problem(data: bytes) -> str | None:
    """Say what keeps a file from being whole bitcode, by walking its top-level blocks."""
    if not data.startswith(_MAGIC):
        return "is not LLVM bitcode"
    offset = len(_MAGIC)
    block_ids = set()
    # A block starts with two words: one that has its id, then its length in words.
    while offset + 8 <= len(data) and data[offset] & 0b11 == _ENTER_BLOCK:
        start = int.from_bytes(data[offset : offset + 2], "little")
        block_ids.add((start >> 2) & 0x7F)
        words = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + 4 * words
    leftover = data[offset:].strip(b"\0\n")
    if offset > len(data) or leftover or _MODULE_BLOCK not in block_ids:
        return "is cut short or damaged"
    return None


def names_symbol(bitcode: bytes, name: str) -> bool:
    """Look for a name in bitcode.

    Newer bitcode has a plain string table. Older packs six bits a letter, starting at any bit.
    """
    if name.encode() in bitcode:
        return True
    packed = sum(_CHAR6.index(letter) << (6 * place) for place, letter in enumerate(name))
    whole_bytes = packed.to_bytes(len(name), "little")[: 6 * len(name) // 8]
    bits = int.from_bytes(bitcode, "little")
    shifted = ((bits >> shift).to_bytes(len(bitcode), "little") for shift in range(8))
    return any(whole_bytes in data for data in shifted)

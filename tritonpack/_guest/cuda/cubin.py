"""Reading from a cubin what its kernels need of a GPU."""

import ctypes
import struct
from typing import Dict, Iterator, NamedTuple, Optional, Tuple

ELF_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<4s4xB9xH20xQI8xHH")
_SECTION = struct.Struct("<I20xQQ4xI16x")
_RECORD = struct.Struct("<BBH")
_CUDA_MACHINE = 190
# From this version of the format, the header's flags are laid out differently.
_NEW_FLAGS = 8
_OLD_SPECIFIC_FLAG = 0x800
_NEW_SPECIFIC_FLAG = 0x8
_RECORD_WITH_LENGTH = 4
_USERS_CONSTANTS = ".nv.constant3"
# From sm_90, a kernel's shared memory begins with the part that the driver keeps for itself.
_FIRST_TO_INCLUDE_RESERVED = 90
_RESERVED_SHARED_MEMORY = 1024

# The kinds of record, which `cuobjdump -elf` names: in .nv.info, by a kernel's symbol,
_STACK = 0x12
_REGISTERS = 0x2F
# in .nv.info.KERNEL,
_MOST_THREADS = 0x05
_REQUIRED_THREADS = 0x10
_REQUIRED_CLUSTER = 0x3D
_NEEDS_CLUSTER = 0x3E
# and in .nv.compat.
_SPECIFIC = 0x09


class CubinError(Exception):
    """The bytes are not a whole cubin."""


class Kernel(NamedTuple):
    """What one kernel needs. Memory is in bytes, and sizes are along x, y and z."""

    registers: int
    local_memory: int = 0
    static_shared_memory: int = 0
    constant_memory: int = 0
    largest_block: Optional[Tuple[int, ...]] = None
    required_block: Optional[Tuple[int, ...]] = None
    required_cluster: Optional[Tuple[int, ...]] = None
    needs_cluster: bool = False


class Cubin(NamedTuple):
    """A module. It is `specific` if its target has an `a`, as sm_90a does."""

    capability: int
    specific: bool
    kernels: Dict[str, Kernel]

    def runs_on(self, capability: int) -> bool:
        """Whether the cubin runs on a GPU. Unless `specific`, it runs on later GPUs of the same major version too."""
        if self.specific:
            return capability == self.capability
        return capability // 10 == self.capability // 10 and capability >= self.capability


class _Header(NamedTuple):
    magic: bytes
    version: int
    machine: int
    sections_at: int
    flags: int
    section_count: int
    names_section: int


class _Section(NamedTuple):
    data: bytes
    size: int
    info: int


_ABSENT = _Section(b"", 0, 0)


def image_at(address: int) -> bytes:
    """The cubin at an address. The driver is told no length, but the sections' table comes last."""
    header = _header(ctypes.string_at(address, _HEADER.size))
    return ctypes.string_at(address, header.sections_at + header.section_count * _SECTION.size)


def read_cubin(image: bytes) -> Cubin:
    """Read the output of ptxas."""
    try:
        header = _header(image)
        sections = _sections(image, header)
        capability, specific = _target(header, sections)
        return Cubin(capability, specific, _kernels(sections, capability))
    except (struct.error, LookupError, ValueError) as error:
        raise CubinError("it is damaged: %s" % error) from None


def _header(image: bytes) -> _Header:
    if len(image) < _HEADER.size:
        raise CubinError("it is cut short")
    header = _Header(*_HEADER.unpack_from(image))
    if header.magic != ELF_MAGIC or header.machine != _CUDA_MACHINE:
        raise CubinError("it is not an ELF file for CUDA")
    return header


def _sections(image: bytes, header: _Header) -> Dict[str, _Section]:
    if len(image) < header.sections_at + header.section_count * _SECTION.size:
        raise CubinError("it is cut short")
    rows = [
        _SECTION.unpack_from(image, header.sections_at + number * _SECTION.size)
        for number in range(header.section_count)
    ]
    names_at = rows[header.names_section][1]
    sections = {}
    for name_offset, at, size, info in rows:
        start = names_at + name_offset
        name = image[start : image.index(b"\0", start)].decode()
        sections[name] = _Section(image[at : at + size], size, info)
    return sections


def _records(section: _Section) -> Iterator[Tuple[int, Tuple[int, ...]]]:
    """Each record's kind, and its numbers."""
    at = 0
    while at < section.size:
        form, kind, value = _RECORD.unpack_from(section.data, at)
        at += _RECORD.size
        if form == _RECORD_WITH_LENGTH:
            yield kind, struct.unpack_from("<%dI" % (value // 4), section.data, at)
            at += value
        else:
            yield kind, (value,)


def _target(header: _Header, sections: Dict[str, _Section]) -> Tuple[int, bool]:
    if header.version < _NEW_FLAGS:
        return header.flags & 0xFF, bool(header.flags & _OLD_SPECIFIC_FLAG)
    # CUDA 12 has a flag for a specific target, and CUDA 13 a record.
    records = dict(_records(sections.get(".nv.compat", _ABSENT)))
    specific = bool(header.flags & _NEW_SPECIFIC_FLAG) or records.get(_SPECIFIC) == (1,)
    return header.flags >> 8 & 0xFF, specific


def _kernels(sections: Dict[str, _Section], capability: int) -> Dict[str, Kernel]:
    by_symbol = {
        (kind, numbers[0]): numbers[1]
        for kind, numbers in _records(sections.get(".nv.info", _ABSENT))
        if kind in (_STACK, _REGISTERS)
    }
    kernels = {}
    for section_name, code in sections.items():
        if not section_name.startswith(".text."):
            continue
        name = section_name[len(".text.") :]
        symbol = code.info & 0xFFFFFF
        if (_STACK, symbol) not in by_symbol:
            continue  # A device function, not a kernel.
        shared_memory = sections.get(".nv.shared." + name, _ABSENT).size
        if capability >= _FIRST_TO_INCLUDE_RESERVED:
            shared_memory = max(shared_memory - _RESERVED_SHARED_MEMORY, 0)
        own = dict(_records(sections[".nv.info." + name]))
        kernels[name] = Kernel(
            registers=by_symbol[_REGISTERS, symbol],
            local_memory=by_symbol[_STACK, symbol],
            static_shared_memory=shared_memory,
            constant_memory=sections.get(_USERS_CONSTANTS, _ABSENT).size,
            largest_block=own.get(_MOST_THREADS),
            required_block=own.get(_REQUIRED_THREADS),
            required_cluster=own.get(_REQUIRED_CLUSTER),
            needs_cluster=_NEEDS_CLUSTER in own,
        )
    return kernels

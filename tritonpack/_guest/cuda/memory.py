"""Device memory, which is host memory that takes no room until it is written."""

import bisect
import ctypes
import mmap
import threading
from typing import List, Optional

from . import api
from .calls import keep_forever
from .native import Function, Operand, Variable

_MAP_NORESERVE = 0x4000
_UNRESERVED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
_MADV_DONTNEED = 4
_MADV_HUGEPAGE = 14
_MAX_BLOCKS = 1 << 27
# Below this, writing zeros is quicker than giving pages back.
_FEW_BYTES = 1 << 18

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)


class Block(ctypes.Structure):
    """One allocation. Its `size` is 0 once it is freed, and `counter` points to the bytes that its owner has in use."""

    _fields_ = [("address", ctypes.c_size_t), ("size", ctypes.c_size_t), ("counter", ctypes.c_size_t)]


class Memory:
    """The blocks of several owners: each GPU, the host's pinned memory, and addresses that are only reserved.

    Machine code allocates and frees, and logs each block. Python reads the log to tell whose a pointer is.
    """

    def __init__(self, owners: int) -> None:
        self.used = keep_forever((ctypes.c_size_t * owners)())
        self._count = keep_forever(ctypes.c_size_t())
        log = mmap.mmap(-1, _MAX_BLOCKS * ctypes.sizeof(Block), _UNRESERVED)
        self._log = keep_forever((Block * _MAX_BLOCKS).from_buffer(log))
        self._lock = threading.Lock()
        self._read = 0
        self._incomplete: List[Block] = []
        self._starts: List[int] = []
        self._blocks: List[Block] = []

    def counter_of(self, f: Function, owner: Operand) -> Variable:
        """Write code that finds an owner's count of bytes."""
        return f.call("add", ctypes.addressof(self.used), f.call("multiply", owner, 8))

    def allocate(self, f: Function, out: Variable, size: Variable, owner: Operand, limit: int = 2**62) -> None:
        """Write code that allocates a block. A page before it points to its entry in the log."""
        counter = self.counter_of(f, owner)
        with f.if_above(size, limit):
            f.leave(api.OUT_OF_MEMORY)
        with f.if_above(f.call("add", f.call("load", counter), size), limit):
            f.leave(api.OUT_OF_MEMORY)
        whole = f.call("add", size, mmap.PAGESIZE)
        start = f.call("mmap", 0, whole, mmap.PROT_READ | mmap.PROT_WRITE, _UNRESERVED, -1, 0)
        with f.if_above(start, 2**63):
            f.leave(api.OUT_OF_MEMORY)
        address = f.call("add", start, mmap.PAGESIZE)
        f.call("madvise", address, size, _MADV_HUGEPAGE)
        f.call("fetch_add", counter, size)

        number = f.call("fetch_add", ctypes.addressof(self._count), 1)
        block = f.call("add", ctypes.addressof(self._log), f.call("multiply", number, ctypes.sizeof(Block)))
        f.call("store", f.call("add", block, Block.size.offset), size)
        f.call("store", f.call("add", block, Block.counter.offset), counter)
        f.call("store", block, address)
        f.call("store", start, block)
        f.call("store", out, address)

    def free(self, f: Function, address: Variable) -> None:
        """Write code that frees a block."""
        with f.if_above(address, 0):
            start = f.call("add", address, -mmap.PAGESIZE)
            block = f.call("load", start)
            at_size = f.call("add", block, Block.size.offset)
            size = f.call("load", at_size)
            counter = f.call("load", f.call("add", block, Block.counter.offset))
            f.call("fetch_add", counter, f.call("multiply", size, -1))
            f.call("store", at_size, 0)
            f.call("munmap", start, f.call("add", size, mmap.PAGESIZE))

    def discard(self, f: Function, address: Variable, size: Variable) -> None:
        """Write code that gives whole pages back to the system. They then hold zeros."""
        f.call("madvise", address, size, _MADV_DONTNEED)

    def owner_of(self, address: int) -> Optional[int]:
        """The owner of the block that holds an address, if one does."""
        with self._lock:
            self._read_log()
            index = bisect.bisect_right(self._starts, address) - 1
            if index < 0 or address >= self._starts[index] + self._blocks[index].size:
                return None
            return int(self._blocks[index].counter - ctypes.addressof(self.used)) // 8

    def _read_log(self) -> None:
        count = self._count.value
        blocks = [*self._incomplete, *self._log[self._read : count]]
        self._read = count
        self._incomplete = []
        for block in blocks:
            if not block.address:  # That is written last, so another thread is still at this one.
                self._incomplete.append(block)
            elif block.size:  # It takes the place of the freed blocks that began within it.
                first = bisect.bisect_left(self._starts, block.address)
                last = bisect.bisect_left(self._starts, block.address + block.size)
                self._starts[first:last] = [block.address]
                self._blocks[first:last] = [block]


def clear(address: int, size: int) -> None:
    """Fill device memory with zeros, and leave its whole pages untouched."""
    if size < _FEW_BYTES:
        ctypes.memset(address, 0, size)
        return
    first_page = api.rounded_up(address, mmap.PAGESIZE)
    end = address + size
    last_page = end - end % mmap.PAGESIZE
    ctypes.memset(address, 0, first_page - address)
    _madvise(first_page, last_page - first_page, _MADV_DONTNEED)
    ctypes.memset(last_page, 0, end - last_page)

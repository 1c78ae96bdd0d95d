"""The simulated NCCL. Ranks pass their data through files, so a collective gives its true result."""

import ctypes
import hashlib
import itertools
import os
import struct
import sys
import threading
import time
from collections import Counter
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Sequence, Tuple

from .api import DriverError, put, signed, unsigned
from .calls import SimulatedLibrary
from .native import Assembler, Function, Variable
from .runtime import SimulatedRuntime

# NVIDIA's own library answers these with no GPU.
_LEFT_TO_NVIDIA = ("ncclGetVersion", "ncclGetErrorString", "ncclGetLastError")
_IDLE_CALLS = ("ncclCommAbort", "ncclCommDestroy", "ncclCommFinalize", "ncclCommDeregister", "ncclRedOpDestroy")
_INVALID_ARGUMENT = 4
_INVALID_USAGE = 5
_ID_BYTES = 128
_NO_COLOR = -1
_POLL_SECONDS = 0.002
# By ncclDataType_t and by ncclRedOp_t, in torch's words.
_TYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
)
_REDUCTIONS = ("sum", "prod", "amax", "amin", "mean")


class _UniqueId(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char * _ID_BYTES)]


class _Communicator:
    """One rank's end. The files that it exchanges with the others begin with `prefix`."""

    def __init__(self, prefix: str, size: int, rank: int) -> None:
        self.prefix = prefix
        self.size = size
        self.rank = rank
        self.ranks = range(size)
        self.splits = itertools.count()
        self._messages: Dict[Tuple[str, int, int], int] = Counter()

    def send(self, peer: int, data: Any) -> None:
        path = self._next("send", self.rank, peer)
        with open(path + ".part", "wb") as file:
            file.write(data)
        os.rename(path + ".part", path)

    def receive(self, peer: int) -> bytearray:
        path = self._next("receive", peer, self.rank)
        while not os.path.exists(path):
            time.sleep(_POLL_SECONDS)
        with open(path, "rb") as file:
            data = bytearray(file.read())
        os.remove(path)
        return data

    def _next(self, end: str, source: int, target: int) -> str:
        self._messages[end, source, target] += 1
        return "%s-%d-%d-%d" % (self.prefix, source, target, self._messages[end, source, target])


class _Exchange(NamedTuple):
    """One call: the bytes of each message, where those for each peer lie, whom it hears from, and what it then does."""

    communicator: _Communicator
    size: int
    sends: Dict[int, int]
    sources: Iterable[int]
    finish: Callable[[List[bytearray]], object]


class _Group(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.exchanges: List[_Exchange] = []


class SimulatedNccl(SimulatedLibrary):
    """Takes the place of NCCL's `calls`. A call returns once its data has come, where the real one returns at once."""

    not_supported = _INVALID_USAGE

    def __init__(self, runtime: SimulatedRuntime, calls: Sequence[str], folder: str) -> None:
        super().__init__()
        self._runtime = runtime
        self._folder = folder
        self._communicators: List[_Communicator] = []
        self._factors: List[bytes] = []
        self._group = _Group()
        self.exports = [name for name in calls if name.startswith("nccl") and name not in _LEFT_TO_NVIDIA]

        assembler = Assembler()
        self.native = dict.fromkeys(_IDLE_CALLS, runtime.calls.succeed)
        self.native["ncclCommGetAsyncError"] = assembler.function(_put_no_error)  # torch's watchdog thread asks.
        self.native["ncclMemAlloc"] = runtime.native["cudaMalloc"]
        self.native["ncclMemFree"] = runtime.native["cudaFree"]
        assembler.finish()
        # These take a struct by value.
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_int, _UniqueId, ctypes.c_int)
        self._start = prototype(lambda out, size, name, rank: self.answer(self._join, (out, size, name.text, rank)))
        for name in ("ncclCommInitRank", "ncclCommInitRankConfig"):
            self.native[name] = ctypes.cast(self._start, ctypes.c_void_p).value or 0

    def _unsupported(self, name: str) -> int:
        return self._runtime.refuse(name, self.not_supported)

    def _method_for(self, name: str) -> Any:
        # A collective's form with a configuration takes that as one more argument.
        return super()._method_for(name) or super()._method_for(name.rpartition("Config")[0])

    def _join(self, out: int, size: int, name: bytes, rank: int) -> None:
        prefix = os.path.join(self._folder, "nccl-" + hashlib.sha256(name).hexdigest()[:16])
        self._communicators.append(_Communicator(prefix, size, rank))
        put(out, len(self._communicators), ctypes.c_size_t)

    def _find(self, handle: int) -> _Communicator:
        return self._communicators[handle - 1]

    def _exchange(self, *fields: Any) -> None:
        self.ncclGroupStart()
        self._group.exchanges.append(_Exchange(*fields))
        self.ncclGroupEnd()

    def _reducer(self, target: int, kind: int, operation: int) -> Callable[[List[bytearray]], None]:
        def reduce(parts: List[bytearray]) -> None:
            if parts and parts[0]:
                _reduce(parts, target, _TYPES[unsigned(kind)], unsigned(operation), self._factors)

        return reduce

    # The methods below have the names and arguments of the calls that they answer.

    def ncclGetUniqueId(self, out: int) -> None:
        ctypes.memmove(out, os.urandom(16).hex().encode().ljust(_ID_BYTES, b"\0"), _ID_BYTES)

    def ncclCommInitRankScalable(self, out: int, size: int, rank: int, count: int, names: int) -> None:
        self._join(out, signed(size), ctypes.string_at(names), signed(rank))

    def ncclCommInitAll(self, out: int, size: int) -> None:
        name = os.urandom(16)
        for rank in range(signed(size)):
            self._join(out + rank * ctypes.sizeof(ctypes.c_size_t), signed(size), name, rank)

    def ncclCommSplit(self, handle: int, color: int, key: int, out: int) -> None:
        parent = self._find(handle)
        for peer in parent.ranks:
            parent.send(peer, struct.pack("iii", signed(color), signed(key), parent.rank))
        everyone = sorted(struct.unpack("iii", parent.receive(peer)) for peer in parent.ranks)
        members = [rank for its_color, _, rank in everyone if its_color == signed(color)]
        name = "%s %d %d" % (parent.prefix, next(parent.splits), signed(color))
        if signed(color) == _NO_COLOR:
            put(out, 0, ctypes.c_size_t)
        else:
            self._join(out, len(members), os.fsencode(name), members.index(parent.rank))

    def ncclCommCount(self, handle: int, out: int) -> None:
        put(out, self._find(handle).size)

    def ncclCommUserRank(self, handle: int, out: int) -> None:
        put(out, self._find(handle).rank)

    def ncclCommRegister(self, handle: int, address: int, size: int, out: int) -> None:
        put(out, address, ctypes.c_size_t)

    def ncclRedOpCreatePreMulSum(self, out: int, factor: int, kind: int) -> None:
        put(out, len(_REDUCTIONS) + len(self._factors))
        self._factors.append(ctypes.string_at(factor, _bytes(1, kind)))

    def ncclGroupStart(self) -> None:
        self._group.depth += 1

    def ncclGroupEnd(self) -> None:
        self._group.depth -= 1
        if self._group.depth == 0:
            exchanges = self._group.exchanges
            self._group.exchanges = []
            self._runtime.work.submit(lambda: _run(exchanges))

    def ncclSend(self, source: int, count: int, kind: int, peer: int, handle: int) -> None:
        self._exchange(self._find(handle), _bytes(count, kind), {signed(peer): source}, (), list)

    def ncclRecv(self, target: int, count: int, kind: int, peer: int, handle: int) -> None:
        self._exchange(self._find(handle), _bytes(count, kind), {}, [signed(peer)], _joiner(target))

    def ncclBroadcast(self, source: int, target: int, count: int, kind: int, root: int, handle: int) -> None:
        comm = self._find(handle)
        sends = dict.fromkeys(_all_if_root(comm, root), source)
        self._exchange(comm, _bytes(count, kind), sends, [signed(root)], _joiner(target))

    def ncclBcast(self, buffer: int, count: int, kind: int, root: int, handle: int) -> None:
        self.ncclBroadcast(buffer, buffer, count, kind, root, handle)

    def ncclAllGather(self, source: int, target: int, count: int, kind: int, handle: int) -> None:
        comm = self._find(handle)
        self._exchange(comm, _bytes(count, kind), dict.fromkeys(comm.ranks, source), comm.ranks, _joiner(target))

    def ncclGather(self, source: int, target: int, count: int, kind: int, root: int, handle: int) -> None:
        comm = self._find(handle)
        self._exchange(comm, _bytes(count, kind), {signed(root): source}, _all_if_root(comm, root), _joiner(target))

    def ncclAlltoAll(self, source: int, target: int, count: int, kind: int, handle: int) -> None:
        comm = self._find(handle)
        size = _bytes(count, kind)
        self._exchange(comm, size, _shares(comm, source, size), comm.ranks, _joiner(target))

    def ncclAllReduce(self, source: int, target: int, count: int, kind: int, operation: int, handle: int) -> None:
        comm = self._find(handle)
        reduce = self._reducer(target, kind, operation)
        self._exchange(comm, _bytes(count, kind), dict.fromkeys(comm.ranks, source), comm.ranks, reduce)

    def ncclReduce(
        self, source: int, target: int, count: int, kind: int, operation: int, root: int, handle: int
    ) -> None:
        comm = self._find(handle)
        reduce = self._reducer(target, kind, operation)
        self._exchange(comm, _bytes(count, kind), {signed(root): source}, _all_if_root(comm, root), reduce)

    def ncclReduceScatter(self, source: int, target: int, count: int, kind: int, operation: int, handle: int) -> None:
        comm = self._find(handle)
        size = _bytes(count, kind)
        self._exchange(comm, size, _shares(comm, source, size), comm.ranks, self._reducer(target, kind, operation))


def _put_no_error(f: Function, handle: Variable, out: Variable) -> None:
    f.call("store_int", out, 0)


def _run(exchanges: Sequence[_Exchange]) -> None:
    """Send everything before waiting for anything, so that the order within a group makes no difference."""
    for exchange in exchanges:
        for peer, address in exchange.sends.items():
            exchange.communicator.send(peer, (ctypes.c_char * exchange.size).from_address(address))
    for exchange in exchanges:
        parts = [exchange.communicator.receive(peer) for peer in exchange.sources]
        if any(len(part) != exchange.size for part in parts):
            raise DriverError(_INVALID_ARGUMENT)  # The real one would hang, or write past the buffer.
        exchange.finish(parts)


def _bytes(count: int, kind: int) -> int:
    return int(count * getattr(sys.modules["torch"], _TYPES[unsigned(kind)]).itemsize)


def _shares(comm: _Communicator, source: int, size: int) -> Dict[int, int]:
    return {peer: source + peer * size for peer in comm.ranks}


def _all_if_root(comm: _Communicator, root: int) -> Iterable[int]:
    if comm.rank == signed(root):
        return comm.ranks
    return ()


def _joiner(target: int) -> Callable[[List[bytearray]], object]:
    return lambda parts: ctypes.memmove(target, b"".join(parts), sum(map(len, parts)))


def _reduce(parts: List[bytearray], target: int, kind: str, operation: int, factors: Sequence[bytes]) -> None:
    """Only torch makes these calls, so it is there to do the arithmetic."""
    torch = sys.modules["torch"]
    dtype = getattr(torch, kind)
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        values = torch.stack([torch.frombuffer(part, dtype=dtype) for part in parts])
        if operation < len(_REDUCTIONS):
            result = getattr(values, _REDUCTIONS[operation])(0)
        else:
            result = values.sum(0) * torch.frombuffer(bytearray(factors[operation - len(_REDUCTIONS)]), dtype=dtype)
        result = result.to(dtype)
    ctypes.memmove(target, result.data_ptr(), len(parts[0]))

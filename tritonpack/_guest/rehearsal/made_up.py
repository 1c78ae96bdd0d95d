"""Noticing a value of the simulated GPU's that may reach a graph's code.

A value can get there only by being read back to the host during the compile. A tensor is known to a compile if it
is in its key, or if operators made it from known tensors. Reading a known one adds those operators to the compile's
steps, which are checked later. Reading any other keeps the graph out of the pack.
"""

import ctypes
import hashlib
import threading
from types import SimpleNamespace
from typing import Any, Callable, Dict, NamedTuple, Optional, Sequence

from ..operators.host import Arguments, is_dense, on_host, tensors_in, torch
from ..pack_runtime import constants
from . import compiles
from .compiles import Compile

Steps = Dict[str, constants.Step]

# A pack stores each step's tensors, and the GPU repeats each step.
_MOST_BYTES = 1 << 16
# These never read their first argument.
_OVERWRITING = ("fill_", "zero_", "copy_")


class _Known(NamedTuple):
    """A storage, which is kept so that no other gets its address, and how its bytes came about."""

    storage: Any
    digest: bytes
    steps: Steps


class _Thread(threading.local):
    is_in_operator = False
    has_read = False


_thread = _Thread()


def watch(operators: Any) -> None:
    """See each operator and each read of the simulated GPU."""
    on_read = operators.work.on_read

    def note_read(address: int) -> None:
        on_read(address)
        _on_read(address)

    operators.work.on_read = note_read
    operators.observe = _on_operator


def _on_read(address: int) -> None:
    if _thread.is_in_operator:
        _thread.has_read = True
        return
    for each in compiles.under_way:
        around = (known.storage for start, known in each.known.items() if 0 <= address - start < known.storage.nbytes())
        storage = next(around, None)
        _read(each, None if storage is None else _steps_to(each, [storage]))


def _read(compile_: Compile, steps: Optional[Steps]) -> None:
    if not compile_.has_begun:
        return  # What Dynamo reads is in its graph, and so in the key.
    if steps is None:
        compile_.has_read_unknown = True
    else:
        compile_.steps.update(steps)


def _on_operator(operator: Any, args: Sequence[Any], kwargs: Arguments, run: Callable[[], Any]) -> Any:
    # Dynamo makes a graph's constants, and torch copies those of a backward pass, before Inductor is called.
    if not compiles.under_way and torch._guards.CompileContext.try_get() is not None:
        with compiles.during(compiles.trace_of_this_frame()):
            return _on_operator(operator, args, kwargs, run)
    if not compiles.under_way or _thread.is_in_operator:
        return run()
    _thread.is_in_operator = True
    _thread.has_read = False
    try:
        call = _Call(operator, args, kwargs)
        before = {each: call.steps_to_arguments(each) for each in compiles.under_way}
        results = run()
        for each, steps in before.items():
            call.follow(each, steps, results)
        return results
    finally:
        _thread.is_in_operator = False


class _Call:
    """One call of an operator, with its arguments as they were before it ran."""

    def __init__(self, operator: Any, args: Sequence[Any], kwargs: Arguments) -> None:
        self._operator = operator
        self._tensors = list(tensors_in((args, kwargs)))
        self._overwrites = operator._opname in _OVERWRITING and _is_whole(args[0])
        self._inputs = self._tensors[1:] if self._overwrites else self._tensors
        self._given = None
        if torch.Tag.nondeterministic_seeded not in operator.tags and all(map(_is_small, self._tensors)):
            self._given = constants.stored((args, kwargs), on_host)
            if self._overwrites:
                target: SimpleNamespace = self._given[0][0]
                target.data = bytes(len(target.data))

    def steps_to_arguments(self, compile_: Compile) -> Optional[Steps]:
        """None if an argument is not known."""
        if not all(map(is_dense, self._tensors)):
            return None
        return _steps_to(compile_, [tensor.untyped_storage() for tensor in self._inputs if tensor.is_cuda])

    def follow(self, compile_: Compile, steps: Optional[Steps], results: Any) -> None:
        """Add what has become known, or has been read."""
        if compile_.is_making_key and self._operator._opname == "copy_":
            self._follow_into_key(compile_)
            return
        outputs = list(tensors_in(results))
        if self._operator._schema.is_mutable:
            changed = self._tensors[:1] if self._operator._opname in _OVERWRITING else self._tensors
            for tensor in filter(is_dense, changed):
                compile_.known.pop(tensor.untyped_storage().data_ptr(), None)
        is_checkable = self._given is not None and all(map(_is_small, outputs))
        if steps is not None and is_checkable:
            step = (str(self._operator), self._given, constants.stored(results, on_host))
            steps = {**steps, repr(step): step}
            for tensor in outputs:
                _learn(compile_, tensor, steps)
        if _thread.has_read or isinstance(results, (bool, int, float)):
            _read(compile_, steps if is_checkable else None)

    def _follow_into_key(self, compile_: Compile) -> None:
        """torch hashes the values of a graph's constants, so with other values the graph would not be found."""
        source = self._tensors[-1]
        if _is_whole(source):
            _learn(compile_, source, {})


def _learn(compile_: Compile, tensor: Any, steps: Steps) -> None:
    if tensor.is_cuda:
        storage = tensor.untyped_storage()
        compile_.known[storage.data_ptr()] = _Known(storage, _digest(storage), steps)


def _steps_to(compile_: Compile, storages: Sequence[Any]) -> Optional[Steps]:
    steps: Steps = {}
    for storage in filter(len, storages):
        known = compile_.known.get(storage.data_ptr())
        if known is None or known.digest != _digest(storage):
            return None
        steps.update(known.steps)
    return steps


def _digest(storage: Any) -> bytes:
    return hashlib.sha256(ctypes.string_at(storage.data_ptr(), storage.nbytes())).digest()


def _is_small(tensor: Any) -> bool:
    return is_dense(tensor) and max(tensor.nbytes, tensor.untyped_storage().nbytes()) <= _MOST_BYTES


def _is_whole(tensor: Any) -> bool:
    """Whether a tensor has every byte of its storage."""
    return bool(is_dense(tensor) and tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes())

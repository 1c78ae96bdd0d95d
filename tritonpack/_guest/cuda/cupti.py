"""Keeping NVIDIA's profiler from starting. It needs the driver's private calls, and may crash without them."""

import ctypes
from typing import Sequence

from .api import put
from .calls import SimulatedLibrary

_NOT_INITIALIZED = 15


class NoProfiler(SimulatedLibrary):
    """Takes the place of CUPTI's `calls`, and fails each as a machine with no GPU does."""

    not_supported = _NOT_INITIALIZED

    def __init__(self, calls: Sequence[str]) -> None:
        super().__init__()
        self.exports = [name for name in calls if name.startswith("cupti")]
        self._error = ctypes.create_string_buffer(b"CUPTI_ERROR_NOT_INITIALIZED")

    def cuptiGetResultString(self, result: int, out: int) -> None:
        put(out, ctypes.addressof(self._error), ctypes.c_size_t)

    cuptiGetErrorMessage = cuptiGetResultString

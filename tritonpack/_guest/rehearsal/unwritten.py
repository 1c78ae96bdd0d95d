"""Noticing that a program uses values which no kernel wrote, and so may wait for a result for ever."""

import time

from . import compiles, events, unhandled_errors
from .stack import Stack

_SECONDS_BETWEEN_SIGNS = 1


class UnwrittenValues:
    """Whether this process has launched a kernel, and so has values that are not the GPU's."""

    def __init__(self) -> None:
        self.exist = False
        self._last_sign = 0.0

    def on_kernel(self) -> None:
        """A kernel has been launched, and has done nothing."""
        self.exist = True
        compiles.on_kernel()
        self._say_busy()

    def on_read(self) -> None:
        """The program has read a value from the GPU."""
        if self.exist:
            unhandled_errors.state.has_read_unwritten = True
            self._say_busy()

    def _say_busy(self) -> None:
        if time.monotonic() - self._last_sign > _SECONDS_BETWEEN_SIGNS:
            self._last_sign = time.monotonic()
            events.emit("busy", at=Stack().launched_from("triton", unhandled_errors.state.test_file))


values = UnwrittenValues()

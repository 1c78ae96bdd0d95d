"""Comparing the bytes that a launch gives the driver with the parameters in the kernel's PTX."""

import re
import struct
from typing import Any, List, NamedTuple, Sequence

from ..cuda.driver import StandInDriver
from .extras import require_equal

_ENTRY = re.compile(r"\.entry\s+\w+\s*\(([^)]*)\)")
_BITS = re.compile(r"\.[a-z](\d+)\b")
_COUNT = re.compile(r"\[(\d+)\]")
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_NULL_POINTER = bytes(8)
_GRID = (1, 1, 1)


class Expected(NamedTuple):
    """What one parameter must hold. The PTX says how wide it is."""

    name: str
    value: Any
    is_bfloat: bool = False

    def packed(self, size: int) -> bytes:
        """The value as a parameter of this many bytes."""
        if isinstance(self.value, bytes):
            return self.value
        if isinstance(self.value, int):
            return self.value.to_bytes(size, "little", signed=self.value < 0)
        if self.is_bfloat and size == 2:
            return struct.pack("<f", self.value)[2:]
        return struct.pack(_FLOAT_FORMATS[size], self.value)


def parameter_sizes(kernel: Any, arguments: Sequence[Any]) -> List[int]:
    """Compile a kernel for these arguments, and read how many bytes each of its parameters has."""
    ptx = kernel.warmup(*arguments, grid=_GRID).asm["ptx"]
    declarations = _ENTRY.findall(ptx)[0].split(",")
    return [_size(declaration) for declaration in declarations]


def _size(declaration: str) -> int:
    bits = int(_BITS.findall(declaration)[0])
    size = (bits + 7) // 8
    array = _COUNT.search(declaration)
    if array:
        return size * int(array.group(1))
    return size


def launch(driver: StandInDriver, kernel: Any, arguments: Sequence[Any], sizes: Sequence[int]) -> List[bytes]:
    """Call a kernel, and return its parameters as they reached the driver."""
    driver.argument_sizes = sizes
    driver.launches.clear()
    kernel[_GRID](*arguments)
    require_equal("launches that the driver saw", len(driver.launches), 1)
    return driver.launches[0].arguments


def require_parameters(received: Sequence[bytes], expected: Sequence[Expected]) -> None:
    """Raise unless each parameter holds what it must."""
    if len(received) < len(expected):
        message = "the kernel has %d parameters, for %d values" % (len(received), len(expected))
        raise RuntimeError(message)
    for got, parameter in zip(received, expected):
        wanted = parameter.packed(len(got))
        require_equal("the driver got the wrong %s" % parameter.name, got.hex(), wanted.hex())
    # From 3.3, Triton adds pointers to scratch memory, of which these kernels need none.
    for got in received[len(expected) :]:
        require_equal("the driver got the wrong scratch pointer", got.hex(), _NULL_POINTER.hex())

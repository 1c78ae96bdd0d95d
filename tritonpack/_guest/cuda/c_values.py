"""Reading and writing the arguments of the driver's calls, each of which arrives as an integer."""

import ctypes
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

COOPERATIVE = 2
CLUSTER = 4
_LAUNCH_ATTRIBUTE_BYTES = 72
_LAUNCH_ATTRIBUTE_VALUE_AT = 8


class LaunchConfig(NamedTuple):
    """How a kernel is to be launched. `attributes` has the first three numbers of each."""

    grid: Tuple[int, ...]
    block: Tuple[int, ...]
    shared_memory: int
    stream: int
    attributes: Dict[int, Tuple[int, ...]]


class _LaunchStruct(ctypes.Structure):
    _fields_ = [
        ("sizes", ctypes.c_uint * 7),
        ("stream", ctypes.c_size_t),
        ("attributes", ctypes.c_size_t),
        ("attribute_count", ctypes.c_uint),
    ]


def put(address: int, value: int, kind: Any = ctypes.c_int) -> None:
    """Write a call's result."""
    kind.from_address(address).value = value


def array(address: int, kind: Any, count: int) -> List[int]:
    """The first `count` items at an address."""
    return list((kind * count).from_address(address))


def unsigned(value: int) -> int:
    """An argument of 32 bits, the rest of whose register may hold anything."""
    return value & 0xFFFFFFFF


def signed(value: int) -> int:
    """An argument that C declares as an `int`."""
    return ctypes.c_int(value).value


def launch_config(
    sizes: Sequence[int],
    stream: int,
    attributes: Dict[int, Tuple[int, ...]],
) -> LaunchConfig:
    """`sizes` are the three of the grid, the three of a block, and the bytes of shared memory."""
    numbers = tuple(map(unsigned, sizes))
    return LaunchConfig(numbers[:3], numbers[3:6], numbers[6], stream, attributes)


def read_launch_config(address: int) -> LaunchConfig:
    """Read a `CUlaunchConfig`."""
    config = _LaunchStruct.from_address(address)
    attributes = {}
    for number in range(config.attribute_count):
        at = config.attributes + number * _LAUNCH_ATTRIBUTE_BYTES
        kind = ctypes.c_int.from_address(at).value
        attributes[kind] = tuple(array(at + _LAUNCH_ATTRIBUTE_VALUE_AT, ctypes.c_uint, 3))
    return launch_config(config.sizes, config.stream, attributes)

"""The types and error codes of cuda.h, and reading a call's arguments, each of which arrives as an integer."""

import ctypes
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

COOPERATIVE = 2
CLUSTER = 4
_LAUNCH_ATTRIBUTE_BYTES = 72
_LAUNCH_ATTRIBUTE_VALUE_AT = 8

SUCCESS = 0
INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NO_DEVICE = 100
INVALID_DEVICE = 101
INVALID_IMAGE = 200
NO_BINARY_FOR_GPU = 209
INVALID_HANDLE = 400
NOT_FOUND = 500
LAUNCH_OUT_OF_RESOURCES = 701
COOPERATIVE_LAUNCH_TOO_LARGE = 720
NOT_SUPPORTED = 801
INVALID_CLUSTER_SIZE = 912
UNKNOWN = 999

# What cuGetErrorName and cuGetErrorString say.
NAMES_AND_TEXTS = {
    SUCCESS: ("CUDA_SUCCESS", "no error"),
    INVALID_VALUE: ("CUDA_ERROR_INVALID_VALUE", "invalid argument"),
    OUT_OF_MEMORY: ("CUDA_ERROR_OUT_OF_MEMORY", "out of memory"),
    3: ("CUDA_ERROR_NOT_INITIALIZED", "initialization error"),
    NO_DEVICE: ("CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"),
    INVALID_DEVICE: ("CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"),
    INVALID_IMAGE: ("CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"),
    201: ("CUDA_ERROR_INVALID_CONTEXT", "invalid device context"),
    NO_BINARY_FOR_GPU: (
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
        "no kernel image is available for execution on the device",
    ),
    INVALID_HANDLE: ("CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"),
    NOT_FOUND: ("CUDA_ERROR_NOT_FOUND", "named symbol not found"),
    700: ("CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"),
    LAUNCH_OUT_OF_RESOURCES: (
        "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
        "too many resources requested for launch",
    ),
    COOPERATIVE_LAUNCH_TOO_LARGE: (
        "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
        "too many blocks in cooperative launch",
    ),
    NOT_SUPPORTED: ("CUDA_ERROR_NOT_SUPPORTED", "operation not supported"),
    INVALID_CLUSTER_SIZE: (
        "CUDA_ERROR_INVALID_CLUSTER_SIZE",
        "a kernel launch error has occurred due to cluster misconfiguration",
    ),
    UNKNOWN: ("CUDA_ERROR_UNKNOWN", "unknown error"),
}


class LaunchConfig(NamedTuple):
    """How a kernel is to be launched. `attributes` has the first three integers of each launch attribute."""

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
    """Write a value through a call's output pointer."""
    kind.from_address(address).value = value


def put_text(address: int, length: int, text: str) -> None:
    """Write as much of a string as a call's buffer holds."""
    if unsigned(length) < 1:
        raise DriverError(INVALID_VALUE)
    data = text.encode()[: unsigned(length) - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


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
    """A launch's configuration. `sizes` is the grid's x, y and z, the block's, and the bytes of shared memory."""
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


class Refusal(NamedTuple):
    """Why a call failed, which a real driver does not say.

    `allowed` is the value nearest to `needs` that the rule would have let through.
    """

    resource: str
    needs: int
    allowed: int


class DriverError(Exception):
    """Ends a call with one of the driver's errors."""

    def __init__(self, code: int, refusal: Optional[Refusal] = None) -> None:
        super().__init__(code, refusal)
        self.code = code
        self.refusal = refusal


def require_between(
    resource: str,
    needs: int,
    least: int,
    most: int,
    code: int = INVALID_VALUE,
) -> None:
    """Refuse a number that is out of its range."""
    if needs < least:
        raise DriverError(code, Refusal(resource, needs, least))
    if needs > most:
        raise DriverError(code, Refusal(resource, needs, most))


def require_multiple(resource: str, needs: int, step: int, code: int = INVALID_VALUE) -> None:
    """Refuse a number that `step` does not divide."""
    if needs % step:
        resource = "%s (a multiple of %d)" % (resource, step)
        raise DriverError(code, Refusal(resource, needs, rounded_up(needs, step)))


def rounded_up(number: int, step: int) -> int:
    """The first multiple of `step` that is not below `number`."""
    return (number + step - 1) // step * step

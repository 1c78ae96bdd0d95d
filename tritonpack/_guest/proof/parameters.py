"""The extra checks that compare the bytes of a launch with the parameters in the kernel's PTX.

One passes every type of argument, and one a tensor descriptor that is made on the host.
"""

import ctypes
import re
import struct
from typing import Any, List, NamedTuple, Sequence

import torch

from ..common import loading
from ..common.job import Job
from ..common.stubs import Tensor, current_gpu
from ..cuda.driver import TENSOR_MAP
from ..cuda.recording import RecordingDriver, TensorMap
from .extras import Machine, NotTriedError, has_module, release, require_equal

_ENTRY = re.compile(r"\.entry\s+\w+\s*\(([^)]*)\)")
_BITS = re.compile(r"\.[a-z](\d+)\b")
_COUNT = re.compile(r"\[(\d+)\]")
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_NULL_POINTER = bytes(8)
_GRID = (1, 1, 1)

triton = loading.import_module()
tl = loading.import_module("language")

_ADDRESS = 0x7F0400000400
_TUPLE = (0x1357, (0.7, 0x2468ACE13579))

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as the types of its arguments.

_SOURCE = 0x7F0500000500
_OUT = 0x7F0600000600
_SHAPE = [48, 96]
_STRIDES = [96, 1]
_BLOCK = [8, 32]
_ITEM_BYTES = 2
_FIRST_WITH_TMA = 90
_MAP_ALIGNMENT = 64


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


# Each is named for its type in `tl`, and fills its width.
_SCALARS = [
    Expected("int8", 0x5B),  # Through 3.6, upstream refuses a negative one.
    Expected("int16", -0x1235),
    Expected("int32", -0x12345679),
    Expected("int64", -0x123456789ABCDEF1),
    Expected("uint8", 0xC3),
    Expected("uint16", 0xC3A5),
    Expected("uint32", 0xC3A59687),
    Expected("uint64", 0xC3A5968778695A4B),
    Expected("float16", -1.2353515625),
    Expected("bfloat16", 2.640625, is_bfloat=True),  # Exact, since upstream does not round it.
    Expected("float32", 0.1),
    Expected("float64", -0.3),
]


# Triton reads annotations as the types of arguments, and `_annotated_kernel` sets them to suit the release.
def every_type(
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    bfloat16,
    float32,
    float64,
    true,
    false,
    none,
    constant,
    one,
    nested,
    pointer,
):
    """A kernel with a parameter of every type. Its body does not matter."""
    tl.store(pointer, 0.0)


def use_arguments(job: Job, machine: Machine, gpu: str) -> str:
    """Launch one kernel with every type of argument that a call can pass.

    None, a constexpr and the integer 1 are compiled in, so they must not reach the driver.
    """
    if not hasattr(tl, "constexpr"):
        raise NotTriedError("this Triton has no types for arguments")
    expected = [*_SCALARS, Expected("True", 1), Expected("False", 0)]
    arguments: List[Any] = [scalar.value for scalar in _SCALARS]
    arguments += [True, False, None, 7, 1]
    if hasattr(tl, "tuple"):
        first, (second, third) = _TUPLE
        expected += [Expected("item of a tuple", item) for item in (first, second, third)]
        arguments.append(_TUPLE)
    else:
        arguments.append(None)
    expected.append(Expected("pointer", _ADDRESS))
    arguments.append(Tensor(_ADDRESS, tl.float32))

    kernel = _annotated_kernel()
    sizes = _parameter_sizes(kernel, arguments)
    received = _launch(machine.driver, kernel, arguments, sizes)
    _require_parameters(received, expected)
    return "arguments of every type"


class _HostBytes:
    """In place of `torch.empty`, in which 3.2 to 3.4 keep a tensor map."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        self._memory = ctypes.create_string_buffer(size + _MAP_ALIGNMENT)

    def data_ptr(self) -> int:
        start = ctypes.addressof(self._memory)
        padding = -start % _MAP_ALIGNMENT
        return start + padding


def use_descriptors(job: Job, machine: Machine, gpu: str) -> str:
    """Follow a tensor descriptor to the driver. Triton has had three ways to make one, and the newest is used."""
    torch.empty = _HostBytes
    if has_module("tools.tensor_descriptor"):
        return _pass_descriptor(machine.driver, gpu)
    if not hasattr(tl, "_experimental_descriptor_load"):
        raise NotTriedError("this Triton has no tensor descriptors")
    if current_gpu.capability < _FIRST_WITH_TMA or "cuTensorMapEncodeTiled" not in job["exports"]:
        reason = "this Triton's descriptors need a newer GPU or driver than the wheel is proven on"
        raise NotTriedError(reason)
    if has_module("tools.experimental_descriptor"):
        return _pass_tensor_map(machine.driver, gpu)
    return _fill_buffer(machine.driver, gpu)


def _parameter_sizes(kernel: Any, arguments: Sequence[Any]) -> List[int]:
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


def _launch(driver: RecordingDriver, kernel: Any, arguments: Sequence[Any], sizes: Sequence[int]) -> List[bytes]:
    """Call a kernel, and return its parameters as they reached the driver."""
    driver.argument_sizes = sizes
    driver.launches.clear()
    kernel[_GRID](*arguments)
    require_equal("launches that the driver saw", len(driver.launches), 1)
    return driver.launches[0].arguments


def _require_parameters(received: Sequence[bytes], expected: Sequence[Expected]) -> None:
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


def _annotated_kernel() -> Any:
    """`every_type`, annotated as far as this release allows.

    A release that ignores an annotation takes a wider type from the value, as its PTX then shows.
    """
    annotations = {"constant": tl.constexpr}
    if release() >= (3, 0):  # Before, an annotation is an error, or means a constant.
        annotations.update({scalar.name: getattr(tl, scalar.name) for scalar in _SCALARS})
    every_type.__annotations__ = annotations
    return triton.jit(every_type, do_not_specialize=["true"])


@triton.jit
def _load_block(descriptor, out):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, descriptor.load([0, 0]))


@triton.jit
def _load_block_experimentally(descriptor, out):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl._experimental_descriptor_load(descriptor, [0, 0], [8, 32], tl.float16))


def _pass_descriptor(driver: RecordingDriver, gpu: str) -> str:
    """Pass a `TensorDescriptor` (from 3.4). For a GPU without TMA, Triton splits it into a pointer and numbers."""
    descriptor_class = loading.import_module("tools.tensor_descriptor").TensorDescriptor
    descriptor = descriptor_class(Tensor(_SOURCE, torch.float16), _SHAPE, _STRIDES, _BLOCK)
    received = _launch_with_descriptor(driver, _load_block, descriptor)
    layout = [Expected("shape of a descriptor", length) for length in _SHAPE]
    layout += [Expected("stride of a descriptor", stride) for stride in _STRIDES]
    out = Expected("pointer after a descriptor", _OUT)
    if len(received[0]) == len(TENSOR_MAP):
        _require_encoded(driver)
        _require_parameters(received, [Expected("tensor map", TENSOR_MAP), *layout, out])
        return "on %s, one reached the launch as the tensor map that the driver made of it" % gpu
    # Later releases add options, such as the padding, each of one byte and off by default.
    options = [Expected("option of a descriptor", 0) for value in received if len(value) == 1]
    base = Expected("base of a descriptor", _SOURCE)
    _require_parameters(received, [base, *layout, *options, *layout, out])
    return "on %s, which has no TMA, one reached the launch as its pointer, shape and strides" % gpu


def _pass_tensor_map(driver: RecordingDriver, gpu: str) -> str:
    """Pass a tensor map in the way that Triton 3.2 and 3.3 take one."""
    create = loading.import_module("tools.experimental_descriptor").create_2d_tma_descriptor
    descriptor = create(_SOURCE, *_SHAPE, *_BLOCK, _ITEM_BYTES)
    _require_encoded(driver)
    received = _launch_with_descriptor(driver, _load_block_experimentally, descriptor)
    expected = [Expected("tensor map", TENSOR_MAP), Expected("pointer after a descriptor", _OUT)]
    _require_parameters(received, expected)
    return "on %s, one reached the launch as the tensor map that the driver made of it" % gpu


def _fill_buffer(driver: RecordingDriver, gpu: str) -> str:
    """Fill a buffer with a tensor map, as in 3.0 and 3.1, where the caller copies it to the GPU."""
    buffer = bytearray(len(TENSOR_MAP))
    utilities = triton.runtime.driver.active.utils
    utilities.fill_2d_tma_descriptor(_SOURCE, *_SHAPE, *_BLOCK, _ITEM_BYTES, buffer)
    _require_encoded(driver)
    require_equal("the buffer holds the wrong tensor map", buffer.hex(), TENSOR_MAP.hex())
    arguments = [Tensor(_SOURCE, tl.int8), Tensor(_OUT, tl.float16)]
    _parameter_sizes(_load_block_experimentally, arguments)  # Only to compile it.
    return "the driver made a tensor map of one, and a kernel that reads it compiled for %s" % gpu


def _launch_with_descriptor(driver: RecordingDriver, kernel: Any, descriptor: Any) -> List[bytes]:
    arguments = [descriptor, Tensor(_OUT, torch.float16)]
    sizes = _parameter_sizes(kernel, arguments)
    driver.tensor_maps.clear()
    return _launch(driver, kernel, arguments, sizes)


def _require_encoded(driver: RecordingDriver) -> None:
    """Check the tensor map that the driver was asked for. Dimensions start at the innermost; strides are in bytes."""
    wanted = TensorMap(_SOURCE, _SHAPE[::-1], [_STRIDES[0] * _ITEM_BYTES], _BLOCK[::-1])
    require_equal("the driver was asked for the wrong tensor maps", driver.tensor_maps, [wanted])

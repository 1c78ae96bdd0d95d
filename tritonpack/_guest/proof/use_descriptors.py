"""Make a tensor descriptor on the host, and follow it to the driver.

Triton has had three ways to make one.
"""

import ctypes
from typing import Any, List

import torch

from ..common import loading
from ..common.protocol import Job
from ..common.stubs import CurrentGpu, Tensor
from ..cuda.driver import TENSOR_MAP, StandInDriver, TensorMap
from ..cuda.machine import StandInMachine
from . import parameters
from .extras import NotTriedError, has_part, require_equal
from .parameters import Expected

triton = loading.part()
tl = loading.part("language")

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


@triton.jit
def _load_block(descriptor, out):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, descriptor.load([0, 0]))


@triton.jit
def _load_block_experimentally(descriptor, out):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl._experimental_descriptor_load(descriptor, [0, 0], [8, 32], tl.float16))


class _HostBytes:
    """In place of `torch.empty`, in which 3.2 to 3.4 keep a tensor map."""

    def __init__(self, size: int, **options: Any) -> None:
        self._memory = ctypes.create_string_buffer(size + _MAP_ALIGNMENT)

    def data_ptr(self) -> int:
        start = ctypes.addressof(self._memory)
        padding = -start % _MAP_ALIGNMENT
        return start + padding


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """Use the newest way that this Triton has."""
    torch.empty = _HostBytes
    if has_part("tools.tensor_descriptor"):
        return _pass_descriptor(machine.driver, gpu)
    if not hasattr(tl, "_experimental_descriptor_load"):
        raise NotTriedError("this Triton has no tensor descriptors")
    if CurrentGpu.capability < _FIRST_WITH_TMA or "cuTensorMapEncodeTiled" not in job["exports"]:
        reason = "this Triton's descriptors need a newer GPU or driver than the wheel is proven on"
        raise NotTriedError(reason)
    if has_part("tools.experimental_descriptor"):
        return _pass_tensor_map(machine.driver, gpu)
    return _fill_buffer(machine.driver, gpu)


def _pass_descriptor(driver: StandInDriver, gpu: str) -> str:
    """From 3.4. For a GPU without TMA, the descriptor is taken apart into a pointer and numbers."""
    descriptor_class = loading.part("tools.tensor_descriptor").TensorDescriptor
    descriptor = descriptor_class(Tensor(_SOURCE, torch.float16), _SHAPE, _STRIDES, _BLOCK)
    received = _launch(driver, _load_block, descriptor)
    layout = [Expected("shape of a descriptor", length) for length in _SHAPE]
    layout += [Expected("stride of a descriptor", stride) for stride in _STRIDES]
    out = Expected("pointer after a descriptor", _OUT)
    if len(received[0]) == len(TENSOR_MAP):
        _require_encoded(driver)
        parameters.require_parameters(received, [Expected("tensor map", TENSOR_MAP), *layout, out])
        return "on %s, one reached the launch as the tensor map that the driver made of it" % gpu
    # Later releases add options, such as the padding, each of one byte and off by default.
    options = [Expected("option of a descriptor", 0) for value in received if len(value) == 1]
    base = Expected("base of a descriptor", _SOURCE)
    parameters.require_parameters(received, [base, *layout, *options, *layout, out])
    return "on %s, which has no TMA, one reached the launch as its pointer, shape and strides" % gpu


def _pass_tensor_map(driver: StandInDriver, gpu: str) -> str:
    """3.2 and 3.3."""
    create = loading.part("tools.experimental_descriptor").create_2d_tma_descriptor
    descriptor = create(_SOURCE, *_SHAPE, *_BLOCK, _ITEM_BYTES)
    _require_encoded(driver)
    received = _launch(driver, _load_block_experimentally, descriptor)
    expected = [Expected("tensor map", TENSOR_MAP), Expected("pointer after a descriptor", _OUT)]
    parameters.require_parameters(received, expected)
    return "on %s, one reached the launch as the tensor map that the driver made of it" % gpu


def _fill_buffer(driver: StandInDriver, gpu: str) -> str:
    """3.0 and 3.1, where the caller copies the tensor map to the GPU."""
    buffer = bytearray(len(TENSOR_MAP))
    utilities = triton.runtime.driver.active.utils
    utilities.fill_2d_tma_descriptor(_SOURCE, *_SHAPE, *_BLOCK, _ITEM_BYTES, buffer)
    _require_encoded(driver)
    require_equal("the buffer holds the wrong tensor map", buffer.hex(), TENSOR_MAP.hex())
    arguments = [Tensor(_SOURCE, tl.int8), Tensor(_OUT, tl.float16)]
    parameters.parameter_sizes(_load_block_experimentally, arguments)  # Only to compile it.
    return "the driver made a tensor map of one, and a kernel that reads it compiled for %s" % gpu


def _launch(driver: StandInDriver, kernel: Any, descriptor: Any) -> List[bytes]:
    arguments = [descriptor, Tensor(_OUT, torch.float16)]
    sizes = parameters.parameter_sizes(kernel, arguments)
    driver.tensor_maps.clear()
    return parameters.launch(driver, kernel, arguments, sizes)


def _require_encoded(driver: StandInDriver) -> None:
    """The driver counts dimensions from the innermost, and strides in bytes."""
    wanted = TensorMap(_SOURCE, _SHAPE[::-1], [_STRIDES[0] * _ITEM_BYTES], _BLOCK[::-1])
    require_equal("the driver was asked for the wrong tensor maps", driver.tensor_maps, [wanted])

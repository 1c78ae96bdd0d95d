"""The tensor maps that cuTensorMapEncodeTiled refuses, by cuda.h and by an H100's answers.

The H100 takes two things that cuda.h forbids: a map that is itself misaligned, and an interleave
of 32 bytes with no swizzle. It also refuses a box that no multiprocessor could hold.
"""

from typing import List, NamedTuple

from ..common.job import Gpu
from . import api
from .api import DriverError, require_between, require_multiple, rounded_up
from .device import FIRST_WITH_TENSOR_MAPS

LARGEST_RANK = 5
# By CUtensorMapDataType.
_ITEM_BITS = (8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8)
_FLOATS = range(6, 13)
_PACKED = 13
_PADDED = (14, 15)
_PADDED_ROW = 128
# The bytes that each CUtensorMapSwizzle spans. The first is no swizzle.
_SWIZZLE_BYTES = (0, 32, 64, 128, 128, 128, 128)
_INTERLEAVE_32 = 2
# Before this compute capability there are no packed items, and only the first four swizzles.
_FIRST_WITH_PACKED_ITEMS = 100


class TiledMap(NamedTuple):
    """The call's arguments. Dimensions begin with the innermost, and strides are in bytes."""

    kind: int
    address: int
    shape: List[int]
    strides: List[int]
    box: List[int]
    steps: List[int]
    interleave: int
    swizzle: int
    promotion: int
    fill: int


def check_tiled_map(tiled: TiledMap, gpu: Gpu) -> None:
    """Raise the error that the driver gives this map, if any. Its rank is already checked."""
    if gpu["capability"] < FIRST_WITH_TENSOR_MAPS:
        raise DriverError(api.NOT_SUPPORTED)
    _check_options(tiled, gpu)
    _check_tensor(tiled)
    _check_box(tiled)
    most = gpu["shared_memory_per_multiprocessor"]
    require_between("bytes in a descriptor's block", _bytes_of_box(tiled), 0, most)


def _check_options(tiled: TiledMap, gpu: Gpu) -> None:
    last_kind = len(_ITEM_BITS) - 1
    last_swizzle = len(_SWIZZLE_BYTES) - 1
    if gpu["capability"] < _FIRST_WITH_PACKED_ITEMS:
        last_kind = _PACKED - 1
        last_swizzle = 3
    require_between("descriptor's data type", tiled.kind, 0, last_kind)
    require_between("descriptor's swizzle", tiled.swizzle, 0, last_swizzle)
    require_between("descriptor's interleave", tiled.interleave, 0, _INTERLEAVE_32)
    require_between("descriptor's L2 promotion", tiled.promotion, 0, 3)
    require_between("descriptor's padding with NaN", tiled.fill, 0, int(tiled.kind in _FLOATS))
    if tiled.interleave:
        require_between("descriptor's dimensions", len(tiled.shape), 3, LARGEST_RANK)


def _check_tensor(tiled: TiledMap) -> None:
    alignment = 16
    if tiled.interleave == _INTERLEAVE_32 or tiled.kind in _PADDED:
        alignment = 32
    require_multiple("descriptor's base address", tiled.address, alignment)
    for length in tiled.shape:
        require_between("descriptor's shape", length, 1, 2**32)
    for stride in tiled.strides:
        require_between("descriptor's stride in bytes", stride, 0, 2**40 - 1)
        require_multiple("descriptor's stride in bytes", stride, alignment)
    if tiled.kind == _PACKED:
        require_multiple("descriptor's innermost shape", tiled.shape[0], 2)
    if tiled.kind in _PADDED:
        require_multiple("descriptor's innermost shape", tiled.shape[0], _PADDED_ROW)


def _bytes_of_box(tiled: TiledMap) -> int:
    bits = _ITEM_BITS[tiled.kind]
    for length, step in zip(tiled.box, tiled.steps):
        bits *= rounded_up(length, step) // step
    return bits // 8


def _check_box(tiled: TiledMap) -> None:
    for length in tiled.box:
        require_between("descriptor's block shape", length, 1, 256)
    for step in tiled.steps:
        require_between("descriptor's element stride", step, 1, 8)
    if tiled.kind in _PADDED:
        require_between("descriptor's block shape", tiled.box[0], _PADDED_ROW, _PADDED_ROW)
    if tiled.interleave:
        return
    row = "bytes in a row of a descriptor's block"
    row_bits = tiled.box[0] * _ITEM_BITS[tiled.kind]
    row_bytes = rounded_up(row_bits, 8) // 8
    require_multiple(row, row_bytes, 16)
    if tiled.swizzle:
        require_between(row, row_bytes, 0, _SWIZZLE_BYTES[tiled.swizzle])

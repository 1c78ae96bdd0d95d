"""A GPU's attributes, from its description."""

from typing import Dict

from ..common.job import Gpu

FIRST_WITH_CLUSTERS = 90
FIRST_WITH_TENSOR_MAPS = 90
_FIRST_TO_RESERVE_SHARED_MEMORY = 80
_INTEGRATED = (87, 101, 110, 121)

_FIELDS = {
    1: "threads_per_block",
    2: "block_x",
    3: "block_y",
    4: "block_z",
    5: "grid_x",
    6: "grid_y",
    7: "grid_z",
    8: "shared_memory_per_block",
    9: "constant_memory",
    10: "warp_size",
    12: "registers_per_block",
    13: "clock_khz",
    16: "multiprocessors",
    36: "memory_clock_khz",
    37: "memory_bus_bits",
    38: "l2_cache",
    39: "threads_per_multiprocessor",
    81: "shared_memory_per_multiprocessor",
    82: "registers_per_multiprocessor",
    97: "shared_memory_per_block_on_request",
    106: "blocks_per_multiprocessor",
}
_SAME_ON_EVERY_GPU = {
    11: 2**31 - 1,  # The largest pitch of a copy
    14: 512,  # The alignment of a texture
    30: 512,  # And of a surface
    51: 32,  # And of a texture's pitch
}
# How the simulated machine is set up: one GPU on Linux, with no display and nothing shared.
_SETUP = {
    17: 0,  # No time limit on kernels
    20: 0,  # The default compute mode
    33: 0,  # The PCI bus, device and domain
    34: 0,
    50: 0,
    35: 0,  # Not Windows' TCC driver
    84: 0,  # Not on a board with others
    85: 0,
    133: 0,  # No MPS
}
# The first architecture that has each feature.
_FEATURES = {
    15: 20,  # Copies that overlap kernels
    19: 20,  # Mapped host memory
    31: 20,  # Concurrent kernels
    41: 20,  # Unified addressing
    78: 35,  # Stream priorities
    79: 52,  # Global memory in the L1 cache
    80: 20,  # Local memory in the L1 cache
    83: 30,  # Managed memory
    90: 60,  # Preemption
    95: 60,  # Cooperative launches
    102: 60,  # Virtual memory management
    115: 60,  # Memory pools
    120: FIRST_WITH_CLUSTERS,
    127: FIRST_WITH_TENSOR_MAPS,
}
_IS_INTEGRATED = 18
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_RESERVED_SHARED_MEMORY = 111
_OVERSIZED_SHARED_MEMORY = 150
_HAS_OVERSIZED_SHARED_MEMORY = 107


def attributes(gpu: Gpu) -> Dict[int, int]:
    """Every attribute that the description settles. The others have no answer."""
    capability = gpu["capability"]
    answers = {**_SAME_ON_EVERY_GPU, **_SETUP}
    for number, field in _FIELDS.items():
        answers[number] = gpu[field]
    for number, first in _FEATURES.items():
        answers[number] = int(capability >= first)
    answers[_IS_INTEGRATED] = int(capability in _INTEGRATED)
    answers[_CAPABILITY_MAJOR] = capability // 10
    answers[_CAPABILITY_MINOR] = capability % 10
    answers[_RESERVED_SHARED_MEMORY] = reserved_shared_memory(gpu)
    if capability == _HAS_OVERSIZED_SHARED_MEMORY:
        # gpu-limits.toml has no figure for this attribute, so report its lower bound.
        answers[_OVERSIZED_SHARED_MEMORY] = gpu["shared_memory_per_block_on_request"]
    return answers


def reserved_shared_memory(gpu: Gpu) -> int:
    """The bytes that the driver adds to each block's shared memory."""
    if gpu["capability"] >= _FIRST_TO_RESERVE_SHARED_MEMORY:
        return 1024
    return 0

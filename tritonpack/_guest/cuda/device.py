"""A GPU's attributes, properties and names, from its description and its index in the machine."""

import struct
from typing import Dict, List, Mapping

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
# How the simulated machine is set up: on Linux, with no display and nothing shared.
_SETUP = {
    17: 0,  # No time limit on kernels
    20: 0,  # The default compute mode
    34: 0,  # The PCI device and domain
    50: 0,
    35: 0,  # Not Windows' TCC driver
    84: 0,  # Not on a board with others
    85: 0,
    88: 0,  # No access to pageable memory
    110: 0,  # No RDMA
    116: 0,
    128: 0,  # No fabric, and no multicast
    132: 0,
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
_PCI_BUS = 33
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_RESERVED_SHARED_MEMORY = 111
_OVERSIZED_SHARED_MEMORY = 150
_HAS_OVERSIZED_SHARED_MEMORY = 107

# Where cudaDeviceProp has each attribute, in CUDA 12 and in CUDA 13. Any other field is left zero.
_SAME_OFFSETS = {8: 296, 12: 304, 10: 308, 11: 312, 1: 320, 2: 324, 3: 328, 4: 332, 5: 336, 6: 340, 7: 344}
_SAME_OFFSETS.update({9: 352, 75: 360, 76: 364, 14: 368, 51: 376})
_MOVED_OFFSETS = {
    16: (388, 384),
    18: (396, 388),
    19: (400, 392),
    30: (568, 552),
    31: (576, 560),
    33: (584, 568),
    41: (604, 588),
    37: (612, 592),
    38: (616, 596),
    39: (624, 604),
    78: (628, 608),
    79: (632, 612),
    80: (636, 616),
    81: (640, 624),
    82: (648, 632),
    83: (652, 636),
    90: (680, 660),
    95: (688, 668),
    97: (696, 672),
    106: (712, 688),
    111: (720, 696),
    120: (772, 748),
}
_ONLY_IN_12 = {13: 348, 15: 384, 36: 608}
_PROPERTIES_BYTES = 1008  # In CUDA 13. CUDA 12's struct is longer, by reserved bytes.
_MEMORY_OFFSET = 288


def properties(gpu: Gpu, index: int, runtime: int) -> bytes:
    """A cudaDeviceProp, for this major version of the runtime. CUDA 11 has the first 728 bytes of CUDA 12's."""
    is_new = runtime >= 13
    offsets = {**_SAME_OFFSETS, **{number: both[is_new] for number, both in _MOVED_OFFSETS.items()}}
    if not is_new:
        offsets.update(_ONLY_IN_12)
    data = bytearray(_PROPERTIES_BYTES)
    struct.pack_into("256s16s", data, 0, gpu["name"].encode()[:255], uuid(index))
    struct.pack_into("Q", data, _MEMORY_OFFSET, gpu["memory"])
    answers = attributes(gpu, index)
    for number, offset in offsets.items():
        struct.pack_into("i", data, offset, answers[number])
    if runtime < 12:
        return bytes(data[:728])
    return bytes(data)


def uuid(index: int) -> bytes:
    """A GPU's UUID."""
    return bytes([index + 1]) + b"simulated GPU  "


def uuid_text(index: int) -> str:
    """A GPU's UUID, as NVML and CUDA_VISIBLE_DEVICES spell it."""
    digits = uuid(index).hex()
    return "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


def bus(index: int) -> int:
    """The number of a GPU's PCI bus."""
    return index + 1


def bus_id(index: int) -> str:
    """A GPU's PCI address, as NVML spells it."""
    return "00000000:%02X:00.0" % bus(index)


def visible_gpus(count: int, env: Mapping[str, str]) -> List[int]:
    """The indices of the GPUs that CUDA_VISIBLE_DEVICES lists, as far as its first entry that is not a GPU."""
    if "CUDA_VISIBLE_DEVICES" not in env:
        return list(range(count))
    visible: List[int] = []
    for entry in map(str.strip, env["CUDA_VISIBLE_DEVICES"].split(",")):
        found = [n for n in range(count) if entry == str(n) or (len(entry) > 5 and uuid_text(n).startswith(entry))]
        if not found or found[0] in visible:
            break
        visible.append(found[0])
    return visible


def attributes(gpu: Gpu, index: int) -> Dict[int, int]:
    """Every attribute that the description settles. The others have no answer."""
    capability = gpu["capability"]
    answers = {**_SAME_ON_EVERY_GPU, **_SETUP}
    for number, field in _FIELDS.items():
        answers[number] = gpu[field]
    for number, first in _FEATURES.items():
        answers[number] = int(capability >= first)
    answers[_IS_INTEGRATED] = int(capability in _INTEGRATED)
    answers[_PCI_BUS] = bus(index)
    answers[_CAPABILITY_MAJOR] = capability // 10
    answers[_CAPABILITY_MINOR] = capability % 10
    answers[_RESERVED_SHARED_MEMORY] = reserved_shared_memory(gpu)
    if capability == _HAS_OVERSIZED_SHARED_MEMORY:  # The proof's GPU takes any capability, and has no such figure.
        answers[_OVERSIZED_SHARED_MEMORY] = gpu["oversized_shared_memory"] or gpu["shared_memory_per_block_on_request"]
    return answers


def reserved_shared_memory(gpu: Gpu) -> int:
    """The bytes that the driver adds to each block's shared memory."""
    if gpu["capability"] >= _FIRST_TO_RESERVE_SHARED_MEMORY:
        return 1024
    return 0

"""What the stand-in says of its GPU."""

from typing import NamedTuple


class GpuDescription(NamedTuple):
    """One GPU's limits, as the driver and `torch.cuda` report them. Memory is in bytes.

    A field with a default is the same on every architecture, by NVIDIA's `arch_traits.h`.
    The proof's driver reports `CurrentGpu.capability`, which a probe sets, to `capability` or to another.
    """

    name: str
    capability: int
    multiprocessors: int
    memory: int
    l2_cache: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int
    shared_memory_per_block_on_request: int
    shared_memory_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    warp_size: int = 32
    threads_per_block: int = 1024
    registers_per_block: int = 65536
    registers_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    constant_memory: int = 65536
    block_x: int = 1024
    block_y: int = 1024
    block_z: int = 64
    grid_x: int = 2**31 - 1
    grid_y: int = 65535
    grid_z: int = 65535
    # For GPUs that have clusters, from the CUDA programming guide.
    blocks_per_cluster: int = 8
    blocks_per_cluster_on_request: int = 16
    # The multiprocessors of each group that a cluster must lie within. Empty if not known.
    cluster_groups: tuple[int, ...] = ()


# It is no real product. It has room for any kernel that is only there to prove a wheel.
ROOMY_GPU = GpuDescription(
    name="Stand-in",
    capability=90,
    multiprocessors=108,
    memory=80 << 30,
    l2_cache=50 << 20,
    clock_khz=1_000_000,
    memory_clock_khz=1_000_000,
    memory_bus_bits=4096,
    shared_memory_per_block_on_request=232448,
    shared_memory_per_multiprocessor=233472,
    threads_per_multiprocessor=2048,
    blocks_per_multiprocessor=32,
)

"""What the stand-in says of its GPU."""

from typing import NamedTuple


class GpuDescription(NamedTuple):
    """One GPU's limits, as the driver and `torch.cuda` report them. Memory is in bytes.

    The compute capability is not among them: a probe chooses that anew for each step.
    """

    multiprocessors: int
    warp_size: int
    threads_per_block: int
    registers_per_block: int
    shared_memory_per_block: int
    shared_memory_per_block_on_request: int
    shared_memory_per_multiprocessor: int
    memory: int


# It is no real product. It has room for any kernel that is only there to prove a wheel.
ROOMY_GPU = GpuDescription(
    multiprocessors=108,
    warp_size=32,
    threads_per_block=1024,
    registers_per_block=65536,
    shared_memory_per_block=49152,
    shared_memory_per_block_on_request=232448,
    shared_memory_per_multiprocessor=233472,
    memory=80 << 30,
)

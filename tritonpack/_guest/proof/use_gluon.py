"""Compile a kernel that is written in Gluon."""

from ..common import loading
from ..common.protocol import Job
from ..common.stubs import Tensor
from ..cuda.machine import StandInMachine
from .extras import NotTriedError, has_part

_ADDRESS = 0x7F0700000700


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """The kernel has layouts of its own and uses shared memory, which only Gluon can ask for."""
    if not has_part("experimental.gluon"):
        raise NotTriedError("this Triton has no Gluon")
    from .gluon_kernel import through_shared_memory  # Importing it needs Gluon.

    tensor = Tensor(_ADDRESS, loading.part("language").float32)
    compiled = through_shared_memory.warmup(tensor, grid=(1,), num_warps=1)
    if not bytes(compiled.asm["cubin"]).startswith(b"\x7fELF"):
        raise RuntimeError("the compiler returned bytes that are not a GPU's binary")
    return "a Gluon kernel compiled for %s" % gpu

"""Use a Triton with no GPU.

Steps: import, driver, call:GPU, compile:GPU, FEATURE:GPU and use_EXTRA:GPU.
Modules that define kernels are imported inside functions, since they need Triton to be loaded.
"""

import importlib
import struct
from typing import Any, Dict, List, Optional

from ..common import loading
from ..common.job import Job
from ..common.protocol import serve
from ..common.stubs import Tensor, current_gpu
from ..cuda.machine import SimulatedMachine
from ..cuda.recording import FUNCTION, Launch, RecordingDriver
from .extras import Machine, NotTriedError

_GRID = (3, 5, 2)
_WARPS = 4
_ADDRESSES = (0x7F0100000100, 0x7F0200000200, 0x7F0300000300)
# The module that has each extra's function.
_EXTRAS = {
    "use_arguments": "parameters",
    "use_descriptors": "parameters",
    "use_aot": "tools",
    "use_profiler": "tools",
    "use_interpreter": "tools",
    "use_gluon": "extras",
    "use_libdevice": "extras",
}
_machine: Optional[Machine] = None


def run_step(job: Job, step: str) -> Any:
    """Run one step, with the job's Triton imported."""
    machine = _started_machine(job)
    action, _, gpu = step.partition(":")
    if action == "import":
        return machine.stubbed_for_import
    if action == "driver":
        return loading.load_driver_module()
    if gpu:
        machine.use(gpu)
    if action in _EXTRAS:
        return _use_extra(action, job, machine, gpu)
    if action == "call":
        return _call_kernel(machine.driver)
    if action == "compile" and gpu.startswith("gfx"):
        return _require_binary(_compile_for_amd())
    if action == "compile":
        return _require_binary(_compile_for_nvidia(machine.triton))
    from .features import SUITE

    return SUITE[action]()


def _started_machine(job: Job) -> Machine:
    global _machine
    if _machine is None:
        _machine = SimulatedMachine(job, RecordingDriver(job))
    return _machine


def _use_extra(name: str, job: Job, machine: Machine, gpu: str) -> Dict[str, str]:
    """Call one of the `use_*` functions, whose modules cannot be imported before Triton is."""
    try:
        module = importlib.import_module("." + _EXTRAS[name], __package__)
        return {"done": getattr(module, name)(job, machine, gpu)}
    except NotTriedError as reason:
        return {"not_tried": str(reason)}


def _call_kernel(driver: RecordingDriver) -> str:
    """Call the proof kernel as a user would. Returns the driver's call that launched it."""
    import torch

    from .kernel import SCALE, SHIFT, WIDE, proof

    sent = [struct.pack("Q", address) for address in _ADDRESSES]
    sent += [struct.pack("i", SHIFT), struct.pack("f", SCALE), struct.pack("q", WIDE)]
    driver.argument_sizes = [len(value) for value in sent]
    driver.launches.clear()
    driver.kernel_names.clear()
    tensors = map(Tensor, _ADDRESSES, (torch.float16, torch.float16, torch.float32))
    proof[_GRID](*tensors, SHIFT, SCALE, WIDE, num_warps=_WARPS)
    if len(driver.launches) != 1:
        count = len(driver.launches)
        raise RuntimeError("the call returned, but the driver saw %d launches" % count)
    launch = driver.launches[0]
    _require_as_asked(launch, driver.kernel_names, sent)
    return launch.call


def _require_as_asked(launch: Launch, kernel_names: List[str], sent: List[bytes]) -> None:
    """Compare what reached the driver with what the call asked for."""

    def require(what: str, got: Any, wanted: Any) -> None:
        if got != wanted:
            raise RuntimeError("%s got the wrong %s: %s, not %s" % (launch.call, what, got, wanted))

    # Some releases add a suffix to a kernel's name.
    names = [name[: len("proof")] for name in kernel_names]
    require("kernel", (launch.function, names), (FUNCTION, ["proof"]))
    require("grid", launch.grid, _GRID)
    require("block", launch.block, (32 * _WARPS, 1, 1))
    require("stream", launch.stream, current_gpu.stream)
    for number, (got, wanted) in enumerate(zip(launch.arguments, sent), start=1):
        require("argument %d" % number, got.hex(), wanted.hex())


def _compile_for_nvidia(triton: Any) -> bytes:
    """Compile the proof kernel without the driver module, by whichever call this Triton offers."""
    from .kernel import SIGNATURE, proof

    capability = current_gpu.capability
    by_position = dict(enumerate(SIGNATURE.values()))
    source = getattr(triton.compiler, "ASTSource", None)
    backends = loading.first_module("backends.compiler")
    if source is None:  # 2.0 to 2.2
        compiled = triton.compile(proof, signature=by_position, cc=capability)
    elif backends is None:  # 2.3
        compiled = triton.compile(source(proof, by_position), target=("cuda", capability))
    else:
        target = backends.GPUTarget("cuda", capability, 32)
        compiled = triton.compile(source(proof, SIGNATURE), target=target)
    return bytes(compiled.asm["cubin"])


def _compile_for_amd() -> bytes:
    from .kernel import proof_for_amd, tl

    tensors = map(Tensor, _ADDRESSES, (tl.float16, tl.float16, tl.float32))
    return bytes(proof_for_amd.warmup(*tensors, grid=_GRID).asm["hsaco"])


def _require_binary(binary: bytes) -> None:
    if not binary.startswith(b"\x7fELF"):
        size = len(binary)
        raise RuntimeError("the compiler returned %d bytes that are not a GPU's binary" % size)


if __name__ == "__main__":
    serve(run_step)

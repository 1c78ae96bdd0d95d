"""Use an unpacked wheel with no GPU. Steps: import, driver, call:GPU, compile:GPU, FEATURE:GPU and use_EXTRA:GPU."""

import importlib
import struct
from typing import Any, Dict, List

from . import loading
from .extras import NotTriedError
from .protocol import Job, serve
from .stand_in_driver import FUNCTION, StandInDriver
from .stand_in_machine import StandInMachine
from .stand_ins import CurrentGpu, Tensor

_GRID, _WARPS = (3, 5, 2), 4
_ADDRESSES = (0x7F0100000100, 0x7F0200000200, 0x7F0300000300)
_machines: List[StandInMachine] = []


def run_step(job: Job, step: str) -> Any:
    """Run one step, with the wheel's Triton imported."""
    if not _machines:
        _machines.append(StandInMachine(job))
    machine = _machines[0]
    action, _, gpu = step.partition(":")
    if action == "import":
        return machine.stood_in_for_import
    if action == "driver":
        return loading.driver_module()
    if gpu:
        machine.use(gpu)
    if action.startswith("use_"):
        return _use_extra(action, job, machine, gpu)
    if action == "call":
        return _call_kernel(machine.driver)
    if action == "compile":
        return _require_binary(_compile_for_amd() if gpu.startswith("gfx") else _compile_kernel(machine.triton))
    from .features import SUITE

    return SUITE[action]()


def _use_extra(probe: str, job: Job, machine: StandInMachine, gpu: str) -> Dict[str, str]:
    """Run one of the `use_*` probes, which cannot be imported before Triton is."""
    try:
        return {"done": importlib.import_module("." + probe, __package__).use(job, machine, gpu)}
    except NotTriedError as reason:
        return {"not_tried": str(reason)}


def _call_kernel(driver: StandInDriver) -> str:
    """Call the proof kernel as a user would, and hold what reaches the driver against what was asked."""
    import torch

    from .kernel import SCALE, SHIFT, WIDE, proof

    sent = [struct.pack("Q", address) for address in _ADDRESSES]
    sent += [struct.pack("i", SHIFT), struct.pack("f", SCALE), struct.pack("q", WIDE)]
    driver.argument_sizes = [len(value) for value in sent]
    del driver.launches[:], driver.kernel_names[:]
    tensors = map(Tensor, _ADDRESSES, (torch.float16, torch.float16, torch.float32))
    proof[_GRID](*tensors, SHIFT, SCALE, WIDE, num_warps=_WARPS)
    if len(driver.launches) != 1:
        raise RuntimeError("the call returned, but the driver saw %d launches" % len(driver.launches))
    launch = driver.launches[0]
    facts = [
        ("kernel", (launch.function, [name[:5] for name in driver.kernel_names]), (FUNCTION, ["proof"])),
        ("grid", launch.grid, _GRID),
        ("block", launch.block, (32 * _WARPS, 1, 1)),
        ("stream", launch.stream, CurrentGpu.stream),
    ]
    facts += [("argument %d" % (n + 1), got.hex(), sent[n].hex()) for n, got in enumerate(launch.arguments)]
    for what, got, wanted in facts:
        if got != wanted:
            raise RuntimeError("%s got the wrong %s: %s, not %s" % (launch.call, what, got, wanted))
    return launch.call


def _compile_kernel(triton: Any) -> bytes:
    """Compile the proof kernel with no help from the driver module, by whichever call this Triton offers."""
    from .kernel import SIGNATURE, proof

    by_position, capability = dict(enumerate(SIGNATURE.values())), CurrentGpu.capability
    source, backends = getattr(triton.compiler, "ASTSource", None), loading.first_part("backends.compiler")
    if source is None:  # 2.0 to 2.2
        compiled = triton.compile(proof, signature=by_position, cc=capability)
    elif backends is None:  # 2.3
        compiled = triton.compile(source(proof, by_position), target=("cuda", capability))
    else:
        compiled = triton.compile(source(proof, SIGNATURE), target=backends.GPUTarget("cuda", capability, 32))
    return bytes(compiled.asm["cubin"])


def _compile_for_amd() -> bytes:
    from .kernel import proof_for_amd, tl

    tensors = map(Tensor, _ADDRESSES, (tl.float16, tl.float16, tl.float32))
    return bytes(proof_for_amd.warmup(*tensors, grid=_GRID).asm["hsaco"])


def _require_binary(binary: bytes) -> None:
    if not binary.startswith(b"\x7fELF"):
        raise RuntimeError("the compiler returned %d bytes that are not a GPU's binary" % len(binary))


if __name__ == "__main__":
    serve(run_step)

"""The `gpu.*` checks: real launches from the unpacked wheel."""

import os
from collections.abc import Iterator

from ..._errors import MissingProgramError
from ..._report.results import Check
from ..._system.machine import find_gpus
from ..._triton.payload import PTXAS
from ..._triton.versions import series
from ..proof.sandbox import Sandbox, users_package_variables
from .register import failed, passed, skipped

# Which GPU to use and where its driver lies describe the machine, not a toolkit.
_MACHINE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "TRITON_LIBCUDA_PATH", "LIBRARY_PATH", "CC")
_MODEL_TIMEOUT = 900


def require_gpu() -> None:
    """Raise unless this machine has an NVIDIA GPU."""
    gpus = find_gpus()
    if not gpus.machine.gpus:
        message = f"--check gpu needs an NVIDIA GPU, but {gpus.why_none}."
        raise MissingProgramError(message, "Use --check full here.")


def check_on_gpu(sandbox: Sandbox, version: str) -> Iterator[Check]:
    """Launch the proof kernel and a compiled model, and see that the wheel's ptxas made both."""
    ptxas = sandbox.triton.slots[PTXAS].path
    used_own_ptxas = {}

    launch = _check_launch(sandbox)
    yield launch
    assembled = sandbox.watcher.take_assembled_gpus()
    if launch.status == "pass":
        used_own_ptxas["the launch"] = bool(assembled)

    model = _check_torch(sandbox, ptxas, version)
    yield model
    assembled = sandbox.watcher.take_assembled_gpus()
    if model.status == "pass":
        used_own_ptxas["torch.compile"] = bool(assembled)

    if borrowed := [work for work, is_own in used_own_ptxas.items() if not is_own]:
        yield failed("gpu.ptxas", f"{' and '.join(borrowed)} worked without ever running {ptxas}")
    elif used_own_ptxas:
        yield passed("gpu.ptxas", f"the wheel's ptxas assembled for {' and '.join(used_own_ptxas)}")


def _launch_variables(sandbox: Sandbox) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _MACHINE_VARIABLES if name in os.environ}
    variables["TRITON_CACHE_DIR"] = str(sandbox.folder / "launch-cache")
    variables["CUDA_HOME"] = str(sandbox.folder / "home")
    return variables


def _check_launch(sandbox: Sandbox) -> Check:
    probe = sandbox.probe("proof.launch", isolated=True, **_launch_variables(sandbox))
    launch = probe.run(["launch"])["launch"]
    if not launch.ok:
        return failed("gpu.launch", sandbox.error_of(launch))
    message = "on {device}, within {error:.1e} of the CPU".format(**launch.value)
    return passed("gpu.launch", message)


def _check_torch(sandbox: Sandbox, ptxas: str, version: str) -> Check:
    variables = {
        **_launch_variables(sandbox),
        **users_package_variables(),
        # Without this, Inductor uses torch's own ptxas and hides a broken one.
        "TRITON_PTXAS_PATH": str(sandbox.site / ptxas),
        "TORCHINDUCTOR_CACHE_DIR": str(sandbox.folder / "inductor-cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    probe = sandbox.probe("proof.launch", isolated=False, **variables)
    patient_probe = probe._replace(timeout=max(probe.timeout, _MODEL_TIMEOUT))
    model = patient_probe.run(["torch"])["torch"]
    if not model.ok:
        pinned = probe.run(["torch-pin"])["torch-pin"].value
        if pinned and series(pinned) != series(version):
            reason = f"the installed torch is for Triton {pinned}, and does not work with this one"
            return skipped("gpu.torch", reason)
        return failed("gpu.torch", sandbox.error_of(model))
    if model.value is None:
        return skipped("gpu.torch", "torch with CUDA is not installed")
    message = "{model} under torch {torch} is within {error:.1e} of eager".format(**model.value)
    return passed("gpu.torch", message)

"""`torch.compile`: whether it works in this environment. The programs of `--check torch` are run where in doubt."""

import os
from collections.abc import Sequence
from typing import Literal

from ..._errors import TritonpackError
from ..._events import current_listener
from ..._explain.remedies.actions import Note
from ..._guest.torch_check import NAMES
from ..._text import count
from ..._triton.compatibility import COMMON_GPU
from ..._triton.platform import LINUX, gpu_list
from ..._triton.torch_builds import OLDEST_FOR_INDUCTOR
from ..._triton.versions import meets, numbers, without_cuda_label, without_label
from ..._verify.checks.criteria import DEFAULT_TIMEOUT
from ..._verify.checks.files import is_as_published
from . import reinstall
from .environment import Environment, base_version_of, record_of
from .results import CheckResult, passed, problem, skipped

# Where there is no doubt: run nothing, one program to confirm a repair, or all of them.
# If they are `required`, it is a problem that they cannot run.
Effort = Literal["none", "confirm", "all", "required"]

_ID = "torch.compile"


def check_programs(env: Environment, on_gpu: CheckResult, found: Sequence[CheckResult], effort: Effort) -> CheckResult:
    """Add a rehearsal to what a small function did `on_gpu`. A fault that was `found` already is not sought again."""
    if env.torch is None and effort == "required":
        return _cannot_run("this Python has no torch", effort)
    if on_gpu.status == "fail" or env.torch is None:
        return on_gpu
    doubt = _doubt(env)
    if doubt or effort in ("all", "required"):
        rehearsed = _rehearse(env, found, NAMES, doubt, effort)
    elif effort == "confirm" and on_gpu.status == "skip":
        rehearsed = _rehearse(env, found, NAMES[:1], doubt, effort)
    else:
        rehearsed = skipped(_ID, "torch has the very Triton release that it pins; --check torch runs it anyway")
    if on_gpu.status == "skip" or rehearsed.status == "fail":
        return rehearsed
    if rehearsed.status == "pass":
        return passed(_ID, f"{on_gpu.message}, and {rehearsed.message}")
    return on_gpu


def _cannot_run(reason: str, effort: Effort) -> CheckResult:
    if effort != "required":
        return skipped(_ID, reason)
    advice = Note("Name another Python with --interpreter, or leave out --check torch.")
    return problem(_ID, f"--check torch cannot run: {reason}", (advice,))


def _doubt(env: Environment) -> str:
    """Why this Triton is not known to work with this torch; empty if it is."""
    if len(env.claimants) != 1:
        return "no one distribution owns all of Triton"
    owner = env.claimants[0]
    version = base_version_of(owner)
    pin = env.catalog.torch_pins.get(without_label(str(env.torch_version)))
    if pin is None or not meets(without_cuda_label(version), pin.specifier):
        return f"torch {env.torch_version} is not a release that is known to pin Triton {version}"
    entry = env.catalog.of_series(version)
    if entry is None or not is_as_published(owner, record_of(owner), env.slots, entry):
        return f"{owner} does not have the code of a published release"
    return ""


def _rehearse(
    env: Environment, found: Sequence[CheckResult], names: Sequence[str], doubt: str, effort: Effort
) -> CheckResult:
    # Deferred: most environments are in no doubt, and rehearsals are slow to import.
    from ..._verify.proof.torch_programs import OLDEST_TORCH, TorchPrograms, describe_failures

    assert env.torch is not None
    has_cuda = (env.torch / "lib" / "libtorch_cuda.so").exists()
    if env.platform.system != LINUX or not has_cuda or numbers(str(env.torch_version)) < OLDEST_TORCH:
        return _cannot_run("a simulated GPU needs Linux, and a CUDA build of torch 2.7 or later", effort)
    if any(check.status == "fail" for check in found):
        return skipped(_ID, "the problems above come first")
    gpus = [gpu for gpu in env.nvidia_gpus or [COMMON_GPU] if gpu >= OLDEST_FOR_INDUCTOR]
    if not gpus:
        return _cannot_run("torch.compile takes none of these GPUs", effort)

    step = f"Running torch.compile on a simulated {gpu_list(gpus)}"
    current_listener().step(", since ".join(filter(None, (step, doubt))))
    programs = TorchPrograms(env.interpreter, os.environ, env.catalog, env.scratch, DEFAULT_TIMEOUT)
    try:
        failures = [failure for gpu in gpus for failure in programs.failures(names, gpu)]
    except TritonpackError as error:
        return _cannot_run(error.message, effort)
    if not failures:
        return passed(_ID, f"{count(len(names), 'program')} compiled and launched on a simulated {gpu_list(gpus)}")
    explain = (Note(f"`tritonpack explain {failures[0].log}` may know the cause."),)
    remedies = [reinstall.as_torch_pins(env), explain] if doubt else [explain]
    return problem(_ID, f"it fails {describe_failures(failures)}", *remedies)

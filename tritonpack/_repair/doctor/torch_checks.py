"""`torch.*` and `gpu.launch`: whether torch's build suits the GPU and the driver, and real work runs there."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._explain import local_remedy
from ..._explain.remedies.actions import Note, Remedy, SetVariable
from ..._explain.remedies.wheels import new_torch
from ..._system.machine import LocalGpus
from ..._system.probes import Outcome
from ..._text import shorten
from ..._triton.platform import gpu_list
from ..._triton.torch_builds import TorchBuild, TorchVerdict, torch_verdict
from ..._triton.versions import Cuda
from .conda_remedies import reinstall_package
from .environment import Environment
from .reinstall import situation_of
from .results import NO_DRIVER, NO_GPU, NO_SAFE_TRITON, CheckResult, failure_text, passed, problem, skipped

_IDS = ("torch.import", "torch.cuda", "torch.gpu", "torch.driver", "torch.inductor")
_NEEDED_BY_TORCH_COMPILE = {"gpu.launch", "torch.import", "torch.cuda", "torch.gpu", "torch.inductor"}
_FIX_THE_REST = Note("Fix the problems above first; if there are none, pass your own error to tritonpack explain.")


def check_torch(env: Environment) -> Iterator[CheckResult]:
    """Check torch's build against the machine."""
    if env.torch is None:
        yield from (skipped(check_id, "torch is not installed") for check_id in _IDS)
        return
    architectures = None
    # torch imports Triton if it is there.
    if env.imported.get("torch") == env.torch and not env.is_compromised:
        outcome = env.run_probe("doctor.environment", "torch")
        yield _check_import(env, outcome)
        if outcome.ok:
            architectures = outcome.value
    else:
        yield skipped("torch.import", "there is no torch that is safe to import")
    yield _check_cuda(env)
    build = _installed_build(env, architectures)
    builds = [build] if build else []
    verdict = torch_verdict(str(env.torch_version), builds, env.machine, env.catalog.toolkit, env.platform)
    if build is None:
        yield skipped("torch.gpu", "this check needs a torch for CUDA")
        yield skipped("torch.driver", "this check needs a torch for CUDA")
    else:
        yield _check_gpus(env, build, verdict)
        yield _check_driver(env, build, verdict)
    yield _check_inductor(env, verdict)


def _check_import(env: Environment, outcome: Outcome) -> CheckResult:
    if outcome.ok:
        return passed("torch.import", f"torch {env.torch_version} imports")
    remedy = local_remedy(outcome.log + outcome.error) or _same_torch(env)
    return problem("torch.import", f"`import torch` fails: {failure_text(outcome)}", remedy)


def _same_torch(env: Environment) -> Remedy:
    package = env.conda_package("torch")
    if env.conda is not None and package is not None:
        return reinstall_package(env.conda, package)
    advice = "Install the same torch again with its dependencies, from the index that it came from."
    return (Note(advice),)


def _other_torch(env: Environment) -> Remedy:
    return new_torch(env.catalog, replace(situation_of(env), torch=env.torch_version))


def _check_cuda(env: Environment) -> CheckResult:
    title = f"torch {env.torch_version}"
    if "cuda" not in env.torch_facts:
        return skipped("torch.cuda", f"{title} does not say what it was built for")
    if cuda := env.torch_facts["cuda"]:
        return passed("torch.cuda", f"{title} is built for CUDA {cuda}")
    has_nvidia = env.machine.driver is not None or bool(env.nvidia_gpus)
    if env.torch_is_for_nvidia:
        cause = f"{title} is CPU-only"
    elif has_nvidia:
        cause = f"{title} is not for NVIDIA"
    else:
        return skipped("torch.cuda", f"{title} is built for another vendor's GPUs")
    if has_nvidia:
        return problem("torch.cuda", f"{cause}, so it cannot use this GPU", _other_torch(env))
    return problem("torch.cuda", f"{cause}, so it cannot use a GPU", _other_torch(env), fatal=False)


def _installed_build(env: Environment, architectures: str | None) -> TorchBuild | None:
    """torch's build, if it is for CUDA.

    The build's GPUs are the `architectures` that torch names; else those on record; else all that its CUDA supports.
    """
    found = re.match(r"\d\d?\.\d\d?", env.torch_facts.get("cuda") or "")
    if found is None:
        return None
    cuda = found.group()
    version = str(env.torch_version)
    if architectures:
        return TorchBuild.installed(version, env.platform, cuda, architectures)
    labelled = f"{version.partition('+')[0]}+{Cuda.parse(cuda).label}"
    expected = env.catalog.torch_builds.expected(labelled, env.catalog.toolkit, env.platform)
    return next((build for build in expected if build.cuda == cuda), None)


def _check_gpus(env: Environment, build: TorchBuild, verdict: TorchVerdict) -> CheckResult:
    gpus = env.nvidia_gpus
    if not gpus:
        return skipped("torch.gpu", NO_GPU)
    if message := verdict.problems.get("gpu"):
        return problem("torch.gpu", message, _other_torch(env))
    basis = "" if build.measured else ", by estimate"
    by_ptx = [gpu for gpu in gpus if not build.has_code_for(gpu)]
    if by_ptx:
        cause = f"torch has only PTX for {gpu_list(by_ptx)}{basis}"
        message = f"{cause}, which the driver has to compile on first use"
        return problem("torch.gpu", message, _other_torch(env), fatal=False)
    return passed("torch.gpu", f"torch has code for {gpu_list(gpus)}{basis}")


def _check_driver(env: Environment, build: TorchBuild, verdict: TorchVerdict) -> CheckResult:
    driver = env.machine.driver
    if driver is None:
        return skipped("torch.driver", NO_DRIVER)
    if message := verdict.problems.get("driver"):
        return problem("torch.driver", message, _other_torch(env))
    return passed("torch.driver", f"driver {driver} runs CUDA {build.cuda}")


def _check_inductor(env: Environment, verdict: TorchVerdict) -> CheckResult:
    gpus = env.nvidia_gpus
    if not gpus:
        return skipped("torch.inductor", NO_GPU)
    message = verdict.problems.get("inductor")
    if message is None:
        return passed("torch.inductor", f"torch.compile takes {gpu_list(gpus)}")
    remedy = (Note("This runs models without compiling them."), SetVariable("TORCHDYNAMO_DISABLE", "1"))
    is_in_use = os.environ.get("TORCHDYNAMO_DISABLE") != "1"
    return problem("torch.inductor", message, remedy, fatal=is_in_use)


def check_launch(env: Environment, here: LocalGpus) -> CheckResult:
    """Run the proof kernel."""
    if not here.machine.gpus:
        return skipped("gpu.launch", here.why_none)
    if not env.can_import:
        return skipped("gpu.launch", NO_SAFE_TRITON)
    outcome = env.run_probe("proof.launch", "launch", stub_packages=["torch"])
    if outcome.ok:
        device = outcome.value["device"]
        return passed("gpu.launch", f"a kernel ran on {device} and gave the right numbers")
    return _failure("gpu.launch", outcome.error)


def check_torch_compile(env: Environment, here: LocalGpus, found: Sequence[CheckResult]) -> CheckResult:
    """Compile a small function with torch, unless what was `found` already rules that out."""
    if not here.machine.gpus:
        return skipped("torch.compile", here.why_none)
    working = {check.id for check in found if check.status in ("pass", "warn")}
    if not working.issuperset(_NEEDED_BY_TORCH_COMPILE):
        return skipped("torch.compile", "this check needs a torch and a Triton that both work on this GPU")
    outcome = env.run_probe("proof.launch", "torch-function")
    if outcome.ok:
        return passed("torch.compile", f"a compiled function is within {outcome.value:.1e} of eager")
    return _failure("torch.compile", outcome.error)


def _failure(check_id: str, error: str) -> CheckResult:
    on_one_line = " ".join(error.split())
    return problem(check_id, shorten(on_one_line), (_FIX_THE_REST,))

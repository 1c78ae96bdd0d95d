"""`torch.*`: whether torch's own build can use the GPU and the driver, and whether Inductor takes the GPU."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ..._text import shorten
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Vendor, gpu_list
from ..._triton.torch_builds import OLDEST_FOR_INDUCTOR, TorchBuild
from ..cures.actions import Cure, Note, SetVariable
from ..cures.wheels import new_torch
from ..explain import local_remedy
from .conda_cures import put_back
from .environment import Environment
from .observation import Observation, fine, problem, skip

_IDS = ("torch.import", "torch.cuda", "torch.gpu", "torch.driver", "torch.inductor")


def check_torch(env: Environment) -> Iterator[Observation]:
    """Check torch's build against the machine."""
    if env.torch is None:
        yield from (skip(check_id, "torch is not installed") for check_id in _IDS)
        return
    # torch imports Triton if it is there.
    safe = env.imported.get("torch") == env.torch and not env.is_compromised
    outcome = env.run_probe("environment", "torch") if safe else None
    if outcome is None:
        yield skip("torch.import", "there is no torch that is safe to import")
    elif outcome.ok:
        yield fine("torch.import", f"torch {env.torch_version} imports")
    else:
        way = local_remedy(outcome.log + outcome.error)
        yield problem("torch.import", f"`import torch` fails: {shorten(outcome.error)}", way or _same_torch(env))
    yield _check_cuda(env)
    build = _installed_build(env, outcome.value if outcome and outcome.ok else None)
    if build is None:
        yield from (skip(f"torch.{what}", "it needs a torch for CUDA") for what in ("gpu", "driver"))
    else:
        yield from (_check_gpus(env, build), _check_driver(env, build))
    yield _check_inductor(env)


def _same_torch(env: Environment) -> Cure:
    if env.conda is not None and (package := env.conda_package("torch")):
        return put_back(env.conda, package)
    return (Note("Install the same torch again with its dependencies, from the index that it came from."),)


def _other_torch(env: Environment) -> Cure:
    return new_torch(env.catalog, replace(env.situation, torch=env.torch_version))


def _check_cuda(env: Environment) -> Observation:
    facts, title = env.torch_facts, f"torch {env.torch_version}"
    has_nvidia = env.machine.driver is not None or any(gpu.vendor is Vendor.NVIDIA for gpu in env.machine.gpus)
    if "cuda" not in facts:
        return skip("torch.cuda", f"{title} does not say what it was built for")
    if facts["cuda"]:
        return fine("torch.cuda", f"{title} is built for CUDA {facts['cuda']}")
    if not env.torch_is_for_nvidia and not has_nvidia:
        return skip("torch.cuda", f"{title} is built for another vendor's GPUs")
    message = f"{title} is {'CPU-only' if env.torch_is_for_nvidia else 'not for NVIDIA'}, so it cannot use "
    message += "this GPU" if has_nvidia else "a GPU"
    return problem("torch.cuda", message, _other_torch(env), fatal=has_nvidia)


def _installed_build(env: Environment, architectures: str | None) -> TorchBuild | None:
    """torch's build, with the GPUs that it names itself; else those on record; else all that its CUDA knows."""
    if not (found := re.match(r"\d\d?\.\d\d?", env.torch_facts.get("cuda") or "")):
        return None
    version, cuda = str(env.torch_version), found.group()
    if architectures:
        gpus, ptx = (tuple(map(int, re.findall(rf"{kind}_(\d+)", architectures))) for kind in ("sm", "compute"))
        return TorchBuild(torch=version, platform=str(env.platform), cuda=cuda, gpus=gpus, ptx=ptx, measured=True)
    known = tuple(gpu.number for gpu in sorted(env.catalog.toolkit.targets(Cuda.parse(cuda))))
    on_record = (build for build in env.catalog.torch_builds.of(version, env.platform) if build.cuda == cuda)
    return next(on_record, TorchBuild(torch=version, platform=str(env.platform), cuda=cuda, gpus=known))


def _check_gpus(env: Environment, build: TorchBuild) -> Observation:
    gpus = [gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.NVIDIA]
    if not gpus:
        return skip("torch.gpu", "no GPU here; name one with --gpu")
    basis = "" if build.measured else ", by estimate"
    if unserved := build.unserved(env.machine):
        shown = ", ".join(map(env.catalog.toolkit.describe, unserved))
        message = f"torch {env.torch_version}, built for CUDA {build.cuda}, has no code for {shown}{basis}"
        return problem("torch.gpu", message, _other_torch(env))
    if by_ptx := [gpu for gpu in gpus if not build.has_code_for(gpu)]:
        message = f"torch has only PTX for {gpu_list(by_ptx)}{basis}, which the driver has to compile on first use"
        return problem("torch.gpu", message, _other_torch(env), fatal=False)
    return fine("torch.gpu", f"torch has code for {gpu_list(gpus)}{basis}")


def _check_driver(env: Environment, build: TorchBuild) -> Observation:
    driver = env.machine.driver
    if driver is None:
        return skip("torch.driver", "no driver here; name one with --driver")
    if needed := build.driver_lacking(env.machine, env.catalog.toolkit, env.platform):
        message = f"torch {env.torch_version} is built for CUDA {build.cuda}, which needs driver {needed}, not {driver}"
        return problem("torch.driver", message, _other_torch(env))
    return fine("torch.driver", f"driver {driver} runs CUDA {build.cuda}")


def _check_inductor(env: Environment) -> Observation:
    gpus = [gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.NVIDIA]
    if not gpus:
        return skip("torch.inductor", "no GPU here; name one with --gpu")
    if old := [gpu for gpu in gpus if gpu < OLDEST_FOR_INDUCTOR]:
        message = f"torch.compile refuses GPUs before {OLDEST_FOR_INDUCTOR}, such as {gpu_list(old)}, with any Triton"
        eagerly = (Note("This runs models without compiling them."), SetVariable("TORCHDYNAMO_DISABLE", "1"))
        return problem("torch.inductor", message, eagerly, fatal=os.environ.get("TORCHDYNAMO_DISABLE") != "1")
    return fine("torch.inductor", f"torch.compile takes {gpu_list(gpus)}")

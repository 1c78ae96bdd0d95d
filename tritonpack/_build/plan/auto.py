"""`build --cuda auto`: the CUDA version, and the Triton, for one machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import (
    Choice,
    Situation,
    choose,
    choose_stack,
    choose_with_torch,
    fit_machine,
    pinned_triton,
    why_no_wheel,
)
from ..._catalog.pinned import entry_for_torch
from ..._errors import MissingProgramError, UsageError
from ..._events import Listener
from ..._system.machine import find_gpus, installed_version
from ..._triton.platform import Machine, gpu_list
from ..._triton.versions import Cuda, series
from .wheel_plan import WheelPlanner


class AutoChoice(NamedTuple):
    """The recipe and the CUDA version that suit a machine."""

    entry: CatalogEntry
    cuda_version: Cuda


def described_or_this_machine(catalog: Catalog, described: Machine) -> Machine:
    """The machine that the flags describe. If they name no GPU, this machine's are taken."""
    if described.gpus:
        return described
    found = find_gpus(catalog.toolkit)
    if not found.machine.gpus and described.driver is None:
        raise MissingProgramError(
            f"--cuda auto needs a GPU to look at, but {found.why_none}.",
            "Describe the machine with --gpu sm_80 --driver 470, or name a CUDA version.",
        )
    driver = described.driver or found.machine.driver
    return described._replace(gpus=found.machine.gpus, driver=driver)


def choose_for_machine(
    planner: WheelPlanner,
    entry: CatalogEntry | None,
    situation: Situation,
    listener: Listener,
) -> AutoChoice:
    """Answer `--cuda auto`. With no recipe named, follow the installed torch, or else Triton."""
    entry = entry or _entry_for_installed_torch(planner.catalog)
    if entry is None:
        chosen = _follow_installed_triton(planner.catalog, situation)
    else:
        chosen = AutoChoice(entry, _cuda_version_for(planner, entry, situation, listener))
    listener.step(f"--cuda auto chose CUDA {chosen.cuda_version} for {_describe(situation.machine)}")
    return chosen


def _entry_for_installed_torch(catalog: Catalog) -> CatalogEntry | None:
    torch = installed_version("torch")
    if torch is not None and pinned_triton(catalog, torch):
        return entry_for_torch(catalog, torch)
    return None


def _follow_installed_triton(catalog: Catalog, situation: Situation) -> AutoChoice:
    """Keep to the installed Triton's series. With none installed, take the newest Triton whose torch suits too."""
    installed = installed_version(situation.platform.distribution)
    if installed is None and (choice := choose_with_torch(catalog, situation)):
        return AutoChoice(choice.entry, choice.cuda_version)
    nearest = _nearest_that_works(catalog, replace(situation, triton=installed))
    if installed and series(nearest.entry.recipe.version) != series(installed):
        raise _no_cuda_version_works(installed, situation.machine, nearest)
    return AutoChoice(nearest.entry, nearest.cuda_version)


def _cuda_version_for(planner: WheelPlanner, entry: CatalogEntry, situation: Situation, listener: Listener) -> Cuda:
    """The best CUDA version for a recipe. If it has none, or a named torch cannot run, the error names what can."""
    compatibility = planner.wheel_compatibility(entry, situation.platform)
    each_torch: Sequence[str | None] = planner.torches or (None,)
    for torch in each_torch:
        fit = fit_machine(planner.catalog, compatibility, situation.machine, torch)
        if torch and fit.reason:
            raise _torch_cannot_work(planner.catalog, entry, replace(situation, torch=torch), fit.reason)
        for caveat in fit.caveats:
            listener.warn(caveat)
    cuda_version = fit.best_cuda()
    if cuda_version is None:
        situation = replace(situation, triton=entry.recipe.version)
        nearest = _nearest_that_works(planner.catalog, situation)
        raise _no_cuda_version_works(compatibility.triton.version, situation.machine, nearest)
    return cuda_version


def _nearest_that_works(catalog: Catalog, situation: Situation) -> Choice:
    choice = choose(catalog, situation)
    if choice is None:
        hint = "See `tritonpack matrix`."
        if len(situation.machine.gpus) > 1:
            hint = f"For several machines, name each like --machine V100:470. {hint}"
        raise UsageError(why_no_wheel(catalog, situation), hint)
    return choice


def _torch_cannot_work(catalog: Catalog, entry: CatalogEntry, situation: Situation, reason: str) -> UsageError:
    machine = situation.machine
    hint = f"For a Triton without torch, give {entry.selector} in place of --torch, or see `tritonpack matrix`."
    stack = choose_stack(catalog, situation)
    if stack and not catalog.torch_builds.why_unusable(stack.torch, machine, catalog.toolkit, situation.platform):
        hint = f"The nearest torch that works there is {stack.torch}+{stack.build.cuda_version.label}."
    return UsageError(f"torch.compile cannot work on {_describe(machine)}: {reason}.", hint)


def _no_cuda_version_works(triton: str, machine: Machine, nearest: Choice) -> UsageError:
    combination = f"{nearest.entry.selector} --cuda {nearest.cuda_version}"
    torches = " or ".join(nearest.entry.recipe.torch_versions) or "of its own time"
    return UsageError(
        f"No CUDA version makes Triton {triton} work on {_describe(machine)}.",
        f"The nearest combination that does is {combination}, which needs torch {torches}.",
    )


def _describe(machine: Machine) -> str:
    gpus = gpu_list(machine.gpus) if machine.gpus else "any GPU"
    text = f"{gpus} with driver {machine.driver or 'unknown'}"
    if machine.features:
        text += f", for {', '.join(machine.features)}"
    return text

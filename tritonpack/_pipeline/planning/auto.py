"""`build --cuda auto`: the CUDA line, and the Triton, for one machine."""

from dataclasses import replace

from ..._errors import MissingProgramError, UsageError
from ..._events import Listener
from ..._model.catalog import Catalog, CatalogEntry
from ..._model.choice import Situation, best_line, choose, pinned_triton, why_nothing
from ..._model.pinned import entry_for_torch
from ..._system.machine import find_gpus, installed_version
from ..._triton.fit import Triton
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Machine, gpu_list
from ..._triton.versions import series


def machine_for_auto(catalog: Catalog, asked: Machine) -> Machine:
    """The machine that the flags describe, or else this one."""
    if asked.gpus:
        return asked
    found = find_gpus(catalog.toolkit)
    if not found.machine.gpus and asked.driver is None:
        raise MissingProgramError(
            f"--cuda auto needs a GPU to look at, but {found.why_none}.",
            "Describe the machine with --gpu sm_80 --driver 470, or name a CUDA line.",
        )
    return asked._replace(gpus=found.machine.gpus, driver=asked.driver or found.machine.driver)


def choose_for_machine(
    catalog: Catalog, entry: CatalogEntry | None, named_core: Triton | None, asked: Situation, listener: Listener
) -> tuple[CatalogEntry, Cuda]:
    """Answer `--cuda auto`. With no recipe named, it follows the torch or Triton installed beside tritonpack."""
    machine = asked.machine
    if entry is None and pinned_triton(catalog, torch := installed_version("torch")):
        entry = entry_for_torch(catalog, str(torch))
    described = f"{gpu_list(machine.gpus) if machine.gpus else 'any GPU'} with driver {machine.driver or 'unknown'}"
    described += f", for {', '.join(machine.features)}" if machine.features else ""
    line = None
    if entry is not None:
        judge = catalog.judge(named_core, entry) if named_core else catalog.judge_release(entry, asked.platform)
        line = best_line(catalog, judge, machine)
    if entry is None or line is None:
        wanted = entry.recipe.version if entry else installed_version(asked.platform.distribution)
        situation = replace(asked, triton=wanted, machine=machine)
        choice = choose(catalog, situation)
        if choice is None:
            several = "For several machines, name each like --machine V100:470. " if len(machine.gpus) > 1 else ""
            raise UsageError(why_nothing(catalog, situation), f"{several}See `tritonpack matrix`.")
        if entry is not None or (wanted and series(choice.entry.recipe.version) != series(wanted)):
            raise UsageError(
                f"No CUDA line makes Triton {named_core.version if named_core else wanted} work on {described}.",
                f"The nearest pair that does is {choice.entry.selector} --cuda {choice.line}, which needs "
                f"torch {' or '.join(choice.entry.recipe.torch_versions) or 'of its own time'}.",
            )
        entry, line = choice.entry, choice.line
    listener.step(f"--cuda auto chose CUDA {line} for {described}")
    return entry, line

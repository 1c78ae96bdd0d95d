"""The steps that give a machine the right wheel or the right torch. `doctor`, `fix` and `explain` share them."""

from dataclasses import replace

from ..._model.catalog import Catalog
from ..._model.choice import Choice, Situation, Stack, best_line, choose, choose_stack, upstream_suits, why_nothing
from ..._triton.fit import Triton
from ..._triton.platform import LINUX, gpu_list
from ..._triton.versions import numbers
from .actions import Cure, InstallBuilt, InstallPublished, InstallTorch, Note

_ESTIMATE = "That this wheel suits is an estimate, until its build has proven it."


def new_wheel(catalog: Catalog, situation: Situation, standalone: bool = False) -> Cure:
    """Build and install the wheel that suits. If that is not the one that torch pins, torch has to move first."""
    catalog = catalog.on(situation.platform.system)
    wanted = catalog.of_series(situation.triton) if situation.triton else None
    version = ".".join(map(str, numbers(situation.triton or "")))
    if version and (wanted is None or numbers(wanted.recipe.version) != numbers(version)):
        entry = catalog.nearest(version)
        judge = catalog.judge(Triton(situation.platform.distribution, version, situation.platform), entry)
        is_required = situation.torch or situation.demands
        if is_required and (line := best_line(catalog, judge, situation.machine, situation.line)):
            return built_wheel(Choice(entry, line, measured=False), situation, standalone, unlisted=version)
    choice = choose(catalog, situation)
    if choice is None:
        return (Note(why_nothing(catalog, situation)),)
    if not version or choice.entry == wanted:
        return built_wheel(choice, situation, standalone)
    unsuited = f"No wheel that tritonpack can make of Triton {version} suits this machine"
    if situation.torch is None:
        return (Note(f"{unsuited}; {choice.entry.recipe.version} does."), *built_wheel(choice, situation, standalone))
    return (Note(f"{unsuited}, and torch {situation.torch} needs that one."), *new_torch(catalog, situation))


def built_wheel(choice: Choice, situation: Situation, standalone: bool, unlisted: str | None = None) -> Cure:
    """Build and install a wheel that has been chosen. `unlisted` is a release that has no recipe of its own."""
    wheel = InstallBuilt(
        name=choice.entry.recipe.name,
        version=unlisted or choice.entry.recipe.version,
        recipe=choice.entry.flag,
        cuda=str(choice.line),
        system=situation.platform.system,
        python=situation.python and str(situation.python),
        standalone=standalone,
        core="index" if unlisted else "recipe",
    )
    return (wheel,) if choice.measured else (Note(_ESTIMATE), wheel)


def published_wheel(catalog: Catalog, situation: Situation) -> Cure:
    """Install the wanted Triton as upstream publishes it if that suits, and otherwise build it."""
    entry = catalog.on(situation.platform.system).of_series(situation.triton or "")
    version = ".".join(map(str, numbers(situation.triton or "")))
    if entry is not None and numbers(entry.recipe.version) == numbers(version) and entry.recipe.system != LINUX:
        version = entry.recipe.version  # The last post-release.
    would_fail_its_proof = entry is not None and entry.recipe.misrecorded
    if version and not would_fail_its_proof and upstream_suits(catalog, replace(situation, triton=version)):
        return (InstallPublished(name=situation.platform.distribution, version=version),)
    return new_wheel(catalog, situation)


def new_torch(catalog: Catalog, situation: Situation) -> Cure:
    """Install the nearest torch that works on the machine, and then a Triton for it unless upstream's will do."""
    stack = choose_stack(catalog, situation)
    if stack is None:
        machine = situation.machine
        driver = f" with driver {machine.driver}" if machine.driver else ""
        if machine.driver and (
            newer := choose_stack(catalog, replace(situation, machine=machine._replace(driver=None)))
        ):
            needed = catalog.toolkit.oldest_driver(newer.build.line, situation.platform)
            return (Note(f"No torch on record works{driver}. Driver {needed} would allow {_title(newer)}."),)
        return (Note(f"No torch on record works on {gpu_list(machine.gpus)}{driver} under this Python."),)
    after = replace(situation, triton=stack.wheel.entry.recipe.version)
    others = "" if numbers(stack.torch) == numbers(situation.torch or stack.torch) else " Move torchvision with it."
    torch = InstallTorch(stack.torch, None if stack.build.default else stack.build.line.label)
    if after.platform.system != LINUX:  # There torch brings no Triton with it.
        triton = published_wheel(catalog, after)
    else:
        triton = () if upstream_suits(catalog, after) else built_wheel(stack.wheel, after, standalone=False)
    return (Note(f"{_title(stack)} suits this machine.{others}"), torch, *triton)


def _title(stack: Stack) -> str:
    return f"torch {stack.torch}+{stack.build.line.label}"

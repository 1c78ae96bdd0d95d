"""Which wheel, or which torch, suits a machine, and the steps that install it.

This goes by a `Situation` alone, whether that came from a log or from an environment.
`doctor/reinstall.py` adds what depends on the Triton that is installed there now.
"""

from dataclasses import replace

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.choice import Choice, Situation, Stack, best_cuda, choose, choose_stack, upstream_suits, why_no_wheel
from ..._triton.compatibility import Triton
from ..._triton.platform import LINUX, gpu_list
from ..._triton.versions import numbers
from .actions import InstallBuilt, InstallPublished, InstallTorch, Note, Remedy

_ESTIMATE = Note("That this wheel suits is an estimate, until its build has proven it.")


def new_wheel(catalog: Catalog, situation: Situation, standalone: bool = False) -> Remedy:
    """Build and install the wheel that suits. If torch pins another, torch has to move first."""
    catalog = catalog.on(situation.platform.system)
    version = _wanted_version(situation)
    wanted = None
    if situation.triton:
        wanted = catalog.of_series(situation.triton)

    is_required = bool(situation.torch or situation.demands)
    if version and is_required and not _is_recipe_of(wanted, version):
        estimate = _choose_by_nearest_recipe(catalog, situation, version)
        if estimate is not None:
            return built_wheel(estimate, situation, standalone, unlisted=version)

    choice = choose(catalog, situation)
    if choice is None:
        return (Note(why_no_wheel(catalog, situation)),)
    if not version or choice.entry == wanted:
        return built_wheel(choice, situation, standalone)

    unsuited = f"No wheel that tritonpack can make of Triton {version} suits this machine"
    if situation.torch is None:
        why = Note(f"{unsuited}; {choice.entry.recipe.version} does.")
        return (why, *built_wheel(choice, situation, standalone))
    why = Note(f"{unsuited}, and torch {situation.torch} needs that one.")
    return (why, *new_torch(catalog, situation))


def _wanted_version(situation: Situation) -> str:
    """The numbers of the Triton that is wanted, without a label or a suffix; empty if any will do."""
    return ".".join(str(number) for number in numbers(situation.triton or ""))


def _is_recipe_of(entry: CatalogEntry | None, version: str) -> bool:
    return entry is not None and numbers(entry.recipe.version) == numbers(version)


def _choose_by_nearest_recipe(catalog: Catalog, situation: Situation, version: str) -> Choice | None:
    """Choose a CUDA version for a release that has no recipe of its own."""
    entry = catalog.nearest(version)
    triton = Triton(situation.platform.distribution, version, situation.platform)
    cuda = best_cuda(catalog, catalog.compatibility(triton, entry), situation.machine, situation.cuda_version)
    if cuda is None:
        return None
    return Choice(entry, cuda, measured=False)


def built_wheel(choice: Choice, situation: Situation, standalone: bool, unlisted: str | None = None) -> Remedy:
    """Build and install a chosen wheel. `unlisted` is a release that has no recipe of its own."""
    python = None
    if situation.python is not None:
        python = str(situation.python)
    wheel = InstallBuilt(
        name=choice.entry.recipe.name,
        version=unlisted or choice.entry.recipe.version,
        recipe=choice.entry.flag,
        cuda=str(choice.cuda_version),
        system=situation.platform.system,
        python=python,
        standalone=standalone,
        base="index" if unlisted else "recipe",
    )
    if choice.measured:
        return (wheel,)
    return (_ESTIMATE, wheel)


def published_wheel(catalog: Catalog, situation: Situation) -> Remedy:
    """Install the wanted Triton as upstream publishes it if that suits, and otherwise build it."""
    version = _wanted_version(situation)
    entry = catalog.on(situation.platform.system).of_series(situation.triton or "")
    if entry is not None:
        if entry.recipe.misrecorded:
            return new_wheel(catalog, situation)  # Upstream's wheel would fail its proof.
        if entry.recipe.system != LINUX and _is_recipe_of(entry, version):
            version = entry.recipe.version  # The last post-release.
    if version and upstream_suits(catalog, replace(situation, triton=version)):
        return (InstallPublished(name=situation.platform.distribution, version=version),)
    return new_wheel(catalog, situation)


def new_torch(catalog: Catalog, situation: Situation) -> Remedy:
    """Install the nearest torch that works on the machine, and then a Triton if it needs one."""
    stack = choose_stack(catalog, situation)
    if stack is None:
        return (Note(_why_no_torch(catalog, situation)),)
    why = f"{_title(stack)} suits this machine."
    if situation.torch and numbers(situation.torch) != numbers(stack.torch):
        why += " Move torchvision with it."
    if stack.build.default:
        torch = InstallTorch(stack.torch)
    else:
        torch = InstallTorch(stack.torch, backend=stack.build.cuda_version.label)
    return (Note(why), torch, *_triton_after_torch(catalog, situation, stack))


def _triton_after_torch(catalog: Catalog, situation: Situation, stack: Stack) -> Remedy:
    """Install the Triton for a new torch; no step if the one that torch brings will do."""
    after = replace(situation, triton=stack.wheel.entry.recipe.version)
    if after.platform.system != LINUX:  # Only on Linux does torch bring a Triton with it.
        return published_wheel(catalog, after)
    if upstream_suits(catalog, after):
        return ()
    return built_wheel(stack.wheel, after, standalone=False)


def _why_no_torch(catalog: Catalog, situation: Situation) -> str:
    machine = situation.machine
    gpus = gpu_list(machine.gpus)
    if not machine.driver:
        return f"No torch on record works on {gpus} under this Python."
    with_any_driver = replace(situation, machine=machine._replace(driver=None))
    stack = choose_stack(catalog, with_any_driver)
    if stack is None:
        return f"No torch on record works on {gpus} with driver {machine.driver} under this Python."
    needed = catalog.toolkit.oldest_driver(stack.build.cuda_version, situation.platform)
    instead = f"Driver {needed} would allow {_title(stack)}."
    return f"No torch on record works with driver {machine.driver}. {instead}"


def _title(stack: Stack) -> str:
    return f"torch {stack.torch}+{stack.build.cuda_version.label}"

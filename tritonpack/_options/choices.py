"""From options as they were given to the groups in which the pipeline takes them."""

from .._errors import UsageError
from . import flags
from .groups import EnvironmentChoice, MachineChoice, RecipeChoice, TargetChoice
from .values import optional_path, optional_text, texts


def recipe_choice(triton: flags.Triton, torch: flags.Torch, recipe: flags.Recipe, system: flags.System) -> RecipeChoice:
    """Which Triton is meant."""
    return RecipeChoice(triton=triton, torch=texts(torch or None), recipe=optional_path(recipe), system=system)


def target_choice(cuda: flags.Cuda, python: flags.Python, arch: flags.Arch) -> TargetChoice:
    """Which of its wheels are meant."""
    for version in texts(python):
        if "/" in version or "\\" in version:
            raise UsageError(f"--python takes a version, not {version}.", "Name an interpreter with --interpreter.")
    return TargetChoice(cuda=texts(cuda), python=texts(python), arch=texts(arch))


def interpreter_choice(interpreter: flags.Interpreter, python: flags.InterpreterAsPython) -> str | None:
    """The interpreter, by whichever of its two flags it was named."""
    if interpreter is None:
        return optional_text(python)
    if python is not None:
        raise UsageError("--python is another name for --interpreter.", "Give one of them.")
    return optional_text(interpreter)


def environment_choice(
    *,
    interpreter: flags.Interpreter,
    python: flags.InterpreterAsPython,
    gpu: flags.Gpu,
    driver: flags.Driver,
    machine: flags.GpuAndDriver,
    shell: flags.Shell,
) -> EnvironmentChoice:
    """Which environment `doctor` or `fix` is to look at, and for which machine."""
    return EnvironmentChoice(
        interpreter=interpreter_choice(interpreter, python),
        machine=MachineChoice(gpu=texts(gpu), driver=texts(driver), pair=machine),
        shell=shell,
    )

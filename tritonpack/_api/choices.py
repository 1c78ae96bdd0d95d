"""From options as they were given to the groups in which the pipeline takes them."""

from .._errors import UsageError
from .._model.options import EnvironmentChoice, MachineChoice, RecipeChoice, TargetChoice
from . import options
from .values import optional_path, optional_text, texts


def recipe_choice(
    triton: options.Triton, torch: options.Torch, recipe: options.Recipe, system: options.System
) -> RecipeChoice:
    """Which Triton is meant."""
    return RecipeChoice(triton=triton, torch=texts(torch or None), recipe=optional_path(recipe), system=system)


def target_choice(cuda: options.Cuda, python: options.Python, arch: options.Arch) -> TargetChoice:
    """Which of its wheels are meant."""
    for version in texts(python):
        if "/" in version or "\\" in version:
            raise UsageError(f"--python takes a version, not {version}.", "Name an interpreter with --interpreter.")
    return TargetChoice(cuda=texts(cuda), python=texts(python), arch=texts(arch))


def interpreter_choice(interpreter: options.Interpreter, python: options.InterpreterAsPython) -> str | None:
    """The interpreter, by whichever of its two flags it was named."""
    if interpreter is None:
        return optional_text(python)
    if python is not None:
        raise UsageError("--python is another name for --interpreter.", "Give one of them.")
    return optional_text(interpreter)


def environment_choice(
    *,
    interpreter: options.Interpreter,
    python: options.InterpreterAsPython,
    gpu: options.Gpu,
    driver: options.Driver,
    machine: options.GpuAndDriver,
    shell: options.Shell,
) -> EnvironmentChoice:
    """Which environment `doctor` or `fix` is to look at, and for which machine."""
    return EnvironmentChoice(
        interpreter=interpreter_choice(interpreter, python),
        machine=MachineChoice(gpu=texts(gpu), driver=texts(driver), pair=machine),
        shell=shell,
    )

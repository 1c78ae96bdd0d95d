"""`tritonpack.doctor`."""

from .._repair import doctor as inspection
from .._repair.doctor import Diagnosis
from . import options
from .choices import environment_choice
from .flag import public


@public
def doctor(
    interpreter: options.Interpreter = None,
    *,
    python: options.InterpreterAsPython = None,
    gpu: options.Gpu = (),
    driver: options.Driver = (),
    machine: options.GpuAndDriver = None,
    shell: options.Shell = None,
) -> Diagnosis:
    """Inspect an environment as `tritonpack doctor` does, and change nothing.

    A broken environment is a diagnosis whose `ok` is false. Each failed check's `hint` is the cure, as commands.
    """
    environment = environment_choice(
        interpreter=interpreter, python=python, gpu=gpu, driver=driver, machine=machine, shell=shell
    )
    return inspection.doctor(environment)

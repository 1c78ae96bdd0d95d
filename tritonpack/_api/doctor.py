"""`tritonpack.doctor`."""

from typing import Annotated

from .._repair import doctor as inspection
from .._repair.doctor import Diagnosis
from .._repair.doctor.pack_checks import with_pack_required
from . import options
from .choices import environment_choice
from .flag import Flag, public

RequirePack = Annotated[bool, Flag(None, "fail unless a pack is installed, and every pack can serve")]


@public
def doctor(
    interpreter: options.Interpreter = None,
    *,
    python: options.InterpreterAsPython = None,
    gpu: options.Gpu = (),
    driver: options.Driver = (),
    machine: options.GpuAndDriver = None,
    shell: options.Shell = None,
    require_pack: RequirePack = False,
) -> Diagnosis:
    """Inspect an environment as `tritonpack doctor` does, and change nothing.

    A broken environment is a diagnosis whose `ok` is false. Each failed check's `hint` is the cure, as commands.
    """
    environment = environment_choice(
        interpreter=interpreter, python=python, gpu=gpu, driver=driver, machine=machine, shell=shell
    )
    diagnosis = inspection.doctor(environment)
    if require_pack:
        return with_pack_required(diagnosis)
    return diagnosis

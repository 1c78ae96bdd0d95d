"""`tritonpack.doctor`."""

from typing import Annotated

from ..._options import flags
from ..._options.choices import environment_choice
from ..._options.flag import Flag, public
from .. import doctor as inspection
from . import Diagnosis
from .pack_checks import with_pack_required

RequirePack = Annotated[bool, Flag(None, "fail unless a pack is installed, and every pack can serve")]


@public
def doctor(
    interpreter: flags.Interpreter = None,
    *,
    python: flags.InterpreterAsPython = None,
    gpu: flags.Gpu = (),
    driver: flags.Driver = (),
    machine: flags.GpuAndDriver = None,
    shell: flags.Shell = None,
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

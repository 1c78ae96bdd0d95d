"""`tritonpack fix`."""

from collections.abc import Sequence
from typing import Annotated

from ..._api import options
from ..._api.choices import environment_choice
from ..._api.flag import Flag
from ..._model.catalog import Catalog
from ..._pipeline.fix_wheels import Wheels
from ..._repair.doctor import Diagnosis
from ..._repair.fix import FixOptions, fix
from ..._repair.fix.plan import PlannedStep
from ..console import Console
from ..render.fix import fixed, proposal

Yes = Annotated[bool, Flag(None, "do not ask before changing anything", spellings=("--yes", "-y"))]
Undo = Annotated[bool, Flag(None, "restore every byte that the last fix changed")]
User = Annotated[bool, Flag(None, "install in your user site, which other Pythons of this version also import")]


def run(
    console: Console,
    *,
    interpreter: options.Interpreter = None,
    python: options.InterpreterAsPython = None,
    gpu: options.Gpu = (),
    driver: options.Driver = (),
    machine: options.GpuAndDriver = None,
    shell: options.Shell = None,
    yes: Yes = False,
    dry_run: options.DryRun = False,
    undo: Undo = False,
    user: User = False,
    index_url: options.IndexUrl = None,
    offline: options.Offline = False,
) -> int:
    """Mend an environment."""

    def confirm(found: Diagnosis, plan: Sequence[PlannedStep]) -> bool:
        console.complain(proposal(found, plan))
        return yes or console.ask("Go ahead?", "Add --yes to go ahead without being asked.")

    environment = environment_choice(
        interpreter=interpreter, python=python, gpu=gpu, driver=driver, machine=machine, shell=shell
    )
    asked = FixOptions(environment=environment, dry_run=dry_run, undo=undo, user=user)
    wheels = Wheels(Catalog(), console, index_url, offline)
    report = fix(asked, wheels, console, confirm)
    console.show(report, fixed(report, dry_run))
    return int(not report.ok)

"""`doctor`: inspect an environment, change nothing, and report everything at once.

A check is a function in one of the `*_checks.py` files. It reads an `Environment`, and returns `passed`, `skipped`
or `problem` (`results.py`). A problem comes with remedies, which `doctor` prints and `fix` carries out.

To add one, describe its id in `_verify/checks/register.toml`, write the function, and call it from
`Inspector._run_checks` or from its file's `check_*` function. `install_checks.check_journal` is a short example.
"""

from ..._options.groups import EnvironmentChoice
from .inspector import Inspector
from .install_checks import check_journal
from .results import Diagnosis

__all__ = ["Diagnosis", "Inspector", "doctor"]


def doctor(options: EnvironmentChoice) -> Diagnosis:
    """Inspect an environment, for this machine or for one that the flags describe."""
    inspector = Inspector.find(options)
    with inspector.environment() as env:
        return inspector.report(env, [check_journal(env), *inspector.examine(env)])

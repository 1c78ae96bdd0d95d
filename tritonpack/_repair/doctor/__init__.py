"""`doctor`: inspect an environment, change nothing, and report everything at once."""

from ..._options.groups import EnvironmentChoice
from .diagnosis import Diagnosis
from .inspector import Inspector
from .install_checks import check_journal

__all__ = ["Diagnosis", "Inspector", "doctor"]


def doctor(options: EnvironmentChoice) -> Diagnosis:
    """Inspect an environment, for this machine or for one that the flags describe."""
    inspector = Inspector.find(options)
    with inspector.environment() as env:
        return inspector.report(env, [check_journal(env), *inspector.examine(env)])

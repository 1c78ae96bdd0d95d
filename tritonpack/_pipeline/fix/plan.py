"""The steps of a `fix`, in words."""

from collections.abc import Mapping

import msgspec

from ..._diagnosis import actions as a
from ..._diagnosis.doctor.environment import Environment
from ..._text import listing


class PlannedStep(msgspec.Struct):
    """One step in words, and the ids of the checks that it mends."""

    action: str
    description: str
    checks: list[str]


def describe(plan: Mapping[a.Automatic, list[str]], env: Environment) -> list[PlannedStep]:
    """A plan in words."""
    return [PlannedStep(*_words(action, env), checks) for action, checks in plan.items()]


def _words(action: a.Automatic, env: Environment) -> tuple[str, str]:
    replacing = f" in place of {listing(env.owners) or env.triton}" if env.triton else ""
    match action:
        case a.InstallBuilt():
            core = "its installed files" if action.core == "installed" else "upstream's wheel"
            kind = ", standalone so that it needs no C compiler" if action.standalone else ""
            kind = f", {action.trimming} as before{kind}" if action.trimming else kind
            made = f"{action.name} {action.version} for CUDA {action.cuda} from {core}{kind}"
            return "build", f"build {made}, prove it, and install it{replacing}"
        case a.InstallTriton():
            return "install", f"fetch upstream's {action.name} {action.version}, prove it, and install it{replacing}"
        case a.InstallPackage(name):
            return "install", f"install {name}, which Triton imports"
        case a.MakeExecutable(path):
            return "chmod", f"make {path} executable"
        case a.SetAside(paths):
            return "set-aside", f"set aside {listing(paths, 3)}"
    raise AssertionError(action)

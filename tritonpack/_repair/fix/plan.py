"""The steps of a `fix`, in words."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from ..._text import listing
from ..cures import actions as a
from ..doctor.environment import Environment
from .destination import Destination, who_shares_user_site

# What can be done about a `fix` that was cut short.
TAKE_BACK = "take-back"
ABANDON = "abandon"


class PlannedStep(msgspec.Struct):
    """One step in words, and the ids of the checks that it mends."""

    action: str
    description: str
    checks: list[str]

    @property
    def can_be_undone(self) -> bool:
        """Whether `fix --undo` takes it back."""
        return self.action not in (TAKE_BACK, ABANDON)


def describe(plan: Mapping[a.Automatic, list[str]], env: Environment, destination: Destination) -> list[PlannedStep]:
    """A plan in words."""
    return [PlannedStep(*_words(action, env, destination), checks) for action, checks in plan.items()]


def _words(action: a.Automatic, env: Environment, destination: Destination) -> tuple[str, str]:
    installing = f"prove it, and install it{_where_triton_goes(env, destination)}"
    match action:
        case a.InstallBuilt():
            return "build", f"build {_built(action)}, {installing}"
        case a.InstallTriton():
            return "install", f"fetch upstream's {action.name} {action.version}, {installing}"
        case a.InstallPackage(name) if destination.is_user_site:
            return "install", f"install {name}, which Triton imports, in the user site {destination.site}"
        case a.InstallPackage(name):
            return "install", f"install {name}, which Triton imports"
        case a.MakeExecutable(path):
            return "chmod", f"make {path} executable"
        case a.SetAside(paths, cached=True):
            return "set-aside", _cache_entries([Path(path) for path in paths])
        case a.SetAside(paths):
            return "set-aside", f"set aside {', '.join(paths)}"
    raise AssertionError(action)


def _built(action: a.InstallBuilt) -> str:
    core = "its installed files" if action.core == "installed" else "upstream's wheel"
    words = f"{action.name} {action.version} for CUDA {action.cuda} from {core}"
    if action.trimming:
        words += f", {action.trimming} as before"
    if action.standalone:
        words += ", standalone so that it needs no C compiler"
    return words


def _where_triton_goes(env: Environment, destination: Destination) -> str:
    folder = destination.site / "triton"
    is_elsewhere = env.triton is not None and not destination.holds_triton(env)
    words = ""
    if destination.is_user_site:
        words += f" in the user site {destination.site} ({who_shares_user_site(env)})"
    elif is_elsewhere:
        words += f" in {destination.site}"
    if destination.holds_triton(env):
        words += f" in place of {listing(env.owners) or folder}"
    elif folder.exists():
        words += f" in place of the leftover {folder}"
    if is_elsewhere:
        words += f", where it hides {env.triton}, which stays as it is"
    return words


def _cache_entries(entries: list[Path]) -> str:
    """Name every cache: it lies outside the environment, and others may use it too."""
    by_cache: dict[Path, list[str]] = {}
    for entry in entries:
        by_cache.setdefault(entry.parent, []).append(entry.name)
    parts = [f"{listing(names, 3)} in the cache {cache}" for cache, names in by_cache.items()]
    return f"set aside {' and '.join(parts)}, which other environments may share"

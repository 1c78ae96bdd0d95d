"""Packages that come from PYTHONPATH, which Python searches before anything that is installed."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..cures import actions as a
from .environment import Environment
from .observation import Observation

_VARIABLE = "PYTHONPATH"


def is_from_python_path(env: Environment, package: Path | None) -> bool:
    """Whether a package's folder is found only because PYTHONPATH names the one around it."""
    if package is None or any(_is_entry_for(str(site), package) for site in env.sites):
        return False
    return any(_is_entry_for(entry, package) for entry in _entries())


def take_off(package: Path) -> a.Cure:
    """Take a package's folder off PYTHONPATH, and keep the rest."""
    why = a.Note(
        f"{_VARIABLE} names {package.parent}, so its {package.name} is imported whatever is installed.\n"
        f"Replace the one in that folder, or take the folder off {_VARIABLE} wherever you set that:"
    )
    rest = os.pathsep.join(entry or os.curdir for entry in _entries() if not _is_entry_for(entry, package))
    if rest:
        return (why, a.SetVariable(_VARIABLE, rest))
    return (why, a.UnsetVariable(_VARIABLE))


def only_what_is_imported(env: Environment, found: Sequence[Observation]) -> list[Observation]:
    """Let no remedy install a package that PYTHONPATH would hide."""
    return [one._replace(cures=tuple(dict.fromkeys(_uncovering(env, way) for way in one.cures))) for one in found]


def _uncovering(env: Environment, way: a.Cure) -> a.Cure:
    if a.replaces_torch(way) and env.torch is not None and is_from_python_path(env, env.torch):
        package = env.torch
    elif a.wheel_of(way) and env.triton is not None and is_from_python_path(env, env.triton):
        package = env.triton
    else:
        return way
    look_again = a.RunTritonpack(("doctor",))
    if any((site / package.name).exists() for site in env.sites):
        # The one that then comes to light has not been examined, and may be sound.
        return (*take_off(package), look_again)
    return (*take_off(package), *way, look_again)


def _entries() -> list[str]:
    value = os.environ.get(_VARIABLE)
    if not value:
        return []
    return value.split(os.pathsep)


def _is_entry_for(entry: str, package: Path) -> bool:
    return os.path.realpath(entry) == os.path.realpath(package.parent)

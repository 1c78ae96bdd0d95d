"""Packages that come from PYTHONPATH, which Python searches before anything that is installed."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..._explain.remedies.actions import (
    RUN_DOCTOR,
    Note,
    Remedy,
    SetVariable,
    UnsetVariable,
    replaces_torch,
    wheel_of,
)
from .environment import Environment
from .results import CheckResult

_VARIABLE = "PYTHONPATH"


def is_from_python_path(env: Environment, package: Path | None) -> bool:
    """Whether a package's folder is found only because PYTHONPATH names its parent."""
    if package is None or any(_is_entry_for(str(site), package) for site in env.sites):
        return False
    return any(_is_entry_for(entry, package) for entry in _entries())


def remove_from_python_path(package: Path) -> Remedy:
    """Take a package's folder off PYTHONPATH, and keep the rest."""
    why = Note(
        f"{_VARIABLE} names {package.parent}, so its {package.name} is imported whatever is installed.\n"
        f"Replace the one in that folder, or take the folder off {_VARIABLE} wherever you set that:"
    )
    others = [entry for entry in _entries() if not _is_entry_for(entry, package)]
    if not others:
        return (why, UnsetVariable(_VARIABLE))
    # An empty entry stands for the working folder, but an empty variable stands for nothing.
    value = os.pathsep.join(entry or os.curdir for entry in others)
    return (why, SetVariable(_VARIABLE, value))


def adapt_to_python_path(env: Environment, found: Sequence[CheckResult]) -> list[CheckResult]:
    """Let no remedy install a package that PYTHONPATH would hide."""
    rewritten = []
    for result in found:
        remedies = [_uncovering(env, remedy) for remedy in result.remedies]
        rewritten.append(result.with_remedies(remedies))
    return rewritten


def _uncovering(env: Environment, remedy: Remedy) -> Remedy:
    """The remedy, after taking off PYTHONPATH whatever would hide the package that it installs."""
    if replaces_torch(remedy) and env.torch is not None and is_from_python_path(env, env.torch):
        package = env.torch
    elif wheel_of(remedy) and env.triton is not None and is_from_python_path(env, env.triton):
        package = env.triton
    else:
        return remedy
    if any((site / package.name).exists() for site in env.sites):
        # The package that was hidden has not been examined, and may be sound.
        return (*remove_from_python_path(package), RUN_DOCTOR)
    return (*remove_from_python_path(package), *remedy, RUN_DOCTOR)


def _entries() -> list[str]:
    value = os.environ.get(_VARIABLE)
    if not value:
        return []
    return value.split(os.pathsep)


def _is_entry_for(entry: str, package: Path) -> bool:
    return os.path.realpath(entry) == os.path.realpath(package.parent)

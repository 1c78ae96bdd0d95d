"""The lock files that would put the old Triton back."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..._explain.remedies.actions import InstallBuilt, InstallTriton
from ..._explain.remedies.shells import Terminal
from ..._system.hashing import sha256_file
from ..._text import decode, listing
from ..doctor.environment import Environment
from .lock_advice import LOCK_KINDS, KeptWheel, LockKind

_MAX_BYTES = 50 << 20
_PROJECT_FILES = ("pyproject.toml", "pixi.toml", "Pipfile")
# A name at the start of a line, as each format writes it, and the version that follows if one does.
_LOCKED = re.compile(
    r"""(?im)^[ \t]*(?:-? ?name ?[=:] ?)?["']?((?:pytorch[-_])?triton[\w-]*)["']?"""
    r"""(?:==|:? *\{?\s+"?version"? ?[=:] ?["']?(?:==)?)?([\w.+]*)"""
)
_TRITON_PROJECT = re.compile(r"(pytorch-)?triton(-(windows|rocm|xpu))?")
# pixi names a conda package only by its address.
_CONDA_PACKAGE = re.compile(r"/(?:torch)?triton-(\d[\w.+]*)-\w+\.(?:conda|tar\.bz2)")


class _LockedTriton(NamedTuple):
    """A Triton that a lock file names. `version` is empty where it cannot be read."""

    name: str
    version: str


def what_would_undo(env: Environment, action: InstallTriton, wheel: Path, terminal: Terminal) -> list[str]:
    """A note for each lock file of this project that names another Triton than this wheel."""
    notes = []
    for path, kind in _lock_files(env):
        text = _text_of(path)
        if found := _CONDA_PACKAGE.search(text):
            notes.append(_conda_note(path, kind, found.group(1)))
            continue
        locked = _locked_tritons(text)
        if not _names_another(locked, action):
            continue
        kept = KeptWheel(action.name, wheel.name, sha256_file(wheel), path, text, terminal.shell)
        if kept.sha256 not in text:
            notes.append(_wheel_note(kind, wheel, kept, locked))
    for name in ("triton", "torchtriton"):
        for record in env.prefix.glob(f"conda-meta/{name}-[0-9]*.json"):
            notes.append(f"conda installed {record.stem}, and would undo this by updating it.")
    return notes


def _names_another(locked: set[_LockedTriton], action: InstallTriton) -> bool:
    if isinstance(action, InstallBuilt):
        return bool(locked)
    return bool(locked - {_LockedTriton(action.name, action.version)})


def _wheel_note(kind: LockKind, wheel: Path, kept: KeptWheel, locked: set[_LockedTriton]) -> str:
    lines = [
        f"{kind.applied_by} would undo this, by {kept.lock_file}. To keep it, run this in that folder:",
        kept.shell.make_folder("wheels"),
        kept.shell.command("cp", str(wheel), kept.path),
        *kind.steps(kept),
    ]
    others = sorted({triton.name for triton in locked} - {kept.name})
    if others:
        lines.append(f"It also names {listing(others)}, which installs into the same folder: take that out.")
    return "\n  ".join(lines)


def _conda_note(path: Path, kind: LockKind, version: str) -> str:
    return (
        f"{kind.applied_by} would undo this, by {path}, which has conda's Triton {version}.\n"
        "  No wheel can take the place of a conda package there. Either choose another conda build, or take both\n"
        "  torch and Triton from the Python package index and run `tritonpack fix` again."
    )


def _lock_files(env: Environment) -> Iterator[tuple[Path, LockKind]]:
    for folder in _project_folders(env):
        for kind in LOCK_KINDS:
            for path in sorted(folder.glob(kind.pattern)):
                yield path, kind


def _project_folders(env: Environment) -> list[Path]:
    """This folder, the one around the environment, and the top of the project that holds either."""
    here = Path.cwd()
    candidates = [here, env.prefix.parent]
    if project := _project_above(here):
        candidates.append(project)
    # pixi keeps its environments in .pixi/envs.
    candidates += [parent.parent for parent in env.prefix.parents if parent.name == ".pixi"]
    folders = []
    for folder in candidates:
        if folder not in folders:
            folders.append(folder)
    return folders


def _project_above(folder: Path) -> Path | None:
    for parent in folder.parents:
        if any(os.path.isfile(parent / name) for name in _PROJECT_FILES):
            return parent
    return None


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(_MAX_BYTES))
    except OSError:
        return ""


def _locked_tritons(text: str) -> set[_LockedTriton]:
    locked = set()
    for spelling, version in _LOCKED.findall(text):
        name = spelling.lower().replace("_", "-")
        if _TRITON_PROJECT.fullmatch(name):
            locked.add(_LockedTriton(name, version))
    return locked

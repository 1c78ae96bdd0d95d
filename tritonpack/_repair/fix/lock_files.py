"""The lock files that would put the old Triton back."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..._system.hashing import sha256_file
from ..._text import decode, listing
from ..cures.actions import InstallBuilt, InstallTriton
from ..cures.shells import Terminal
from ..doctor.environment import Environment
from .lock_advice import LOCK_KINDS, KeptWheel, LockKind

_MAX_BYTES = 50 << 20
# A name at the start of a line, as each format writes it, and the version that follows if one does.
_LOCKED = re.compile(
    r"""(?im)^[ \t]*(?:-? ?name ?[=:] ?)?["']?((?:pytorch[-_])?triton[\w-]*)["']?"""
    r"""(?:==|:? *\{?\s+"?version"? ?[=:] ?["']?(?:==)?)?([\w.+]*)"""
)
# pixi names a conda package only by its address.
_CONDA_PACKAGE = re.compile(r"/(?:torch)?triton-(\d[\w.+]*)-\w+\.(?:conda|tar\.bz2)")


def what_would_undo(env: Environment, action: InstallTriton, wheel: Path, terminal: Terminal) -> list[str]:
    """A note for each lock file of this project that names another Triton than the one being installed."""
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


def _names_another(locked: set[tuple[str, str]], action: InstallTriton) -> bool:
    if isinstance(action, InstallBuilt):
        return bool(locked)
    return bool(locked - {(action.name, action.version)})


def _wheel_note(kind: LockKind, wheel: Path, kept: KeptWheel, locked: set[tuple[str, str]]) -> str:
    lines = [
        f"{kind.applied_by} would undo this, by {kept.lock_file}. To keep it, run this in that folder:",
        kept.shell.make_folder("wheels"),
        kept.shell.command("cp", str(wheel), kept.path),
        *kind.steps(kept),
    ]
    if others := sorted({name for name, _ in locked} - {kept.name}):
        lines.append(f"It also names {listing(others)}, which installs into the same folder: take that out.")
    return "\n  ".join(lines)


def _conda_note(path: Path, kind: LockKind, version: str) -> str:
    return (
        f"{kind.applied_by} would undo this, by {path}, which has conda's Triton {version}.\n"
        "  No wheel can take the place of a conda package there. Either choose another conda build, or take both\n"
        "  torch and Triton from the Python package index and run `tritonpack fix` again."
    )


def _lock_files(env: Environment) -> Iterator[tuple[Path, LockKind]]:
    """The lock files here, beside the environment, and at the top of the project that holds either."""
    here = Path.cwd()
    folders = [here, env.prefix.parent, *_project_above(here)]
    # pixi keeps its environments in .pixi/envs.
    folders += [parent.parent for parent in env.prefix.parents if parent.name == ".pixi"]
    for folder in dict.fromkeys(folders):
        for kind in LOCK_KINDS:
            for path in sorted(folder.glob(kind.pattern)):
                yield path, kind


def _project_above(folder: Path) -> list[Path]:
    for parent in folder.parents:
        if any(os.path.isfile(parent / name) for name in ("pyproject.toml", "pixi.toml", "Pipfile")):
            return [parent]
    return []


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(_MAX_BYTES))
    except OSError:
        return ""


def _locked_tritons(text: str) -> set[tuple[str, str]]:
    """The name and, where it can be read, the version of each Triton in a lock file."""
    found = ((name.lower().replace("_", "-"), version) for name, version in _LOCKED.findall(text))
    return {
        (name, version) for name, version in found if re.fullmatch(r"(pytorch-)?triton(-(windows|rocm|xpu))?", name)
    }

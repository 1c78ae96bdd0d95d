"""The lock files that would put the old Triton back, and what to add to each."""

import os
import re
from pathlib import Path

from ..._diagnosis.actions import InstallBuilt, InstallTriton
from ..._diagnosis.doctor.environment import Environment
from ..._diagnosis.shells import Terminal
from ..._system.hashing import sha256_file
from ..._text import decode, listing

_MAX_BYTES = 50 << 20
# Each lock file, the command that applies it, and the one that adds a wheel to it.
_TOOLS = {
    "uv.lock": ("`uv sync` and `uv run`", ("uv", "add")),
    "poetry.lock": ("`poetry install`", ("poetry", "add")),
    "pdm.lock": ("`pdm sync`", ("pdm", "add")),
    "Pipfile.lock": ("`pipenv sync`", ("pipenv", "install")),
}
_LISTS = ("requirements*.txt", "pylock*.toml", "pixi.lock", "conda-lock.yml")
# A name at the start of a line, as each format writes it, and the version that follows if one does.
_LOCKED = re.compile(
    r"""(?im)^[ \t]*(?:-? ?name ?[=:] ?)?["']?((?:pytorch[-_])?triton[\w-]*)["']?"""
    r"""(?:==|:? *\{?\s+"?version"? ?[=:] ?["']?(?:==)?)?([\w.+]*)"""
)


def what_would_undo(env: Environment, action: InstallTriton, wheel: Path, terminal: Terminal) -> list[str]:
    """A note for each lock file of this project that names another Triton than the one being installed."""
    notes, kept = [], f"wheels/{wheel.name}"
    copy = [terminal.shell.make_folder("wheels"), terminal.shell.command("cp", str(wheel), kept)]
    for folder in dict.fromkeys([Path.cwd(), env.prefix.parent, *_project_above(Path.cwd())]):
        for path in sorted(path for pattern in (*_TOOLS, *_LISTS) for path in folder.glob(pattern)):
            text = _text_of(path)
            locked = _locked_tritons(text)
            if not locked or (not isinstance(action, InstallBuilt) and locked <= {(action.name, action.version)}):
                continue
            if path.name in _TOOLS:
                by, adding = _TOOLS[path.name][0], terminal.shell.command(*_TOOLS[path.name][1], f"./{kept}")
                lines = [f"{by} would undo this, by {path}. To keep it, run this in that folder:", *copy, adding]
            else:
                lines = [f"Installing afresh from {path} would undo this. To keep it, run this in that folder:", *copy]
                # One hash makes pip demand them of every line.
                checked = f" --hash=sha256:{sha256_file(wheel)}" if "sha256" in text else ""
                lines += ["and put this there in place of Triton:", f"./{kept}{checked}"]
            if others := sorted({name for name, _ in locked} - {action.name}):
                lines.append(f"It also names {listing(others)}, which installs into the same folder: take that out.")
            notes.append("\n  ".join(lines))
    if conda := [
        path.name for name in ("triton", "torchtriton") for path in env.prefix.glob(f"conda-meta/{name}-[0-9]*")
    ]:
        notes.append(f"conda installed {conda[0].removesuffix('.json')}, and would undo this by updating it.")
    return notes


def _project_above(folder: Path) -> list[Path]:
    return [parent for parent in folder.parents if os.path.isfile(parent / "pyproject.toml")][:1]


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

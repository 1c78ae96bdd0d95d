"""The lock files that would put the old Triton back, and how to make each kind keep the new wheel."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ..._explain.remedies.actions import InstallBuilt, InstallTriton
from ..._explain.remedies.shells import Shell, Terminal
from ..._system.folders import sha256_file
from ..._text import decode, listing
from ..._triton.platform import LINUX, WINDOWS, Platform
from ..._wheels.tags import WheelTarget, marker_for, system_marker_for
from ..doctor.environment import Environment

_MARKER_OF_TRITON = re.compile(
    r"(?im)^[ \t]*(?:pytorch[-_])?triton(?:[-_]windows)?(?![\w-])[^;#\n]{0,500};([\w .'\"=!<>~()]{1,500})"
)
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


class _CondaPlatform(NamedTuple):
    """conda's name for a platform, and the selector that conda-lock reads from a comment."""

    name: str
    selector: str


_CONDA_PLATFORMS = {
    Platform(LINUX, "x86_64"): _CondaPlatform("linux-64", "linux64"),
    Platform(LINUX, "aarch64"): _CondaPlatform("linux-aarch64", "aarch64"),
    Platform(WINDOWS, "x86_64"): _CondaPlatform("win-64", "win64"),
}


@dataclass(frozen=True)
class KeptWheel:
    """A wheel that is to be copied beside a lock file, and that file."""

    name: str
    filename: str
    sha256: str
    lock_file: Path
    lock_text: str
    shell: Shell

    @property
    def path(self) -> str:
        """Where the copy goes, from the lock file's folder."""
        return f"wheels/{self.filename}"

    @property
    def version(self) -> str:
        """The wheel's whole version, with the CUDA label."""
        return self.filename.split("-")[1]

    @property
    def marker(self) -> str:
        """The environment marker for the wheel. Without it, the project would no longer install on a Mac."""
        return marker_for([self.filename])

    @property
    def platform(self) -> Platform:
        """The wheel's operating system and CPU."""
        return WheelTarget.of(self.filename).platform


class LockKind(NamedTuple):
    """A kind of lock file: its name, what applies it, and what to do once the wheel is copied."""

    pattern: str
    applied_by: str
    steps: Callable[[KeptWheel], list[str]]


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
    """The working folder, the environment's parent, and the root of the project that holds either."""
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


def _with_marker(requirement: str, marker: str) -> str:
    if not marker:
        return requirement
    return f"{requirement} ; {marker}"


def _inline_table(**values: str) -> str:
    """A TOML table of those values that are not empty."""
    pairs = ", ".join(f'{key} = "{value}"' for key, value in values.items() if value)
    return f"{{ {pairs} }}"


def _uv(wheel: KeptWheel) -> list[str]:
    adding = wheel.shell.command("uv", "add", f"./{wheel.path}")
    if not wheel.marker:
        return [adding]
    # uv keeps the usual Triton elsewhere only if some requirement is wider than the source.
    # `uv add` cannot write that.
    wider = _with_marker(wheel.name, system_marker_for([wheel.filename]))
    return [
        f'{adding} --marker "{wheel.marker}"',
        "# If another CPU or Python needs Triton too, as for torch, add this dependency and change the source to this:",
        f'#   "{wider}"',
        f"#   {wheel.name} = {_inline_table(path=wheel.path, marker=wheel.marker)}",
    ]


def _poetry(wheel: KeptWheel) -> list[str]:
    # A group of its own works whether the dependencies are under [project] or [tool.poetry].
    return [
        "then add these to pyproject.toml, in place of any entry for Triton, and run `poetry lock`:",
        "[tool.poetry.group.triton.dependencies]",
        f"{wheel.name} = {_inline_table(path=wheel.path, markers=wheel.marker)}",
    ]


def _pdm(wheel: KeptWheel) -> list[str]:
    address = f"file:///${{PROJECT_ROOT}}/{wheel.path}"
    requirement = _with_marker(f"{wheel.name} @ {address}", wheel.marker)
    return [
        "then add this to pyproject.toml, in place of any entry for Triton, and run `pdm lock`:",
        "[project]",
        f'dependencies = ["{requirement}"]',
    ]


def _pipenv(wheel: KeptWheel) -> list[str]:
    # Pipenv cuts a plain path at the + of the version.
    return [
        "then add these to Pipfile, in place of any entry for Triton, and run `pipenv lock`:",
        "[packages]",
        f"{wheel.name} = {_inline_table(file=f'file:{wheel.path}', markers=wheel.marker)}",
    ]


def _pixi(wheel: KeptWheel) -> list[str]:
    argv = ["pixi", "add", "--pypi"]
    if wheel.platform in _CONDA_PLATFORMS:
        argv += ["--platform", _CONDA_PLATFORMS[wheel.platform].name]
    return [wheel.shell.command(*argv, f"{wheel.name} @ ./{wheel.path}")]


def _conda_lock(wheel: KeptWheel) -> list[str]:
    # conda-lock does not undo a URL's escapes.
    address = unquote((wheel.lock_file.parent / wheel.path).as_uri())
    entry = f"  - {wheel.name} @ {address}"
    if wheel.platform in _CONDA_PLATFORMS:
        selector = _CONDA_PLATFORMS[wheel.platform].selector
        entry += f"  # [{selector}]"
    return [
        "then add these to the dependencies in environment.yml, and run `conda-lock`:",
        "- pip:",
        entry,
    ]


def _pylock(wheel: KeptWheel) -> list[str]:
    lines = [
        "then put this there in place of Triton's entry, or in the project that the file is exported from:",
        "[[packages]]",
        f'name = "{wheel.name}"',
        f'version = "{wheel.version}"',
    ]
    if wheel.marker:
        lines.append(f'marker = "{wheel.marker}"')
    hashes = _inline_table(sha256=wheel.sha256)
    return [*lines, f'wheels = [{{ path = "{wheel.path}", hashes = {hashes} }}]']


def _requirements(wheel: KeptWheel) -> list[str]:
    line = f"./{wheel.path}"
    if found := _MARKER_OF_TRITON.search(wheel.lock_text):
        line = _with_marker(line, found.group(1).strip())
    # One hash makes pip demand them of every line.
    if "--hash" in wheel.lock_text:
        line += f" --hash=sha256:{wheel.sha256}"
    return ["then put this there in place of Triton:", line]


LOCK_KINDS = (
    LockKind("uv.lock", "`uv sync` and `uv run`", _uv),
    LockKind("poetry.lock", "`poetry install`", _poetry),
    LockKind("pdm.lock", "`pdm sync`", _pdm),
    LockKind("Pipfile.lock", "`pipenv sync`", _pipenv),
    LockKind("pixi.lock", "`pixi install` and `pixi run`", _pixi),
    LockKind("conda-lock.yml", "`conda-lock install`", _conda_lock),
    LockKind("pylock*.toml", "Installing afresh", _pylock),
    LockKind("requirements*.txt", "Installing afresh", _requirements),
)

"""How to make each kind of lock file keep a wheel, in that kind's own syntax."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ..._explain.remedies.shells import Shell
from ..._triton.platform import LINUX, WINDOWS, Platform
from ..._wheels.markers import marker_for, system_marker_for
from ..._wheels.tags import WheelTarget


class _CondaPlatform(NamedTuple):
    """conda's name for a platform, and the selector that conda-lock reads from a comment."""

    name: str
    selector: str


_CONDA_PLATFORMS = {
    Platform(LINUX, "x86_64"): _CondaPlatform("linux-64", "linux64"),
    Platform(LINUX, "aarch64"): _CondaPlatform("linux-aarch64", "aarch64"),
    Platform(WINDOWS, "x86_64"): _CondaPlatform("win-64", "win64"),
}
_MARKER_OF_TRITON = re.compile(
    r"(?im)^[ \t]*(?:pytorch[-_])?triton(?:[-_]windows)?(?![\w-])[^;#\n]{0,500};([\w .'\"=!<>~()]{1,500})"
)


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
        """Its whole version, with the CUDA label."""
        return self.filename.split("-")[1]

    @property
    def marker(self) -> str:
        """Where it installs. Without this, the project would no longer install on a Mac."""
        return marker_for([self.filename])

    @property
    def platform(self) -> Platform:
        """Its system and CPU."""
        return WheelTarget.of(self.filename).platform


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
    words = ["pixi", "add", "--pypi"]
    if wheel.platform in _CONDA_PLATFORMS:
        words += ["--platform", _CONDA_PLATFORMS[wheel.platform].name]
    return [wheel.shell.command(*words, f"{wheel.name} @ ./{wheel.path}")]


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


class LockKind(NamedTuple):
    """A kind of lock file: its name, what applies it, and what to do once the wheel is copied."""

    pattern: str
    applied_by: str
    steps: Callable[[KeptWheel], list[str]]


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

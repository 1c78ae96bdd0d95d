"""Remedies as values. `fix` carries out the automatic ones, and `shells.py` writes any of them as commands."""

from collections.abc import Iterable
from typing import Literal

import msgspec


class Action(msgspec.Struct, frozen=True):
    """One step of a remedy."""


class Note(Action, frozen=True):
    """Something to know."""

    text: str


class Automatic(Action, frozen=True):
    """A step that `fix` can take, and take back."""


class MakeExecutable(Automatic, frozen=True):
    """Let a program run."""

    path: str


class SetAside(Automatic, frozen=True):
    """Move what is left over, or a cache's stale entries, out of Triton's way."""

    paths: tuple[str, ...]
    cached: bool = False


class InstallPackage(Automatic, frozen=True):
    """Add a package that Triton imports."""

    name: str


class InstallTriton(Automatic, frozen=True, kw_only=True):
    """Put a wheel in place of the installed Triton. `replacing` are the other distributions that claim its folder."""

    name: str
    version: str
    replacing: tuple[str, ...] = ()


class InstallPublished(InstallTriton, frozen=True, kw_only=True):
    """Install upstream's own wheel."""


class InstallBuilt(InstallTriton, frozen=True, kw_only=True):
    """Build a wheel and install it.

    Its core is the one that the recipe pins, a release on the index that has no recipe, or the installed files.
    """

    recipe: tuple[str, str]
    cuda: str
    system: str
    python: str | None = None
    standalone: bool = False
    trimming: Literal["slim", "minimal"] | None = None
    core: Literal["recipe", "index", "installed"] = "recipe"


class Manual(Action, frozen=True):
    """A step that only the user can take: in their shell, in their own files, as root, or to torch."""


class Run(Manual, frozen=True):
    """Run a program."""

    words: tuple[str, ...]


class RunTritonpack(Manual, frozen=True):
    """Run another of tritonpack's commands."""

    words: tuple[str, ...]


class SetVariable(Manual, frozen=True):
    """Set an environment variable."""

    name: str
    value: str


class UnsetVariable(Manual, frozen=True):
    """Remove an environment variable."""

    name: str


class AddToPath(Manual, frozen=True):
    """Add a folder to a variable that lists folders."""

    name: str
    folder: str
    first: bool = True


class MoveCaches(Manual, frozen=True):
    """Point Triton's cache and Inductor's at new, local folders."""


class Pip(Manual, frozen=True):
    """Install or uninstall something that `fix` leaves to the user."""

    verb: Literal["install", "uninstall"]
    words: tuple[str, ...]


class InstallTorch(Manual, frozen=True):
    """Install a torch. `backend` is a label such as `cu118`, or None for the build on the usual index."""

    version: str
    backend: str | None = None


class InstallCondaTorch(Run, frozen=True):
    """Have conda install another torch."""


Cure = tuple[Action, ...]


def is_automatic(way: Cure) -> bool:
    """Whether `fix` can take every step of a way, and there is one to take."""
    return any(isinstance(step, Automatic) for step in way) and not any(isinstance(step, Manual) for step in way)


def replaces_torch(way: Cure) -> bool:
    """Whether a way holds torch at fault."""
    return any(isinstance(step, InstallTorch | InstallCondaTorch) for step in way)


def wheel_of(way: Cure) -> InstallTriton | None:
    """The wheel that a way installs, if any."""
    return next((step for step in way if isinstance(step, InstallTriton)), None)


def cure_for_all(ways: Iterable[Cure]) -> Cure | None:
    """Of the ways that change which Triton is installed, the one that does for all: two would undo each other."""

    def reach(way: Cure) -> tuple[bool, bool, bool]:
        wheel = wheel_of(way)
        return (
            replaces_torch(way),
            isinstance(wheel, InstallBuilt),
            isinstance(wheel, InstallBuilt) and wheel.standalone,
        )

    return max((way for way in ways if wheel_of(way) or replaces_torch(way)), key=reach, default=None)

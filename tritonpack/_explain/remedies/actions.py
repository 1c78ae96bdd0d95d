"""Remedies as values: each is a tuple of steps.

`fix` carries out the automatic steps, and `shells.py` writes any step as commands.
"""

from collections.abc import Iterable
from typing import Literal

import msgspec


class Action(msgspec.Struct, frozen=True):
    """One step of a remedy."""


class Note(Action, frozen=True):
    """A remark, which is printed as a comment."""

    text: str


class Automatic(Action, frozen=True):
    """A step that `fix` can take, and take back."""


class MakeExecutable(Automatic, frozen=True):
    """Set a file's executable bits."""

    path: str


class SetAside(Automatic, frozen=True):
    """Move what is left over, or a cache's stale entries, out of Triton's way."""

    paths: tuple[str, ...]
    cached: bool = False


class InstallPackage(Automatic, frozen=True):
    """Add a package that Triton imports."""

    name: str


class InstallTriton(Automatic, frozen=True, kw_only=True):
    """Put a wheel in place of the installed Triton.

    `replacing` are the other distributions that claim its folder.
    """

    name: str
    version: str
    replacing: tuple[str, ...] = ()


class InstallPublished(InstallTriton, frozen=True, kw_only=True):
    """Install upstream's own wheel."""


class InstallBuilt(InstallTriton, frozen=True, kw_only=True):
    """Build a wheel and install it.

    `base` names its base wheel: the one that the recipe pins, a release on the index that has no recipe,
    or the installed files. `recipe` is the flag of `build` that names the recipe, and that flag's value.
    """

    recipe: tuple[str, str]
    cuda: str
    system: str
    python: str | None = None
    standalone: bool = False
    trimming: Literal["slim", "minimal"] | None = None
    base: Literal["recipe", "index", "installed"] = "recipe"


class Manual(Action, frozen=True):
    """A step that only the user can take: in their shell, in their own files, as root, or to torch."""


class Run(Manual, frozen=True):
    """Run a program."""

    argv: tuple[str, ...]


class RunTritonpack(Manual, frozen=True):
    """Run another of tritonpack's commands."""

    argv: tuple[str, ...]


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
    argv: tuple[str, ...]


class InstallTorch(Manual, frozen=True):
    """Install a torch. `backend` is a label such as `cu118`, or None for the usual index's build."""

    version: str
    backend: str | None = None


class InstallCondaTorch(Run, frozen=True):
    """Have conda install another torch."""


Remedy = tuple[Action, ...]

RUN_DOCTOR = RunTritonpack(("doctor",))
RUN_FIX = RunTritonpack(("fix",))


def is_automatic(remedy: Remedy) -> bool:
    """Whether `fix` can take every step of a remedy, and there is one to take."""
    if any(isinstance(step, Manual) for step in remedy):
        return False
    return any(isinstance(step, Automatic) for step in remedy)


def replaces_torch(remedy: Remedy) -> bool:
    """Whether a remedy installs another torch."""
    return any(isinstance(step, InstallTorch | InstallCondaTorch) for step in remedy)


def wheel_of(remedy: Remedy) -> InstallTriton | None:
    """The wheel that a remedy installs, if any."""
    for step in remedy:
        if isinstance(step, InstallTriton):
            return step
    return None


def with_wheel(remedy: Remedy, wheel: InstallTriton) -> Remedy:
    """The same remedy, but installing this wheel in place of its own."""
    return tuple(wheel if isinstance(step, InstallTriton) else step for step in remedy)


def remedy_for_all(remedies: Iterable[Remedy]) -> Remedy | None:
    """Of the remedies that change which Triton is installed, the one that makes the others unnecessary.

    Only one can be taken, since a second would undo the first.
    """
    changing = [remedy for remedy in remedies if wheel_of(remedy) or replaces_torch(remedy)]
    return max(changing, key=_reach, default=None)


def _reach(remedy: Remedy) -> tuple[bool, bool, bool]:
    """A key that sorts remedies by how much they change: torch, the toolchain, the C modules."""
    wheel = wheel_of(remedy)
    is_built = isinstance(wheel, InstallBuilt)
    is_standalone = isinstance(wheel, InstallBuilt) and wheel.standalone
    return (replaces_torch(remedy), is_built, is_standalone)

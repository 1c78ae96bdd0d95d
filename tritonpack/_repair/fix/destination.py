"""Where `fix` may write: the environment's own folders, or with `--user` the user's.

A fault that lies anywhere else is left alone.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._errors import UsageError
from ..._explain.remedies.actions import Action, MakeExecutable, Note, Remedy, SetAside, wheel_of
from ..doctor.conda_remedies import adapt_to_conda
from ..doctor.environment import Environment
from ..doctor.reinstall import restore
from ..doctor.results import CheckResult

_OWN_ENVIRONMENT = "make an environment with `python -m venv --system-site-packages .venv`, and run `fix` in that"


@dataclass(frozen=True)
class Destination:
    """The folders that one run installs in."""

    scheme: dict[str, str]
    is_user_site: bool

    @classmethod
    def of(cls, env: Environment, user: bool) -> "Destination":
        """The environment's own folders, unless the user's were asked for."""
        if env.externally_managed:
            raise UsageError(
                f"{env.executable} is managed by the system's package manager, so `fix` leaves it alone.",
                f"To repair it, {_OWN_ENVIRONMENT}.",
            )
        if not user:
            return cls(env.schemes[0], is_user_site=False)
        if user_site(env) is None:
            raise UsageError(
                f"{env.executable} does not import from the user site, so `--user` would have no effect.",
                "Leave it out. A virtual environment has no user site, and PYTHONNOUSERSITE turns it off.",
            )
        return cls(env.schemes[1], is_user_site=True)

    @property
    def site(self) -> Path:
        """The destination's site-packages."""
        return Path(self.scheme["platlib"])

    @property
    def is_writable(self) -> bool:
        """Whether this user can change the site, or make it."""
        for folder in (self.site, *self.site.parents):
            if folder.exists():
                return os.access(folder, os.W_OK)
        return False

    def holds(self, path: Path) -> bool:
        """Whether a path lies in these folders, once the links that lead to it are followed."""
        folders = [Path(self.scheme[name]).resolve() for name in ("platlib", "purelib", "scripts")]
        return any(path.parent.resolve().is_relative_to(folder) for folder in folders)

    def holds_triton(self, env: Environment) -> bool:
        """Whether the Triton that the environment uses is in this site-packages."""
        return env.triton is not None and env.triton.parent.resolve() == self.site.resolve()

    def read_only_error(self, env: Environment) -> UsageError:
        """The refusal of a site that is not writable, with what would work."""
        hint = f"Have its owner run `fix`, or {_OWN_ENVIRONMENT}."
        if not self.is_user_site and user_site(env) is not None:
            hint += f" Or `fix --user` installs in {user_site(env)}, {who_shares_user_site(env)}."
        return UsageError(f"{self.site} is not yours to write to.", hint)

    def restrict_remedies(self, results: Sequence[CheckResult], env: Environment) -> list[CheckResult]:
        """The same results, replacing each remedy that would write elsewhere or have no effect."""
        restricted = []
        changed = []
        for result in results:
            remedies = tuple(self._restricted(remedy, result, env) for remedy in result.remedies)
            revised = result.with_remedies(remedies)
            restricted.append(revised)
            if revised != result:
                changed.append(revised)
        # Only a remedy that was replaced can still put a wheel over a package of conda's.
        for_conda = {result.id: result for result in adapt_to_conda(env, changed)}
        return [for_conda.get(result.id, result) for result in restricted]

    def _restricted(self, remedy: Remedy, result: CheckResult, env: Environment) -> Remedy:
        outside = self._first_path_outside(remedy)
        if outside is not None:
            if result.status != "fail" or not _is_in_triton(outside, env):
                reason = Note(f"{outside} is outside {self.site}, so `fix` leaves it alone.")
                return (reason, Note("`tritonpack doctor` gives the step to take by hand."))
            # A Triton outside the destination cannot be repaired, but an intact one here can shadow it.
            remedy = restore(env)
        if wheel_of(remedy) and self._is_hidden(env):
            return self._why_hidden(env)
        return remedy

    def _first_path_outside(self, remedy: Remedy) -> Path | None:
        for step in remedy:
            for path in _changed_in_place(step):
                if not self.holds(path):
                    return path
        return None

    def _is_hidden(self, env: Environment) -> bool:
        """Whether the Triton that is in use would still come before one installed here."""
        if env.triton is None:
            return False
        search_path = [folder.resolve() for folder in env.search_path]
        if env.triton.parent.resolve() not in search_path:
            return False
        position = search_path.index(env.triton.parent.resolve())
        if self.site.resolve() in search_path:
            return position < search_path.index(self.site.resolve())
        # A user site that is not made yet will come just before the system's site,
        # and after a virtual environment's.
        own_site = env.sites[0].resolve()
        if own_site not in search_path:
            return False
        if (env.prefix / "pyvenv.cfg").exists():
            return position <= search_path.index(own_site)
        return position < search_path.index(own_site)

    def _why_hidden(self, env: Environment) -> Remedy:
        assert env.triton is not None
        folder = env.triton.parent
        reason = f"{env.triton} comes first on the search path, so one in {self.site} would never be imported."
        if folder == user_site(env):
            advice = [
                f"It is in the user site, {who_shares_user_site(env)}. `fix --user` repairs it there.",
                "Or set PYTHONNOUSERSITE=1, and run `fix` again.",
            ]
        elif folder in env.sites:
            advice = ["Run `fix` without --user, as someone who can write to that environment."]
        elif folder.resolve() in _python_path():
            advice = [f"Take {folder} off PYTHONPATH, and run `fix` again."]
        else:
            advice = [f"Remove what puts {folder} there, such as a .pth file, and run `fix` again."]
        return tuple(Note(text) for text in (reason, *advice))


def user_site(env: Environment) -> Path | None:
    """The user's site-packages, if this Python imports from it."""
    if len(env.schemes) < 2:
        return None
    return Path(env.schemes[1]["platlib"])


def who_shares_user_site(env: Environment) -> str:
    """The warning that goes with every mention of the user site."""
    return f"which every Python 3.{env.python.minor} of yours imports from first, in other conda environments too"


def _changed_in_place(step: Action) -> list[Path]:
    if isinstance(step, MakeExecutable):
        return [Path(step.path)]
    if isinstance(step, SetAside) and not step.cached:
        return [Path(path) for path in step.paths]
    return []


def _is_in_triton(path: Path, env: Environment) -> bool:
    return env.triton is not None and path.is_relative_to(env.triton)


def _python_path() -> list[Path]:
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [Path(folder).resolve() for folder in folders if folder]

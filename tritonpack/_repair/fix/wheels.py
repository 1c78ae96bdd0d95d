"""Getting each wheel that `fix` installs.

A Triton is first proven under the environment's own Python, for the GPUs of its machine.
"""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from ..._build.assemble.metadata import wheel_filename
from ..._build.options import BuildOptions
from ..._build.results import Failure
from ..._build.run import build
from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact
from ..._catalog.pinned import published_for
from ..._catalog.requirements import best_link
from ..._errors import BadWheelError, TritonpackError
from ..._events import Listener
from ..._explain.remedies import actions
from ..._options.flags import CheckOptions
from ..._system.folders import link_or_copy
from ..._system.store import Store, key_of
from ..._triton.platform import Machine, gpu_names
from ..._triton.versions import numbers
from ..._verify.checks.criteria import Criteria
from ..._verify.results import WheelReport
from ..._verify.wheel import verify_wheel
from ..._wheels import installed
from ..._wheels.dist_info import MetadataFields
from ..doctor.environment import Environment
from ..doctor.reinstall import installed_base

BY_HAND = "`tritonpack doctor` gives the steps to take by hand."


class Wheels:
    """Fetches and builds wheels. They stay in the cache, for a project's lock file to name."""

    def __init__(
        self,
        catalog: Catalog,
        listener: Listener,
        index_url: str | None,
        offline: bool,
    ) -> None:
        self._catalog = catalog
        self._listener = listener
        self._index_url = index_url
        self._offline = offline
        self._store = Store()
        self._fetcher = Fetcher(self._store, listener, index_url, offline)

    def obtain(self, action: actions.Automatic, env: Environment) -> Path | None:
        """The wheel that an action installs, if it installs one."""
        if isinstance(action, actions.InstallPackage):
            return self._from_index(action.name, env)
        if isinstance(action, actions.InstallBuilt):
            return self._build(action, env)
        if isinstance(action, actions.InstallPublished):
            wheel = self._published(action, env)
            self._prove(wheel, env)
            return wheel
        return None

    def is_on_index(self, action: actions.Automatic, env: Environment) -> bool:
        """Whether an installer could find an action's wheel by its name and version."""
        if isinstance(action, actions.InstallPublished):
            pinned = self._pinned(action, env)
            return pinned is None or pinned.project is not None
        return not isinstance(action, actions.InstallBuilt)

    def _under_own_name(self, cached: Path, filename: str) -> Path:
        """A cached wheel, which is named by its hash, under the name that an installer needs."""
        path = self._store.folder("fixes", cached.name[:16]) / Path(filename).name
        with self._store.writing():
            link_or_copy(cached, path)
        return path

    def _from_index(self, requirement: str, env: Environment) -> Path:
        parsed = Requirement(requirement)
        links = self._fetcher.offered(parsed.name)
        link = best_link(links, parsed, env.python, env.platform, runs_here=True)
        cached = self._fetcher.get_from(link.url, link.filename, link.sha256)
        return self._under_own_name(cached, link.filename)

    def _published(self, action: actions.InstallTriton, env: Environment) -> Path:
        """Upstream's wheel: the one that a manifest pins, or else the index's."""
        entry = self._catalog.of_series(action.version)
        pinned = self._pinned(action, env)
        if entry is None or pinned is None:
            return self._from_index(f"{action.name}=={action.version}", env)
        cached = self._fetcher.get(pinned, entry.path.parent)
        return self._under_own_name(cached, pinned.filename)

    def _pinned(self, action: actions.InstallTriton, env: Environment) -> Artifact | None:
        """The wheel of that very version that a manifest pins for the environment, if any does."""
        entry = self._catalog.of_series(action.version)
        if entry is None or numbers(entry.recipe.version) != numbers(action.version):
            return None
        return published_for(entry, env.python, env.platform)

    def _prove(self, wheel: Path, env: Environment) -> None:
        """Raise unless a wheel passes the proof in the environment."""
        self._listener.step(f"Checking {wheel.name} (full)")
        criteria = Criteria.of(CheckOptions(interpreter=env.executable), self._catalog, self._fetcher)
        # The driver is left out, having been settled by the choice of a wheel.
        criteria = replace(criteria, machine=Machine(env.machine.gpus))
        _require_passed(verify_wheel(wheel, criteria).report)

    def _build(self, action: actions.InstallBuilt, env: Environment) -> Path:
        flag, recipe = action.recipe
        options = BuildOptions(
            cuda=action.cuda,
            python=str(env.python),
            triton=recipe if flag == "--triton" else None,
            recipe=recipe if flag == "--recipe" else None,
            standalone=action.standalone,
            slim=action.trimming == "slim",
            minimal=action.trimming == "minimal",
            environment_gpus=gpu_names(env.machine.gpus),
            interpreter=env.executable,
            out=self._store.folder("fixes", key_of(action, env.executable)[:16]),
            index_url=self._index_url,
            offline=self._offline,
        )
        with self._store.workspace() as folder:
            if action.base == "index":
                options = replace(options, core=self._published(action, env))
            elif action.base == "installed":
                # torch pins a nightly with its label, which a CUDA label would no longer meet.
                labelled = "+" not in (env.pinned_version or "")
                options = replace(options, core=self._pack(env, folder), labelled=labelled)
            report = build(options, self._listener)
        if report.errors:
            raise _as_error(report.errors[0])
        wheel = report.wheels[0]
        _require_passed(wheel)
        return Path(str(wheel.path))

    def _pack(self, env: Environment, folder: Path) -> Path:
        """The installed Triton as a wheel again, less any of NVIDIA's files that are damaged."""
        owner = installed_base(env)
        assert owner is not None
        self._listener.step(f"Packing the installed {owner}")
        tags = MetadataFields((owner.folder / "WHEEL").read_bytes()).all("Tag")
        path = folder / Path(wheel_filename(owner.name, owner.version, None, tags)).name
        damaged = env.damage(owner)
        intact_files = {name: row for name, row in owner.files.items() if name not in damaged}
        installed.pack(owner, intact_files, path)
        return path


def _as_error(failure: Failure) -> TritonpackError:
    error = TritonpackError(failure.message, failure.hint)
    error.exit_code = failure.exit_code
    return error


def _require_passed(report: WheelReport) -> None:
    for check in report.checks:
        if check.status == "fail":
            raise BadWheelError(f"{report.file} failed {check.id}: {check.message}", BY_HAND)

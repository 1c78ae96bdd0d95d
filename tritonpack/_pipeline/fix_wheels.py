"""Getting each wheel that `fix` installs. A Triton is proven under the environment's own Python, for its machine."""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from .._errors import BadWheelError, TritonpackError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.options import BuildOptions, CheckOptions, RecipeChoice, TargetChoice
from .._model.origin import Artifact
from .._model.pinned import published_for
from .._model.report import WheelReport
from .._repair.cures import actions as a
from .._repair.doctor.cures import own_core
from .._repair.doctor.environment import Environment
from .._stages.assemble.metadata import wheel_filename
from .._stages.fetch import Fetcher
from .._stages.verify.criteria import Criteria
from .._stages.verify.wheel import verify_wheel
from .._system.folders import link_or_copy
from .._system.store import Store, key_of
from .._triton.platform import Machine, gpu_names
from .._triton.versions import numbers
from .._wheels import installed
from .._wheels.dist_info import MetadataFields
from .build import build
from .requirements import best_link

_BY_HAND = "`tritonpack doctor` gives the steps to take by hand."


class Wheels:
    """Fetches and builds wheels. They stay in the cache, from where a project can take them for its lock file."""

    def __init__(self, catalog: Catalog, listener: Listener, index_url: str | None, offline: bool) -> None:
        self._catalog, self._listener, self._store = catalog, listener, Store()
        self._fetcher = Fetcher(self._store, listener, index_url, offline)
        self._options = BuildOptions(index_url=index_url, offline=offline)

    def obtain(self, action: a.Automatic, env: Environment) -> Path | None:
        """The wheel that an action installs, if it installs one."""
        if isinstance(action, a.InstallPackage):
            return self._from_index(action.name, env)
        if isinstance(action, a.InstallBuilt):
            return self._build(action, env)
        if isinstance(action, a.InstallPublished):
            wheel = self._published(action, env)
            self._listener.step(f"Checking {wheel.name} (full)")
            criteria = replace(
                Criteria.of(_proof_in(env), "full", self._catalog, self._fetcher), machine=_promised(env)
            )
            _require_passed(verify_wheel(wheel, criteria).report)
            return wheel
        return None

    def is_on_index(self, action: a.Automatic, env: Environment) -> bool:
        """Whether an installer could find an action's wheel by its name and version."""
        if isinstance(action, a.InstallPublished):
            pinned = self._pinned(action, env)
            return pinned is None or pinned.project is not None
        return not isinstance(action, a.InstallBuilt)

    def _named(self, cached: Path, filename: str) -> Path:
        path = self._store.folder("fixes", cached.name[:16]) / Path(filename).name
        with self._store.writing():
            path.unlink(missing_ok=True)
            link_or_copy(cached, path)
        return path

    def _from_index(self, requirement: str, env: Environment) -> Path:
        wanted = Requirement(requirement)
        link = best_link(self._fetcher.offered(wanted.name), wanted, env.python, env.platform, runs_here=True)
        return self._named(self._fetcher.get_from(link.url, link.filename, link.sha256), link.filename)

    def _published(self, action: a.InstallTriton, env: Environment) -> Path:
        """Upstream's wheel: the one that a manifest pins, or else the index's."""
        entry = self._catalog.of_series(action.version)
        pinned = self._pinned(action, env)
        if entry is None or pinned is None:
            return self._from_index(f"{action.name}=={action.version}", env)
        return self._named(self._fetcher.get(pinned, entry.path.parent), pinned.filename)

    def _pinned(self, action: a.InstallTriton, env: Environment) -> Artifact | None:
        entry = self._catalog.of_series(action.version)
        if entry is None or numbers(entry.recipe.version) != numbers(action.version):
            return None
        return published_for(entry, env.python, env.platform)

    def _build(self, action: a.InstallBuilt, env: Environment) -> Path:
        flag, value = action.recipe
        options = replace(
            self._options,
            choice=RecipeChoice(triton=value) if flag == "--triton" else RecipeChoice(recipe=Path(value)),
            targets=TargetChoice(cuda=[action.cuda], python=[str(env.python)]),
            standalone=action.standalone,
            slim=action.trimming == "slim",
            minimal=action.trimming == "minimal",
            require_gpu=gpu_names(_promised(env).gpus),
            checking=_proof_in(env),
            out=self._store.folder("fixes", key_of(action, env.python)[:16]),
        )
        with self._store.workspace() as folder:
            if action.core == "index":
                options = replace(options, core=str(self._published(action, env)))
            elif action.core == "installed":
                # torch pins a nightly with its label, which a CUDA line in the version would no longer meet.
                labelled = "+" not in (env.pinned_version or "")
                options = replace(options, core=str(self._pack(env, folder)), labelled=labelled)
            report = build(options, self._listener)
        for failure in report.errors:
            error = TritonpackError(failure.message, failure.hint)
            error.exit_code = failure.exit_code
            raise error
        _require_passed(report.wheels[0])
        return Path(str(report.wheels[0].path))

    def _pack(self, env: Environment, folder: Path) -> Path:
        """The installed Triton as a wheel again, less any of NVIDIA's files that are damaged."""
        owner = own_core(env)
        assert owner is not None
        self._listener.step(f"Packing the installed {owner}")
        tags = MetadataFields((owner.folder / "WHEEL").read_bytes()).all("Tag")
        path = folder / Path(wheel_filename(owner.name, owner.version, None, tags)).name
        installed.pack(owner, {name: row for name, row in owner.files.items() if name not in env.damage(owner)}, path)
        return path


def _proof_in(env: Environment) -> CheckOptions:
    return CheckOptions(check="full", interpreter=env.executable)


def _promised(env: Environment) -> Machine:
    """The machine that the proof must pass for. The driver was settled by the choice of a line."""
    return Machine(env.machine.gpus)


def _require_passed(report: WheelReport) -> None:
    for check in report.checks:
        if check.status == "fail":
            raise BadWheelError(f"{report.file} failed {check.id}: {check.message}", _BY_HAND)

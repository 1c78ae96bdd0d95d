"""Getting the core for a plan, whichever of the three kinds it has."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .._events import Listener
from .._model.build_record import RecordedCore
from .._model.catalog import Catalog
from .._model.options import BuildOptions
from .._model.origin import Artifact
from .._model.report import Preflight
from .._stages.fetch import Fetcher
from .._system.hashing import sha256_file
from .._system.store import Store
from .planning.plan import Plan

if TYPE_CHECKING:
    from .._stages.source.compile import CoreCompiler
    from .._stages.source.revision import Revision


class ReadyCore(NamedTuple):
    """A core on disk. `version_suffix` marks a nightly, or carries the label of a recipe such as `2.0.0+c8bfe3f548`."""

    core: RecordedCore
    path: Path
    version_suffix: str = ""


class Cores:
    """Fetches, compiles or opens the cores of one build."""

    def __init__(
        self, options: BuildOptions, catalog: Catalog, fetcher: Fetcher, store: Store, listener: Listener
    ) -> None:
        self._options = options
        self._catalog = catalog
        self._fetcher = fetcher
        self._store = store
        self._listener = listener
        self._engine = ""
        self._revisions: dict[Path, Revision] = {}

    def check_can_compile(self, plan: Plan) -> None:
        """Refuse whatever about a source build can be refused before a download."""
        from .._model import source_inputs
        from .._system.container import find_engine

        source = self._options.source
        source_inputs.requirements(plan.entry)
        self._engine = self._engine or find_engine(source.engine)
        if not (source.nightly or source.checkout or source_inputs.source_of(plan.entry).checkout):
            pins = source_inputs.recipe_pins(source_inputs.source_of(plan.entry))
            source_inputs.plan_source(self._catalog, plan.entry, plan.target.python, plan.target.platform, pins)

    def obtain(self, plan: Plan) -> ReadyCore:
        """Get a plan's core."""
        if plan.published is not None:
            path = self._fetcher.get(plan.published, plan.entry.path.parent)
            return ReadyCore(RecordedCore("release", plan.published.publishable()), path)
        if plan.core_kind == "source":
            return self._compile(plan)
        path = Path(str(self._options.core))
        artifact = Artifact(filename=path.name, size=path.stat().st_size, sha256=sha256_file(path))
        return ReadyCore(RecordedCore("wheel", artifact), path)

    def preflight(self, plan: Plan) -> Preflight:
        """Try the start of a plan's compile."""
        return self._compiler(plan).preflight()

    def _compile(self, plan: Plan) -> ReadyCore:
        compiler = self._compiler(plan)
        core, revision = compiler.core(), compiler.revision
        _, plus, label = plan.entry.recipe.version.partition("+")
        suffix = f".dev{revision.date}+git{str(revision.commit)[:8]}" if revision.date else plus + label
        path = self._fetcher.get(core.artifact)
        # Also for a core from the cache, which an earlier release may have compiled without looking.
        compiler.check_whole(path, self._files_of_nearest_release(plan))
        return ReadyCore(core, path, suffix)

    def _files_of_nearest_release(self, plan: Plan) -> Collection[str]:
        nearest = self._catalog.nearest_published(plan.entry.recipe.version)
        if nearest is None or nearest.file_list is None:
            return ()
        return nearest.file_list.in_every_wheel()

    def _compiler(self, plan: Plan) -> "CoreCompiler":
        from .._model.source_inputs import plan_source
        from .._stages.source.compile import CoreCompiler, job_count
        from .._stages.source.revision import checkout_of, find_revision
        from .._system.container import resolve_image

        entry, (_, python, platform), options = plan.entry, plan.target, self._options.source
        if entry.path not in self._revisions:  # So that a branch is resolved once for every Python.
            self._revisions[entry.path] = find_revision(
                entry, options, self._fetcher, self._store, self._listener, self._options.offline
            )
        revision = self._revisions[entry.path]
        checkout = checkout_of(entry, options)
        override = f"--commit {revision.commit}" if options.nightly else ""
        if checkout is not None:
            override = f"--checkout {shlex.quote(str(checkout))}"
        source_plan = plan_source(self._catalog, entry, python, platform, revision.pins, override)
        image = resolve_image(options.image or source_plan.source.image, platform.arch)
        jobs = options.jobs or job_count(source_plan.source.gib_per_job)
        tools = (self._fetcher, self._store, self._listener, self._engine, image)
        return CoreCompiler(source_plan, revision, *tools, jobs, self._options.offline)

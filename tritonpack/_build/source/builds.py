"""Compiling the core for a plan from Triton's source."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ..._catalog import source_inputs
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._events import Listener
from ..._options.groups import SourceOptions
from ..._system import container
from ..._system.store import Store
from ..plan.wheel_plan import WheelPlan
from ..records import ReadyBase
from ..results import Preflight
from .compile import SourceCompiler, job_count
from .revision import Revision, checkout_of, find_revision


@dataclass
class SourceBuilds:
    """Compiles the cores of one build. `overrides` are the flags that change a recipe's source."""

    overrides: SourceOptions
    offline: bool
    catalog: Catalog
    fetcher: Fetcher
    store: Store
    listener: Listener
    _engine: str = field(default="", init=False)
    _revisions: dict[Path, Revision] = field(default_factory=dict, init=False)

    def check_can_compile(self, plan: WheelPlan) -> None:
        """Find the container engine, and refuse whatever can be refused before a download."""
        source_inputs.requirements(plan.entry)
        if not self._engine:
            self._engine = container.find_engine(self.overrides.engine)
        if self.overrides.nightly or self.overrides.checkout:
            return  # What another revision needs is not known until its source is read.
        source = source_inputs.source_of(plan.entry)
        if not source.checkout:
            _, python, platform = plan.target
            pins = source_inputs.recipe_pins(source)
            source_inputs.plan_source(self.catalog, plan.entry, python, platform, pins)

    def preflight(self, plan: WheelPlan) -> Preflight:
        """Try the start of a plan's compile."""
        return self._compiler(plan).preflight()

    def compile(self, plan: WheelPlan) -> ReadyBase:
        """Compile a plan's core, unless the cache has it."""
        compiler = self._compiler(plan)
        core = compiler.core()
        path = self.fetcher.get(core.artifact)
        # Also for a core from the cache, which an earlier release may not have checked.
        compiler.check_whole(path, self._files_of_nearest_release(plan.entry))
        return ReadyBase(core, path, _version_suffix(plan.entry, compiler.revision))

    def _files_of_nearest_release(self, entry: CatalogEntry) -> Collection[str]:
        nearest = self.catalog.nearest_published(entry.recipe.version)
        if nearest is None or nearest.file_list is None:
            return ()
        return nearest.file_list.in_every_wheel()

    def _compiler(self, plan: WheelPlan) -> SourceCompiler:
        _, python, platform = plan.target
        revision = self._revision(plan.entry)
        source_plan = source_inputs.plan_source(
            self.catalog,
            plan.entry,
            python,
            platform,
            revision.pins,
            self._flag_for(plan.entry, revision),
        )
        source = source_plan.source
        image = container.resolve_image(self.overrides.image or source.image, platform.arch)
        jobs = self.overrides.jobs or job_count(source.gib_per_job)
        return SourceCompiler(
            source_plan,
            revision,
            self.fetcher,
            self.store,
            self.listener,
            self._engine,
            image,
            jobs,
            self.offline,
        )

    def _revision(self, entry: CatalogEntry) -> Revision:
        """The revision to compile, kept so that a branch means one commit for every Python."""
        if entry.path not in self._revisions:
            self._revisions[entry.path] = find_revision(
                entry,
                self.overrides,
                self.fetcher,
                self.store,
                self.listener,
                self.offline,
            )
        return self._revisions[entry.path]

    def _flag_for(self, entry: CatalogEntry, revision: Revision) -> str:
        """The flag that selects this revision, for hints. The recipe's own needs none."""
        checkout = checkout_of(entry, self.overrides)
        if checkout is not None:
            return f"--checkout {shlex.quote(str(checkout))}"
        if self.overrides.nightly:
            return f"--commit {revision.commit}"
        return ""


def _version_suffix(entry: CatalogEntry, revision: Revision) -> str:
    """A nightly's date and commit, or else the label of the recipe's version, if it has one."""
    if revision.date:
        return f".dev{revision.date}+git{str(revision.commit)[:8]}"
    _, plus, label = entry.recipe.version.partition("+")
    return plus + label

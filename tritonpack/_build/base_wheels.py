"""Getting the core for a plan: upstream's wheel, the user's own, or one compiled from source."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from .._catalog.build_record import RecordedBase
from .._catalog.catalog import Catalog
from .._catalog.fetch import Fetcher
from .._catalog.manifest import Artifact
from .._events import Listener
from .._options.groups import BuildOptions
from .._system.hashing import sha256_file
from .._system.store import Store
from .plan.wheel_plan import WheelPlan
from .records import ReadyBase

if TYPE_CHECKING:
    from .source.builds import SourceBuilds


@dataclass
class BaseWheels:
    """Gets the cores of one build."""

    options: BuildOptions
    catalog: Catalog
    fetcher: Fetcher
    store: Store
    listener: Listener

    @cached_property
    def from_source(self) -> "SourceBuilds":
        """The compiler of cores."""
        # Deferred: most builds compile nothing, and the source stage is slow to import.
        from .source.builds import SourceBuilds

        return SourceBuilds(
            self.options.source,
            self.options.offline,
            self.catalog,
            self.fetcher,
            self.store,
            self.listener,
        )

    def obtain(self, plan: WheelPlan) -> ReadyBase:
        """Get a plan's core."""
        if plan.published is not None:
            path = self.fetcher.get(plan.published, plan.entry.path.parent)
            return ReadyBase(RecordedBase("release", plan.published.publishable()), path)
        if plan.base_kind == "source":
            return self.from_source.compile(plan)
        path = Path(str(self.options.core))
        artifact = Artifact(filename=path.name, size=path.stat().st_size, sha256=sha256_file(path))
        return ReadyBase(RecordedBase("wheel", artifact), path)

"""`build --dry-run`: the whole plan, with no engine, no network and no wheel written."""

from ..._catalog.fetch import Fetcher
from ..._events import Listener
from ..._options.groups import BuildOptions
from ..._system.store import Store
from ..results import BuildReport
from .build_plan import plan_build
from .fleet import fleet_failures, table_of_made


def dry_run(options: BuildOptions, listener: Listener) -> BuildReport:
    """Plan a build, and describe it."""
    # Deferred: `build` imports this module too, and the source stage is slow to import.
    from .description import describe

    fetcher = Fetcher(Store(), listener, options.index_url, offline=True)
    planned = plan_build(options, fetcher, listener)
    errors = planned.refused + fleet_failures(planned.fleet)
    return BuildReport(
        ok=not errors,
        level=planned.criteria.level,
        wheels=[],
        plans=[describe(plan, options, planned.criteria.catalog) for plan in planned.wheels],
        errors=errors,
        fleet=table_of_made(planned.fleet, planned.wheels),
    )

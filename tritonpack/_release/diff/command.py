"""`diff`: find two wheels, or two folders or sites, compare them and show the result."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import Listener, current_listener
from ..._options import flags
from ..._options.flag import Flag, public
from ..._options.groups import TargetChoice
from ..._options.values import StrPath, Texts, read_percent, texts
from ..._report.console import Console
from ..._report.files import ReportFiles
from ..._report.writers import as_text
from ..._scan.shared import SharedScans
from ..._system.store import Store
from ..._text import redact
from ..._verify.named_wheels import Finder, find_wheels, is_url, wheels_in
from ..._wheels.tags import WheelTarget
from . import reports
from .comparison import WheelSet, compare, compare_sets
from .regressions import DEFAULT_MAX_GROWTH, REGRESSIONS, Policy, regression_ids
from .results import Difference, FailOn, SetDifference
from .sides import Side, current_wheels, highest_versions, is_retired, purpose_in_site, read_side

_TWO_OF_A_KIND = "diff takes two wheels, or two folders or sites."


@dataclass(frozen=True)
class _SetReader:
    """Reads the current wheels of a folder or site. A site's older and yanked wheels are not fetched."""

    finder: Finder
    listener: Listener
    catalog: Catalog = field(default_factory=Catalog)
    shared: SharedScans = field(default_factory=SharedScans)

    def read(self, name: str, successor: WheelSet | None = None) -> WheelSet:
        """Given the `successor` of a site, leave out what the site has retired and the successor lacks too."""
        if site := self.finder.site(name):
            current = current_wheels(site.wheels)
            if successor is not None:
                offered = {wheel.purpose for wheel in successor.wheels}
                current = [
                    each for each in current if purpose_in_site(each) in offered or not is_retired(each, site.wheels)
                ]
            wheels = [self._side(self.finder.file_of(wheel, site), wheel.filename) for wheel in current]
            return WheelSet(site.name, wheels, passed_over=len(site.wheels) - len(wheels))
        every_wheel = [self._side(path, path.name) for path in _wheels_below(Path(name))]
        wheels = highest_versions(every_wheel, name)
        return WheelSet(name, wheels, passed_over=len(every_wheel) - len(wheels))

    def _side(self, path: Path, filename: str) -> Side:
        self.listener.step(f"Reading {filename}")
        return read_side(path, filename, self.catalog, self.shared)


def _wheels_below(folder: Path) -> list[Path]:
    """A folder's wheels. Those of an exact version share a name, so they may lie in folders such as `cu128`."""
    if not any(folder.glob("*.whl")) and (by_cuda_version := sorted(folder.glob("cu[0-9]*/*.whl"))):
        return by_cuda_version
    return wheels_in(folder)


@public
def diff(
    old: Annotated[
        StrPath,
        Flag("OLD", "a wheel, a folder, a site, a URL, or a requirement such as triton==3.6.0", positional=True),
    ],
    new: Annotated[
        StrPath, Flag("NEW", "what to compare with it: another wheel, or another folder or site", positional=True)
    ],
    *,
    fail_on: Annotated[
        FailOn,
        Flag(
            "WHAT",
            "exit 1 for any change, or only for one that hurts a user (default: %(default)s)",
            choices=("change", "regression"),
        ),
    ] = "change",
    accept: Annotated[
        Texts, Flag("ID", f"show these regressions, but do not fail for them: {', '.join(REGRESSIONS)}", several=True)
    ] = (),
    max_growth: Annotated[
        float, Flag("PERCENT", "growth past this is a regression (default: %(default)s)", read=read_percent)
    ] = DEFAULT_MAX_GROWTH,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
    summary: flags.Summary = None,
) -> Difference | SetDifference:
    """Compare as `tritonpack diff` does. Test the result's `ok`.

    Two wheels give a Difference, and two folders or sites a SetDifference.
    """
    files = ReportFiles(summary=summary)
    policy = Policy(fail_on, max_growth, regression_ids(texts(accept)))
    found = _compare_named(os.fspath(old), os.fspath(new), policy, index_url, offline)
    files.write(found, summary=reports.markdown)
    return found


FUNCTION = diff


def run(
    console: Console,
    *,
    verbose: Annotated[bool, Flag(None, "list every file", spellings=("--verbose", "-v"))] = False,
    **options: Any,
) -> int:
    """Compare two wheels, or two folders or sites."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    found = diff(**options)
    console.show(found, as_text(reports.document(found, verbose)))
    if found.fail_on == "regression":
        console.annotate(map(reports.annotation, found.regressions))
    return int(not found.ok)


def _compare_named(
    old: str, new: str, policy: Policy, index_url: str | None, offline: bool
) -> Difference | SetDifference:
    """Compare two wheels, or two sets of them."""
    listener = current_listener()
    store = Store()
    fetcher = Fetcher(store, listener, index_url, offline)
    if not _is_set(old) and not _is_set(new):
        return _diff_wheels(old, new, policy, fetcher, store)
    for name, other in ((old, new), (new, old)):
        if not _is_set(name):
            raise _not_a_set(name, other)
    with ExitStack() as stack:
        reader = _SetReader(Finder(TargetChoice(), Catalog().system, fetcher, store, stack), listener)
        new_set = reader.read(new)
        old_set = reader.read(old, successor=new_set if policy.fail_on == "regression" else None)
        return compare_sets(old_set, new_set, policy)


def _is_set(name: str) -> bool:
    if is_url(name):
        return not urlsplit(name).path.endswith(".whl")
    return os.path.isdir(name)


def _not_a_set(name: str, other: str) -> UsageError:
    if is_url(name) or os.path.isfile(name):
        return UsageError(f"{redact(name)} is one wheel, and {redact(other)} is not a file.", _TWO_OF_A_KIND)
    message = f"There is no folder {name} to compare with {redact(other)}."
    return UsageError(message, f"Check the path. {_TWO_OF_A_KIND}")


def _diff_wheels(old: str, new: str, policy: Policy, fetcher: Fetcher, store: Store) -> Difference:
    """Compare two wheels. A requirement is resolved for the other wheel's Python and CPU."""
    catalog = Catalog()
    system = catalog.system
    targets = TargetChoice()
    for name in (old, new):
        if name.endswith(".whl"):
            made_for = WheelTarget.of(Path(name).name)
            if made_for.python is not None:
                system = made_for.platform.system
                targets = TargetChoice(python=[str(made_for.python)], arch=[made_for.platform.arch])
    with find_wheels([old, new], targets, system, fetcher, store) as (found_old, found_new):
        return compare(found_old.wheels[0], found_new.wheels[0], catalog, policy)

"""`diff`: find two wheels, or two folders or sites, compare them and show the result."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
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
from ..._options.values import StrPath, Texts, read_percent, require_report_paths, texts
from ..._report.console import Annotation, Console, Field, fields, one_line, table
from ..._report.files import ReportFiles
from ..._scan.shared import SharedScans
from ..._system.store import Store
from ..._text import count, qualified, redact, size_text
from ..._triton.platform import feature_list
from ..._verify.named_wheels import Finder, find_wheels, is_url, wheels_in
from ..._wheels.tags import WheelTarget
from . import reports
from .comparison import WheelSet, compare, compare_sets
from .regressions import DEFAULT_MAX_GROWTH, REGRESSIONS, Policy, regression_ids
from .results import Change, Difference, FailOn, Regression, SetDifference
from .sides import Side, current_wheels, highest_versions, read_side

_TWO_OF_A_KIND = "diff takes two wheels, or two folders or sites."
_FILES_SHOWN = 15


@dataclass(frozen=True)
class _SetReader:
    """Reads the current wheels of a folder or site. A site's older and yanked wheels are not fetched."""

    finder: Finder
    listener: Listener
    catalog: Catalog = field(default_factory=Catalog)
    shared: SharedScans = field(default_factory=SharedScans)

    def read(self, name: str) -> WheelSet:
        if site := self.finder.site(name):
            current = current_wheels(site.wheels)
            wheels = [self._side(self.finder.file_of(wheel, site), wheel.filename) for wheel in current]
            return WheelSet(site.name, wheels, passed_over=len(site.wheels) - len(wheels))
        every_wheel = [self._side(path, path.name) for path in wheels_in(Path(name))]
        wheels = highest_versions(every_wheel, name)
        return WheelSet(name, wheels, passed_over=len(every_wheel) - len(wheels))

    def _side(self, path: Path, filename: str) -> Side:
        self.listener.step(f"Reading {filename}")
        return read_side(path, filename, self.catalog, self.shared)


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
    require_report_paths(summary)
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
    console.show(found, _show(found, verbose))
    if found.fail_on == "regression":
        console.annotate(map(_annotation, found.regressions))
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
        return compare_sets(reader.read(old), reader.read(new), policy)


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


def _show(found: Difference | SetDifference, verbose: bool) -> Iterator[str]:
    if isinstance(found, SetDifference):
        yield from _sets(found, verbose)
        yield from _verdict(found)
        return
    yield from _wheels(found, verbose)
    if found.fail_on == "regression":
        yield ""
        yield from _verdict(found)


def _sets(found: SetDifference, verbose: bool) -> Iterator[str]:
    for pair in found.pairs:
        yield from _heading(pair)
        yield from fields([*_summary(pair), ("files", reports.file_counts(pair))])
        if verbose:
            yield from _every_file_list(pair, verbose)
        yield ""
    unpaired = [("no longer there", name) for name in found.wheels_removed]
    unpaired += [("new", name) for name in found.wheels_added]
    if unpaired:
        yield from fields(unpaired, indent="")
        yield ""
    if found.passed_over:
        yield reports.passed_over(found)
        yield ""


def _verdict(found: Difference | SetDifference) -> Iterator[str]:
    for wheel, regressions in groupby(found.regressions, key=attrgetter("wheel")):
        yield f"Since {one_line(wheel)}"
        yield from table(map(_regression_row, regressions), "  ")
        yield ""
    yield reports.conclusion(found)
    if advice := reports.how_to_accept(found):
        yield advice


def _regression_row(regression: Regression) -> list[str]:
    return [reports.status(regression), regression.id, reports.wording(regression)]


def _annotation(regression: Regression) -> Annotation:
    message = f"Since {regression.wheel}: {reports.wording(regression)}"
    if regression.accepted:
        return Annotation("warning", f"{regression.id} (accepted)", message)
    return Annotation("error", regression.id, message)


def _wheels(found: Difference, verbose: bool) -> Iterator[str]:
    if found.identical:
        yield "The wheels hold the same files."
        return
    yield from _heading(found)
    yield from fields(_summary(found))
    yield from _every_file_list(found, verbose)


def _heading(found: Difference) -> Iterator[str]:
    yield f"--- {one_line(found.old)}"
    yield f"+++ {one_line(found.new)}"


def _every_file_list(found: Difference, verbose: bool) -> Iterator[str]:
    yield from _files(found.added, "added", verbose)
    yield from _files(found.removed, "removed", verbose)
    yield from _files(found.changed, "changed", verbose)
    yield from _files(found.modes, "with another mode", verbose)


def _summary(found: Difference) -> Iterator[Field]:
    for change in (*found.summary, *found.tools):
        yield _row(change)
    yield "GPUs gained", qualified(", ".join(found.gpus_gained), found.estimated)
    yield "GPUs lost", qualified(", ".join(found.gpus_lost), found.estimated)
    yield "features gained", qualified(feature_list(found.features_gained), found.estimated)
    yield "features lost", qualified(feature_list(found.features_lost), found.estimated)
    for requirement in found.requirements_added:
        yield "now requires", requirement
    for requirement in found.requirements_removed:
        yield "no longer requires", requirement


def _files(changes: list[Change], how: str, verbose: bool) -> Iterator[str]:
    """List files, the largest first."""
    if not changes:
        return
    shown = sorted(changes, key=_size, reverse=True)
    if not verbose:
        shown = shown[:_FILES_SHOWN]
    yield f"\n{count(len(changes), 'file')} {how}"
    yield from table(map(_row, shown), "  ")
    if len(shown) < len(changes):
        yield f"  and {len(changes) - len(shown)} smaller (--verbose lists them)"


def _size(change: Change) -> int:
    return max((value for value in (change.old, change.new) if isinstance(value, int)), default=0)


def _row(change: Change) -> Field:
    return change.name, f"{_value(change.old)} -> {_value(change.new)}"


def _value(value: str | int | None) -> str:
    if isinstance(value, int):
        return size_text(value)
    return value or "none"

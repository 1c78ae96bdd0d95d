"""`diff`'s result as a document, and its GitHub annotations."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from ..._report.console import Annotation, Field
from ..._report.document import Block, Document, Entry, Section, Table, labelled
from ..._report.writers import as_markdown
from ..._text import count, qualified, size_text
from ..._triton.platform import feature_list
from .results import Change, Difference, Regression, SetDifference

_FILES_SHOWN = 15


def document(found: Difference | SetDifference, verbose: bool = False) -> Document:
    """The whole report. `verbose` lists every file."""
    blocks: list[Block] = []
    if isinstance(found, SetDifference):
        blocks += _sets(found, verbose)
    else:
        blocks += _wheels(found, verbose)
    if not _is_plain(found):
        blocks += _regressions(found)
    overview: list[Block] = list(_overview(found))
    if isinstance(found, SetDifference) and found.passed_over:
        passed_over = Entry("dim", f"Not compared: {count(found.passed_over, 'older or yanked wheel')}.")
        blocks.append(passed_over)
        overview.append(passed_over)
    preamble = f"From {found.old} to {found.new}."
    return Document("a comparison", found.ok, _conclusion(found), preamble, blocks, _how_to_accept(found), overview)


def markdown(found: Difference | SetDifference) -> str:
    """The result as a GitHub step summary."""
    return as_markdown(document(found))


def annotation(regression: Regression) -> Annotation:
    """A regression as an error, or as a warning if it was accepted."""
    message = f"Since {regression.wheel}: {_wording(regression)}"
    if regression.accepted:
        return Annotation("warning", f"{regression.id} (accepted)", message)
    return Annotation("error", regression.id, message)


def _is_plain(found: Difference | SetDifference) -> bool:
    """Whether two wheels were compared only to see what changed, so that neither passes or fails."""
    return isinstance(found, Difference) and found.fail_on == "change"


def _conclusion(found: Difference | SetDifference) -> str:
    """Say in one line how a comparison ended."""
    if _is_plain(found):
        return "The wheels hold the same files." if found.identical else "The wheels differ."
    if found.fail_on == "change":
        if found.identical:
            return "Passed: the wheels hold the same files."
        return "Failed: the wheels differ."
    if not found.regressions:
        return "Passed: no regression."
    failing = [regression for regression in found.regressions if not regression.accepted]
    if not failing:
        return f"Passed: {count(len(found.regressions), 'regression')}, accepted."
    return f"Failed: {count(len(failing), 'regression')}."


def _how_to_accept(found: Difference | SetDifference) -> str:
    """The flag with which a comparison that failed for regressions would pass, or nothing."""
    if found.ok or found.fail_on == "change":
        return ""
    ids = sorted({regression.id for regression in found.regressions})
    return f"If this is meant, pass --accept {','.join(ids)}"


def _wheels(found: Difference, verbose: bool) -> Iterator[Block]:
    if not found.identical:
        yield _pair(found, list(_changes(found)))
        yield from _file_lists(found, verbose)
    elif not _is_plain(found):  # Otherwise the conclusion says so.
        yield Entry("", "The wheels hold the same files.")


def _sets(found: SetDifference, verbose: bool) -> Iterator[Block]:
    for pair in found.pairs:
        yield _pair(pair, [*_changes(pair), ("files", _file_counts(pair))])
        if verbose:
            yield from _file_lists(pair, verbose)
    unpaired = [("no longer there", name) for name in found.wheels_removed]
    unpaired += [("new", name) for name in found.wheels_added]
    yield labelled(unpaired)


def _pair(pair: Difference, changes: list[Field]) -> Section:
    return Section(f"--- {pair.old}", [labelled(changes)], subtitle=f"+++ {pair.new}")


def _changes(pair: Difference) -> Iterator[Field]:
    yield from map(_row, [*pair.summary, *pair.tools])
    yield "GPUs gained", qualified(", ".join(pair.gpus_gained), pair.estimated)
    yield "GPUs lost", qualified(", ".join(pair.gpus_lost), pair.estimated)
    yield "features gained", qualified(feature_list(pair.features_gained), pair.estimated)
    yield "features lost", qualified(feature_list(pair.features_lost), pair.estimated)
    for requirement in pair.requirements_added:
        yield "now requires", requirement
    for requirement in pair.requirements_removed:
        yield "no longer requires", requirement


def _files_by_change(pair: Difference) -> dict[str, list[Change]]:
    groups = {"added": pair.added, "removed": pair.removed, "changed": pair.changed, "with another mode": pair.modes}
    return {how: files for how, files in groups.items() if files}


def _file_counts(pair: Difference) -> str:
    counts = [f"{len(files)} {how}" for how, files in _files_by_change(pair).items()]
    return ", ".join(counts) or "the same"


def _file_lists(pair: Difference, verbose: bool) -> Iterator[Section]:
    """The files that differ in each way, the largest first."""
    for how, files in _files_by_change(pair).items():
        shown = sorted(files, key=_size, reverse=True)
        if not verbose:
            shown = shown[:_FILES_SHOWN]
        blocks: list[Block] = [labelled(map(_row, shown))]
        if len(shown) < len(files):
            blocks.append(Entry("dim", f"and {len(files) - len(shown)} smaller (--verbose lists them)"))
        yield Section(f"{count(len(files), 'file')} {how}", blocks)


def _size(change: Change) -> int:
    return max((value for value in (change.old, change.new) if isinstance(value, int)), default=0)


def _row(change: Change) -> Field:
    return change.name, f"{_value(change.old)} -> {_value(change.new)}"


def _value(value: str | int | None) -> str:
    if isinstance(value, int):
        return size_text(value)
    return value or "none"


def _regressions(found: Difference | SetDifference) -> Iterator[Section]:
    for wheel, regressions in groupby(found.regressions, key=attrgetter("wheel")):
        rows = [[_status(each), each.id, _wording(each)] for each in regressions]
        yield Section(f"Since {wheel}", [Table([], rows)])


def _wording(regression: Regression) -> str:
    """A regression's message, marked if it is an estimate."""
    return qualified(regression.message, regression.estimated)


def _status(regression: Regression) -> str:
    """Whether a regression fails the comparison, in a word."""
    if regression.accepted:
        return "accepted"
    return "FAIL"


def _overview(found: Difference | SetDifference) -> Iterator[Table]:
    """A row for each regression, and one for each pair of wheels."""
    if found.regressions:
        rows = [[each.wheel, each.id, _status(each), _wording(each)] for each in found.regressions]
        yield Table(["Old wheel", "Regression", "Result", "What changed"], rows)
    yield Table(["Old", "New", "Files", "Gained"], _wheel_rows(found))


def _wheel_rows(found: Difference | SetDifference) -> list[list[str]]:
    if isinstance(found, Difference):
        return [_pair_row(found)]
    rows = [_pair_row(pair) for pair in found.pairs]
    rows += [[name, "none", "", ""] for name in found.wheels_removed]
    rows += [["none", name, "", ""] for name in found.wheels_added]
    return rows


def _pair_row(pair: Difference) -> list[str]:
    gains = [", ".join(pair.gpus_gained), feature_list(pair.features_gained)]
    gained = qualified("; ".join(filter(None, gains)), pair.estimated)
    return [pair.old, pair.new, _file_counts(pair), gained]

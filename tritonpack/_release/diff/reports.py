"""`diff`'s result in words that the terminal and a GitHub step summary share."""

from ..._report.document import Block, Document, Entry, Table
from ..._report.writers import as_markdown
from ..._text import count, qualified
from ..._triton.platform import feature_list
from .results import Difference, Regression, SetDifference


def conclusion(found: Difference | SetDifference) -> str:
    """Say in one line how a comparison ended."""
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


def how_to_accept(found: Difference | SetDifference) -> str:
    """The flag with which a comparison that failed for regressions would pass, or nothing."""
    if found.ok or found.fail_on == "change":
        return ""
    ids = sorted({regression.id for regression in found.regressions})
    return f"If this is meant, pass --accept {','.join(ids)}"


def passed_over(found: SetDifference) -> str:
    """Say how many wheels were not compared, if any were not."""
    if not found.passed_over:
        return ""
    return f"Not compared: {count(found.passed_over, 'older or yanked wheel')}."


def wording(regression: Regression) -> str:
    """A regression's message, marked if it is an estimate."""
    return qualified(regression.message, regression.estimated)


def status(regression: Regression) -> str:
    """Whether a regression fails the comparison, in a word."""
    if regression.accepted:
        return "accepted"
    return "FAIL"


def file_counts(pair: Difference) -> str:
    """How many files differ, and in which way."""
    groups = {"added": pair.added, "removed": pair.removed, "changed": pair.changed, "with another mode": pair.modes}
    counts = [f"{len(files)} {how}" for how, files in groups.items() if files]
    return ", ".join(counts) or "the same"


def markdown(found: Difference | SetDifference) -> str:
    """The result as a GitHub step summary."""
    blocks: list[Block] = []
    if found.regressions:
        rows = [[each.wheel, each.id, status(each), wording(each)] for each in found.regressions]
        blocks.append(Table(["Old wheel", "Regression", "Result", "What changed"], rows))
    if advice := how_to_accept(found):
        blocks.append(Entry("", advice))
    blocks.append(Table(["Old", "New", "Files", "Gained"], _wheel_rows(found)))
    if isinstance(found, SetDifference) and found.passed_over:
        blocks.append(Entry("dim", passed_over(found)))
    preamble = f"From {found.old} to {found.new}."
    return as_markdown(Document("a comparison", found.ok, conclusion(found), preamble, blocks))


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
    return [pair.old, pair.new, file_counts(pair), gained]

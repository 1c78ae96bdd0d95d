"""The model of a report. A command fills it with plain text, and `writers.py` lays it out and escapes it."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from .results import Check, SourceLocation

Tone = Literal["fail", "warn", "pass", "dim", ""]


class Entry(NamedTuple):
    """A paragraph: a title, the `lines` under it, and the source `locations` that it is about.

    `quoted` comes last. It is a program's own output, which is never wrapped.
    """

    tone: Tone
    title: str
    lines: Sequence[str] = ()
    locations: Sequence[SourceLocation] = ()
    quoted: Sequence[str] = ()

    @property
    def body(self) -> list[str]:
        """The lines under the title, with the quoted ones indented."""
        return [*self.lines, *(f"  {line}" for line in self.quoted)]

    @property
    def text(self) -> str:
        """The title and the body, as plain text."""
        below = [f"  {part}".rstrip() for line in self.body for part in line.split("\n")]
        return "\n".join([self.title.replace("\n", " "), *below])


class Cell(NamedTuple):
    """A table cell that is more than a string. `brief` replaces its text in a narrow terminal.

    Only HTML shows the rest: `notes` in small print, a `link` to a section's anchor, and a `bar` from 0 to 1.
    """

    text: str
    tone: Tone = ""
    brief: str = ""
    style: Literal["nowrap", "wrap", "code", "number"] = "nowrap"
    notes: Sequence[str] = ()
    link: str = ""
    bar: float | None = None

    def __str__(self) -> str:
        return self.text


Row = Sequence[Cell | str]


class Table(NamedTuple):
    """A table. In a matrix, the first `key_columns` name a row, and each other column is one GPU's result.

    `legend` explains the cells, and `brief_legend` their brief forms.
    A table with no `heading` is a list, whose rows a terminal shows whole.
    """

    heading: Row
    rows: Sequence[Row]
    key_columns: int = 0
    legend: Sequence[str] = ()
    brief_legend: Sequence[str] = ()


def labelled(values: Iterable[tuple[str, str]]) -> Table:
    """A list of labels and their values, less those that are empty."""
    return Table([], [[Cell(label, "dim"), value] for label, value in values if value])


class Checks(NamedTuple):
    """The results of checks, with what users would see of each problem, and its fix."""

    checks: Sequence[Check]

    @property
    def table(self) -> Table:
        """A row for each check."""
        rows = []
        for check in self.checks:
            status = Cell(check.status, "dim" if check.status == "skip" else check.status)
            message = Cell(check.message, style="wrap", notes=_advice(check))
            rows.append([status, Cell(check.id, style="code"), message])
        return Table([], rows)


class Section(NamedTuple):
    """A titled part of a report. One that can `fold` is shown only in an HTML page."""

    title: str
    blocks: Sequence["Block"]
    anchor: str = ""
    fold: Literal["open", "closed", ""] = ""
    subtitle: str = ""


Block = Entry | Table | Checks | Section


class Document(NamedTuple):
    """A whole report. `subject` names an HTML page, and `preamble` follows the heading of a page or a step summary.

    `note` follows the conclusion in every format. An `overview` replaces the `blocks` in a step summary.
    """

    subject: str
    ok: bool
    conclusion: str
    preamble: str
    blocks: Sequence[Block]
    note: str = ""
    overview: Sequence[Block] = ()


class Case(NamedTuple):
    """A JUnit test case. It passes if it has no `problems`, and is skipped if none of them has the tone "fail"."""

    name: str
    problems: Sequence[Entry] = ()
    output: Sequence[Entry] = ()
    location: SourceLocation | None = None

    @classmethod
    def of(cls, check: Check) -> "Case":
        """A check as a test case. JUnit has no warnings, so one is the output of a case that passes."""
        if check.status == "fail":
            return cls(check.id, [Entry("fail", check.message, _advice(check))])
        if check.status == "skip":
            return cls(check.id, [Entry("dim", check.message)])
        if check.status == "warn":
            return cls(check.id, output=[Entry("warn", f"warning: {check.message}", _advice(check))])
        return cls(check.id)


class Suite(NamedTuple):
    """A JUnit test suite, with the lines of its standard output."""

    name: str
    cases: Sequence[Case]
    output: Sequence[str] = ()


def _advice(check: Check) -> list[str]:
    texts = {"Users see": check.symptom, "Fix": check.hint}
    return [f"{label}: {text}" for label, text in texts.items() if text]

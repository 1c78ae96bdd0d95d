"""The model of a report. A command fills it with plain text, and `writers.py` lays it out and escapes it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from .results import SourceLocation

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
    """

    heading: Row
    rows: Sequence[Row]
    key_columns: int = 0
    legend: Sequence[str] = ()
    brief_legend: Sequence[str] = ()


class Section(NamedTuple):
    """A titled part of a report. An HTML page can fold it, and the other formats leave out one that is "closed"."""

    title: str
    blocks: Sequence["Block"]
    anchor: str = ""
    fold: Literal["open", "closed", ""] = ""


Block = Entry | Table | Section


class Document(NamedTuple):
    """A whole report. `subject` names an HTML page, and `preamble` follows the heading of a page or a step summary."""

    subject: str
    ok: bool
    conclusion: str
    preamble: str
    blocks: Sequence[Block]


class Case(NamedTuple):
    """A JUnit test case. It passes if it has no `problems`, and is skipped if none of them has the tone "fail"."""

    name: str
    problems: Sequence[Entry] = ()
    output: Sequence[Entry] = ()
    location: SourceLocation | None = None


class Suite(NamedTuple):
    """A JUnit test suite, with the lines of its standard output."""

    name: str
    cases: Sequence[Case]
    output: Sequence[str] = ()

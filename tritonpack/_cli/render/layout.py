"""Columns and labels, shared by the renderers."""

from collections.abc import Iterable, Iterator, Sequence

STATUS_WORDS = {"pass": "pass", "warn": "warn", "fail": "FAIL", "skip": "skip"}
_CHANGES_SHOWN = 12

# A label and its value.
Field = tuple[str, str]


def one_line(text: str) -> str:
    """Spell out line breaks, so that a name or message cannot start a line of its own."""
    return text.replace("\n", "\\n")


def table(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Lay rows out in columns."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        yield (indent + "  ".join(padded)).rstrip()


def fields(labelled: Iterable[Field], indent: str = "  ") -> Iterator[str]:
    """Lay out labelled values, and leave out those that are empty."""
    return table([(label, value) for label, value in labelled if value], indent)


def indented(text: str, indent: str) -> list[str]:
    """Indent every line of a text."""
    return [indent + line for line in text.splitlines()]


def drift(changes: Sequence[str]) -> list[str]:
    """The first lines by which a file differs from what a command would write."""
    return [f"    {change}" for change in changes[:_CHANGES_SHOWN]]

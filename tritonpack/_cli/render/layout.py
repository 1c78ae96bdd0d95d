"""Columns and labels, shared by the renderers."""

from collections.abc import Iterable, Iterator, Sequence

STATUS_WORDS = {"pass": "pass", "warn": "warn", "fail": "FAIL", "skip": "skip"}


def one_line(text: object) -> str:
    """Spell out line breaks, so that a name or message cannot start a line of its own."""
    return str(text).replace("\n", "\\n")


def table(rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[str]:
    """Lay rows out in columns."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield (indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip()


def fields(*pairs: tuple[str, object]) -> Iterator[str]:
    """Labelled values; empty ones are left out."""
    return table(((label, value) for label, value in pairs if value), "  ")


def indented(text: str, indent: str) -> list[str]:
    """Indent every line of a text."""
    return [indent + line for line in text.splitlines()]

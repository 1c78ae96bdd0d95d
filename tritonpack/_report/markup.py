"""Markdown and XML in which any text stays text."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from .._text import printable

_MARKUP = re.compile(r"[][<>&|`*~!@#$\\]|(?<!\w)_|:(?=//)")


def markdown_text(text: str) -> str:
    """A text on one line. Whatever Markdown or HTML would act on is written as a character reference."""
    on_one_line = printable(" ".join(text.split()))
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", on_one_line)


def markdown_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    rule = ["---"] * len(heading)
    return ["| " + " | ".join(map(markdown_text, row)) + " |" for row in (heading, rule, *rows)]


def markdown_block(text: str) -> list[str]:
    """A text as it is, between fences that are longer than any in it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return [f"{fence}text", printable(text), fence]


def xml_document(root: ElementTree.Element) -> bytes:
    """An element as an indented file."""
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"

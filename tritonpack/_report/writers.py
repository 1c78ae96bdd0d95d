"""A report as text, Markdown, HTML and JUnit XML. In each, a string from a wheel or a log stays text."""

import re
import shlex
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from .._events import current_command
from .._text import printable
from .._version import __version__
from .console import STATUS_WORDS, fields, one_line, table
from .document import Block, Case, Cell, Checks, Document, Entry, Section, Suite, Table

_LOG_WIDTH = 120
_MIN_WIDTH = 80
_MIN_NAME_WIDTH = 16
_HANGING_INDENT = 4
_SECTION_INDENT = "  "
_MARKUP = re.compile(r"[][<>&|`*~!@#$\\]|(?<!\w)_|:(?=//)")
_MAX_SUMMARY_CHARACTERS = 200_000  # GitHub refuses a step's whole summary if it passes 1 MiB.


def as_text(document: Document) -> Iterator[str]:
    """The lines for a terminal or a log, with the conclusion last."""
    width = _terminal_width()
    for block in document.blocks:
        lines = list(_text_block(block, width))
        yield from lines
        if lines and not isinstance(block, Entry):
            yield ""
    yield from _wrapped(document.conclusion, width)
    if document.note:
        yield from _wrapped(document.note, width)


def section_text(section: Section) -> Iterator[str]:
    """The lines of one section, for a command that prints no whole document."""
    return _text_block(section, _terminal_width())


def as_markdown(document: Document) -> str:
    """A GitHub step summary."""
    paragraphs = [f"## {_escaped(document.conclusion)}"]
    paragraphs += [_escaped(text) for text in (document.preamble, document.note) if text]
    room = _MAX_SUMMARY_CHARACTERS
    for block in _flattened(document.overview or document.blocks):
        if isinstance(block, Table):
            paragraphs += _markdown_table(block)
            continue
        room -= len(block.text)
        if room < 0:
            paragraphs.append("The rest is in the job's log.")
            break
        paragraphs += _markdown_entry(block)
    return "\n\n".join(paragraphs) + "\n\n"


def as_html(document: Document, trailing: Sequence[str] = ()) -> bytes:
    """One self-contained page, which says when and how it was made. `trailing` is the user's command, redacted."""
    from .pages import render  # jinja2 would slow every run that writes no page.

    command = current_command.get()
    if trailing:
        command += f" -- {shlex.join(trailing)}"
    return render("report.html", document=document, time=datetime.now(UTC), version=__version__, command=command)


def as_junit(name: str, suites: Iterable[Suite]) -> bytes:
    """A JUnit XML file."""
    root = Element("testsuites", name=name)
    for suite in suites:
        element = SubElement(root, "testsuite", name=printable(suite.name), errors="0")
        element.extend([_junit_case(case, suite) for case in suite.cases])
        if suite.output:
            SubElement(element, "system-out").text = printable("\n".join(suite.output))
        _add_totals(element)
    _add_totals(root)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _flattened(blocks: Iterable[Block]) -> Iterator[Entry | Table]:
    for block in blocks:
        if isinstance(block, Checks):
            yield block.table
        elif not isinstance(block, Section):
            yield block
        elif not block.fold:
            yield Entry("", f"{block.title} {block.subtitle}")
            yield from _flattened(block.blocks)


def _terminal_width() -> int:
    """The terminal's width, which is 0 for a file or a pipe."""
    return shutil.get_terminal_size((0, 0)).columns


def _wrapped(text: str, width: int) -> Iterator[str]:
    """Break lines between words, but only on a terminal: a log is searched by whole lines."""
    for line in text.split("\n"):
        if not width or len(line) <= width:
            yield line
            continue
        indent = " " * (len(line) - len(line.lstrip()) + _HANGING_INDENT)
        yield from textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _text_block(block: Block, width: int) -> Iterator[str]:
    if isinstance(block, Entry):
        return _text_entry(block, width)
    if isinstance(block, Checks):
        return _text_checks(block)
    if isinstance(block, Section):
        return _text_section(block, width)
    if block.heading:
        return _text_table(block, width)
    return table([list(map(str, row)) for row in block.rows])


def _text_section(section: Section, width: int) -> Iterator[str]:
    """The title, and under it the blocks, indented and with no blank line among them."""
    if section.fold:
        return
    yield one_line(section.title)
    if section.subtitle:
        yield one_line(section.subtitle)
    inner_width = max(width - len(_SECTION_INDENT), 0)
    for block in section.blocks:
        yield from (_SECTION_INDENT + line for line in _text_block(block, inner_width) if line)


def _text_checks(block: Checks) -> Iterator[str]:
    for check in block.checks:
        status = f"{STATUS_WORDS[check.status]} "
        yield f"{status}{check.id}: {one_line(check.message)}"
        yield from fields([("users see:", check.symptom), ("fix:", check.hint)], indent=" " * len(status))


def _text_entry(entry: Entry, width: int) -> Iterator[str]:
    yield from _wrapped(entry._replace(quoted=()).text, width)
    for line in entry.quoted:
        yield f"    {line}".rstrip()
    if entry.body or entry.tone == "fail":
        yield ""


def _text_table(block: Table, terminal_width: int) -> Iterator[str]:
    """A table that is too wide gets brief cells, and is split by columns if that is not enough."""
    width = max(terminal_width or _LOG_WIDTH, _MIN_WIDTH)
    rows = [list(map(str, row)) for row in (block.heading, *block.rows)]
    legend = block.legend
    if max(map(len, table(rows))) > width:
        rows = [list(map(_brief, row)) for row in (block.heading, *block.rows)]
        legend = block.brief_legend
    for number, part in enumerate(_parts_that_fit(rows, block.key_columns or 1, width)):
        if number:
            yield ""
        yield from _text_rows(part, width)
    if legend:
        yield ""
        yield from _wrapped("\n".join(legend), terminal_width)


def _brief(cell: Cell | str) -> str:
    if isinstance(cell, Cell) and cell.brief:
        return cell.brief
    return str(cell)


def _parts_that_fit(rows: list[list[str]], key_columns: int, width: int) -> Iterator[list[list[str]]]:
    """Halve a table until it fits. Each part repeats the key columns."""
    longest_name = max((len(row[0]) for row in rows[1:]), default=0)
    results = len(rows[0]) - key_columns
    if results < 2 or _room_for_names(rows, width) >= min(longest_name, _MIN_NAME_WIDTH):
        yield rows
        return
    middle = key_columns + (results + 1) // 2
    yield from _parts_that_fit([row[:middle] for row in rows], key_columns, width)
    yield from _parts_that_fit([row[:key_columns] + row[middle:] for row in rows], key_columns, width)


def _room_for_names(rows: Sequence[Sequence[str]], width: int) -> int:
    return width - max(map(len, table(["", *row[1:]] for row in rows)))


def _text_rows(rows: list[list[str]], width: int) -> Iterator[str]:
    """A name that is too long gets a line of its own, and one that repeats the row above is left out."""
    name_width = max(_room_for_names(rows, width), _MIN_NAME_WIDTH)
    names = [one_line(row[0]) for row in rows]
    alone = {}
    for position, name in enumerate(names):
        if position > 1 and name == names[position - 1]:
            rows[position][0] = ""
        elif len(name) > name_width:
            rows[position][0] = ""
            alone[position] = name
    for position, line in enumerate(table(rows)):
        if position in alone:
            yield alone[position]
        yield line


def _escaped(text: str) -> str:
    """A text on one line. Whatever Markdown or HTML would act on is written as a character reference."""
    on_one_line = printable(" ".join(text.split()))
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", on_one_line)


def _markdown_table(block: Table) -> Iterator[str]:
    heading = block.heading or [""] * max(map(len, block.rows), default=0)  # Markdown has no table without one.
    rule = ["---"] * len(heading)
    rows = [" | ".join(_escaped(str(cell)) for cell in row) for row in (heading, rule, *block.rows)]
    yield "\n".join(f"| {row} |" for row in rows)
    if block.legend:
        yield _escaped(" ".join(block.legend))


def _markdown_entry(entry: Entry) -> Iterator[str]:
    if entry.tone == "fail":
        yield f"**{_escaped(entry.title)}**"
    else:
        yield _escaped(entry.title)
    if entry.body:
        yield _fenced("\n".join(entry.body))


def _fenced(text: str) -> str:
    """A code block, between fences that are longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{printable(text)}\n{fence}"


def _junit_case(case: Case, suite: Suite) -> Element:
    element = Element("testcase", classname=printable(suite.name), name=printable(case.name))
    if case.location:
        element.set("file", printable(case.location.file))
        element.set("line", str(case.location.line))
    if case.problems:
        outcome = "failure" if any(entry.tone == "fail" for entry in case.problems) else "skipped"
        message = printable(case.problems[0].title.removesuffix(":"))
        SubElement(element, outcome, message=message).text = _junit_text(case.problems)
    if case.output:
        SubElement(element, "system-out").text = _junit_text(case.output)
    return element


def _junit_text(entries: Sequence[Entry]) -> str:
    return printable("\n\n".join(entry.text for entry in entries))


def _add_totals(element: Element) -> None:
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        element.set(total, str(len(list(element.iter(tag)))))

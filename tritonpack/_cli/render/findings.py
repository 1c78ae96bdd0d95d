"""The causes that `explain` finds in a log."""

import textwrap
from collections.abc import Iterator

from ..._model.report import Finding
from .layout import indented, one_line

_WIDTH = 100
_AT_FAULT = {True: "the wheel's contents", False: "not the wheel's contents", None: "undetermined"}


def show_finding(finding: Finding, title: str) -> Iterator[str]:
    """Show one cause, the line that gave it away, and the fix."""
    place = f"line {finding.line_number}"
    if finding.count > 1:
        place += f", {finding.count} times"
    yield f"{title}: {finding.id} (at fault: {_AT_FAULT[finding.packaging]})"
    yield f"  {place}: {one_line(finding.line)}"
    yield from textwrap.wrap(finding.cause, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    for candidate in finding.candidates:
        yield from textwrap.wrap(candidate, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
    yield "  To fix it:"
    yield from indented(finding.fix, "    ")

"""`tritonpack explain`, and its output."""

import textwrap
from collections.abc import Iterator
from typing import Any

from .._report.console import Console, indented, one_line
from .._report.results import Finding
from . import Explanation
from .api import explain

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


FUNCTION = explain


def run(console: Console, **options: Any) -> int:
    """Find the causes in a log."""
    explanation = explain(**options)
    console.show(explanation, _show(explanation))
    return 0


def _show(found: Explanation) -> Iterator[str]:
    if not found.findings:
        yield "No known cause is in this log. If something did fail, tritonpack does not know why;"
        yield "`tritonpack doctor` inspects the active environment itself."
        yield "Give the whole log: most causes are named only where it shows Triton at work."
        return
    root, *others = found.findings
    yield from show_finding(root, "Root cause")
    for finding in others:
        yield from show_finding(finding, "\nAlso")
    if found.facts:
        facts = ", ".join(f"{name} {value}" for name, value in found.facts.items())
        yield f"\nRead from the log: {facts}."

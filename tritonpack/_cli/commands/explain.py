"""`tritonpack explain`."""

from collections.abc import Iterator
from typing import Any

from ..._api.explain import explain
from ..._repair.explain import Explanation
from ..console import Console
from ..render.findings import show_finding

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

"""`tritonpack explain`."""

from typing import Any

from ..._api.explain import explain
from .. import render
from ..console import Console

FUNCTION = explain


def run(console: Console, **options: Any) -> int:
    """Find the causes in a log."""
    explanation = explain(**options)
    console.show(explanation, render.explanation(explanation))
    return 0

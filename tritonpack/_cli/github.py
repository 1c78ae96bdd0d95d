"""Handing results to the later steps of a GitHub job."""

import os
from pathlib import Path

from .._errors import UsageError
from .._system.folders import append_text


def set_outputs(**outputs: str) -> None:
    """Set outputs of the current step."""
    file = os.environ.get("GITHUB_OUTPUT")
    if not file:
        raise UsageError("--github-output needs GITHUB_OUTPUT to name a file.", "Leave it out when running locally.")
    append_text(Path(file), "".join(f"{name}={value}\n" for name, value in outputs.items()))

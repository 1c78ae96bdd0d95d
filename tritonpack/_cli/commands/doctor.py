"""`tritonpack doctor`."""

from typing import Any

from ..._api.doctor import doctor
from .. import render
from ..console import Console

FUNCTION = doctor


def run(console: Console, **options: Any) -> int:
    """Inspect an environment."""
    diagnosis = doctor(**options)
    console.show(diagnosis, render.diagnosis(diagnosis))
    return int(not diagnosis.ok)

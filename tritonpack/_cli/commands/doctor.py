"""`tritonpack doctor`."""

from typing import Any

from ..._api.doctor import doctor
from ..console import Console
from ..render.diagnosis import show_diagnosis

FUNCTION = doctor


def run(console: Console, **options: Any) -> int:
    """Inspect an environment."""
    diagnosis = doctor(**options)
    console.show(diagnosis, show_diagnosis(diagnosis))
    return int(not diagnosis.ok)

"""What `_system/isolation.py` asks of the tracer."""

from collections.abc import Sequence
from typing import NamedTuple


class Job(NamedTuple):
    """Copies go to `upper`, and sockets to `sockets`. The `exempt` paths are written in place.

    The tracer adds a JSON line to `journal` for each write that it refuses, or if the command cannot be started.
    """

    upper: str
    sockets: str
    journal: str
    exempt: Sequence[str]

"""A core that has been fetched, compiled or found, and is ready to be made into wheels."""

from pathlib import Path
from typing import NamedTuple

from .._model.build_record import RecordedCore


class ReadyCore(NamedTuple):
    """A core on disk, and what the wheel's record will say of it.

    `version_suffix` marks a nightly, or carries the label of a recipe such as `2.0.0+c8bfe3f548`.
    """

    recorded: RecordedCore
    path: Path
    version_suffix: str = ""

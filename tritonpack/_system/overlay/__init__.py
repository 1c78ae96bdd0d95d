"""Running a command so that all that it writes goes to a folder of ours, while it sees its changes in place.

Linux's own overlay needs a user namespace, which Docker and Ubuntu refuse by default. So a seccomp filter stops each
system call that names a file, and a tracer points it at the copy. Landlock, where the kernel has it, refuses
any write that gets past that.

This folder runs as a program of its own, with the standard library alone. `_system/isolation.py` starts it.
"""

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

"""What the processes of a rehearsal report, through `_guest/rehearsal/events.py`."""

import json
from pathlib import Path
from typing import Literal

import msgspec

from ..._errors import StorageError
from ..._report.results import SourceLocation
from .schema import Variant


class _Event(msgspec.Struct, tag_field="event", tag=str.lower):
    pass


class Python(_Event):
    """A Python process has joined the rehearsal."""


class Environment(_Event):
    """A process has these environment variables."""

    variables: dict[str, str]


class Triton(_Event):
    """A process has imported the Triton in `folder`."""

    version: str
    folder: str


class Package(_Event):
    """A process has imported a package that --cover names. A plain module has its file for `folders`."""

    name: str
    folders: list[str]


class Note(_Event):
    """Something is not supported, or was not seen."""

    text: str


class UnsuitableTorch(_Event):
    """A process has ended, since its torch cannot be rehearsed."""

    fault: Literal["system", "release", "build", "libraries"]
    version: str
    python: str


class Busy(_Event):
    """A process is launching kernels, or reading what they should have written. It says so at most once a second."""

    at: SourceLocation | None


class Origin(_Event):
    """torch.compile has generated the kernel in `file` for this line of the program."""

    file: str
    at: SourceLocation | None


class Ahead(_Event):
    """A process has stopped waiting for the compiler. Unless it is `in_test`, any test may have started it."""

    in_test: bool


class Compiling(_Event):
    """A process has begun a compile by itself, so a crash of the compiler would end that process."""

    key: str


class Compiled(_Event):
    """A worker has compiled a variant, or has found that it cannot be compiled."""

    key: str


class Launch(_Event):
    """How far a variant got.

    Its error was `raised` to the program at the `site`, or else it `failed` and was passed over.
    """

    outcome: Literal["began", "compiled", "launched", "raised", "failed"]
    site: str
    variant: Variant


class Unhandled(_Event):
    """An error that was raised has ended a program, a thread or a test. `in_test` is as for `Ahead`."""

    key: str
    site: str
    in_test: bool


class Uncaught(_Event):
    """An exception that did not come from a kernel has ended a program."""

    reason: str


class Missed(_Event):
    """Under TRITONPACK_PACKS=strict, no pack has one of torch.compile's graphs."""

    text: str


class Test(_Event):
    """A test has run. It ended `ahead` of the compiler, or at a `kernel`'s error, or by itself, and launched `kernels`.

    A program of `--check torch` gives the key of the `variant` that broke it, if one did.
    """

    name: str
    outcome: Literal["whole", "skipped", "stopped", "broken", "kernel", "ahead"]
    reason: str = ""
    at: SourceLocation | None = None
    kernels: list[str] = []
    variant: str = ""


class Request(_Event):
    """Triton has asked for a variant that is to be packed, which is kept in `folder`.

    `_guest/pack_runtime/identity.py` makes the digests.
    """

    key: str
    folder: str
    kernel: str
    target: str
    triton: str
    source: str
    assembler: str


class GpuModel(_Event):
    """A process has used a real GPU of this name."""

    name: str


class Choice(_Event):
    """An autotuner has timed its configurations on a real GPU."""

    tuning: str
    text: str


class Timing(_Event):
    """Inductor has timed one configuration of a kernel on a real GPU."""

    digest: str
    text: str


class Graph(_Event):
    """torch has saved a graph's code or its trace. The entry for a pack is at `path`, unless it was `left_out`.

    `parts` are the hashes of what went into its `key`. Entries of one key differ in their `guards` on shapes.
    A trace that torch has not saved so far has no guards, and any other event for its key replaces it.
    """

    key: str
    guards: str | None
    name: str
    is_trace: bool
    parts: dict[str, str]
    torch: str
    path: str
    left_out: str


class OwnHash(_Event):
    """torch's or Triton's hash of its own files, as a pack stores it."""

    text: str


ForPack = Request | GpuModel | Choice | Timing | Graph | OwnHash
OfProcess = Python | Environment | Triton | Package | UnsuitableTorch | Note | Busy | Ahead | Uncaught | Missed
Event = OfProcess | Origin | Compiling | Compiled | Launch | Unhandled | Test | ForPack


class EventFile:
    """The file to which events are appended, read as it grows."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self._read_bytes = 0

    def read_new(self) -> list[Event]:
        """The events since the last call. A line that is still being written waits for the next."""
        with self.path.open("rb") as file:
            file.seek(self._read_bytes)
            # In one read: a later one could begin with the rest of a line that this one has cut.
            *lines, _ = file.read().split(b"\n")
        self._read_bytes += sum(len(line) + 1 for line in lines)
        try:
            # msgspec's own parser refuses the escapes of a file name that is not UTF-8.
            return [msgspec.convert(json.loads(line), Event) for line in lines]
        except (ValueError, msgspec.ValidationError) as error:
            hint = "If its disk is full, set TMPDIR to a folder with more room."
            raise StorageError(f"The command's reports in {self.path} cannot be read: {error}.", hint) from None

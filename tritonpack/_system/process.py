"""Running other programs: output is captured, and no child outlives its caller."""

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from .._errors import MissingProgramError
from .parallel import stop_if_interrupted

Command = Sequence[str | Path]
_SPELL_SECONDS = 0.2


class Result(NamedTuple):
    """How a program ended, and what it printed."""

    code: int
    output: str
    errors: str

    @property
    def ok(self) -> bool:
        """Whether it succeeded."""
        return self.code == 0

    @property
    def complaint(self) -> str:
        """What it said went wrong, on one line."""
        return " ".join((self.errors or self.output).split()) or f"exit status {self.code}"


def require(purpose: str, hint: str, *names: str) -> str:
    """The path of the first of these programs that is installed."""
    for name in names:
        if found := shutil.which(name):
            return found
    programs = " or ".join(names)
    raise MissingProgramError(f"{purpose} needs {programs}, which is not on PATH.", hint)


@contextmanager
def started(
    command: Command,
    output: IO[bytes] | int,
    errors: IO[bytes] | int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program in a process group of its own, all of which is killed on the way out."""
    options: dict[str, Any] = {"stdin": stdin, "stdout": output, "stderr": errors}
    if os.name != "nt":
        options["process_group"] = 0
    with subprocess.Popen(command, cwd=cwd, env=env, **options) as process, _killing_descendants(process.pid):
        yield process


@contextmanager
def _killing_descendants(pid: int) -> Iterator[None]:
    if os.name == "nt":
        from . import windows  # Only Windows needs it.

        with windows.killing_descendants(pid):
            yield
        return
    try:
        yield
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def run(
    command: Command,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Result:
    """Run a program to its end. One that cannot start or does not finish gives a failed result."""
    try:
        with started(command, subprocess.PIPE, subprocess.PIPE, cwd, env) as process:
            output, errors = _communicate(process, timeout)
    except subprocess.TimeoutExpired:
        return Result(124, "", f"no answer in {timeout:g} s")
    except OSError as error:
        return Result(127, "", f"{command[0]}: {error.strerror}")
    return Result(
        code=process.returncode,
        output=output.decode(errors="replace"),
        errors=errors.decode(errors="replace"),
    )


def _communicate(process: subprocess.Popen[bytes], timeout: float | None) -> tuple[bytes, bytes]:
    """Wait for a program's output in short spells: Ctrl-C and SIGTERM reach only the main thread."""
    deadline = time.monotonic() + (timeout or math.inf)
    while True:
        try:
            return process.communicate(timeout=_SPELL_SECONDS)
        except subprocess.TimeoutExpired:
            stop_if_interrupted()
            if time.monotonic() > deadline:
                raise


def answer_of(command: Command, question: bytes, timeout: float) -> bytes | None:
    """What a program writes for this input, or None if it fails."""
    try:
        with started(command, subprocess.PIPE, subprocess.DEVNULL, stdin=subprocess.PIPE) as process:
            answer, _ = process.communicate(question, timeout)
    except subprocess.TimeoutExpired:
        return None
    return answer if process.returncode == 0 else None

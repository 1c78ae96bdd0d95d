"""Running other programs: output is captured, and no child outlives its caller."""

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from .._errors import MissingProgramError
from .parallel import stop_if_interrupted

Command = Sequence[str | Path]
_WAIT_SECONDS = 0.2

_POLL_SECONDS = 0.05
_MAX_SWEEPS = 20
MAX_LOG_BYTES = 100_000_000


class Result(NamedTuple):
    """How a program ended, and what it printed."""

    code: int
    output: str
    errors: str

    @property
    def ok(self) -> bool:
        """Whether the program exited with status 0."""
        return self.code == 0

    @property
    def complaint(self) -> str:
        """The program's error message, on one line."""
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
    kwargs: dict[str, Any] = {"stdin": stdin, "stdout": output, "stderr": errors}
    if os.name != "nt":
        kwargs["process_group"] = 0
    with subprocess.Popen(command, cwd=cwd, env=env, **kwargs) as process, _killing_descendants(process.pid):
        yield process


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


def answer_of(command: Command, question: bytes, timeout: float) -> bytes | None:
    """What a program writes for this input, or None if it fails."""
    try:
        with started(command, subprocess.PIPE, subprocess.DEVNULL, stdin=subprocess.PIPE) as process:
            answer, _ = process.communicate(question, timeout)
    except subprocess.TimeoutExpired:
        return None
    return answer if process.returncode == 0 else None


def run_until_silent(
    command: Command,
    env: Mapping[str, str],
    log: Path,
    timeout: float,
    has_news: Callable[[bool], bool],
) -> int | None:
    """A program's exit status, or None after a whole timeout with `has_news` false. That is told of new output."""
    with log.open("ab") as output, started(command, output, output, env=env) as child:
        written = 0
        deadline = time.monotonic() + timeout
        while child.poll() is None and time.monotonic() < deadline:
            stop_if_interrupted()
            time.sleep(_POLL_SECONDS)
            if has_news(log.stat().st_size > written):
                deadline = time.monotonic() + timeout
            written = _keep_short(log)
        return child.returncode


def _keep_short(log: Path) -> int:
    """Cut the middle out of a log that has grown too long, and return its size. Its writers append."""
    if log.stat().st_size > MAX_LOG_BYTES:
        kept = MAX_LOG_BYTES // 10
        with log.open("a+b") as file:
            file.seek(-kept, os.SEEK_END)
            tail = file.read(kept)
            file.truncate(kept)
            file.write(b"\n[tritonpack has left out the middle of this log.]\n" + tail)
    return log.stat().st_size


def kill_all_with(variable: str, value: str) -> None:
    """Kill every process that was started with `variable=value` in its environment. Only Linux can list them."""
    entry = os.fsencode(f"{variable}={value}")
    for _ in range(_MAX_SWEEPS):  # A process may fork while the others are being killed.
        marked = [int(folder.name) for folder in Path("/proc").glob("[0-9]*") if _has(folder, entry)]
        if not marked:
            return
        for pid in marked:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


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


def _communicate(process: subprocess.Popen[bytes], timeout: float | None) -> tuple[bytes, bytes]:
    """Wait for a program's output in short intervals: Ctrl-C and SIGTERM reach only the main thread."""
    deadline = time.monotonic() + (timeout or math.inf)
    while True:
        try:
            return process.communicate(timeout=_WAIT_SECONDS)
        except subprocess.TimeoutExpired:
            stop_if_interrupted()
            if time.monotonic() > deadline:
                raise


def _has(folder: Path, entry: bytes) -> bool:
    try:
        return entry in (folder / "environ").read_bytes().split(b"\0")
    except OSError:  # The process has ended, or is another user's.
        return False

"""The entry point, and the one place where an exception becomes a message and an exit code."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType

from .._errors import MissingProgramError, TritonpackError, system_errors_explained
from .._report.console import Console
from .dispatch import command_name, own_args

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def program() -> int:
    """Run `main` as the whole of a process."""
    _open_closed_streams()
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if argv is None:
        argv = sys.argv[1:]
    console = Console(as_json="--json" in own_args(argv))
    try:
        with _signals_as_interrupts():
            return _run(list(argv), console)
    except TritonpackError as error:
        console.error(error)
        return error.exit_code
    except KeyboardInterrupt:
        with suppress(OSError):  # After a hang-up there is no terminal to tell.
            console.warn("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    finally:
        console.close()


def _open_closed_streams() -> None:
    """Put the null device where a standard stream is closed, so that no file opened later becomes that stream."""
    for number, name, mode in ((0, "stdin", "r"), (1, "stdout", "w"), (2, "stderr", "w")):
        if getattr(sys, name) is None:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, mode, encoding="utf-8", closefd=False))


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Give a cancelled CI job (SIGTERM) and a lost terminal (SIGHUP) the same clean-up as Ctrl-C."""
    previous = {signal.SIGTERM: signal.signal(signal.SIGTERM, _interrupt)}
    # Under nohup SIGHUP is ignored, and must stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, _hang_up)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _run(argv: list[str], console: Console) -> int:
    """Call the command, and turn the system's own errors into ones with a hint."""
    name = command_name(argv)
    try:
        from .arguments import run_command  # Only now, so that `--help` needs no library.

        with system_errors_explained():
            code = run_command(name, argv[1:], console)
            sys.stdout.flush()
        return code
    except ModuleNotFoundError as error:
        raise MissingProgramError(
            f"tritonpack needs the Python module {error.name}, which is not installed.",
            "In a checkout, `python build_scripts/run.py` takes the same arguments and sets everything up.",
        ) from None


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _hang_up(number: int, frame: FrameType | None) -> None:
    # The shell and the kernel each send SIGHUP, and the second would stop the clean-up.
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt

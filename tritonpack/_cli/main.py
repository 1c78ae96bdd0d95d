"""The entry point, and the one place where an exception becomes a message and an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType

from .._errors import MissingProgramError, StorageError, TritonpackError
from .console import Console
from .parser import command_name

_INTERRUPTED, _BROKEN_PIPE = 130, 141
_OBJECTS_BETWEEN_COLLECTIONS, _SWITCH_SECONDS = 50_000, 0.0003
_REUSED_HEAP_BYTES = 16 << 20


def program() -> int:
    """Run `main` as the whole of a process, which may then be tuned for a short life."""
    _open_closed_streams()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A thread that inflates wants the interpreter a thousand times a second, and only for a moment.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Once it has freed one large block, glibc keeps smaller ones for reuse and spares each chunk its page faults.
    bytes(_REUSED_HEAP_BYTES)
    code = main()
    gc.freeze()  # Spares the collections at exit.
    return code


def _open_closed_streams() -> None:
    """Put the null device where a standard stream is closed, lest the next file opened should become that stream."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, number)
            os.set_inheritable(number, True)
            setattr(sys, name, open(number, "w" if number else "r", encoding="utf-8", closefd=False))  # noqa: SIM115


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    argv = list(sys.argv[1:] if argv is None else argv)
    console = Console(as_json="--json" in argv)
    try:
        with _signals_as_interrupts():
            return _run(argv, console)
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


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Give a cancelled CI job (SIGTERM) and a lost terminal (SIGHUP) the same clean-up as Ctrl-C."""
    previous = {signal.SIGTERM: signal.signal(signal.SIGTERM, _interrupt)}
    # Under nohup it is ignored, and must stay so.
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
        from .dispatch import run_command  # Only now, so that `--help` needs no library.

        code = run_command(name, argv[1:], console)
        sys.stdout.flush()
        return code
    except ModuleNotFoundError as error:
        raise MissingProgramError(
            f"tritonpack needs the Python module {error.name}, which is not installed.",
            "In a checkout, `python build_scripts/run.py` takes the same arguments and sets everything up.",
        ) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise StorageError(
            f"{place}{error.strerror or error}.", "Check that path, its permissions and its disk."
        ) from None


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _hang_up(number: int, frame: FrameType | None) -> None:
    # The shell and the kernel each send one, and the second would stop the clean-up.
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt

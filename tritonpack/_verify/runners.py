"""Finding a Python that can run a wheel's code."""

from typing import NamedTuple

from .._system import emulators, interpreters
from .._system.interpreters import Interpreter
from .._triton.platform import LINUX, WINDOWS, Platform
from .._wheels.tags import WheelTarget


class CannotRun(NamedTuple):
    """Why a wheel's code cannot be run here."""

    reason: str


def find_interpreter(
    target: WheelTarget,
    named: Interpreter | None = None,
    standalone: bool = False,
) -> Interpreter | CannotRun:
    """An interpreter that can load the wheel. If one is `named`, no other is looked for."""
    if target.python is None:
        return CannotRun("this is not a CPython wheel")
    if named is not None:
        if named.platform != target.platform:
            return CannotRun(f"--interpreter is for {named.platform}, not {target.platform}")
        if not target.supports(named.python):
            return CannotRun(f"--interpreter is Python {named.python}, not {target.python}")
        return named
    if target.platform != Platform.running() or target.platform.system not in (LINUX, WINDOWS):
        return CannotRun(f"this machine cannot run a wheel for {target.platform} by itself")
    found = interpreters.find(*target.python, target.platform.arch, target.stable_abi)
    if found is not None and (found.has_headers or standalone or found == interpreters.running()):
        return found
    missing = f"no Python {target.python} with its C headers was found"
    return CannotRun(f"{missing}; name one with --interpreter")


def is_slow(interpreter: Interpreter) -> bool:
    """Whether each compile takes so long that features are tried only when they are asked for."""
    return interpreter.emulator is not None and interpreter.emulator.name == emulators.QEMU

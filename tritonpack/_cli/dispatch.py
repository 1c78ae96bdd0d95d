"""Running one command."""

from importlib import import_module

from .._api.flag import options_of
from .._events import listening
from .._system.users import keeping_what_is_used
from .arguments import read_arguments
from .console import Console


def run_command(name: str, words: list[str], console: Console) -> int:
    """Read a command's arguments, run it, and return its exit code."""
    command = import_module(f".commands.{name}", __package__)
    options = list(options_of(command.run))
    if hasattr(command, "FUNCTION"):
        options = [*options_of(command.FUNCTION), *options]
    values = read_arguments(name, options, words)
    with listening(console), keeping_what_is_used():
        exit_code: int = command.run(console, **values)
    return exit_code

"""`completion`: a script with which a shell completes commands, flags and their values."""

import argparse
from typing import Annotated

import shtab

from .._options.flag import Flag
from .._report.console import Console
from .arguments import add_options, options_of_command
from .dispatch import SUMMARIES

_PATH_WORDS = {"FILE", "FOLDER", "WHEEL", "PATH", "SITE", "PYTHON", "INTERPRETER", "OLD", "NEW"}


def run(
    console: Console,
    *,
    shell: Annotated[
        str, Flag("SHELL", "your shell", positional=True, choices=("bash", "zsh", "fish", "tcsh", "powershell"))
    ],
) -> int:
    """Print the script."""
    parser = argparse.ArgumentParser(prog="tritonpack")
    commands = parser.add_subparsers(dest="command")
    for name, summary in SUMMARIES.items():
        options = options_of_command(name)
        for option, action in add_options(commands.add_parser(name, help=summary), options, {}):
            action.choices = option.flag.choices or None
            if _PATH_WORDS.intersection((option.flag.value or "").split("|")):
                vars(action)["complete"] = shtab.FILE
    script = shtab.complete(parser, shell)
    console.show({"schema": 1, "script": script}, [script])
    return 0

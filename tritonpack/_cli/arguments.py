"""Reading a command's arguments by its options, with the same habits for every command."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any

from .._api.flag import Option
from .._errors import UsageError
from .._text import suggestion
from .commands import SUMMARIES
from .parser import Parser

_SEVERAL_VALUES = "A flag that takes several values takes them with spaces, with commas, or repeated."
# What no flag's value looks like: a wheel, an address, a path, or a requirement.
_LIKE_A_WHEELS_NAME = re.compile(r".*(\.whl|[/\\=<>].*|triton.*)", re.IGNORECASE)


def read_arguments(command: str, options: Sequence[Option], words: list[str]) -> dict[str, Any]:
    """The value of each option, by its name."""
    parser = _parser_for(command, options)
    namespace, unknown = parser.parse_known_args(words)
    if unknown:
        raise UsageError(f"{command} does not take {' '.join(unknown)}.", _hint_for(unknown[0], command, options))
    values = vars(namespace)
    del values["json"]  # The console has already seen it.
    lists = [option for option in options if option.flag.several and not option.flag.positional]
    for option in options:
        if option.flag.several and option.flag.positional:
            values[option.name] = _gather_positionals(values[option.name], lists, values)
            if not values[option.name]:
                parser.error(f"the following arguments are required: {option.flag.value}")
    for option in lists:
        values[option.name] = [word for group in values[option.name] or () for word in group]
    return values


def _parser_for(command: str, options: Sequence[Option]) -> Parser:
    parser = Parser(prog=f"tritonpack {command}", description=SUMMARIES[command], allow_abbrev=False)
    if any(option.flag.several for option in options):
        parser.epilog = _SEVERAL_VALUES
    groups = {}
    for option in options:
        heading = option.flag.heading
        if option.flag.positional:
            parser.add_argument(option.name, **_positional_settings(option))
        elif heading is None:
            parser.add_argument(*option.spellings, **_flag_settings(option))
        else:
            if heading not in groups:
                groups[heading] = parser.add_argument_group(heading)
            groups[heading].add_argument(*option.spellings, **_flag_settings(option))
    parser.add_argument("--json", action="store_true", help="print one JSON document; progress goes to stderr")
    return parser


def _positional_settings(option: Option) -> dict[str, Any]:
    settings: dict[str, Any] = {"help": option.flag.help}
    if option.flag.choices:
        settings["choices"] = option.flag.choices
    else:
        settings["metavar"] = option.flag.value
    if option.flag.several:
        settings["nargs"] = argparse.ZERO_OR_MORE  # They may all have been taken for a flag's values.
    elif not option.is_required:
        settings["nargs"] = argparse.OPTIONAL
    return settings


def _flag_settings(option: Option) -> dict[str, Any]:
    flag = option.flag
    settings: dict[str, Any] = {"dest": option.name, "help": flag.help}
    if flag.value is None:
        return settings | {"action": "store_true"}
    if flag.several:
        return settings | {"metavar": flag.value, "action": "append", "nargs": argparse.ONE_OR_MORE}
    settings |= {"metavar": flag.value, "type": option.read}
    if flag.choices:
        settings["metavar"] = "{" + ",".join(flag.choices) + "}"
    if option.is_required:
        return settings | {"required": True}
    return settings | {"default": option.default}


def _gather_positionals(own: list[str], lists: Sequence[Option], values: dict[str, Any]) -> list[str]:
    """Take back the words that only followed a flag's values, as `dist` does in `verify --cuda 11.8 12.8 dist`."""
    found = list(own)
    groups = [(option, group) for option in lists for group in values[option.name] or ()]
    for option, group in groups:
        for position in range(1, len(group)):
            if _is_positional(group[position], option, has_others=bool(own)):
                found += group[position:]
                del group[position:]
                break
    spare = [group for _, group in groups if len(group) > 1]
    if not found and spare:
        found.append(spare[-1].pop())  # Most likely a folder that is not there, which the command will say.
    return found


def _is_positional(word: str, after: Option, has_others: bool) -> bool:
    if after.flag.value == "PATH":  # Its own values are paths too: scripts, or folders.
        return word.endswith(".whl") or not (has_others or word.endswith(".py"))
    if _LIKE_A_WHEELS_NAME.fullmatch(word):
        return True
    return os.path.exists(word) and not has_others


def _hint_for(word: str, command: str, options: Sequence[Option]) -> str:
    if not word.startswith("-"):
        return f"Give each value after its flag. See `tritonpack {command} --help`."
    flags = [spelling for option in options if not option.flag.positional for spelling in option.spellings]
    if not word.startswith("--"):  # Any short flag is a near miss of too many long ones.
        return f"See `tritonpack {command} --help`."
    return suggestion(word.partition("=")[0], [*flags, "--json", "--help"])

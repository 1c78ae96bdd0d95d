"""Parsing a command's arguments from its options, in the same way for every command."""

import argparse
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any, NamedTuple

from .._errors import UsageError
from .._events import listening
from .._options.flag import Flag, Option, options_of
from .._report.console import Console
from .._system.store import protecting_cache_entries
from .._text import suggestion
from .._triton.platform import FEATURES
from .dispatch import EXAMPLES, MODULES, SUMMARIES, Parser, own_args
from .settings import FILE as SETTINGS_FILE
from .settings import read_settings

_SEVERAL_VALUES = "A flag that takes several values takes them with spaces, with commas, or repeated."
# What no flag's value looks like: a wheel, an address, a path, or a requirement.
_LIKE_A_WHEELS_NAME = re.compile(r".*(\.whl|[/\\=<>].*|triton.*)|\.\.?", re.IGNORECASE)
_LIKE_A_VALUE = re.compile(r"\d|\w\.\w|\*")
_ALWAYS_WITH_A_DIGIT = ("VERSION", "CPU", "GPU:DRIVER", "VERSION|WHEEL|URL")
_CHECK_GROUPS = ("zip", "wheel", "payload", "pack", "fit", "compile", "torch", "gpu", "release")
_LIKE_A_TORCH_WHEEL = re.compile(r"(.*[/\\])?torch-[^/\\]*\.whl([?#].*)?", re.IGNORECASE)


class _Group(NamedTuple):
    """The values that followed one use of a flag. The list is shared with the parsed result, which sees edits."""

    option: Option
    values: list[str]


@dataclass(frozen=True)
class _EveryCommand:
    """The flags that every command has."""

    json: Annotated[bool, Flag(None, "print one JSON document; progress goes to stderr")] = False
    quiet: Annotated[bool, Flag(None, "print no progress", spellings=("--quiet", "-q"))] = False
    no_config: Annotated[bool, Flag(None, "ignore [tool.tritonpack] in ./pyproject.toml")] = False


def run_command(name: str, argv: list[str], console: Console) -> int:
    """Read a command's settings and arguments, run it, and return its exit code."""
    options = options_of_command(name)
    settings = {}
    if {"--no-config", "--help", "-h"}.isdisjoint(own_args(argv)):
        settings = read_settings(name, options)
    values = read_arguments(name, options, argv, settings)
    for_adding = {option.name for option in options if option.flag.for_adding} & settings.keys()
    if for_adding and not any(values[option.name] for option in options if option.flag.positional):
        # Or `index --out SITE`, which only lists, would prune.
        values = read_arguments(name, options, argv, {key: settings[key] for key in settings.keys() - for_adding})
    common = _EveryCommand(**{option.name: values.pop(option.name) for option in options_of(_EveryCommand)})
    console.as_json = common.json
    console.is_quiet = common.quiet
    if keys := [option.spellings[0].removeprefix("--") for option in options if option.name in settings]:
        console.step(f"Using [tool.tritonpack.{name}] of {SETTINGS_FILE}: {', '.join(keys)}")
    try:
        with listening(console), protecting_cache_entries():
            exit_code: int = _module_of(name).run(console, **values)
    except UsageError as error:
        if set(keys) & set(re.findall(r"--([\w-]+)", error.message)):
            error.hint = f"{error.hint} {SETTINGS_FILE} sets that, unless you add --no-config.".strip()
        raise
    return exit_code


def options_of_command(name: str) -> list[Option]:
    """Every option of a command: those of its public `FUNCTION` or its dataclass of `OPTIONS`, and of its `run`."""
    module = _module_of(name)
    holders = [getattr(module, holder) for holder in ("FUNCTION", "OPTIONS", "run") if hasattr(module, holder)]
    return [option for holder in (*holders, _EveryCommand) for option in options_of(holder)]


def _module_of(name: str) -> ModuleType:
    return import_module(f"..{MODULES[name]}", __package__)


def read_arguments(
    command: str, options: Sequence[Option], argv: list[str], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The value of each option, by its name. One that the arguments leave out comes from the `settings`."""
    parser = _parser_for(command, options, settings)
    trailing = next((option for option in options if option.flag.trailing), None)
    if trailing:
        values, unknown = _parse_with_command(parser, trailing, argv, settings.get(trailing.name))
    else:
        namespace, unknown = parser.parse_known_args(argv)
        values = vars(namespace)
    if unknown:
        raise UsageError(f"{command} does not take {' '.join(unknown)}.", _hint_for(unknown[0], command, options))
    lists = [option for option in options if option.flag.several and not option.flag.positional]
    for option in options:
        if option.flag.several and option.flag.positional:
            groups = [_Group(other, given) for other in lists for given in values[other.name] or ()]
            values[option.name] = _take_back_positionals(values[option.name], groups, option.is_required)
            if option.is_required and not values[option.name]:
                parser.error(f"the following arguments are required: {option.flag.value}")
    for option in lists:
        groups_given = values[option.name] or [settings.get(option.name, ())]
        values[option.name] = [word for group in groups_given for word in group]
    return values


def _parse_with_command(
    parser: Parser, trailing: Option, argv: list[str], of_settings: list[str] | None
) -> tuple[dict[str, Any], list[str]]:
    """Parse a command line that ends in another program's argv, which argparse must never see."""
    ours = own_args(argv)
    theirs = argv[len(ours) + 1 :] if "--" in argv else of_settings
    # Checked first, or argparse would complain of the other program's flags as if they were ours.
    if theirs is None and not {"-h", "--help"} & set(argv):
        parser.error("the command to run must come last, after `--`")
    namespace, unknown = parser.parse_known_args(ours)
    if not theirs:
        parser.error("no command follows `--`")
    return vars(namespace) | {trailing.name: theirs}, unknown


def _parser_for(command: str, options: Sequence[Option], settings: Mapping[str, Any]) -> Parser:
    parser = Parser(prog=f"tritonpack {command}", description=SUMMARIES[command], allow_abbrev=False)
    parser.example = EXAMPLES[command]
    if any(option.flag.several for option in options):
        parser.epilog = _SEVERAL_VALUES
    add_options(parser, options, settings)
    for option in options:
        if option.flag.trailing:
            _describe_command(parser, option)
    parser.add_argument_group("example", parser.example)
    return parser


def add_options(
    parser: argparse.ArgumentParser, options: Sequence[Option], settings: Mapping[str, Any]
) -> list[tuple[Option, argparse.Action]]:
    """Give a parser each option but a trailing command, with its setting for a default."""
    headings = dict.fromkeys(option.flag.heading for option in options if option.flag.heading)
    groups = {heading: parser.add_argument_group(heading) for heading in headings}
    added = []
    for option in options:
        if option.name in settings:
            option = option._replace(default=settings[option.name])
        if option.flag.positional:
            added.append((option, parser.add_argument(option.name, **_positional_settings(option))))
        elif not option.flag.trailing:
            group = groups.get(option.flag.heading or "", parser)
            added.append((option, group.add_argument(*option.spellings, **_flag_settings(option))))
    return added


def _describe_command(parser: Parser, trailing: Option) -> None:
    """Add the trailing command, which argparse never sees, to the usage and the help."""
    form = f"-- {trailing.flag.value} [ARG ...]"
    flags = parser.format_usage().removeprefix("usage: ").rstrip()
    indent = " " * len(f"usage: {parser.prog} ")
    parser.usage = f"{flags}\n{indent}{form}"
    parser.add_argument_group(form, trailing.flag.help)


def _positional_settings(option: Option) -> dict[str, Any]:
    settings: dict[str, Any] = {"help": option.flag.help}
    if option.flag.choices:
        settings["choices"] = option.flag.choices
    else:
        settings["metavar"] = option.flag.value
    if option.flag.several:
        settings["nargs"] = argparse.ZERO_OR_MORE  # argparse may have taken them all for a flag's values.
    elif not option.is_required:
        settings["nargs"] = argparse.OPTIONAL
    return settings


def _flag_settings(option: Option) -> dict[str, Any]:
    flag = option.flag
    settings: dict[str, Any] = {"dest": option.name, "help": flag.help}
    if flag.value is None:
        return settings | {"action": "store_true", "default": option.default}
    if flag.several:
        settings["required"] = option.is_required
        return settings | {"metavar": flag.value, "action": "append", "nargs": argparse.ONE_OR_MORE}
    settings |= {"metavar": flag.value, "type": option.read}
    if flag.choices:
        settings["metavar"] = "{" + ",".join(flag.choices) + "}"
    if option.is_required:
        return settings | {"required": True}
    return settings | {"default": option.default}


def _take_back_positionals(own: list[str], groups: Sequence[_Group], required: bool) -> list[str]:
    """The positional arguments, including any that argparse gave to a flag, which are removed from its values.

    In `verify --cuda 11.8 12.8 dist`, it gives `dist` to --cuda.
    """
    found = list(own)
    for group in groups:
        end = _end_of_values(group, has_others=bool(own))
        found += group.values[end:]
        del group.values[end:]
    spare = [group for group in groups if len(group.values) > 1]
    if required and not found and spare:
        # A folder's name can be any word, so take the trailing word that looks least like a flag's value.
        found.append(min(reversed(spare), key=_ends_like_a_value).values.pop())
    return found


def _ends_like_a_value(group: _Group) -> bool:
    word = group.values[-1]
    return word in FEATURES or word in _CHECK_GROUPS or _LIKE_A_VALUE.search(word) is not None


def _end_of_values(group: _Group, has_others: bool) -> int:
    """How many of the arguments after a flag are its values. The first always is."""
    for position in range(1, len(group.values)):
        if _is_positional(group.values[position], group.option, has_others):
            return position
    return len(group.values)


def _is_positional(word: str, after: Option, has_others: bool) -> bool:
    """Whether a word names wheels, by its spelling alone. `has_others` says that wheels are named elsewhere."""
    if after.name == "kernels":  # This flag's values are paths too: scripts, or folders.
        return word.endswith(".whl") or not (has_others or word.endswith(".py"))
    if after.flag.value == "FILENAME|VERSION":  # This flag's values name wheels too, which a site already has.
        return not word.endswith(".whl") and (word.endswith("/") or not _LIKE_A_VALUE.search(word))
    if after.name == "torch" and _LIKE_A_TORCH_WHEEL.fullmatch(word):
        return False
    if _LIKE_A_WHEELS_NAME.fullmatch(word):
        return True
    return after.flag.value in _ALWAYS_WITH_A_DIGIT and not has_others and not re.search(r"\d", word)


def _hint_for(word: str, command: str, options: Sequence[Option]) -> str:
    if not word.startswith("-"):
        return f"Give each value after its flag. See `tritonpack {command} --help`."
    flags = [spelling for option in options if not option.flag.positional for spelling in option.spellings]
    if not word.startswith("--"):  # Any short flag is a near miss of too many long ones.
        return f"See `tritonpack {command} --help`."
    return suggestion(word.partition("=")[0], [*flags, "--help"])

"""A command's settings in pyproject.toml. Each key is a flag's own name, and takes what the flag takes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._options.flag import Option
from .._text import decode, redact, suggestion
from .dispatch import SUMMARIES

FILE = Path("pyproject.toml")
_OUR_NAME = re.compile(r"triton[-_]?pack", re.IGNORECASE)


def read_settings(command: str, options: Sequence[Option]) -> dict[str, Any]:
    """The values that the current folder's file gives a command, by the names of its options."""
    title = f"[tool.tritonpack.{command}]"
    by_key = {key: option for option in options for key in _keys_of(option)}
    settings = {}
    for key, value in _table_of(command).items():
        if key not in by_key:
            raise UsageError(f"{FILE}: {title} has no key {key!r}.", suggestion(key, by_key))
        try:
            settings[by_key[key].name] = _value_of(by_key[key], key, value)
        except UsageError as error:
            raise UsageError(f"{FILE}: in {title}, {error.message}", error.hint) from None
    return settings


def _keys_of(option: Option) -> list[str]:
    if option.flag.trailing:
        return [option.name]
    if option.flag.positional or option.name == "no_config":
        return []
    return [spelling.removeprefix("--") for spelling in option.spellings if spelling.startswith("--")]


def _table_of(command: str) -> Mapping[str, Any]:
    text = decode(FILE.read_bytes()) if FILE.is_file() else ""
    if not _OUR_NAME.search(text):  # Another project's file may be broken, and that is no concern here.
        return {}
    import tomli  # Most runs have no settings.

    try:
        # As a number, Python 3.10 would be 3.1.
        document = tomli.loads(text, parse_float=str)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{FILE} is not valid TOML: {error}.", "Correct it, or add --no-config.") from None
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    tables = tools.pop("tritonpack", {})
    # A gate whose settings were passed over would pass more than it should.
    if not isinstance(tables, dict) or any(_OUR_NAME.fullmatch(name) for name in (*document, *tools)):
        raise UsageError(f"{FILE} has tritonpack's settings under another name.", f"Write [tool.tritonpack.{command}].")
    for name, table in tables.items():
        if not isinstance(table, dict):
            message = f"{FILE}: {name!r} is in [tool.tritonpack], which has only a table for each command."
            raise UsageError(message, f"Put it under [tool.tritonpack.{command}].")
        if name not in SUMMARIES:
            raise UsageError(f"{FILE}: [tool.tritonpack.{name}] is for no command.", suggestion(name, SUMMARIES))
    return dict(tables.get(command, {}))


def _value_of(option: Option, key: str, value: object) -> object:
    """A value as the command line would have given it."""
    flag = option.flag
    if flag.value is None:
        if not isinstance(value, bool):
            raise UsageError(f"{key} cannot be {redact(repr(value))}.", "Write true or false.")
        return value
    if flag.trailing:
        return option.read([_word(key, word) for word in value] if isinstance(value, list) else value)
    if flag.several:
        return [_word(key, word) for word in (value if isinstance(value, list) else [value])]
    option.read(_word(key, value))
    return _word(key, value)


def _word(key: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or "\0" in str(value):
        raise UsageError(f"{key} cannot be {redact(repr(value))}.", "Write one string, in quotes.")
    return str(value)

"""How a parameter becomes a flag. Its annotation holds a `Flag`, and its name and default are the flag's too."""

import functools
import inspect
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .._errors import UsageError, system_errors_explained
from .._events import current_command
from .._system.store import protecting_cache_entries
from .._text import without_url_paths

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


@dataclass(frozen=True)
class Flag:
    """What the command line needs to know beside a parameter's name. One with no `value` is a switch.

    `read` checks and converts a value, whether it was typed or passed. It raises ValueError with what is wrong.
    A `trailing` option is another program's command line: every word after the first `--`, untouched.
    A value that `takes_arguments` is a path, or a script with its arguments, which no report may show.
    The setting of a flag that is `for_adding` does not apply to a run with no positional argument.
    """

    value: str | None
    help: str
    spellings: tuple[str, ...] = ()
    several: bool = False
    positional: bool = False
    trailing: bool = False
    takes_arguments: bool = False
    for_adding: bool = False
    choices: Sequence[str] = ()
    read: Callable[[str], object] | None = None
    heading: str | None = None


class Option(NamedTuple):
    """A parameter that is also a flag."""

    name: str
    default: object
    flag: Flag

    @property
    def spellings(self) -> tuple[str, ...]:
        """The option's flags: `require_proof` is `--require-proof`, unless its `Flag` says otherwise."""
        return self.flag.spellings or ("--" + self.name.replace("_", "-"),)

    @property
    def is_required(self) -> bool:
        """Whether the option has no default."""
        return self.default is inspect.Parameter.empty

    def read(self, value: object) -> object:
        """Check and convert a value given for this option."""
        if self.flag.trailing:
            return self._command_line(value)
        choices = self.flag.choices
        if choices and value not in choices:
            raise UsageError(f"{self.spellings[0]} cannot be {value!r}.", f"Choose from: {', '.join(choices)}.")
        if self.flag.read is None:
            self._require_text(value)
            if isinstance(value, Iterator):  # An option may be read more than once.
                return list(value)
            return value
        try:
            return self.flag.read(str(value))
        except ValueError as error:
            raise UsageError(f"{self.spellings[0]} cannot be {value!r}.", str(error)) from None

    def _command_line(self, value: object) -> list[str]:
        """A command's argv, which no shell is going to split."""
        hint = 'Pass a list of words, such as ["pytest", "tests"].'
        if isinstance(value, str) or not isinstance(value, Sequence) or not value:
            raise UsageError(f"{self.name} cannot be {value!r}.", hint)
        for word in value:
            if not isinstance(word, str | os.PathLike) or "\0" in os.fsdecode(word):
                raise UsageError(f"{self.name} cannot hold {word!r}.", hint)
        return [os.fsdecode(word) for word in value]

    def _require_text(self, value: object) -> None:
        """Refuse a list or a number where the flag takes one word, as only a program could pass."""
        takes_one_word = self.flag.value is not None and not self.flag.several
        if takes_one_word and not isinstance(value, str | os.PathLike):
            raise UsageError(f"{self.name} cannot be {value!r}.", "Pass one string.")


def options_of(function: Callable[..., Any]) -> Iterator[Option]:
    """The parameters of a function, or the fields of a dataclass, that are flags."""
    for parameter in inspect.signature(function).parameters.values():
        for annotation in getattr(parameter.annotation, "__metadata__", ()):
            if isinstance(annotation, Flag):
                yield Option(parameter.name, parameter.default, annotation)


def taking(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Have a function of one dataclass take that dataclass's flags as its own parameters."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return function(options(*args, **kwargs))

        # Type checkers read P. help() and the command line read these.
        every_field = inspect.signature(options).parameters
        flags = [every_field[option.name] for option in options_of(options)]
        returned = function.__annotations__["return"]
        vars(call)["__signature__"] = inspect.Signature(flags, return_annotation=returned)
        call.__annotations__ = {flag.name: flag.annotation for flag in flags} | {"return": returned}
        return call

    return decorate


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Have a function check its arguments as the command line does, and keep its files from a prune meanwhile."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        given = inspect.signature(function).bind(*args, **kwargs)
        for option in options_of(function):
            if option.name not in given.arguments:
                continue
            value = given.arguments[option.name]
            if value is None and not option.is_required:
                given.arguments[option.name] = option.default
            else:
                given.arguments[option.name] = option.read(value)
        token = current_command.set(_command_of(function, given.arguments))
        try:
            with system_errors_explained(), protecting_cache_entries():
                return function(*given.args, **given.kwargs)
        finally:
            current_command.reset(token)

    return call


def _command_of(function: Callable[..., Any], arguments: Mapping[str, object]) -> str:
    """A call as a command line for a report, less any trailing command, which may hold secrets."""
    argv = ["tritonpack", function.__name__]
    for option in options_of(function):
        value = arguments.get(option.name, option.default)
        values = list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]
        if option.flag.trailing or value == option.default or not values:
            continue
        if not option.flag.positional:
            argv.append(option.spellings[0])
        if option.flag.takes_arguments:
            values = [each if os.path.exists(str(each)) else f"{str(each).partition(' ')[0]} ***" for each in values]
        if option.flag.value is not None:
            argv += [without_url_paths(str(each)) for each in values]
    return shlex.join(argv)

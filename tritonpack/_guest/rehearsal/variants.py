"""Describing a variant and its problem, from what any release of Triton has."""

import functools
import hashlib
import inspect
import re
from contextlib import suppress
from typing import Any, Callable, Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

from .stack import Place, place

Facts = Dict[str, Any]

_OPTIONS = ("num_warps", "num_stages", "num_ctas")
_TELLING_LINE = re.compile(r"(?m)^.*(\berror ?:|LLVM ERROR|Assertion `|Unsupported ).*$")
# tritonpack cuts it shorter, once it has taken any secrets out.
_ERROR_CHARACTERS = 20000


class Call(NamedTuple):
    """A kernel as the program called it.

    It has no Python `function` if it is made from IR. `run` is Triton's own method, unless it is compiled already.
    """

    name: str
    function: Any
    run: Optional[Callable[..., Any]] = None
    values: Sequence[Any] = ()
    options: Mapping[str, Any] = {}

    def compile(self, **changes: Any) -> Any:
        """Have it compiled, and not launched."""
        assert self.run is not None
        return self.run(*self.values, **{**self.options, **changes, "warmup": True})

    def launch(self) -> Any:
        """Do what the program asked for."""
        assert self.run is not None
        return self.run(*self.values, **self.options)


def fact(compiled: Any, name: str) -> Any:
    """One item of a compiled kernel's metadata, which before 2.3 is a dictionary."""
    metadata = getattr(compiled, "metadata", None)
    if isinstance(metadata, dict):
        return metadata.get(name)
    return getattr(metadata, name, None)


def describe_call(call: Call) -> Facts:
    """What can be said of a variant before it is compiled."""
    facts: Facts = _whole_numbers({name: call.options.get(name) for name in _OPTIONS})
    facts.update(kernel=call.name, constants={}, arguments={})
    if call.function is None:
        facts["source"] = place(call.values[0], 1)
        return facts
    facts["source"] = _source(call.function)
    for number, parameter in enumerate(inspect.signature(call.function).parameters.values()):
        value = call.options.get(parameter.name, parameter.default)
        if number < len(call.values):
            value = call.values[number]
        if value is parameter.empty:
            continue
        if "constexpr" in str(parameter.annotation):
            facts["constants"][parameter.name] = _constant(value)
        else:
            facts["arguments"][parameter.name] = _kind(value)
    return facts


def describe_compiled(compiled: Any) -> Facts:
    """What the compiler made of it, and the driver too if it was loaded."""
    facts = {name: fact(compiled, name) for name in _OPTIONS}
    facts["shared_memory"] = fact(compiled, "shared")
    facts["registers"] = getattr(compiled, "n_regs", None)
    facts["spills"] = getattr(compiled, "n_spills", None)
    return _whole_numbers(facts)


def _whole_numbers(facts: Facts) -> Facts:
    """An option may be missing, or be anything that a program has passed."""
    return {name: value for name, value in facts.items() if type(value) is int}


def key_of(facts: Facts) -> str:
    """A name for a variant to which Triton has given none."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def describe_error(error: BaseException, kind: str, output: str, refusal: Optional[Tuple[str, int, int]]) -> Facts:
    """A variant's problem. `output` is the compiler's, and `refusal` the limit that the driver held to."""
    text = _text_of(error) + _faulty_line(error)
    telling = _TELLING_LINE.search(output)
    if telling and telling.group().strip() not in text:
        text += "\n" + telling.group().strip()
    if type(error).__name__ == "OutOfResources":
        kind = "resources"
        refusal = (vars(error)["name"], vars(error)["required"], vars(error)["limit"])
    problem: Facts = {"kind": kind, "error": text[:_ERROR_CHARACTERS]}
    if refusal is not None:
        problem.update(zip(("resource", "needs", "allowed"), refusal))
    return problem


def _text_of(error: BaseException) -> str:
    """The words of the exception that started it, without the source that Triton quotes."""
    while error.__cause__ is not None:
        error = error.__cause__
    if type(error).__name__ == "CrashError":
        return str(error)
    message = getattr(error, "error_message", None) or str(error)
    return "%s: %s" % (type(error).__name__, str(message).strip())


def _faulty_line(error: Optional[BaseException]) -> str:
    """The line of a kernel, or of the innermost function that it calls, at which Triton's front end stopped."""
    found = ""
    while error is not None:
        with suppress(AttributeError, IndexError):
            found = "\n  at: " + error.src.splitlines()[error.node.lineno - 1].strip()  # type: ignore[attr-defined]
        error = error.__cause__
    return found


def _source(function: Any) -> Place:
    return place(function.__code__.co_filename, _line_of_def(function))


@functools.lru_cache(maxsize=None)
def _line_of_def(function: Any) -> int:
    """Long decorators may put it far below the function's first line."""
    line: int = function.__code__.co_firstlineno
    with suppress(OSError, StopIteration):
        lines, first = inspect.getsourcelines(function)
        line = next(number for number, text in enumerate(lines, first) if text.lstrip().startswith("def "))
    return line


def _constant(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        value = value.value
    if callable(value) and hasattr(value, "fn"):
        return str(value.fn.__name__)
    return str(value)


def _kind(value: Any) -> str:
    if hasattr(value, "dtype"):
        return "*" + str(value.dtype).replace("torch.", "")
    if isinstance(value, tuple):
        return "(%s)" % ", ".join(map(_kind, value))
    if value is None:
        return "None"
    return type(value).__name__

"""Telling the report what is not supported or not seen."""

from typing import Any, Callable, List, Set

_listeners: List[Callable[[str], None]] = []
_said: Set[str] = set()


class NeedsRealGpu(RuntimeError):
    """The program asked for something that the stand-in does not have."""


def send_to(listener: Callable[[str], None]) -> None:
    """Give every later note to this function."""
    _listeners.append(listener)


def note(text: str) -> None:
    """Record one sentence, once."""
    if text in _said:
        return
    _said.add(text)
    for listener in _listeners:
        listener(text)


def refusal(what: str) -> NeedsRealGpu:
    """The error to raise. It is also noted, since the program may catch it."""
    text = "%s is not supported in a rehearsal." % what
    note(text)
    return NeedsRealGpu(text + " Leave that step out, or run it on a real GPU.")


def refusing(what: str) -> Callable[..., Any]:
    """A function that refuses, whatever it is given."""

    def refuse(*arguments: Any, **options: Any) -> Any:
        raise refusal(what)

    return refuse

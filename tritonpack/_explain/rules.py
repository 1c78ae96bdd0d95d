"""The rules in rules.toml, the pattern language of their templates, and searching a block for many at once."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import re2  # type: ignore[import-untyped]

from .._catalog.documents import load
from .._schema import Schema

_TOKENS = {
    " ": rb"\s{1,40}",
    "'": rb"(?:\\?['\"`]|\xe2\x80[\x98\x99\x9c\x9d]|[\x91-\x94?]|\xa1[\xae-\xb1])",
    "/": rb"[/\\]{1,2}",
}
_GAPS = {"*": rb"[^\n]{0,600}?", "\n": rb"[^\n]{0,600}+\n[^\n]{0,600}?"}
_PLACEHOLDERS = {
    "version": rb"\d{1,4}(?:\.\d{1,8}){1,3}(?:\.dev\d{1,14})?",
    "number": rb"\d{1,4}",
    "module": rb"[\w.]{1,80}",
}
_ANY_WORD = rb"\w{1,60}"
_SPECIAL = re.compile(r"(\{\w+\}|[ '/*~\n])")


class Rule(Schema, frozen=True):
    """One kind of fault, with its lines, cause and fix. rules.toml describes each key."""

    id: str
    cause: str
    fix: str
    lines: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    packaging: bool | None = None
    anywhere: bool = False
    needs: str | None = None
    unless: str | None = None
    yields_to: tuple[str, ...] = ()
    wrapper: bool = False
    symptom: bool = False
    aside: bool = False
    follows: tuple[str, ...] = ()
    local: bool = False
    assume_driver: str | None = None
    assume_gpu: str | None = None


class Rules(Schema, frozen=True):
    """The contents of rules.toml."""

    facts: dict[str, tuple[str, ...]]
    installed: dict[str, tuple[str, ...]]
    signs: dict[str, tuple[str, ...]]
    rules: tuple[Rule, ...]

    @property
    def templates(self) -> list[str]:
        """Every template that a log is searched for."""
        groups = [*self.facts.values(), *self.installed.values(), *self.signs.values()]
        groups += [rule.lines for rule in self.rules]
        return [template for group in groups for template in group]


class Searcher:
    """Searches one block for templates.

    A single pass finds which of their words the block holds. That rules most templates out
    without running their patterns.
    """

    def __init__(self, templates: Iterable[str], data: bytes) -> None:
        self._data = data
        words, automaton = _automaton_for(tuple(templates))
        self._present = {words[index] for index in automaton.Match(data) or []}

    def matches(self, template: str) -> Iterator[re.Match[bytes]]:
        """Each match of a template in the block."""
        return _pattern(template).finditer(self._data) if self.may_match(template) else iter(())

    def matches_of_any(self, templates: Iterable[str]) -> Iterator[re.Match[bytes]]:
        """The matches of each template in turn."""
        for template in templates:
            yield from self.matches(template)

    def may_match(self, template: str) -> bool:
        """Whether the block holds every word of a template."""
        return _words(template) <= self._present


@cache
def load_rules() -> Rules:
    """Read rules.toml, once."""
    return load(Path(__file__).with_suffix(".toml"), Rules)


@cache
def _words(template: str) -> frozenset[bytes]:
    """A template's plain words."""
    between_tokens = _SPECIAL.split(template)[::2]
    return frozenset(word.encode() for word in between_tokens if word)


@cache
def _pattern(template: str) -> re.Pattern[bytes]:
    """Compile a template.

    Each gap is bounded, and forms an atomic group with the text up to the next gap. So it is
    never tried twice, and matching takes linear time on any log.
    """
    parts = []
    end_of_group = b""
    for token in _SPECIAL.split(template):
        if token in _GAPS:
            parts.append(end_of_group + b"(?>" + _GAPS[token])
            end_of_group = b")"
        elif token in _TOKENS:
            parts.append(_TOKENS[token])
        elif token.startswith("{"):
            parts.append(_named_group(token.strip("{}")))
        else:
            parts.append(re.escape(token.encode()))
    return re.compile(b"".join(parts) + end_of_group)


def _named_group(name: str) -> bytes:
    """The expression for a placeholder. `{version2}` is a second `{version}` in one template."""
    expression = _PLACEHOLDERS.get(name.rstrip("2"), _ANY_WORD)
    return b"(?P<%s>%s)" % (name.encode(), expression)


@cache
def _automaton_for(templates: tuple[str, ...]) -> tuple[list[bytes], re2.Set]:
    """The templates' words, and an automaton that gives the indexes of those that a text holds."""
    options = re2.Options()
    options.literal = True
    options.encoding = re2.Options.Encoding.LATIN1  # Plain bytes, valid UTF-8 or not.
    words = sorted({word for template in templates for word in _words(template)})
    automaton = re2.Set.SearchSet(options)
    for word in words:
        automaton.Add(word)
    automaton.Compile()
    return words, automaton

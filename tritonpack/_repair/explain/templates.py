"""The small pattern language of rules.toml, and searching a block for many templates at once."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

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
# A smaller block is searched word by word in less time than it takes to build the automaton.
_WORTH_AN_AUTOMATON = 1 << 19
# The automaton lists every match, so this bounds the memory of a word that fills the log.
_PIECE_BYTES = 1 << 16


@cache
def _words(template: str) -> list[bytes]:
    """A template's plain words, the longest first."""
    between_tokens = _SPECIAL.split(template)[::2]
    words = [word.encode() for word in between_tokens if word]
    return sorted(words, key=len, reverse=True)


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


class _WordFinder:
    """Finds which of many words a text holds, in one pass."""

    def __init__(self, words: Set[bytes]) -> None:
        self._words = sorted(words)
        self._automaton = BytesAhoCorasick(self._words, implementation=Implementation.DFA)

    def words_in(self, data: bytes) -> set[bytes]:
        matches = self._automaton.find_matches_as_indexes(data, overlapping=True)
        return {self._words[index] for index, _start, _end in matches}


class Searcher:
    """Searches one block after another for templates.

    Most templates have a word that the log has not held so far. One pass over a block looks for
    all such words, which rules those templates out without running their patterns.
    """

    def __init__(self, templates: Iterable[str]) -> None:
        self._unseen: set[bytes] = set()
        for template in templates:
            self._unseen.update(_words(template))
        self._longest_word = max(len(word) for word in self._unseen)
        self._finder: _WordFinder | None = None
        self._data = b""
        self._absent: Set[bytes] = frozenset()
        self._is_present: dict[bytes, bool] = {}

    def load(self, data: bytes) -> None:
        """Make this the block that is searched."""
        self._data = data
        self._is_present = {}
        if len(data) < _WORTH_AN_AUTOMATON:
            self._absent = frozenset()
            return
        for start in range(0, len(data), _PIECE_BYTES):
            overlap_start = max(0, start - self._longest_word)
            self._note_words_in(data[overlap_start : start + _PIECE_BYTES])
        self._absent = self._unseen

    def _note_words_in(self, piece: bytes) -> None:
        if self._finder is None:
            self._finder = _WordFinder(self._unseen)
        if found := self._finder.words_in(piece):
            self._unseen = self._unseen - found
            # Stop looking for them: a common word would cost more to report than the search does.
            self._finder = None

    def matches(self, template: str) -> Iterator[re.Match[bytes]]:
        """Each match of a template in the block."""
        if self.may_match(template):
            return _pattern(template).finditer(self._data)
        return iter(())

    def matches_of_any(self, templates: Iterable[str]) -> Iterator[re.Match[bytes]]:
        """The matches of each template in turn."""
        for template in templates:
            yield from self.matches(template)

    def may_match(self, template: str) -> bool:
        """Whether the block holds every word of a template."""
        words = _words(template)
        return self._absent.isdisjoint(words) and all(map(self._holds, words))

    def _holds(self, word: bytes) -> bool:
        if word not in self._is_present:
            self._is_present[word] = word in self._data
        return self._is_present[word]

"""The small pattern language of rules.toml, and finding many templates in a block of a log at once."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache

_TOKENS = {
    " ": rb"\s{1,40}",
    "'": rb"(?:\\?['\"`]|\xe2\x80[\x98\x99\x9c\x9d]|[\x91-\x94?]|\xa1[\xae-\xb1])",
    "/": rb"[/\\]{1,2}",
}
_GAPS = {"*": rb"[^\n]{0,600}?", "\n": rb"[^\n]{0,600}+\n[^\n]{0,600}?"}
_WORDS = {"version": rb"\d{1,4}(?:\.\d{1,8}){1,3}(?:\.dev\d{1,14})?", "number": rb"\d{1,4}", "module": rb"[\w.]{1,80}"}
_SPECIAL = re.compile(r"(\{\w+\}|[ '/*~\n])")
_WORTH_AN_AUTOMATON = 1 << 19
# The automaton lists every match, so this bounds the memory of a word that fills the log.
_PIECE_BYTES = 1 << 16


@cache
def _words(template: str) -> list[bytes]:
    """A template's plain words, the longest first."""
    return sorted((word.encode() for word in _SPECIAL.split(template)[::2] if word), key=len, reverse=True)


@cache
def _pattern(template: str) -> re.Pattern[bytes]:
    """Compile a template. A gap is bounded and never tried twice, so matching takes linear time on any log."""
    parts, closing = [], b""
    for token in _SPECIAL.split(template):
        if token in _GAPS:
            parts.append(closing + b"(?>" + _GAPS[token])
            closing = b")"
        elif token.startswith("{"):
            kind = token[1:-1].rstrip("2")
            parts.append(b"(?P<%s>%s)" % (token[1:-1].encode(), _WORDS.get(kind, rb"\w{1,60}")))
        else:
            parts.append(_TOKENS.get(token) or re.escape(token.encode()))
    return re.compile(b"".join(parts) + closing)


class Searcher:
    """Rules most templates out in one pass over a block, by the words that the log has not held so far."""

    def __init__(self, templates: Iterable[str]) -> None:
        self._unseen = {word for template in templates for word in _words(template)}
        self._longest = max(map(len, self._unseen))
        self._automaton: Callable[[bytes], set[bytes]] | None = None
        self._data = b""
        self._absent: Set[bytes] = frozenset()
        self._present: dict[bytes, bool] = {}

    def load(self, data: bytes) -> None:
        """Make this the block that is searched."""
        self._data, self._absent, self._present = data, frozenset(), {}
        if len(data) < _WORTH_AN_AUTOMATON:
            return
        for start in range(0, len(data), _PIECE_BYTES):
            self._automaton = self._automaton or _automaton_for(sorted(self._unseen))
            if found := self._automaton(data[max(0, start - self._longest) : start + _PIECE_BYTES]):
                # A word that is common would cost more to report than the search does.
                self._unseen, self._automaton = self._unseen - found, None
        self._absent = self._unseen

    def matches(self, template: str) -> Iterator[re.Match[bytes]]:
        """Each match of a template in the block."""
        if self.may_match(template):
            return _pattern(template).finditer(self._data)
        return iter(())

    def may_match(self, template: str) -> bool:
        """Whether the block holds every word of a template."""
        words = _words(template)
        return self._absent.isdisjoint(words) and all(map(self._holds, words))

    def _holds(self, word: bytes) -> bool:
        if word not in self._present:
            self._present[word] = word in self._data
        return self._present[word]


def _automaton_for(words: list[bytes]) -> Callable[[bytes], set[bytes]]:
    """A function that gives those of the words that a block holds."""
    try:
        from ahocorasick_rs import BytesAhoCorasick, Implementation
    except ImportError:  # It has no wheel for the newest Pythons, and only saves time.
        return lambda data: {word for word in words if word in data}
    find = BytesAhoCorasick(words, implementation=Implementation.DFA).find_matches_as_indexes
    return lambda data: {words[match[0]] for match in find(data, overlapping=True)}

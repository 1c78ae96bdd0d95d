"""Reading a log once, for the rules that it matches and what it says of its machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from .facts import LoggedMachine
from .log_reader import Block, blocks, line_at
from .rules import Rule, load_rules
from .templates import Searcher
from .tracebacks import is_quoted_source, library_above, under_frames

# A log of so few lines is only the error, cut out of one that would have said whose it is.
_EXCERPT_LINES = 2
_EXCERPT_BYTES = 2000
# How far back the start of a line is looked for.
_LONGEST_LINE = 4096
_NAMES_TRITON = re.compile(r"(?i)triton(?![ _-]?(?:server|client|inference))")


@dataclass
class Sighting:
    """The first line that a rule matched, the words taken from it, and how many lines matched."""

    line: str
    line_number: int
    words: dict[str, str]
    count: int = 0


class _Rank(NamedTuple):
    """A cause's place in the report. Lower comes first."""

    is_symptom: bool
    line_number: int
    follows_another: bool


@dataclass
class Reading:
    """What a log holds."""

    sightings: dict[Rule, Sighting] = field(default_factory=dict)
    machine: LoggedMachine = field(default_factory=LoggedMachine)
    is_excerpt: bool = True

    def concerns_triton(self, rule: Rule) -> bool:
        """Whether the log gives reason to connect a rule's line with Triton."""
        line = self.sightings[rule].line
        return self.machine.shows_triton or bool(_NAMES_TRITON.search(line))

    def is_conjecture(self, rule: Rule) -> bool:
        """Whether a rule speaks of Triton, and the log does not."""
        return not rule.anywhere and not self.concerns_triton(rule)

    @property
    def causes(self) -> list[Rule]:
        """The rules that apply, each cause before what follows from it."""
        possible = [rule for rule in self.sightings if self._is_possible(rule)]
        ids = {rule.id for rule in possible}
        standing = [rule for rule in possible if ids.isdisjoint(rule.yields_to)]
        causes = [rule for rule in standing if not rule.wrapper]
        if not causes:
            causes = standing
        return sorted(causes, key=lambda rule: self._rank(rule, causes))

    def _is_possible(self, rule: Rule) -> bool:
        signs = set(self.machine.signs)
        if self.concerns_triton(rule):
            signs.add("triton")
        if rule.needs is not None and rule.needs not in signs:
            return False
        if rule.unless in signs:
            return False
        if self.is_conjecture(rule):
            return self.is_excerpt and "other-compiler" not in signs
        return True

    def _rank(self, rule: Rule, causes: list[Rule]) -> _Rank:
        # A cause is mostly printed above what it led to, but streams that are buffered apart can
        # swap them. So a rule is ranked no earlier than the rules that it follows.
        followed = [other for other in causes if other.id in rule.follows]
        line_number = max(self.sightings[other].line_number for other in (rule, *followed))
        return _Rank(rule.symptom, line_number, follows_another=bool(followed))


def read(log: BinaryIO) -> Reading:
    """Read a log of any size."""
    rules = load_rules()
    reading = Reading()
    for block in blocks(log):
        searcher = Searcher(rules.templates, block.data)
        reading.machine.note(block.data, searcher)
        if not _is_excerpt(block.data):
            reading.is_excerpt = False
        for rule in rules.rules:
            for match in _matches(rule, block, searcher):
                if rule not in reading.sightings:
                    reading.sightings[rule] = _sighting(block, match)
                reading.sightings[rule].count += 1
    return reading


def _is_excerpt(data: bytes) -> bool:
    if len(data) > _EXCERPT_BYTES:
        return False
    return sum(1 for line in data.splitlines() if line.strip()) <= _EXCERPT_LINES


def _sighting(block: Block, match: re.Match[bytes]) -> Sighting:
    position = match.end() - 1
    words = {name: word.decode() for name, word in match.groupdict().items()}
    words["library"] = library_above(block.data, position)
    line_number = block.first_line + block.data.count(b"\n", 0, position)
    return Sighting(line_at(block.data, position), line_number, words)


def _matches(rule: Rule, block: Block, searcher: Searcher) -> list[re.Match[bytes]]:
    """A rule's matches in a block, in order, and one for each line on which any ends."""
    by_line: dict[int, re.Match[bytes]] = {}
    for template in rule.lines:
        for match in _matches_of_template(template, block.data, searcher):
            position = match.end() - 1
            line_start = block.data.rfind(b"\n", max(0, position - _LONGEST_LINE), position)
            is_new = position >= block.fresh_from and line_start not in by_line
            if is_new and not is_quoted_source(block.data, position):
                by_line[line_start] = match
    return [by_line[line_start] for line_start in sorted(by_line)]


def _matches_of_template(template: str, data: bytes, searcher: Searcher) -> Iterator[re.Match[bytes]]:
    """A template of the form `frame~error` matches the error only below that frame."""
    frame, _, error = template.rpartition("~")
    if not frame:
        return searcher.matches(error)
    if not searcher.may_match(template):
        return iter(())
    return under_frames(data, searcher.matches(frame), searcher.matches(error))

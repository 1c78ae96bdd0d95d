"""Reading a log once, for the rules that it matches and what it says of its machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO

from .facts import LoggedMachine
from .log_reader import Block, blocks, line_at
from .rules import Rule, load_rules
from .templates import Searcher
from .tracebacks import is_quoted_source, library_above, under_frames

# A log of so few lines is only the error, cut out of one that would have said whose it is.
_EXCERPT_LINES = 2
_EXCERPT_BYTES = 2000
_NAMES_TRITON = re.compile(r"(?i)triton(?![ _-]?(?:server|client|inference))")


@dataclass
class Sighting:
    """The first line that a rule matched, the words that it took from it, and how many lines it matched in all."""

    line: str
    line_number: int
    words: dict[str, str]
    count: int = 0


@dataclass
class Reading:
    """What a log holds."""

    seen: dict[Rule, Sighting] = field(default_factory=dict)
    machine: LoggedMachine = field(default_factory=LoggedMachine)
    is_excerpt: bool = True

    def concerns_triton(self, rule: Rule) -> bool:
        """Whether the log gives reason to connect a rule's line with Triton."""
        return self.machine.shows_triton or bool(_NAMES_TRITON.search(self.seen[rule].line))

    def is_conjecture(self, rule: Rule) -> bool:
        """Whether a rule speaks of Triton, and the log does not."""
        return not rule.anywhere and not self.concerns_triton(rule)

    @property
    def causes(self) -> list[Rule]:
        """The rules that apply, each cause before what follows from it."""
        possible = [rule for rule in self.seen if self._is_possible(rule)]
        ids = {rule.id for rule in possible}
        standing = [rule for rule in possible if ids.isdisjoint(rule.yields_to)]
        causes = [rule for rule in standing if not rule.wrapper] or standing
        return sorted(causes, key=lambda rule: self._place(rule, causes))

    def _is_possible(self, rule: Rule) -> bool:
        signs = set(self.machine.signs)
        if self.concerns_triton(rule):
            signs.add("triton")
        if rule.needs not in (None, *signs) or rule.unless in signs:
            return False
        if self.is_conjecture(rule):
            return self.is_excerpt and "other-compiler" not in signs
        return True

    def _place(self, rule: Rule, causes: list[Rule]) -> tuple[bool, int, bool]:
        """Python and compilers print a cause above what it led to, but streams that are buffered apart do not."""
        lines_of_causes = [self.seen[other].line_number for other in causes if other.id in rule.follows]
        line_number = max([self.seen[rule].line_number, *lines_of_causes])
        return rule.symptom, line_number, bool(lines_of_causes)


def read(log: BinaryIO) -> Reading:
    """Read a log of any size."""
    rules = load_rules()
    reading = Reading()
    lines = (rule.lines for rule in rules.rules)
    searcher = Searcher(chain(*lines, *rules.facts.values(), *rules.installed.values(), *rules.signs.values()))
    for block in blocks(log):
        searcher.load(block.data)
        reading.machine.note(block.data, searcher)
        reading.is_excerpt = reading.is_excerpt and _is_excerpt(block.data)
        for rule in rules.rules:
            for position, match in _matches(rule, block, searcher):
                if rule not in reading.seen:
                    reading.seen[rule] = _sighting(block, position, match)
                reading.seen[rule].count += 1
    return reading


def _is_excerpt(data: bytes) -> bool:
    if len(data) > _EXCERPT_BYTES:
        return False
    return sum(1 for line in data.splitlines() if line.strip()) <= _EXCERPT_LINES


def _sighting(block: Block, position: int, match: re.Match[bytes]) -> Sighting:
    words = {name: word.decode() for name, word in match.groupdict().items()}
    words["library"] = library_above(block.data, position)
    number = block.first_line + block.data.count(b"\n", 0, position)
    return Sighting(line_at(block.data, position), number, words)


def _matches(rule: Rule, block: Block, searcher: Searcher) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Where a rule matches in a block: once for each line, in order."""
    data = block.data
    by_line = {}
    for template in rule.lines:
        for match in _matches_of_template(template, data, searcher):
            last = match.end() - 1
            start = data.rfind(b"\n", max(0, last - 4096), last)
            if last >= block.fresh_from and start not in by_line and not is_quoted_source(data, last):
                by_line[start] = (last, match)
    for start in sorted(by_line):
        yield by_line[start]


def _matches_of_template(template: str, data: bytes, searcher: Searcher) -> Iterator[re.Match[bytes]]:
    frame, _, error = template.rpartition("~")
    if not frame:
        return searcher.matches(error)
    if not searcher.may_match(template):
        return iter(())
    return under_frames(data, searcher.matches(frame), searcher.matches(error))

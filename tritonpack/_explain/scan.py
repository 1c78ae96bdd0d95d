"""Reading a log once, for the rules that it matches and what it says of its machine."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO

from .._triton.platform import LINUX, MACOS, WINDOWS
from .log_reader import TRACEBACK_BYTES, Block, blocks, is_quoted_source, line_at
from .raised import raised_errors
from .rules import Rule, Searcher, load_rules

_TRACEBACK_HEADER = b"Traceback (most recent call last)"
_PACKAGE = re.compile(rb"(?:site|dist)-packages[/\\]{1,2}(\w{1,60})")
_MAX_GPU_MENTIONS = 20
_GPU_MODEL = re.compile(rb"(?:NVIDIA|Tesla|GeForce|Quadro|RTX) ?[\w ()-]{2,50}")
# Words that precede a version which is being required or uninstalled, and so is not the installed one.
_NOT_INSTALLED = re.compile(
    rb"(?:requires|requirement|depends on|found for|Requires-Dist:|[Uu]ninstall(?:ing|ed)|existing installation:)"
    rb"\s+[`'\"]?(?:pytorch[-_])?\Z"
)
# Such as open-clip-torch and lion-pytorch.
_END_OF_ANOTHER_NAME = re.compile(rb"\w[-_](?:py)?\Z")
_CONTEXT_BYTES = 48
# NVIDIA's inference server has the same name.
_INFERENCE_SERVER = re.compile(rb"(?i)triton[ _-]?(?:server|client|inference)")
_SYSTEM_SIGNS = {"windows": WINDOWS, "macos": MACOS, "linux": LINUX, "windows-likely": WINDOWS}
# A log of so few lines is only the error, without the context that would say which library raised it.
_EXCERPT_LINES = 2
_EXCERPT_BYTES = 2000
# A failing job repeats its error on every rank and retry. Reading each would slow a large log.
_MAX_EXCEPTIONS = 100
# How far back the start of a line is looked for.
_LONGEST_LINE = 4096
# The rest of an error that max-autotune has logged, and gone on from.
_WAS_IGNORED = re.compile(rb"[^\n]{0,400}+\n[^\n]{0,200}Ignoring this choice")
_NAMES_TRITON = re.compile(r"(?i)triton(?![ _-]?(?:server|client|inference))")


@dataclass
class LoggedMachine:
    """The facts and signs of rules.toml that a log holds.

    `gpu_mentions` are pieces of the log that may start with a GPU's name.
    """

    facts: dict[str, str] = field(default_factory=dict)
    signs: set[str] = field(default_factory=set)
    gpu_mentions: list[str] = field(default_factory=list)

    @property
    def system(self) -> str | None:
        """The operating system, by the plainest sign of one."""
        return next((system for sign, system in _SYSTEM_SIGNS.items() if sign in self.signs), None)

    @property
    def shows_triton(self) -> bool:
        """Whether Triton may have a part in the log."""
        if "triton-at-work" in self.signs:
            return True
        # Beside another compiler's output, the name alone is not enough.
        return "triton-named" in self.signs and "other-compiler" not in self.signs

    def note(self, data: bytes, searcher: Searcher) -> None:
        """Collect the facts and signs in one more block."""
        self._note_facts(data, searcher)
        self._note_installed(searcher)
        self._note_signs(data, searcher)
        self._note_gpu_models(data, searcher)

    def _note_facts(self, data: bytes, searcher: Searcher) -> None:
        """Take each fact from its first believable mention."""
        for name, templates in load_rules().facts.items():
            if name in self.facts:
                continue
            mentions = searcher.matches_of_any(templates)
            believable = (match for match in mentions if _is_believable(name, data, match.start()))
            if first := min(believable, key=re.Match.start, default=None):
                self.facts[name] = first.group(1).decode()

    def _note_installed(self, searcher: Searcher) -> None:
        """Let the last statement of what is installed overrule any mention."""
        for name, templates in load_rules().installed.items():
            statements = searcher.matches_of_any(templates)
            if last := max(statements, key=re.Match.start, default=None):
                self.facts[name] = last.group(1).decode()

    def _note_signs(self, data: bytes, searcher: Searcher) -> None:
        signs = load_rules().signs
        for name in signs.keys() - self.signs - {"gpu-model", "exception"}:
            matches = searcher.matches_of_any(signs[name])
            if any(not _INFERENCE_SERVER.match(data, match.start()) for match in matches):
                self.signs.add(name)

    def _note_gpu_models(self, data: bytes, searcher: Searcher) -> None:
        if len(self.gpu_mentions) >= _MAX_GPU_MENTIONS:
            return
        for template in load_rules().signs["gpu-model"]:
            for match in islice(searcher.matches(template), _MAX_GPU_MENTIONS):
                named = _GPU_MODEL.match(data, match.start())
                self.gpu_mentions.append(named.group().decode() if named else "")


@dataclass
class RuleMatch:
    """The first line that a rule matched, the words taken from it, and how many lines matched."""

    line: str
    line_number: int
    words: dict[str, str]
    count: int = 0


@dataclass
class LogScan:
    """What a log holds."""

    matches: dict[Rule, RuleMatch] = field(default_factory=dict)
    machine: LoggedMachine = field(default_factory=LoggedMachine)
    is_excerpt: bool = True
    exceptions_left: int = _MAX_EXCEPTIONS

    def concerns_triton(self, rule: Rule) -> bool:
        """Whether the log gives reason to connect a rule's line with Triton."""
        line = self.matches[rule].line
        return self.machine.shows_triton or bool(_NAMES_TRITON.search(line))

    def is_conjecture(self, rule: Rule) -> bool:
        """Whether a rule is specific to Triton, and nothing in the log points to Triton."""
        return not rule.anywhere and not self.concerns_triton(rule)

    @property
    def causes(self) -> list[Rule]:
        """The rules that apply, each cause before what follows from it."""
        possible = [rule for rule in self.matches if self._is_possible(rule)]
        ids = {rule.id for rule in possible}
        standing = [rule for rule in possible if ids.isdisjoint(rule.yields_to)]
        is_explained = any(not rule.wrapper and not rule.aside for rule in standing)
        causes = [rule for rule in standing if not (rule.wrapper and is_explained)]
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

    def _rank(self, rule: Rule, causes: list[Rule]) -> tuple[bool, bool, int, bool]:
        """A cause's position in the report. Lower comes first."""
        # A cause is mostly printed above what it led to, but streams that are buffered apart can
        # swap them. So a rule is ranked no earlier than the rules that it follows.
        followed = [other for other in causes if other.id in rule.follows]
        line_number = max(self.matches[other].line_number for other in (rule, *followed))
        return (rule.symptom, rule.aside, line_number, bool(followed))


def read(log: BinaryIO) -> LogScan:
    """Read a log of any size."""
    rules = load_rules()
    scan = LogScan()
    for block in blocks(log):
        searcher = Searcher(rules.templates, block.data)
        scan.machine.note(block.data, searcher)
        if not _is_excerpt(block.data):
            scan.is_excerpt = False
        known = []
        for rule in rules.rules:
            for match in _matches(rule, block, searcher):
                if rule not in scan.matches:
                    words = {name: word.decode() for name, word in match.groupdict().items()}
                    scan.matches[rule] = _match_at(block, match.end() - 1, words)
                scan.matches[rule].count += 1
                known.append(match.end() - 1)
        if all(any(map(searcher.may_match, rules.signs[sign])) for sign in ("exception", "triton-at-work")):
            _quote_unknown_errors(scan, block, sorted(known))
    return scan


def _quote_unknown_errors(scan: LogScan, block: Block, known: list[int]) -> None:
    """Keep the first error of each kind that Triton or Inductor raised, and in which no rule matched."""
    errors, looked_at = raised_errors(block.data, scan.exceptions_left)
    scan.exceptions_left -= looked_at
    for error in errors:
        if error.end < block.fresh_from or _last_before(known, error.end) >= error.start:
            continue
        rule_id = error.rule_id if error.message else "raised.no-reason"
        rule = next(rule for rule in load_rules().rules if rule.id == rule_id)
        where = ", at " + ", called from ".join(error.sources) if error.sources else ""
        words = {"message": error.message, "where": where}
        first = scan.matches.setdefault(rule, _match_at(block, error.start, words))
        first.count += first.words["message"] == error.message


def _is_excerpt(data: bytes) -> bool:
    if len(data) > _EXCERPT_BYTES or _TRACEBACK_HEADER in data:
        return False
    # A compiler indents the source that it quotes under its error.
    return sum(1 for line in data.splitlines() if line[:1].strip()) <= _EXCERPT_LINES


def _match_at(block: Block, position: int, words: dict[str, str]) -> RuleMatch:
    words = {**words, "library": _library_above(block.data, position)}
    line_number = block.first_line + block.data.count(b"\n", 0, position)
    return RuleMatch(line_at(block.data, position), line_number, words)


def _matches(rule: Rule, block: Block, searcher: Searcher) -> list[re.Match[bytes]]:
    """A rule's matches in a block, in order, and one for each line on which any ends."""
    by_line: dict[int, re.Match[bytes]] = {}
    for template in rule.lines:
        for match in _matches_of_template(template, block.data, searcher):
            position = match.end() - 1
            line_start = block.data.rfind(b"\n", max(0, position - _LONGEST_LINE), position)
            is_new = position >= block.fresh_from and line_start not in by_line
            if is_new and not is_quoted_source(block.data, position) and not _WAS_IGNORED.match(block.data, position):
                by_line[line_start] = match
    return [by_line[line_start] for line_start in sorted(by_line)]


def _matches_of_template(template: str, data: bytes, searcher: Searcher) -> Iterator[re.Match[bytes]]:
    """Each match of a template. One of the form `frame~error` matches the error only below that frame."""
    frame, _, error = template.rpartition("~")
    if not frame:
        return searcher.matches(error)
    if not searcher.may_match(template):
        return iter(())
    return _under_frames(data, searcher.matches(frame), searcher.matches(error))


def _is_believable(name: str, data: bytes, position: int) -> bool:
    """Whether a mention of a version may be of the installed one."""
    before = data[max(0, position - _CONTEXT_BYTES) : position]
    if name == "torch" and _END_OF_ANOTHER_NAME.search(before):
        return False
    return not _NOT_INSTALLED.search(before)


def _under_frames(
    data: bytes, frames: Iterable[re.Match[bytes]], errors: Iterable[re.Match[bytes]]
) -> Iterator[re.Match[bytes]]:
    """The errors that have one of the frames above them, in the same traceback."""
    frame_ends = [frame.end() for frame in frames]
    headers = [header.start() for header in re.finditer(re.escape(_TRACEBACK_HEADER), data)]
    for error in errors:
        frame = _last_before(frame_ends, error.start())
        is_near = frame >= 0 and error.start() - frame <= TRACEBACK_BYTES
        if is_near and _last_before(headers, error.start()) < frame:
            yield error


def _last_before(positions: list[int], limit: int) -> int:
    """The last of these sorted positions that is not past `limit`, or -1 as `find` gives."""
    count = bisect_right(positions, limit)
    return positions[count - 1] if count else -1


def _library_above(data: bytes, position: int) -> str:
    """The last package in the traceback above a line, other than Triton itself."""
    start = max(0, position - TRACEBACK_BYTES)
    start = max(start, data.rfind(_TRACEBACK_HEADER, start, position))
    end = max(start, data.rfind(b"\n", start, position))
    for name in reversed(_PACKAGE.findall(data, start, end)):
        if name != b"triton":
            return str(name.decode())
    return "the library that imports it"

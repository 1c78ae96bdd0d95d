"""Why variants cannot run: one entry for each kernel and kind of problem."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...._report.document import Entry, Tone
from ...._text import count, shorten
from ..schema import Problem, Variant
from .grouping import Kernel, distinct, first_few, grouped, join_words, where

_CONSTANTS_SHOWN = 6
_LONGEST_VALUE = 40
_SMALLEST_TILE = 16
_CONFIGURATIONS_SHOWN = 3
_OUTCOMES_SHOWN = 6
_ERROR_LINES_SHOWN = 12
_KERNELS_WITH_ONE_ERROR = 3
_KERNELS_LISTED = 10
_VERBS = {
    "resources": "does not fit",
    "launch": "cannot be launched on",
    "compile": "does not compile for",
    "crash": "crashes the compiler for",
}
_NO_REASON = Problem(kind="launch", error="No reason was recorded.")


def failures(variants: Sequence[Variant], tritons: Sequence[str], in_full: bool) -> list[Entry]:
    """An entry for each way in which a kernel fails, with the new ones first."""
    entries = []
    for is_known in (False, True):
        groups = []
        for of_kernel in grouped(variants, Kernel.of).values():
            failing = [one for one in of_kernel if one.status == "fail" and one.in_baseline == is_known]
            for alike in grouped(failing, _problem_key).values():
                groups.append(_FailureGroup(alike, of_kernel, tritons, in_full))
        for same_error in grouped(groups, _FailureGroup.cause).values():
            if in_full or len(same_error) <= _KERNELS_WITH_ONE_ERROR:
                entries += [group.entry() for group in same_error]
            else:
                entries += [same_error[0].entry(), _the_same_error(same_error[1:])]
    return entries


def skips(variants: Sequence[Variant], tritons: Sequence[str]) -> list[Entry]:
    """An entry for each problem that the autotuner or the program handled, always in full."""
    entries = []
    for of_kernel in grouped(variants, Kernel.of).values():
        skipped = [variant for variant in of_kernel if variant.status == "skipped"]
        for alike in grouped(skipped, lambda variant: (variant.autotuned, _problem_key(variant))).values():
            entries.append(_FailureGroup(alike, of_kernel, tritons, in_full=True).entry())
    return entries


class _Configurations:
    """Describes a kernel's `listed` configurations by the constants that tell them apart, and from its `others`."""

    def __init__(self, listed: Sequence[Variant], others: Sequence[Variant], in_full: bool) -> None:
        self._in_full = in_full
        self._among_listed = _varying(variant.constants for variant in listed)
        self._among_all = _varying(variant.constants for variant in others)
        self._arguments = _varying(variant.arguments for variant in others)

    def describe(self, variant: Variant) -> str:
        """A variant's configuration, such as "BM=128 BN=256, 8 warps, 4 stages"."""
        parts = [self._constants(variant), self._types(variant)]
        if variant.num_warps is not None:
            parts.append(count(variant.num_warps, "warp"))
        if variant.num_stages is not None:
            parts.append(count(variant.num_stages, "stage"))
        if variant.num_ctas and variant.num_ctas > 1:
            parts.append(count(variant.num_ctas, "CTA"))
        return ", ".join(part for part in parts if part) or "As launched"

    def _constants(self, variant: Variant) -> str:
        constants = variant.constants
        if self._in_full:
            return " ".join(f"{name}={value}" for name, value in constants.items())
        ranked = sorted(constants, key=lambda name: self._rank(name, constants[name]))
        names = [name for name in constants if name in ranked[:_CONSTANTS_SHOWN]]
        text = " ".join(f"{name}={shorten(constants[name], _LONGEST_VALUE)}" for name in names)
        if len(names) < len(constants):
            text += f" (and {len(constants) - len(names)} more)"
        return text

    def _rank(self, name: str, value: str) -> tuple[bool, bool, bool]:
        """A constant's sort key. Tile sizes come first, since they decide what fits."""
        is_size = value.isdecimal() and int(value) >= _SMALLEST_TILE
        return name not in self._among_listed, not is_size, name not in self._among_all

    def _types(self, variant: Variant) -> str:
        """The types of the arguments that have another type in another variant."""
        varying = {name: kind for name, kind in variant.arguments.items() if name in self._arguments}
        if self._in_full:
            return " ".join(f"{name}:{kind}" for name, kind in varying.items())
        return join_words(distinct(kind.lstrip("*") for kind in varying.values())[:_CONSTANTS_SHOWN])


class _FailureGroup:
    """Variants of one kernel that have one kind of problem, on any GPUs."""

    def __init__(
        self, variants: Sequence[Variant], of_kernel: Sequence[Variant], tritons: Sequence[str], in_full: bool
    ) -> None:
        self._variants = variants
        self._of_kernel = of_kernel
        self._tritons = tritons
        self._in_full = in_full
        configurations = list(grouped(variants, _configuration_key).values())
        configurations.sort(key=lambda same: max(_problem(one).needs or 0 for one in same), reverse=True)
        self._shown = configurations
        if not in_full:
            self._shown = configurations[:_CONFIGURATIONS_SHOWN]
        self._hidden = configurations[len(self._shown) :]
        self._first = self._shown[0][0]
        self._describer = _Configurations([same[0] for same in self._shown], of_kernel, in_full)

    def entry(self) -> Entry:
        """The report's entry for these variants."""
        lines = [*self._none_left(), *self._configurations(), *self._hidden_count()]
        locations = [location for location in (self._first.source, self._first.launched_from) if location]
        return Entry(self._tone(), self._title(), lines, locations, self._errors())

    def name(self) -> str:
        """The kernel and the GPUs."""
        return f"{Kernel.of(self._first)} on {where(self._variants, self._tritons)}"

    def cause(self) -> object:
        """The key by which kernels with the same error are grouped. A resource limit is never grouped."""
        if _has_figures(_problem(self._first)):
            return self
        return _problem_key(self._first)

    def _tone(self) -> Tone:
        if self._first.status == "skipped":
            return "dim"
        if self._first.in_baseline:
            return "warn"
        return "fail"

    def _title(self) -> str:
        first = self._first
        locations = []
        if first.source:
            locations.append(str(first.source))
        if first.launched_from:
            locations.append(f"launched from {first.launched_from}")
        subject = first.kernel
        if locations:
            subject += f" ({', '.join(locations)})"
        title = f"{subject} {_VERBS[_problem(first).kind]} {where(self._variants, self._tritons, any_of=True)}"
        if first.in_baseline:
            return f"Known from the baseline: {title}:"
        if first.status == "fail":
            return f"{title}:"
        if first.autotuned:
            return f"Dropped by the autotuner: {title}:"
        return f"Handled by the program: {title}:"

    def _none_left(self) -> Iterator[str]:
        if self._first.status != "fail":
            return
        emptied = [variant for variant in self._variants if _empties_autotuner(variant, self._of_kernel)]
        if len(emptied) == len(self._variants):
            yield "The autotuner drops every configuration, so none is left."
        elif emptied:
            yield f"On {where(emptied, self._tritons)}, the autotuner drops every configuration, so none is left."

    def _configurations(self) -> Iterator[str]:
        last_launch = ""
        for same in self._shown:
            launch = self._launch(same[0])
            if launch and launch != last_launch:
                yield launch
            last_launch = launch
            yield from self._configuration(same)

    def _launch(self, variant: Variant) -> str:
        """The test that launched a variant, and the line too if the title has another."""
        parts = []
        if variant.test:
            parts.append(f"in {variant.test}")
        if variant.launched_from and len({same[0].launched_from for same in self._shown}) > 1:
            parts.append(f"from {variant.launched_from}")
        if not parts:
            return ""
        return f"Launched {', '.join(parts)}:"

    def _configuration(self, same: Sequence[Variant]) -> Iterator[str]:
        """One configuration, and how it fares on each GPU."""
        name = self._describer.describe(same[0])
        outcomes = grouped(same, _outcome)
        if all(_targets(alike) == _targets(self._variants) for alike in outcomes.values()):
            for sentences in outcomes:  # The title has said where.
                if not sentences:
                    yield f"{name}."
                    continue
                yield f"{name}: {sentences[0]}"
                yield from sentences[1:]
        elif list(outcomes) == [()]:
            yield f"{name}, on {where(same, self._tritons)}."
        else:
            yield f"{name}:"
            lines = [f"{where(alike, self._tritons)}: {' '.join(said)}" for said, alike in outcomes.items()]
            for line in first_few(lines, _OUTCOMES_SHOWN, self._in_full):
                yield f"  {line}"

    def _hidden_count(self) -> Iterator[str]:
        if not self._hidden:
            return
        line = f"And {count(len(self._hidden), 'more configuration')}"
        needs = [need for same in self._hidden for variant in same if (need := _problem(variant).needs)]
        if needs and min(needs) < max(needs):
            line += f", needing from {min(needs):,} to {max(needs):,}"
        yield f"{line}, which -v lists."

    def _errors(self) -> list[str]:
        """The compiler's or the driver's own words, where there are no figures to give."""
        problems = [_problem(variant) for same in self._shown for variant in same]
        errors = distinct(problem.error.strip("\n") for problem in problems if not _has_figures(problem))
        if not self._in_full:
            errors = [_shortened(error) for error in errors[:1]]
        return [line for error in errors for line in error.splitlines()]


def _configuration_key(variant: Variant) -> tuple[object, ...]:
    """What the variants of one configuration share, on any GPU."""
    options = (variant.num_warps, variant.num_stages, variant.num_ctas)
    return options, frozenset(variant.constants.items()), frozenset(variant.arguments.items())


def _varying(tables: Iterable[Mapping[str, str]]) -> set[str]:
    """The names that have more than one value."""
    first: dict[str, str] = {}
    varying = set()
    for table in tables:
        for name, value in table.items():
            if first.setdefault(name, value) != value:
                varying.add(name)
    return varying


def _the_same_error(groups: Sequence["_FailureGroup"]) -> Entry:
    """One entry for more kernels with the same error: one change in Triton can stop every kernel of a library."""
    lines = first_few([group.name() for group in groups], _KERNELS_LISTED, in_full=False)
    title = f"The same error stops {count(len(groups), 'more kernel')}:"
    return groups[0].entry()._replace(title=title, lines=lines, quoted=())


def _targets(variants: Sequence[Variant]) -> set[tuple[str, str]]:
    return {(variant.gpu, variant.triton) for variant in variants}


def _problem(variant: Variant) -> Problem:
    return variant.problem or _NO_REASON


def _has_figures(problem: Problem) -> bool:
    return None not in (problem.resource, problem.needs, problem.allowed)


def _problem_key(variant: Variant) -> tuple[str, str | None]:
    """The key by which one kernel's failures are grouped. An error's last line has its cause, and its numbers vary."""
    problem = _problem(variant)
    if _has_figures(problem):
        return problem.kind, problem.resource
    last_line = problem.error.partition("\n  at: ")[0].strip().rpartition("\n")[2]
    return problem.kind, re.sub(r"\d+", "", last_line)


def _outcome(variant: Variant) -> tuple[str, ...]:
    """What a variant needs and what would fit, in sentences. There are none for an error with no figures."""
    problem = _problem(variant)
    if not _has_figures(problem):
        return ()
    sentences = [f"{_need(problem)}, of {problem.allowed:,}."]
    if variant.baseline_needs:
        sentences.append(f"That has grown from the baseline's {variant.baseline_needs:,}.")
    if fewer := variant.fits_with:
        sentences.append(f"It fits with {fewer} ({fewer.shared_memory:,} bytes).")
    elif variant.tried_fewer_stages:
        sentences.append("No number of stages fits, so its blocks, or any num_stages of a loop, must be smaller.")
    return tuple(sentences)


def _need(problem: Problem) -> str:
    if problem.resource == "shared memory":
        return f"{problem.needs:,} bytes of shared memory"
    if problem.resource == "tensor memory":
        return f"{problem.needs:,} columns of tensor memory"
    if problem.resource in ("threads", "registers"):
        return f"{problem.needs:,} {problem.resource}"
    return f"{problem.needs:,} for {problem.resource}"


def _empties_autotuner(variant: Variant, of_kernel: Sequence[Variant]) -> bool:
    """Whether a variant fails as the last of an autotuner's, and not by an error that the autotuner lets through."""
    if not variant.autotuned:
        return False
    launch = (variant.gpu, variant.triton, variant.arguments)
    rivals = [other for other in of_kernel if (other.gpu, other.triton, other.arguments) == launch]
    return any(other.status == "skipped" and _problem_key(other) == _problem_key(variant) for other in rivals)


def _shortened(error: str) -> str:
    """An error's first line, which says where, and its last lines, which say what."""
    lines = [shorten(line) for line in error.splitlines()]
    if len(lines) > _ERROR_LINES_SHOWN + 2:
        left_out = len(lines) - _ERROR_LINES_SHOWN - 1
        lines = [lines[0], f"({left_out} more lines, which -v shows)", *lines[-_ERROR_LINES_SHOWN:]]
    return "\n".join(lines)

"""Grouping a rehearsal's results, and naming their kernels and GPUs in a sentence."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from ...._report.results import SourceLocation
from ..schema import RehearsalReport, Run, Variant

T = TypeVar("T")
K = TypeVar("K")

# The letters whose names start with a vowel: an H100, but a T4.
_SPELT_WITH_A_VOWEL = "aefhilmnorsx"


class Kernel(NamedTuple):
    """A kernel, told from others of its name by its source."""

    name: str
    source: SourceLocation | None

    @classmethod
    def of(cls, variant: Variant) -> "Kernel":
        """The kernel of a variant."""
        return cls(variant.kernel, variant.source)

    def __str__(self) -> str:
        if self.source is None:
            return self.name
        return f"{self.name} ({self.source})"


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by their keys, in the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def distinct(items: Iterable[T]) -> list[T]:
    """The items in their order, without repeats."""
    return list(dict.fromkeys(items))


def join_words(words: Sequence[str], last: str = "and") -> str:
    """Words as in a sentence: a, b and c."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def tritons_of(report: RehearsalReport) -> list[str]:
    """The Tritons that were rehearsed."""
    parts: list[Run | Variant] = [*report.runs, *report.variants]
    return distinct(part.triton for part in parts if part.triton)


def with_article(gpu: str) -> str:
    """A GPU's name after "a" or "an"."""
    vowels = _SPELT_WITH_A_VOWEL
    if re.match(r"[A-Z][a-z]{2}", gpu):  # A word, which is not spelt out.
        vowels = "aeiou"
    if gpu.lower().startswith(tuple(vowels)):
        return f"an {gpu}"
    return f"a {gpu}"


def where(parts: Iterable[Run | Variant], tritons: Sequence[str], any_of: bool = False) -> str:
    """The GPUs of `parts`, with their Tritons unless that is all of `tritons`. `any_of` gives "a T4 or an L4"."""
    gpus_by_versions = defaultdict(list)
    for gpu, on_gpu in grouped(parts, lambda part: part.gpu).items():
        versions = distinct(part.triton for part in on_gpu if part.triton)
        if len(tritons) < 2 or set(versions) >= set(tritons):
            versions = []
        gpus_by_versions[tuple(versions)].append(gpu)
    phrases = []
    for its_versions, gpus in gpus_by_versions.items():
        phrase = join_words(gpus)
        if any_of:
            phrase = join_words([with_article(gpu) for gpu in gpus], "or")
        if its_versions:
            phrase += f" with Triton {join_words(its_versions)}"
        elif len(gpus_by_versions) > 1:
            phrase += " with each Triton"
        phrases.append(phrase)
    if any_of:
        return ", or ".join(phrases)
    return ", and ".join(phrases)


def first_few(lines: Sequence[str], limit: int, in_full: bool) -> list[str]:
    """The first lines of a list, and a count of the others."""
    if in_full or len(lines) <= limit + 1:
        return list(lines)
    return [*lines[:limit], f"and {len(lines) - limit} more, which -v lists"]

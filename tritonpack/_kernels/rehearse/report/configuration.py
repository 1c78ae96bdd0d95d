"""A variant's configuration in a line, however many constants it has."""

from collections.abc import Iterable, Mapping, Sequence

from ...._text import count, shorten
from ..schema import Variant
from .words import distinct, series

_CONSTANTS_SHOWN = 6
_LONGEST_VALUE = 40
_SMALLEST_TILE = 16


def identity(variant: Variant) -> tuple[object, ...]:
    """What the variants of one configuration share, on any GPU."""
    options = (variant.num_warps, variant.num_stages, variant.num_ctas)
    return options, frozenset(variant.constants.items()), frozenset(variant.arguments.items())


class Configurations:
    """Words the configurations of one kernel, by what tells those that are `listed` apart, and from its `others`."""

    def __init__(self, listed: Sequence[Variant], others: Sequence[Variant], in_full: bool) -> None:
        self._in_full = in_full
        self._among_listed = _varying(variant.constants for variant in listed)
        self._among_all = _varying(variant.constants for variant in others)
        self._arguments = _varying(variant.arguments for variant in others)

    def describe(self, variant: Variant) -> str:
        """Such as "BM=128 BN=256, 8 warps, 4 stages"."""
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
        """Sizes of tiles come first, since they decide what fits."""
        is_size = value.isdecimal() and int(value) >= _SMALLEST_TILE
        return name not in self._among_listed, not is_size, name not in self._among_all

    def _types(self, variant: Variant) -> str:
        """The types of the arguments that have another type in another variant."""
        varying = {name: kind for name, kind in variant.arguments.items() if name in self._arguments}
        if self._in_full:
            return " ".join(f"{name}:{kind}" for name, kind in varying.items())
        return series(distinct(kind.lstrip("*") for kind in varying.values())[:_CONSTANTS_SHOWN])


def _varying(tables: Iterable[Mapping[str, str]]) -> set[str]:
    """The names that have more than one value."""
    first: dict[str, str] = {}
    varying = set()
    for table in tables:
        for name, value in table.items():
            if first.setdefault(name, value) != value:
                varying.add(name)
    return varying

"""Telling a GPU's target from its model name, by the rules of recipes/tables/gpu-names.toml."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..._schema import Schema
from ..platform import Gpu, Vendor

# Several times what any model's name takes, so that a log's long line stays cheap.
_MAX_CHARACTERS = 200
_MAX_VARIANTS = 8
# Trade marks, and what `nvidia-smi -L` puts around a name.
_DECORATION = re.compile(r"(?i)^\s*GPU ?\d+ ?:|\(UUID:[^)\n]*\)?|\((R|TM)\)")


class GpuNameRow(Schema, frozen=True):
    """The models that have one target."""

    target: str
    names: tuple[str, ...]
    architecture: str = ""

    def __post_init__(self) -> None:
        if Gpu.of_target(self.target) is None:
            raise ValueError(f'target: write it like "sm_90" or "gfx942", not {self.target!r}')


class GpuNameTable(Schema, frozen=True):
    """The contents of gpu-names.toml. `brands` are by vendor."""

    schema: Literal[1]
    variants: tuple[str, ...] = ()
    brands: dict[str, tuple[str, ...]] = {}
    products: tuple[GpuNameRow, ...] = ()


class _Model(NamedTuple):
    name: str
    gpu: Gpu


def name_key(text: str) -> str:
    """A name without its case and punctuation, and with spaces only between two digits."""
    return _join(_words(text))


class GpuNames:
    """Looks up model names. Where `own` and the table both have a name, `own` wins."""

    def __init__(self, table: GpuNameTable, own: Iterable[GpuNameRow] = ()) -> None:
        self._table = table
        self._models = _by_key(table.products) | _by_key(own)
        self._architectures = {row.target: name_key(row.architecture) for row in table.products}

    def named(self, text: str) -> Gpu | None:
        """The GPU that the whole of `text` names, if there is exactly one."""
        return _only(self._matches(_join(_name_words(text))))

    def leading(self, text: str) -> Gpu | None:
        """The GPU whose name `text` starts with, taking as many words as belong to the name."""
        field = re.split(r"[,;|\n]", text, maxsplit=1)[0]
        head, ellipsis, _ = field.partition("...")
        words = _name_words(head)
        # nvidia-smi's table cuts long names short, and A10... may have been A100.
        if ellipsis and len(self._completions(_join(words))) > 1:
            return None
        for count in range(len(words), 0, -1):
            rest = words[count:]
            # A number that words follow is more often a size or a line number than a GeForce.
            if rest and words[0].isdigit():
                break
            gpus = self._matches(_join(words[:count]))
            if not gpus:
                continue
            # The model's own architecture would have been read with the name, so this is another model.
            if rest and rest[0] in self._architectures.values():
                return None
            return _only(gpus)
        return None

    def containing(self, text: str) -> list[str]:
        """The names that `text` is whole words of, for when it is too little to tell them apart."""
        words = [word for word in _name_words(text) if word not in ("nvidia", "geforce")]
        wanted = _between_spaces(words)
        names = []
        for models in self._models.values():
            for name, _ in models:
                if name not in names and wanted in _between_spaces(_words(name)):
                    names.append(name)
        return names

    def _matches(self, text: str) -> set[Gpu]:
        """Every GPU that `text` can be read as: brands, a name, then variants."""
        gpus: set[Gpu] = set()
        for vendor in Vendor:
            for brand, rest in self._after_brands(text, vendor):
                # Tesla's 2050 and 2070 are not GeForce's.
                if rest[:1].isdigit() and brand not in ("", "nvidia", "geforce"):
                    continue
                gpus.update(gpu for gpu in self._unbranded_matches(rest) if gpu.vendor is vendor)
        return gpus

    def _unbranded_matches(self, text: str) -> Iterator[Gpu]:
        """Every GPU that `text` can be read as: a name, then variants."""
        for end in range(1, len(text) + 1):
            for model in self._models.get(text[:end], ()):
                if self._are_variants(text, end, model.gpu):
                    yield model.gpu

    def _completions(self, key: str) -> set[Gpu]:
        """Every GPU with a name that starts like this."""
        starts = []
        for vendor in Vendor:
            starts += [rest for _, rest in self._after_brands(key, vendor)]
        gpus: set[Gpu] = set()
        for known, models in self._models.items():
            if known.startswith(tuple(starts)):
                gpus.update(model.gpu for model in models)
        return gpus

    def _after_brands(self, text: str, vendor: Vendor) -> Iterator[tuple[str, str]]:
        """Each of a vendor's brands that `text` starts with in turn, with what is left after it.

        The whole text comes first, with no brand, since a name may itself start with one.
        Vendors are kept apart because AMD's A10 is no GPU of NVIDIA's.
        """
        brands = [name_key(brand) for brand in self._table.brands.get(vendor.name.lower(), ())]
        yield "", text
        while leading := [brand for brand in brands if text.startswith(brand)]:
            text = text.removeprefix(leading[0])
            yield leading[0], text

    def _are_variants(self, text: str, start: int, gpu: Gpu) -> bool:
        """Whether the text from `start` on leaves the target as it is."""
        variants = [*self._table.variants, self._architectures.get(str(gpu), "")]
        choices = "|".join(variant for variant in variants if variant)
        pattern = re.compile(f"(?: ?(?:{choices})){{0,{_MAX_VARIANTS}}}")
        # The text is not cut at `start`, since a variant's pattern may look behind, into the name.
        return bool(pattern.fullmatch(text, start))


def _by_key(rows: Iterable[GpuNameRow]) -> dict[str, list[_Model]]:
    """Each model under its name, and under what people shorten that to, such as 4090 or A6000."""
    models: dict[str, list[_Model]] = {}
    for row in rows:
        gpu = Gpu.of_target(row.target)
        if gpu is None:
            continue
        for name in row.names:
            short = re.sub(r"^[RG]TX (?=A?\d|PRO )", "", name)
            for key in (name_key(name), name_key(short), "".join(_words(name))):
                models.setdefault(key, []).append(_Model(name, gpu))
    return models


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _name_words(text: str) -> list[str]:
    """The words of a name as a user or a log gives it."""
    return _words(_DECORATION.sub(" ", text[:_MAX_CHARACTERS]))


def _join(words: list[str]) -> str:
    """Run words together, but keep numbers apart: `A10 0` is no A100, and `A25 8GB` is no A2."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _between_spaces(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _only(gpus: set[Gpu]) -> Gpu | None:
    if len(gpus) != 1:
        return None
    (gpu,) = gpus
    return gpu

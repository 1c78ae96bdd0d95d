"""What a log says of its machine: versions, the GPU, the system, and whether Triton ran."""

import re
from dataclasses import dataclass, field
from itertools import islice

from .._triton.platform import LINUX, MACOS, WINDOWS
from .rules import load_rules
from .templates import Searcher

_PRODUCTS_TRIED = 20
_PRODUCT = re.compile(rb"(?:NVIDIA|Tesla|GeForce|Quadro|RTX) ?[\w ()-]{2,50}")
# Words before a version that is asked for, or on its way out.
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


@dataclass
class LoggedMachine:
    """The facts and signs of rules.toml that a log holds.

    `products` are pieces of the log that may start with a GPU's name.
    """

    facts: dict[str, str] = field(default_factory=dict)
    signs: set[str] = field(default_factory=set)
    products: list[str] = field(default_factory=list)

    @property
    def system(self) -> str | None:
        """The operating system, by the plainest sign of one."""
        for sign, system in _SYSTEM_SIGNS.items():
            if sign in self.signs:
                return system
        return None

    @property
    def shows_triton(self) -> bool:
        """Whether Triton may have a part in the log."""
        if "triton-at-work" in self.signs:
            return True
        # Beside another compiler's output, the name alone is not enough.
        return "triton-named" in self.signs and "other-compiler" not in self.signs

    def note(self, data: bytes, searcher: Searcher) -> None:
        """Take in one more block."""
        self._note_facts(data, searcher)
        self._note_installed(searcher)
        self._note_signs(data, searcher)
        self._note_products(data, searcher)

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
        for name in signs.keys() - self.signs - {"product"}:
            matches = searcher.matches_of_any(signs[name])
            if any(not _INFERENCE_SERVER.match(data, match.start()) for match in matches):
                self.signs.add(name)

    def _note_products(self, data: bytes, searcher: Searcher) -> None:
        if len(self.products) >= _PRODUCTS_TRIED:
            return
        for template in load_rules().signs["product"]:
            for match in islice(searcher.matches(template), _PRODUCTS_TRIED):
                self.products.append(_product_at(data, match.start()))


def _product_at(data: bytes, position: int) -> str:
    named = _PRODUCT.match(data, position)
    if named is None:
        return ""
    return named.group().decode()


def _is_believable(name: str, data: bytes, position: int) -> bool:
    """Whether a mention of a version may be of the installed one."""
    before = data[max(0, position - _CONTEXT_BYTES) : position]
    if name == "torch" and _END_OF_ANOTHER_NAME.search(before):
        return False
    return not _NOT_INSTALLED.search(before)

"""The rules of `explain`, as rules.toml holds them."""

from functools import cache
from pathlib import Path

from .._catalog.documents import load
from .._schema import Schema


class Rule(Schema, frozen=True):
    """One kind of fault, with its lines, cause and fix. rules.toml describes each key."""

    id: str
    lines: tuple[str, ...]
    cause: str
    fix: str
    candidates: tuple[str, ...] = ()
    packaging: bool | None = None
    anywhere: bool = False
    needs: str | None = None
    unless: str | None = None
    yields_to: tuple[str, ...] = ()
    wrapper: bool = False
    symptom: bool = False
    follows: tuple[str, ...] = ()
    local: bool = False
    assume_driver: str | None = None
    assume_gpu: str | None = None


class Rules(Schema, frozen=True):
    """The contents of rules.toml."""

    facts: dict[str, tuple[str, ...]]
    installed: dict[str, tuple[str, ...]]
    signs: dict[str, tuple[str, ...]]
    rules: tuple[Rule, ...]

    @property
    def templates(self) -> list[str]:
        """Every template that a log is searched for."""
        templates: list[str] = []
        for rule in self.rules:
            templates += rule.lines
        for table in (self.facts, self.installed, self.signs):
            for group in table.values():
                templates += group
        return templates


@cache
def load_rules() -> Rules:
    """Read rules.toml, once."""
    return load(Path(__file__).with_suffix(".toml"), Rules)

"""How close each kernel comes to a GPU's limits: its registers, its spills, and the shared memory that it leaves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...._report.document import Cell, Entry, Row, Table
from ..schema import Variant
from .grouping import Kernel, grouped, where

_ROWS_SHOWN = 10


class Usage(NamedTuple):
    """The worst figures of a kernel's variants that run. The least `room` in shared memory is left on `gpu`."""

    registers: int
    spills: int
    room: int
    gpu: str

    @classmethod
    def of(cls, variants: Sequence[Variant]) -> "Usage | None":
        """None if the driver loaded none of them."""
        loaded = [variant for variant in variants if variant.status == "ok" and variant.registers is not None]
        if not loaded:
            return None
        tightest = min(loaded, key=_room)
        registers = max(variant.registers or 0 for variant in loaded)
        return cls(registers, max(variant.spills or 0 for variant in loaded), _room(tightest), tightest.gpu)

    def __str__(self) -> str:
        return f"Registers: {self.registers}. Spills: {self.spills}. Shared memory left: {self.room:,} bytes."


def usage_table(kernels: dict[str, list[Variant]], in_full: bool) -> Iterator[Table]:
    """A row for each kernel, by its label. Those that spill come first, and then those with the least room."""
    usages = {label: usage for label, variants in kernels.items() if (usage := Usage.of(variants))}
    labels = sorted(usages, key=lambda label: (-usages[label].spills, usages[label].room))
    rows = [_row(label, usages[label]) for label in (labels if in_full else labels[:_ROWS_SHOWN])]
    legend = []
    if len(rows) < len(labels):
        legend = [f"{len(labels) - len(rows)} more kernels spill less, or leave more room. -v lists them."]
    if rows:
        heading = ["kernel", "most registers", "most spills", "least shared memory left"]
        yield Table(heading, rows, legend=legend, brief_legend=legend)


def new_spills(variants: Sequence[Variant], tritons: Sequence[str]) -> Iterator[Entry]:
    """A failure for each kernel that has started to spill."""
    for kernel, spilling in grouped((each for each in variants if each.starts_to_spill), Kernel.of).items():
        most = max(variant.spills or 0 for variant in spilling)
        title = f"{kernel} spills {most} registers on {where(spilling, tritons)}, and none in the baseline."
        yield Entry("fail", title, ["If that is meant, save a new baseline."], [kernel.source] if kernel.source else [])


def _room(variant: Variant) -> int:
    return (variant.shared_memory_limit or 0) - (variant.shared_memory or 0)


def _row(label: str, usage: Usage) -> Row:
    spills = Cell(str(usage.spills), "warn" if usage.spills else "", style="number")
    room = Cell(f"{usage.room:,} bytes, on {usage.gpu}", style="number")
    return [Cell(label, style="code"), Cell(str(usage.registers), style="number"), spills, room]

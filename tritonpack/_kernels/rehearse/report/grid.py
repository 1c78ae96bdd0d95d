"""The table of kernels by GPU."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..schema import Place, RehearsalReport, Variant
from .words import Kernel, Tone, grouped, tritons_of

NOT_LAUNCHED = "-"
_KNOWN = "known"
_NEVER_RUNS = "never runs"
_EVERY_TRITON = "all"


class Cell(NamedTuple):
    """A kernel's result on one GPU. `brief` says the same in a narrow table."""

    tone: Tone
    text: str
    brief: str


class Row(NamedTuple):
    """A kernel with one Triton, or with all if they agree."""

    label: str
    triton: str
    cells: list[Cell]


class Grid(NamedTuple):
    """The whole table. It has a column of Tritons only if there are several."""

    gpus: list[str]
    by_triton: bool
    rows: list[Row]

    @property
    def heading(self) -> list[str]:
        """The names of the columns."""
        if self.by_triton:
            return ["kernel", "Triton", *self.gpus]
        return ["kernel", *self.gpus]

    def texts(self, brief: bool = False) -> list[list[str]]:
        """The rows, as a text for each column."""
        rows = []
        for row in self.rows:
            texts = [row.label]
            if self.by_triton:
                texts.append(row.triton)
            if brief:
                texts += [cell.brief for cell in row.cells]
            else:
                texts += [cell.text for cell in row.cells]
            rows.append(texts)
        return rows

    def part(self, columns: slice) -> "Grid":
        """The table for some of its GPUs."""
        rows = [row._replace(cells=row.cells[columns]) for row in self.rows]
        return Grid(self.gpus[columns], self.by_triton, rows)

    def legend(self, brief: bool = False) -> Iterator[str]:
        """What those of its cells mean that do not explain themselves."""
        said = " ".join(cell.text for row in self.rows for cell in row.cells)
        if brief and " of " in said:
            yield "ok 2/9: 2 of 9 variants cannot run, and the autotuner or the program does without them."
        if not brief and "drop" in said:
            yield "drop: configurations that the autotuner would drop, as it does on that GPU."
        if not brief and "handled" in said:
            yield "handled: variants that cannot run, whose error the program handles itself."
        if _NEVER_RUNS in said:
            yield f"{_NEVER_RUNS}: no variant can run there, and the program does without the kernel."
        if _KNOWN in said:
            yield f"{_KNOWN}: it fails, as it did in the baseline."
        if NOT_LAUNCHED in said:
            yield "A dash: not launched there."


def grid_of(report: RehearsalReport) -> Grid:
    """Lay out a report's variants."""
    gpus = [gpu.name for gpu in report.gpus]
    tritons = tritons_of(report) or [""]
    kernels = grouped(report.variants, Kernel.of)
    rows = []
    for kernel, label in labels_of(list(kernels)).items():
        at = grouped(kernels[kernel], lambda variant: (variant.gpu, variant.triton))
        by_triton = [Row(label, triton, [cell_of(at.get((gpu, triton), [])) for gpu in gpus]) for triton in tritons]
        if all(row.cells == by_triton[0].cells for row in by_triton):
            rows.append(Row(label, _EVERY_TRITON, by_triton[0].cells))
        else:
            rows += by_triton
    return Grid(gpus, len(tritons) > 1, rows)


def cell_of(variants: Sequence[Variant]) -> Cell:
    """The result of a kernel's variants on one GPU with one Triton."""
    if not variants:
        return Cell("dim", NOT_LAUNCHED, NOT_LAUNCHED)
    failing = [variant for variant in variants if variant.status == "fail"]
    if not all(variant.in_baseline for variant in failing):
        return Cell("fail", "FAIL", "FAIL")
    if failing:
        return Cell("warn", _KNOWN, _KNOWN)
    skipped = [variant for variant in variants if variant.status == "skipped"]
    if not skipped:
        return Cell("pass", "ok", "ok")
    if len(skipped) == len(variants):
        return Cell("warn", _NEVER_RUNS, _NEVER_RUNS)
    fate = "handled"
    if all(variant.autotuned for variant in skipped):
        fate = "drop"
    return Cell("pass", f"ok ({len(skipped)} of {len(variants)} {fate})", f"ok {len(skipped)}/{len(variants)}")


def labels_of(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Each kernel's name, with as much of its source's path as tells it from its namesakes."""
    labels = {}
    for name, namesakes in grouped(kernels, lambda kernel: kernel.name).items():
        sources = [kernel.source for kernel in namesakes if kernel.source]
        for kernel in namesakes:
            labels[kernel] = name
            if kernel.source and len(namesakes) > 1:
                labels[kernel] += f" ({_telling_part(kernel.source, sources)})"
    return labels


def _telling_part(source: Place, among: Sequence[Place]) -> str:
    others = [_parts(other) for other in among if other.file != source.file]
    parts = _parts(source)
    length = 1
    while length < len(parts) and any(other[-length:] == parts[-length:] for other in others):
        length += 1
    ending = "/".join(parts[-length:])
    if len(among) - len(others) > 1:  # The file has two kernels of that name.
        return f"{ending}:{source.line}"
    return ending


def _parts(source: Place) -> list[str]:
    return re.split(r"[/\\]", source.file)

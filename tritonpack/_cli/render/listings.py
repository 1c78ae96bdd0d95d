"""Plans, the matrix, manifests and the cache."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..._text import count, qualified, size_text
from ..._triton.features import feature_list
from .layout import fields, one_line, table

if TYPE_CHECKING:
    from ..._model.report import BuildReport, FleetCell, PlannedInput, PlannedSource
    from ..._pipeline.cache import CacheReport
    from ..._pipeline.lock import LockReport
    from ..._pipeline.matrix import Matrix, Pair
    from ..._pipeline.measure import MeasureReport

_CHANGES_SHOWN = 12


def _pairs(pairs: Sequence[Pair]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [("Triton", "torch", "CUDA", "driver", "GPUs (sm_)")]
    previous = None
    for pair in pairs:
        release = (pair.triton, ", ".join(pair.torch)) if pair.triton != previous else ("", "")
        previous = pair.triton
        if pair.error:
            rows.append((*release, pair.cuda, "", f"refused: {pair.error}"))
        else:
            gpus = qualified(" ".join(gpu.removeprefix("sm_") for gpu in pair.gpus), pair.estimated)
            header = f"  (with cuda.h {pair.header})" if pair.header else ""
            losses = f"  loses {feature_list(pair.losses)}" if pair.losses else ""
            rows.append((*release, pair.cuda, f"{str(pair.oldest_driver).partition('.')[0]}+", gpus + header + losses))
    return table(rows)


def matrix(found: Matrix) -> Iterator[str]:
    """Show the pairs, and for a single release its Pythons."""
    if not found.pairs:
        yield "No pair of Triton and CUDA matches."
        return
    yield from _pairs(found.pairs)
    if len({pair.triton for pair in found.pairs}) == 1:
        if amd := next((pair for pair in found.pairs if pair.amd_gpus), None):
            yield f"With any line, for AMD: {qualified(', '.join(amd.amd_gpus), amd.estimated)}"
        for arch in dict.fromkeys(job.arch for job in found.include):
            yield f"Python on {arch}: {', '.join(job.python for job in found.include if job.arch == arch)}"


def _input(item: PlannedInput) -> tuple[str, ...]:
    if item.sha256 is None:
        return item.role, "UNLOCKED", "", "", item.name
    return (item.role, item.sha256[:12], size_text(item.size or 0), "cached" if item.cached else "to fetch", item.name)


def _source(source: PlannedSource) -> list[tuple[str, object]]:
    return [
        ("source", source.location),
        ("commit", source.commit or (source.ref and f"whatever {source.ref} names; not resolved yet")),
        ("patches", ", ".join(source.patches)),
        ("subfolder", source.subfolder),
        ("image", source.image),
        ("jobs", source.jobs),
        *(("env", f"{name}={value}") for name, value in source.env.items()),
    ]


def dry_run(planned: BuildReport) -> Iterator[str]:
    """Show each planned wheel and its inputs."""
    for plan in planned.plans:
        yield plan.title
        yield from fields(
            ("wheel", plan.file),
            ("core", plan.core),
            ("GPUs", qualified(", ".join(plan.gpus), plan.estimated)),
            ("loses", qualified(feature_list(plan.losses), plan.estimated)),
            ("driver", plan.oldest_driver and f"{plan.oldest_driver} or newer"),
            *(("note", note) for note in plan.notes),
            *(_source(plan.source) if plan.source else ()),
        )
        yield "  inputs"
        yield from table(map(_input, plan.inputs), "    ")
        yield ""
    if any(item.sha256 is None for plan in planned.plans for item in plan.inputs):
        yield "The build will refuse UNLOCKED inputs: run `tritonpack lock --source` for this recipe first."
    yield f"{count(len(planned.plans), 'wheel')} planned; nothing was fetched or written."
    yield from fleet(planned.fleet)


def locked(report: LockReport) -> Iterator[str]:
    """Show what became of each manifest."""
    for file in report.manifests:
        unlocked = f" ({count(len(file.unlocked), 'source input')} unlocked)" if file.unlocked else ""
        yield f"{file.status:9} {file.path}{unlocked}"
        if file.status == "drifted":
            yield from (f"    {change}" for change in file.changes[:_CHANGES_SHOWN])
    yield from (f"written   {path}" for path in report.file_lists)
    if any(file.unlocked for file in report.manifests):
        yield "Unlocked inputs matter only to --from source; `tritonpack lock --triton VERSION --source` pins them."
    if not report.ok:
        yield "The manifests have drifted. Review the changes, then run this without --check to accept them."


def measured(report: MeasureReport) -> Iterator[str]:
    """Show the pairs that were measured, and what became of each recipe."""
    yield from _pairs([pair for recipe in report.recipes for pair in recipe.pairs])
    yield ""
    for recipe in report.recipes:
        yield f"{recipe.status:9} {recipe.path}"
        if recipe.status == "drifted":
            yield from (f"    {change}" for change in recipe.changes[:_CHANGES_SHOWN])
    if not report.ok:
        yield "The recipes differ from what was measured. Run the same without --check to accept that."


def cache(report: CacheReport, action: str, days: int) -> Iterator[str]:
    """Show the cache's path, its items, or what was pruned."""
    if action == "path":
        yield report.path
        return
    yield from table(
        (size_text(item.size).rjust(8), time.strftime("%Y-%m-%d", time.localtime(item.last_used)), item.kind, item.name)
        for item in report.items
    )
    total = f"{count(len(report.items), 'item')}, {size_text(sum(item.size for item in report.items))}"
    kept = f" Anything used in the last {count(days, 'day')} was kept; --all removes that too." if days else ""
    yield f"{total}, in {report.path}" if action == "list" else f"Removed {total}.{kept}"


def fleet(cells: Sequence[FleetCell]) -> Iterator[str]:
    """Show the wheel of each torch on each machine, and why the others have none."""
    reasons = list(dict.fromkeys(cell.reason for cell in cells if cell.reason))

    def entry(cell: FleetCell) -> str:
        if cell.reason:
            return f"none ({reasons.index(cell.reason) + 1})"
        words = [qualified(f"{cell.triton}+cu{str(cell.cuda).replace('.', '')}", cell.estimated)]
        words += [f"without {', '.join(cell.losses)}"] if cell.losses else []
        return ", ".join([*words, f"torch {cell.torch_build}"] if cell.torch_build else words)

    rows: dict[str, list[str]] = {}
    for cell in cells:
        rows.setdefault(f"torch {cell.torch}" if cell.torch else f"Triton {cell.triton}", []).append(entry(cell))
    if rows:
        with_torch = ", and the build of torch," if any(cell.torch for cell in cells) else ""
        yield f"\nThe Triton wheel{with_torch} for each machine:"
        heading = ["", *dict.fromkeys(cell.machine for cell in cells)]
        yield from table([heading, *([title, *entries] for title, entries in rows.items())], "  ")
    yield from (one_line(f"  ({number}) {reason}.") for number, reason in enumerate(reasons, 1))

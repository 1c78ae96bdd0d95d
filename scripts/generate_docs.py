"""Write the generated pages of docs/, or with --check, fail if they are out of date."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from tritonpack._model.catalog import Catalog, CatalogEntry
from tritonpack._model.checks import LEVEL_OF_GROUP, group_of, register
from tritonpack._model.documents import dump_json
from tritonpack._model.pinned import available_cores
from tritonpack._model.report import VerifyReport
from tritonpack._triton.features import FEATURES, feature_list
from tritonpack._triton.measurements import Support
from tritonpack._triton.platform import WINDOWS, Platform, Vendor

DOCS = Path(__file__).resolve().parent.parent / "docs"
MARKER = "<!-- scripts/generate_docs.py writes everything below this line. -->"


def table(*rows: list[str]) -> Iterator[str]:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        yield f"| {' | '.join(row)} |"
    yield ""


def checks() -> Iterator[str]:
    for group, ids in groupby(register(), group_of):
        level = f" (`--check {LEVEL_OF_GROUP[group]}`)" if group in LEVEL_OF_GROUP else ""
        yield from (f"## {group}{level}", "")
        checks = {name: register()[name] for name in ids}
        rows = [[f"`{name}`{' †' if c.vital else ''}", c.rule, c.symptom, c.fix] for name, c in checks.items()]
        yield from table(["Id", "Passes when", "Otherwise users see", "Fix"], *rows)


def gpu_ranges(gpus: tuple[int, ...], every: list[int]) -> str:
    runs = [list(run) for served, run in groupby(every, lambda gpu: gpu in gpus) if served]
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def release_row(entry: CatalogEntry) -> list[str]:
    built = available_cores(entry, "release")
    pythons = ", ".join(dict.fromkeys(str(python) for python, _ in built))
    torch = ", ".join(entry.recipe.torch_versions)
    return [
        entry.recipe.version,
        torch,
        pythons,
        ", ".join(sorted({platform.arch for _, platform in built}, reverse=True)),
    ]


def features(entries: list[CatalogEntry], every: list[int]) -> Iterator[str]:
    def having(entry: CatalogEntry, feature: str) -> str:
        gpus = entry.recipe.upstream.seen().features[feature]
        return gpu_ranges(tuple(gpu.number for gpu in gpus if gpu.vendor is Vendor.NVIDIA), every) or "no"

    yield from ("## Features of upstream's wheels", "")
    rows = [
        [e.recipe.version, *(having(e, name) for name in FEATURES), ", ".join(e.recipe.upstream.amd) or "no"]
        for e in entries
    ]
    yield from table(["Triton", *FEATURES, "AMD"], *rows)
    catalog, losing = Catalog(), dict[tuple[str, str], list[str]]()
    for entry in entries:
        judge, lines = catalog.judge_release(entry, Platform.linux("x86_64")), dict[str, list[str]]()
        for line in entry.recipe.working_lines:
            lines.setdefault(feature_list(judge.with_line(line).losses), []).append(str(line))
        for lost in filter(None, lines):
            losing.setdefault((", ".join(lines[lost]), lost), []).append(entry.recipe.version)
    yield from ("## What a pair loses", "", "On the GPUs that it serves, against upstream's wheel:", "")
    rows = [[lines, ", ".join(versions), lost] for (lines, lost), versions in sorted(losing.items())]
    yield from table(["CUDA", "Triton", "Loses"], *rows)


def pairs(catalog: Catalog, platform: Platform) -> Iterator[str]:
    """The GPUs that each pair serves, for the releases that were measured on a platform."""
    toolkit, reasons = catalog.toolkit, dict[str, str]()
    every = [gpu.capability for gpu in toolkit.gpus]
    measured = [entry.recipe.measurements(platform) for entry in catalog.entries if entry.recipe.release]
    measured = [one for one in measured if one.upstream.platform == f"{platform.system} {platform.arch}"]
    lines = sorted({line for one in measured for line in one.lines})

    def cell(support: Support) -> str:
        if support.error:
            reason = support.error.partition(", but got")[0].partition(" 8.")[0]
            return f"no ({reasons.setdefault(reason, chr(ord('A') + len(reasons)))})"
        return gpu_ranges(support.gpus, every) + (" \\*" if support.header else "")

    rows = [[m.version, gpu_ranges(m.upstream.gpus, every), *(cell(m.lines[line]) for line in lines)] for m in measured]
    drivers = [str(toolkit.oldest_driver(line, platform)) for line in lines]
    heading = ["Triton", "Upstream's wheel", *(f"CUDA {line}" for line in lines)]
    yield from table(heading, *rows, ["Oldest driver", "", *drivers])
    if headers := sorted({support.header for one in measured for support in one.lines.values() if support.header}):
        yield f"- \\*: with the cuda.h of CUDA {' or '.join(headers)}, since Triton cannot use this line's."
    yield from (f"- {letter}: `{reason}`" for reason, letter in reasons.items())
    yield ""


def compatibility() -> Iterator[str]:
    catalog = Catalog()
    toolkit, entries = catalog.toolkit, [entry for entry in catalog.entries if entry.recipe.release]
    yield from ("## GPUs", "", "The tables below name a GPU by its number here, and a range covers those between.", "")
    gpus = [[f"sm_{gpu.capability}", ", ".join(gpu.names), gpu.removed or ""] for gpu in toolkit.gpus]
    yield from table(["GPU", "Examples", "Dropped in CUDA"], *gpus)
    yield from ("## GPUs served by each pair", "", "### Linux on x86_64", "")
    yield from pairs(catalog, Platform.linux("x86_64"))
    yield from ("### Linux on aarch64", "", "The lines that are missing here have no tools pinned for it.", "")
    yield from pairs(catalog, Platform.linux("aarch64"))
    yield from ("### Windows", "")
    yield from pairs(catalog.on(WINDOWS), Platform(WINDOWS, "x86_64"))
    yield from features(entries, [gpu.capability for gpu in toolkit.gpus])
    yield from ("## Published cores", "")
    yield from table(["Triton", "Pinned by torch", "Python", "CPU"], *map(release_row, entries))
    windows = [release_row(entry)[:3] for entry in catalog.on(WINDOWS).entries]
    yield from table(["triton-windows", "For torch", "Python"], *windows)


def main() -> int:
    pages = {DOCS / "verify.schema.json": dump_json(msgspec.json.schema(VerifyReport)).decode()}
    for name, lines in (("checks.md", checks()), ("compatibility.md", compatibility())):
        written_by_hand = (DOCS / name).read_text().partition(MARKER)[0]
        pages[DOCS / name] = "\n".join([written_by_hand + MARKER, "", *lines])
    stale = [path for path, text in pages.items() if not path.exists() or path.read_text() != text]
    if "--check" in sys.argv[1:]:
        for path in stale:
            print(f"docs/{path.name} is out of date: run python scripts/generate_docs.py")
        return int(bool(stale))
    for path in stale:
        path.write_text(pages[path])
    return 0


if __name__ == "__main__":
    sys.exit(main())

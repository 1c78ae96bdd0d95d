"""Write the generated pages of docs/, or with --check, fail if they are out of date."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from tritonpack._catalog.catalog import Catalog, CatalogEntry
from tritonpack._catalog.documents import dump_json
from tritonpack._catalog.pinned import available_base_wheels
from tritonpack._cli.arguments import options_of_command
from tritonpack._cli.dispatch import EXAMPLES, SUMMARIES
from tritonpack._kernels.rehearse.schema import RehearsalReport
from tritonpack._options.flag import Option
from tritonpack._triton.measurements import Measurements, Support
from tritonpack._triton.platform import FEATURES, WINDOWS, Platform, Vendor, feature_list
from tritonpack._verify.checks.register import LEVEL_OF_GROUP, doctors_register, group_of, register
from tritonpack._verify.results import VerifyReport

DOCS = Path(__file__).resolve().parent.parent / "docs"
MARKER = "<!-- scripts/generate_docs.py writes everything below this line. -->"
ABOUT_DOCTOR = """\
`doctor` and `fix` make these checks of an installed environment, and `--select` does not take them. Each problem
comes with a [remedy](troubleshooting.md#doctor) for that environment. A ‡ marks an id that `verify` also uses,
for a check of a wheel that is described above."""


def paragraphs(*texts: str) -> Iterator[str]:
    for text in texts:
        yield text
        yield ""


def table(heading: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for row in (heading, ["---"] * len(heading), *rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def checks_page() -> Iterator[str]:
    for group, check_ids in groupby(register(), group_of):
        title = f"## {group}"
        if group in LEVEL_OF_GROUP:
            title += f" (`--check {LEVEL_OF_GROUP[group]}`)"
        yield from paragraphs(title)
        yield from table(["Id", "Passes when", "Otherwise users see", "Fix"], map(verify_row, check_ids))
    yield from paragraphs("## doctor", ABOUT_DOCTOR)
    yield from table(["Id", "Passes when"], map(doctor_row, doctors_register()))


def verify_row(check_id: str) -> list[str]:
    definition = register()[check_id]
    name = f"`{check_id}`"
    if definition.vital:
        name += " †"
    return [name, definition.rule, definition.symptom, definition.fix]


def doctor_row(check_id: str) -> list[str]:
    name = f"`{check_id}`"
    if check_id in register():
        name += " ‡"
    return [name, doctors_register()[check_id].rule]


def compatibility_page() -> Iterator[str]:
    catalog = Catalog()
    windows = catalog.on(WINDOWS)

    how_to_read = "The tables below name a GPU by its number here, and a range covers those between."
    yield from paragraphs("## GPUs", how_to_read)
    yield from gpus_table(catalog)

    yield from paragraphs("## GPUs supported by each combination", "### Linux on x86_64")
    yield from combinations_table(catalog, Platform.linux("x86_64"))
    why_fewer = "The CUDA versions that are missing here have no tools pinned for aarch64."
    yield from paragraphs("### Linux on aarch64", why_fewer)
    yield from combinations_table(catalog, Platform.linux("aarch64"))
    yield from paragraphs("### Windows")
    yield from combinations_table(windows, Platform(WINDOWS, "x86_64"))

    yield from paragraphs("## Features of upstream's wheels")
    yield from features_table(catalog)
    yield from paragraphs("## Features that a combination loses", "Compared with upstream's wheel, on supported GPUs:")
    yield from losses_table(catalog)

    yield from paragraphs("## Published base wheels")
    yield from table(["Triton", "Pinned by torch", "Python", "CPU"], map(base_wheels_row, releases(catalog)))
    without_cpu = [base_wheels_row(entry)[:-1] for entry in windows.entries]
    yield from table(["triton-windows", "For torch", "Python"], without_cpu)


def releases(catalog: Catalog) -> list[CatalogEntry]:
    return [entry for entry in catalog.entries if entry.recipe.release]


def gpus_table(catalog: Catalog) -> Iterator[str]:
    rows = []
    for gpu in catalog.toolkit.gpus:
        rows.append([f"sm_{gpu.capability}", ", ".join(gpu.names), gpu.removed or ""])
    return table(["GPU", "Examples", "Dropped in CUDA"], rows)


def gpu_ranges(catalog: Catalog, gpus: tuple[int, ...]) -> str:
    """GPUs by their numbers, with each run of neighbours as a range."""
    known = [gpu.capability for gpu in catalog.toolkit.gpus]
    runs = [list(run) for is_among, run in groupby(known, lambda gpu: gpu in gpus) if is_among]
    ranges = []
    for run in runs:
        if len(run) == 1:
            ranges.append(str(run[0]))
        else:
            ranges.append(f"{run[0]}-{run[-1]}")
    return ", ".join(ranges)


def measured_on(catalog: Catalog, platform: Platform) -> list[Measurements]:
    """The releases that were measured on this very platform, and not estimated from another."""
    name = f"{platform.system} {platform.arch}"
    nearest = [entry.recipe.measurements(platform) for entry in releases(catalog)]
    return [release for release in nearest if release.upstream.platform == name]


def combinations_table(catalog: Catalog, platform: Platform) -> Iterator[str]:
    """The GPUs that each combination supports, and the footnotes of that table."""
    measured = measured_on(catalog, platform)
    cuda_versions = sorted({cuda for release in measured for cuda in release.cuda_versions})
    letter_of_error: dict[str, str] = {}
    other_headers: set[str] = set()

    def cell(support: Support) -> str:
        if support.header:
            other_headers.add(support.header)
        if support.error:
            # Without the versions that they name, errors of one kind share a footnote.
            error = support.error.partition(", but got")[0].partition(" 8.")[0]
            next_letter = chr(ord("A") + len(letter_of_error))
            return f"no ({letter_of_error.setdefault(error, next_letter)})"
        if support.header:
            return f"{gpu_ranges(catalog, support.gpus)} \\*"
        return gpu_ranges(catalog, support.gpus)

    rows = []
    for release in measured:
        cells = [cell(release.cuda_versions[cuda]) for cuda in cuda_versions]
        rows.append([release.version, gpu_ranges(catalog, release.upstream.gpus), *cells])
    drivers = [str(catalog.toolkit.oldest_driver(cuda, platform)) for cuda in cuda_versions]
    rows.append(["Oldest driver", "", *drivers])
    yield from table(["Triton", "Upstream's wheel", *(f"CUDA {cuda}" for cuda in cuda_versions)], rows)

    if other_headers:
        headers = " or ".join(sorted(other_headers))
        yield f"- \\*: with the cuda.h of CUDA {headers}, since Triton cannot use this version's."
    for error, letter in letter_of_error.items():
        yield f"- {letter}: `{error}`"
    yield ""


def features_table(catalog: Catalog) -> Iterator[str]:
    rows = []
    for entry in releases(catalog):
        upstream = entry.recipe.upstream
        cells = []
        for feature in FEATURES:
            gpus = upstream.seen().features[feature]
            numbers = tuple(gpu.number for gpu in gpus if gpu.vendor is Vendor.NVIDIA)
            cells.append(gpu_ranges(catalog, numbers) or "no")
        rows.append([entry.recipe.version, *cells, ", ".join(upstream.amd) or "no"])
    return table(["Triton", *FEATURES, "AMD"], rows)


def losses_table(catalog: Catalog) -> Iterator[str]:
    """Lost features, with one row for the releases that lose the same ones with the same CUDA versions."""
    versions_losing = defaultdict(list)
    for entry in releases(catalog):
        for loss, cuda_versions in cuda_versions_by_loss(catalog, entry).items():
            versions_losing[", ".join(cuda_versions), loss].append(entry.recipe.version)
    rows = []
    for (shown_cuda, loss), versions in sorted(versions_losing.items()):
        rows.append([shown_cuda, ", ".join(versions), loss])
    return table(["CUDA", "Triton", "Loses"], rows)


def cuda_versions_by_loss(catalog: Catalog, entry: CatalogEntry) -> dict[str, list[str]]:
    compatibility = catalog.release_compatibility(entry, Platform.linux("x86_64"))
    cuda_versions = defaultdict(list)
    for cuda in entry.recipe.working_cuda_versions:
        if loss := feature_list(compatibility.with_cuda(cuda).losses):
            cuda_versions[loss].append(str(cuda))
    return cuda_versions


def base_wheels_row(entry: CatalogEntry) -> list[str]:
    pythons = []
    cpus = set()
    for python, platform in available_base_wheels(entry, "release"):
        cpus.add(platform.arch)
        if str(python) not in pythons:
            pythons.append(str(python))
    return [
        entry.recipe.version,
        ", ".join(entry.recipe.torch_versions),
        ", ".join(pythons),
        ", ".join(sorted(cpus, reverse=True)),
    ]


def commands_page() -> Iterator[str]:
    shared = set.intersection(*({option.name for option in options_of_command(name)} for name in SUMMARIES))
    for name, summary in SUMMARIES.items():
        yield from paragraphs(f"## {name}", f"{summary[0].upper()}{summary[1:]}.", f"```sh\n{EXAMPLES[name]}\n```")
        options = [option for option in options_of_command(name) if option.name not in shared]
        yield from table(["Argument", "Means"], map(option_row, options))


def option_row(option: Option) -> list[str]:
    flag = option.flag
    words = ["|".join(flag.choices) or flag.value or "", "..." if flag.several else ""]
    if flag.trailing:
        words.insert(0, "--")
    elif not flag.positional:
        words.insert(0, ", ".join(option.spellings))
    cells = [f"`{' '.join(filter(None, words))}`", flag.help % {"default": option.default}]
    return [cell.replace("|", "\\|") for cell in cells]


def with_generated_part(page: Path, lines: Iterable[str]) -> str:
    written_by_hand = page.read_text().partition(MARKER)[0]
    return "\n".join([written_by_hand + MARKER, "", *lines])


def main() -> int:
    checks = DOCS / "checks.md"
    compatibility = DOCS / "compatibility.md"
    pages = {
        DOCS / "verify.schema.json": dump_json(msgspec.json.schema(VerifyReport)).decode(),
        DOCS / "rehearse.schema.json": dump_json(msgspec.json.schema(RehearsalReport)).decode(),
        DOCS / "commands.md": with_generated_part(DOCS / "commands.md", commands_page()),
        checks: with_generated_part(checks, checks_page()),
        compatibility: with_generated_part(compatibility, compatibility_page()),
    }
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

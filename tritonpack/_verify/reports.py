"""`verify`'s result as a document, and as JUnit XML."""

from collections.abc import Iterator, Sequence

from .._catalog.catalog import Catalog
from .._catalog.pack_record import pack_summary
from .._catalog.toolkit import Toolkit
from .._report.document import Block, Case, Cell, Checks, Document, Section, Suite, Table
from .._report.results import Check
from .._report.writers import as_html, as_junit, as_markdown
from .._text import count, listing, qualified, size_text
from .._triton.platform import feature_list
from .._wheels.tags import WheelTarget
from .checks.register import NOT_SELECTED
from .results import VerifyReport, WheelReport, title_among
from .summary import notable_checks, what_it_is, wheel_section, where_it_runs

_PROOF_AT = {"full": "compile.kernel", "torch": "torch.compile", "gpu": "gpu.launch"}
_LEFT_OUT = {
    "static": "Nothing from the wheels was run: --check full compiles and calls kernels, and --check gpu runs them.",
    "full": "Kernels were called on a simulated driver, and none ran on a GPU: --check gpu does that.",
    "torch": "torch.compile ran on simulated GPUs, where kernels compute nothing: --check gpu compares results.",
    "gpu": "Kernels were launched on this machine's first GPU only.",
}
_GPU_LEGEND = (
    "Columns are compute capabilities (sm_). A number means that the wheel supports that GPU, "
    "and is the oldest driver that launches its kernels. With a question mark it is an estimate."
)
_PACKS_ARE_NOT_RUN = "Nothing in a pack is run: `tritonpack doctor` says whether an installed one can be used."


def document(report: VerifyReport, verbose: bool = False) -> Document:
    """The whole report. `verbose` lists the checks that passed or were skipped too."""
    toolkit = Catalog().toolkit
    at_a_glance: list[Block] = [_gpu_table(report, toolkit), Checks(_problems(report.checks))]
    blocks = [Section("Wheels and GPUs", at_a_glance, fold="open")]
    for number, wheel in enumerate(report.wheels, 1):
        facts = [*where_it_runs(wheel, toolkit), *what_it_is(wheel)]
        checks = wheel.checks if verbose else notable_checks(wheel, report.level)
        section = wheel_section(wheel, title_among(wheel, report.wheels), facts, checks)
        details = _details(wheel, is_first=number == 1)
        blocks.append(Section(section.title, [*section.blocks, *details], anchor=f"wheel-{number}"))
    if report.checks:
        blocks.append(Section("The release", [Checks(report.checks)]))
    overview = list(_overview(report))
    return Document("Triton wheels", report.ok, _conclusion(report), "", blocks, _scope(report), overview)


def junit(report: VerifyReport) -> bytes:
    """The report as JUnit XML, with a suite for the release and one for each wheel."""
    packs = {wheel.file: list(pack_summary(wheel.pack)) for wheel in report.wheels if wheel.pack}
    suites = [Suite(name, list(map(Case.of, checks)), packs.get(name, ())) for name, checks in _groups(report)]
    return as_junit("tritonpack verify", suites)


def markdown(report: VerifyReport) -> str:
    """The report as a GitHub step summary."""
    return as_markdown(document(report))


def html(report: VerifyReport) -> bytes:
    """The report as one self-contained page, with every check of every wheel."""
    return as_html(document(report))


def _conclusion(report: VerifyReport) -> str:
    """Say in one line how a verification ended."""
    passed = sum(wheel.ok for wheel in report.wheels)
    tally = f"{passed} of {count(len(report.wheels), 'wheel')} passed"
    if failing := dict.fromkeys(check.id for check in report.checks if check.status == "fail"):
        tally += f" alone, and together they fail {listing(failing)}"
    if report.ok:
        return f"Passed: {tally}."
    return f"Failed: {tally}."


def _scope(report: VerifyReport) -> str:
    """Say what the level of checking left out, or that the proof for that level did not run."""
    tritons = [wheel for wheel in report.wheels if not _is_pack(wheel)]
    if report.wheels and not tritons:
        return _PACKS_ARE_NOT_RUN
    if report.level == "static":
        return _LEFT_OUT["static"]
    proof_id = _PROOF_AT[report.level]
    proofs = [check for wheel in tritons for check in wheel.checks if check.id == proof_id]
    not_run = [check for check in proofs if check.status == "skip"]
    if not not_run and report.level == "torch":  # A summary lists only problems, and a signer needs the rest.
        ran = dict.fromkeys(check.message for check in proofs if check.status == "pass")
        return " ".join([*(f"{message}." for message in ran), _LEFT_OUT["torch"]])
    if not not_run:
        return _LEFT_OUT[report.level]
    if all(check.message == NOT_SELECTED for check in not_run):
        return f"Only the checks that --select and --ignore leave were made, and {proof_id} is not among them."
    warning = f"{proof_id} did not run for {len(not_run)} of {count(len(tritons), 'wheel')}"
    if report.ok and report.level == "full":
        warning += ": --require-proof makes that a failure"
    return f"{warning}."


def _is_pack(wheel: WheelReport) -> bool:
    """Whether a wheel was checked as a pack. One whose record cannot be read has no `pack`."""
    return any(check.id == "pack.record" for check in wheel.checks)


def _groups(report: VerifyReport) -> Iterator[tuple[str, Sequence[Check]]]:
    if report.checks:
        yield "release", report.checks
    for wheel in report.wheels:
        yield title_among(wheel, report.wheels), wheel.checks


def _problems(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.status in ("fail", "warn")]


def _overview(report: VerifyReport) -> Iterator[Table]:
    """A row for each wheel, what each pack holds, and a row for each problem."""
    heading = ["Wheel", "Result", "Size", "ptxas", "Driver", "GPUs", "Lacks"]
    yield Table(heading, [_wheel_row(wheel, report) for wheel in report.wheels])
    for wheel in report.wheels:
        if wheel.pack:
            yield Table([f"{wheel.file} is a pack:"], [[line] for line in pack_summary(wheel.pack)])
    problems = []
    for name, checks in _groups(report):
        problems += [[name, check.id, check.status, check.message, check.hint] for check in _problems(checks)]
    if problems:
        yield Table(["Where", "Check", "Result", "Problem", "Fix"], problems)


def _wheel_row(wheel: WheelReport, report: VerifyReport) -> list[str]:
    return [
        title_among(wheel, report.wheels),
        "pass" if wheel.ok else "FAIL",
        size_text(wheel.size),
        wheel.tools.get("ptxas", ""),
        wheel.oldest_driver or "",
        qualified(" ".join(wheel.gpus + wheel.amd_gpus), wheel.estimated),
        feature_list(wheel.losses),
    ]


def _gpu_table(report: VerifyReport, toolkit: Toolkit) -> Table:
    models = {str(row.gpu): row.names[:1] for row in toolkit.gpus}
    gpus = list(dict.fromkeys([*models, *(gpu for wheel in report.wheels for gpu in wheel.gpus)]))
    columns = [Cell(gpu.removeprefix("sm_"), notes=models.get(gpu, ())) for gpu in gpus]
    rows = []
    for number, wheel in enumerate(report.wheels, 1):
        name = Cell(_label(wheel, report), link=f"wheel-{number}")
        result = Cell("pass", "pass") if wheel.ok else Cell("fail", "fail")
        rows.append([name, result, Cell(size_text(wheel.size)), *(_driver_cell(wheel, gpu) for gpu in gpus)])
    legend = [_GPU_LEGEND]
    if any(wheel.pack for wheel in report.wheels):
        legend.append('"yes" means that a pack has variants for that GPU.')
    return Table(["Wheel", "Result", "Size", *columns], rows, key_columns=3, legend=legend)


def _driver_cell(wheel: WheelReport, gpu: str) -> Cell:
    if gpu not in wheel.gpus:
        return Cell("\N{EN DASH}", "dim")
    text = wheel.drivers.get(gpu, "yes").partition(".")[0]
    if wheel.estimated:
        text += "?"
    return Cell(text, "pass" if wheel.ok else "dim")


def _label(wheel: WheelReport, report: VerifyReport) -> str:
    folder = title_among(wheel, report.wheels).removesuffix(wheel.file)
    target = WheelTarget.of(wheel.file)
    if wheel.pack and target.python:
        return f"{wheel.pack.name} {wheel.pack.version} {target.python.tag} {target.platform.arch}"
    if wheel.version and target.python:
        return f"{folder}{wheel.version} {target.python.tag} {target.platform.arch}"
    return wheel.file


def _details(wheel: WheelReport, is_first: bool) -> Iterator[Section]:
    if wheel.space:
        title = f"What takes the space: {size_text(wheel.size)}, or {size_text(wheel.unpacked_size)} installed"
        yield Section(title, [_space_table(wheel)], fold="open" if is_first else "closed")
    yield Section(f"All {len(wheel.checks)} checks", [Checks(wheel.checks)], fold="closed")


def _space_table(wheel: WheelReport) -> Table:
    rows = []
    for part in wheel.space:
        sizes = [Cell(size_text(size), style="number") for size in (part.compressed, part.unpacked)]
        rows.append([Cell(part.name), *sizes, Cell("", bar=min(part.compressed / wheel.size, 1))])
    return Table(["", Cell("In the wheel", style="number"), Cell("Installed", style="number"), ""], rows)

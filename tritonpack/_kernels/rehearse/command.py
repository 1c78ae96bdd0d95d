"""`rehearse`: run the user's command on each GPU that is named, with each Triton."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import current_listener
from ..._options import flags
from ..._options.flag import Flag, public
from ..._options.flags import interpreter_choice
from ..._options.groups import split
from ..._options.values import (
    Paths,
    StrPath,
    Texts,
    names,
    optional_path,
    read_percent,
    read_positive,
    require_separate_files,
    texts,
)
from ..._report.console import Console
from ..._report.files import ReportFiles
from ..._simulator.gpu_models import NamedGpu, describe_gpu
from ..._system.folders import scratch_folder
from ..._system.store import Store
from .baseline import apply_baseline, read_baseline
from .coverage import packages_to_locate, with_coverage
from .other_tritons import find_tritons, unpacked
from .rehearsal import CutShort, Rehearsal, Rehearsed
from .report import formats
from .report.formats import job_annotations, show_rehearsal
from .results import rehearsed_gpu
from .schema import RehearsalReport
from .secrets import Secrets
from .user_command import Command

Gpus = Annotated[Texts, Flag("GPU", 'GPU models or architectures, such as T4, "RTX 4090" or sm_90', several=True)]
GpuCount = Annotated[
    int | None,
    Flag("N", "how many GPUs of each kind the machine has, as for torchrun (default: 1)", read=read_positive),
]
Python = Annotated[
    StrPath | None,
    Flag("INTERPRETER", "the command's environment, by its Python or its folder (default: the active one)"),
]
Interpreter = Annotated[StrPath | None, Flag("INTERPRETER", "the same as --python")]
Timeout = Annotated[
    int | None,
    Flag(
        "SECONDS", "how long the command may make no progress before it is stopped (default: 600)", read=read_positive
    ),
]

DEFAULT_TIMEOUT = 600
MAX_GPUS = 16
_SCRATCH_BYTES = 10**8


class _Interrupted(KeyboardInterrupt):
    """An interrupt, with the `report` of what had been seen."""

    def __init__(self, report: RehearsalReport) -> None:
        self.report = report


def _read_coverage(text: str) -> float:
    percent = read_percent(text)
    # 0.9 is refused: it is meant as 90, and would pass nearly anything.
    if 0 < percent < 1 or percent > 100:
        raise ValueError("Give a percentage from 0 to 100, such as 90.")
    return percent


@public
def rehearse(
    command: flags.Command,
    *,
    gpu: Gpus,
    gpu_count: GpuCount = None,
    triton: Annotated[
        Paths,
        Flag("VERSION|WHEEL", "rehearse with each of these (default: the Triton that is installed)", several=True),
    ] = (),
    python: Python = None,
    interpreter: Interpreter = None,
    baseline: Annotated[StrPath | None, Flag("FILE", "an earlier --json report: fail only on what is new")] = None,
    cover: Annotated[
        Paths, Flag("PACKAGE", "list the kernels of these packages or folders that were never launched", several=True)
    ] = (),
    cover_fail_under: Annotated[
        float | None, Flag("PERCENT", "fail if a smaller share of them was launched", read=_read_coverage)
    ] = None,
    junit: flags.Junit = None,
    html: flags.Html = None,
    summary: flags.Summary = None,
    timeout: Timeout = None,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> RehearsalReport:
    """Run a command, given as an argument list, as each GPU would see it, as `tritonpack rehearse` does.

    This runs the command's code, once or more for each GPU.
    A kernel that would fail is a report whose `ok` is false. TritonpackError is for bad arguments and missing programs.
    If it is interrupted, the report files are still written.
    """
    gpu_names = split(texts(gpu))
    if not gpu_names:
        raise UsageError("No GPU is named.", 'Name one or more, as in gpu=["T4", "H100"].')
    if cover_fail_under is not None and not names(cover):
        raise UsageError("--cover-fail-under is a share of the kernels that --cover names.", "Add --cover PACKAGE.")
    require_separate_files(baseline, junit, html, summary)
    files = ReportFiles(junit=junit, html=html, summary=summary)
    write = partial(files.write, junit=formats.junit, html=formats.html, summary=formats.markdown)
    try:
        report = _run_rehearsals(
            texts(command),
            gpus=gpu_names,
            gpu_count=gpu_count,
            tritons=names(triton),
            interpreter=interpreter_choice(interpreter, python),
            baseline=optional_path(baseline),
            cover=names(cover),
            cover_fail_under=cover_fail_under,
            timeout=timeout,
            index_url=index_url,
            offline=offline,
        )
    except _Interrupted as interrupted:
        write(interrupted.report)
        raise
    write(report)
    return report


FUNCTION = rehearse


def run(
    console: Console,
    *,
    verbose: Annotated[
        bool, Flag(None, "list every failure and test in full, and what was skipped", spellings=("--verbose", "-v"))
    ] = False,
    **options: Any,
) -> int:
    """Rehearse a command."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")

    def show(report: RehearsalReport) -> int:
        console.show(report, show_rehearsal(report, verbose))
        console.annotate(job_annotations(report))
        return int(not report.ok)

    try:
        return show(rehearse(**options))
    except _Interrupted as interrupted:
        show(interrupted.report)
        raise


def named_gpus(names: Sequence[str]) -> list[NamedGpu]:
    """The GPUs that `--gpu` names, each once. An unquoted "RTX 4090" reaches here as two words."""
    whole_names: list[str] = []
    for name in names:
        if whole_names and whole_names[-1].upper().endswith(("RTX", "GTX", "NVIDIA", "TESLA", "GEFORCE")):
            whole_names[-1] += f" {name}"
        else:
            whole_names.append(name)
    catalog = Catalog()
    return [describe_gpu(name, catalog) for name in dict.fromkeys(whole_names)]


@contextmanager
def rehearsal_of(
    argv: Sequence[str], interpreter: str | None, timeout: float | None, gpu_count: int | None, packing: bool = False
) -> Iterator[Rehearsal]:
    """Get ready to rehearse a command, or raise if that is impossible."""
    if sys.platform != "linux":
        raise UsageError("Rehearsing needs Linux.", "Use WSL or a container.")
    if not argv:
        raise UsageError("No command is given.", "Put it last, as in `-- pytest tests`.")
    if gpu_count is not None and not 1 <= gpu_count <= MAX_GPUS:
        raise UsageError(f"--gpu-count {gpu_count} is not from 1 to {MAX_GPUS}.", "Give the GPUs of one machine.")
    command = Command(argv, interpreter)
    store = Store()
    with scratch_folder(store.home, _SCRATCH_BYTES) as folder:
        seconds = timeout or DEFAULT_TIMEOUT
        yield Rehearsal(command, Catalog(), store, folder, seconds, current_listener(), packing, gpu_count or 1)


def report_of(rehearsal: Rehearsal, gpus: Sequence[NamedGpu], results: Sequence[Rehearsed]) -> RehearsalReport:
    """The report of these results, with no secret in it."""
    command = rehearsal.command
    runs = [result.run for result in results]
    variants = [variant for result in results for variant in result.variants]
    is_whole = not any(run.problem or run.broken_tests for run in runs)
    report = RehearsalReport(
        ok=is_whole and all(variant.status != "fail" for variant in variants),
        command=command.secrets.command,
        gpus=[rehearsed_gpu(gpu, rehearsal.gpu_count) for gpu in gpus],
        runs=runs,
        variants=variants,
    )
    for result in results:
        command.secrets.add_variables(result.findings.variables)
    return command.secrets.removed_from(report)


def _run_rehearsals(
    argv: Sequence[str],
    *,
    gpus: Sequence[str],
    gpu_count: int | None,
    tritons: Sequence[str],
    interpreter: str | None,
    baseline: Path | None,
    cover: Sequence[str],
    cover_fail_under: float | None,
    timeout: float | None,
    index_url: str | None,
    offline: bool,
) -> RehearsalReport:
    """Rehearse a command, and compare the results with the baseline and with the packages' kernels."""
    described = named_gpus(gpus)
    earlier = None
    if baseline is not None:
        earlier = read_baseline(baseline)
    to_locate = packages_to_locate(cover)
    results: list[Rehearsed] = []
    is_interrupted = False
    with rehearsal_of(argv, interpreter, timeout, gpu_count) as rehearsal:
        fetcher = Fetcher(rehearsal.store, rehearsal.listener, index_url, offline)
        try:
            for result in _rehearsals(rehearsal._replace(packages_to_locate=to_locate), described, tritons, fetcher):
                results.append(result)
        except CutShort as cut_short:
            results.append(cut_short.rehearsed)
            is_interrupted = True

    reached = {result.run.gpu for result in results}
    report = report_of(rehearsal, [gpu for gpu in described if gpu.name in reached], results)
    if baseline is not None and earlier is not None:
        # A baseline from an earlier release has the whole command, and may have secrets.
        earlier.command = Secrets(earlier.command, {}).command
        report = apply_baseline(report, rehearsal.command.secrets.removed_from(earlier), baseline)
    imported = {name: folders for result in results for name, folders in result.findings.packages.items()}
    report = with_coverage(report, cover, imported, cover_fail_under)
    if is_interrupted:
        raise _Interrupted(report)
    return report


def _rehearsals(
    rehearsal: Rehearsal, gpus: Sequence[NamedGpu], tritons: Sequence[str], fetcher: Fetcher
) -> Iterator[Rehearsed]:
    """GPUs take turns, since two runs of one command may want one file or port."""
    if not tritons:
        yield from map(rehearsal.on, gpus)
        return
    # All are found first, so that a misspelt one does not wait for the others' rehearsals.
    wheels = find_tritons(tritons, rehearsal.command.interpreter(), rehearsal.catalog, fetcher)
    for wheel in wheels:
        with unpacked(wheel, rehearsal.catalog, rehearsal.store) as triton:
            for gpu in gpus:
                yield rehearsal.on(gpu, triton)

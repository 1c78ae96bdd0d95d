"""`pack`: from the runs of a command to a wheel of its kernels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._catalog.pack_record import PackRecord, pack_summary
from ..._errors import MissingProgramError, TritonpackError, UsageError
from ..._events import Listener
from ..._options import flags
from ..._options.flag import Flag, public
from ..._options.flags import interpreter_choice
from ..._options.groups import split
from ..._options.values import out_folder, texts
from ..._report.console import Console
from ..._simulator.gpu_models import NamedGpu, describe_gpu
from ..._system.folders import private_folder, sha256_file, storage_errors
from ..._system.machine import LocalGpus, find_gpus
from ..._system.store import Store, save_before_replacing
from ..._text import count, size_text
from ..rehearse.command import (
    MAX_GPUS,
    GpuCount,
    Gpus,
    Interpreter,
    Python,
    Timeout,
    named_gpus,
    rehearsal_of,
    report_of,
)
from ..rehearse.rehearsal import Rehearsal, Rehearsed
from ..rehearse.report.formats import job_annotations, show_rehearsal
from ..rehearse.report.summary import writes
from ..rehearse.schema import RehearsalReport
from .wheel import GpuRun, PackContents, filename_of, gather, require_packable, write_pack

_DEFAULT_VERSION = "0.1.0"
_OUT_HINT = "Give --out a folder that you can write to."


class PackReport(msgspec.Struct, kw_only=True):
    """The result of `pack`. If the `rehearsal` failed, there is no wheel. With `--on-gpu`, there is one run."""

    schema: Literal[1] = 1
    ok: bool
    path: str | None = None
    size: int | None = None
    sha256: str | None = None
    pack: PackRecord | None = None
    rehearsal: RehearsalReport


@public
def pack(
    command: flags.Command,
    *,
    name: Annotated[str, Flag("NAME", "the wheel's project, such as myapp-kernels")],
    wheel_version: Annotated[str | None, Flag("VERSION", "the wheel's version (default: 0.1.0)")] = None,
    gpu: Gpus = (),
    gpu_count: GpuCount = None,
    on_gpu: Annotated[
        bool,
        Flag(None, "run the command on this machine's GPU, and pack what its autotuners measure too"),
    ] = False,
    python: Python = None,
    interpreter: Interpreter = None,
    out: flags.Out = "dist",
    timeout: Timeout = None,
) -> PackReport:
    """Run a command, given as an argument list, and write a wheel of its kernels, as `tritonpack pack` does.

    This runs the command's code. If it would fail, the report's `ok` is false and there is no wheel.
    """
    environment = interpreter_choice(interpreter, python)
    folder = out_folder(out)
    gpu_names = split(texts(gpu))
    _require_name(name)
    version = _version(wheel_version or _DEFAULT_VERSION)
    if on_gpu and gpu_count is not None:
        raise UsageError("--gpu-count is for simulated GPUs.", "Leave it out: --on-gpu uses this machine's GPUs.")
    _require_gpu_choice(gpu_names, on_gpu)
    local = _local_gpus() if on_gpu else None
    gpus = named_gpus(gpu_names)
    with rehearsal_of(texts(command), environment, timeout, gpu_count, packing=True) as rehearsal:
        with storage_errors(f"write to {folder}", _OUT_HINT), private_folder(folder):
            pass  # Fail on an unwritable folder now, not after the command has run.
        results = _run(rehearsal, gpus, local)
        report = report_of(rehearsal, gpus, results)
        if not report.ok:
            return PackReport(ok=False, rehearsal=report)
        models = [each.description.name for each in gpus] or [""]
        runs = [GpuRun(model, result.findings) for model, result in zip(models, results, strict=True)]
        contents = gather(name, version, runs)
    path = _write(contents, folder, rehearsal.store, rehearsal.listener)
    return PackReport(
        ok=True,
        path=str(path),
        size=path.stat().st_size,
        sha256=sha256_file(path),
        pack=contents.record,
        rehearsal=report,
    )


FUNCTION = pack


def run(console: Console, **options: Any) -> int:
    """Make a pack."""
    report = pack(**options)
    console.show(report, _lines(report))
    console.annotate(job_annotations(report.rehearsal))
    return int(not report.ok)


def _run(rehearsal: Rehearsal, gpus: Sequence[NamedGpu], local: LocalGpus | None) -> list[Rehearsed]:
    if local is None:
        return [_packable(rehearsal.on(gpu)) for gpu in gpus]
    _compile_on_all_cores(rehearsal, local)
    return [_packable(rehearsal.on_real_gpu())]


def _compile_on_all_cores(rehearsal: Rehearsal, local: LocalGpus) -> None:
    """Rehearse for the sake of its cache, since a real run compiles one kernel at a time. Its verdict is not used."""
    ahead = rehearsal._replace(gpu_count=min(local.devices, MAX_GPUS), only_fills_cache=True)
    try:
        ahead.on(describe_gpu(local.models[0], rehearsal.catalog))
    except TritonpackError as error:
        rehearsal.listener.step(f"Compiling one kernel at a time, since there can be no rehearsal. {error.message}")


def _packable(result: Rehearsed) -> Rehearsed:
    if result.findings.triton is not None:
        require_packable(result.findings)
    return result


def _write(contents: PackContents, out: Path, store: Store, listener: Listener) -> Path:
    path = out / filename_of(contents)
    with storage_errors(f"write to {out}", _OUT_HINT), private_folder(out) as folder:
        write_pack(contents, folder / "draft")
        save_before_replacing(path, sha256_file(folder / "draft"), store, listener)
        (folder / "draft").replace(path)
    return path


def _require_name(name: str) -> None:
    try:
        normal = canonicalize_name(name, validate=True)
    except InvalidName:
        hint = "Use letters, digits and hyphens, as in myapp-kernels."
        raise UsageError(f"--name: {name!r} is not a project's name.", hint) from None
    if normal in ("triton", "torch", "pytorch-triton"):
        raise UsageError(f"Installing a pack named {name} would remove {name}.", "Name it like myapp-kernels.")


def _version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise UsageError(f"--wheel-version: {text!r} is not a version.", "Write it like 1.2.0.") from None


def _require_gpu_choice(gpu_names: Sequence[str], on_gpu: bool) -> None:
    if bool(gpu_names) == on_gpu:
        hint = "--gpu names the GPUs to rehearse for, and needs none. --on-gpu runs the command on this machine's."
        raise UsageError("Give either --gpu or --on-gpu.", hint)


def _local_gpus() -> LocalGpus:
    local = find_gpus()
    if not local.machine.gpus:
        hint = "Run it on the GPU that the pack is for, or name that with --gpu."
        raise MissingProgramError(f"--on-gpu needs a GPU, but {local.why_none}.", hint)
    return local


def _lines(report: PackReport) -> Iterator[str]:
    if report.pack is None or report.size is None:
        yield from show_rehearsal(report.rehearsal, verbose=False)
        yield "No wheel was made."
        return
    runs = report.rehearsal.runs
    for note in dict.fromkeys(note for run in runs for note in run.notes):
        yield f"Note: {note}"
    if stopped := {test.test for run in runs for test in run.stopped_tests}:
        yield f"Note: {count(len(stopped), 'test')} stopped at an assertion, so later kernels may be missing."
    for entry in writes(runs, tritons=()):
        yield from entry.text.splitlines()
    yield f"{report.path} ({size_text(report.size)})"
    yield from (f"  {line}" for line in pack_summary(report.pack))

"""Compiling the user's own kernels with a wheel, for each GPU."""

import json
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._errors import UsageError
from ..._model.report import KernelResult
from ..._system import parallel
from ..._system.probes import Outcome, Probe
from ..._triton.platform import Gpu
from .sandbox import Sandbox, users_package_variables

MAX_CACHED_KERNELS = 10_000
_MAX_CRASHES = 20
_MAX_PROCESSES = 4


class Script(NamedTuple):
    """A Python script that launches kernels."""

    path: Path


class CacheFolder(NamedTuple):
    """A Triton cache, and the IR file of each kernel in it."""

    path: Path
    kernels: Sequence[Path]


KernelSource = Script | CacheFolder


class CompiledSource(NamedTuple):
    """What became of one source. `stopped` gives, by GPU, why it did not reach its end."""

    source: KernelSource
    kernels: list[KernelResult]
    stopped: dict[Gpu, str]


class _GpuRun(NamedTuple):
    """The first error of each kernel for one GPU, and why the run stopped early, if it did."""

    errors: dict[str, str]
    stopped: str


class _JournalEntry(NamedTuple):
    """What the probe notes of a kernel. It has no `error` before the compile, and has one after."""

    number: int
    kernel: str
    error: str | None = None


def find_kernels(path: Path) -> KernelSource:
    """Tell a script from a cache folder, and list the kernels in the second."""
    if path.is_file():
        return Script(path)
    if not path.is_dir():
        hint = "Name a Python script or a Triton cache folder."
        raise UsageError(f"--kernels: {path} does not exist.", hint)
    ir_files = sorted(path.resolve().rglob("*.ttir"))
    kernels = [file for file in ir_files if file.with_suffix(".json").is_file()]
    if len(kernels) > MAX_CACHED_KERNELS:
        message = f"{path} holds more than {MAX_CACHED_KERNELS:,} kernels."
        raise UsageError(message, "Name the cache of one run.")
    return CacheFolder(path, kernels)


def compile_kernels(sandbox: Sandbox, source: KernelSource, gpus: Sequence[Gpu]) -> CompiledSource:
    """Compile all of a source for each GPU. A kernel passes if all its specialisations do."""
    workers = min(parallel.cpu_count(), _MAX_PROCESSES)
    runs = parallel.run_all(partial(_compile_for, sandbox, source), gpus, workers)
    results: dict[str, KernelResult] = {}
    stopped = {}
    for gpu, run in dict(zip(gpus, runs, strict=True)).items():
        if run.stopped:
            stopped[gpu] = run.stopped
        for name, error in run.errors.items():
            result = results.setdefault(name, KernelResult(name=name, source=str(source.path)))
            if error:
                result.errors[str(gpu)] = error
            else:
                result.gpus.append(str(gpu))
    return CompiledSource(source, list(results.values()), stopped)


def _compile_for(sandbox: Sandbox, source: KernelSource, gpu: Gpu) -> _GpuRun:
    """Compile a source for one GPU. After a crash it starts again, and passes over that kernel."""
    errors: dict[str, str] = {}
    crashed: list[int] = []

    def note(kernel: str, outcome: Outcome) -> None:
        if not errors.get(kernel):
            errors[kernel] = sandbox.error_of(outcome)

    while len(crashed) < _MAX_CRASHES:
        outcome, journal = _run_once(sandbox, source, gpu, crashed)
        for entry in journal:
            if entry.error is not None:
                note(entry.kernel, Outcome(ok=not entry.error, error=entry.error))
        died_in_a_kernel = outcome.died and journal and journal[-1].error is None
        if not died_in_a_kernel:
            return _GpuRun(errors, sandbox.error_of(outcome))
        note(journal[-1].kernel, outcome)
        if outcome.hung:
            return _GpuRun(errors, "it was given up after a hang")
        crashed.append(journal[-1].number)
    return _GpuRun(errors, f"it crashed {len(crashed)} times")


def _run_once(
    sandbox: Sandbox,
    source: KernelSource,
    gpu: Gpu,
    skip: Sequence[int],
) -> tuple[Outcome, list[_JournalEntry]]:
    journal = Path(tempfile.mkdtemp(dir=sandbox.folder), "journal")
    journal.touch()
    outcomes = _probe_for(sandbox, source).run([str(gpu)], journal=str(journal), skip=skip)
    lines = journal.read_text(encoding="utf-8").splitlines()
    return outcomes[str(gpu)], [_JournalEntry(**json.loads(line)) for line in lines]


def _probe_for(sandbox: Sandbox, source: KernelSource) -> Probe:
    # A script's imports are the interpreter's own, so its packages are not hidden.
    isolated = isinstance(source, CacheFolder)
    probe = sandbox.stand_in_probe("user_kernels", isolated, **users_package_variables())
    job = dict(probe.job)
    if isinstance(source, Script):
        job["script"] = str(source.path.resolve())
    else:
        job["cached"] = [str(file) for file in source.kernels]
    return probe._replace(job=job)

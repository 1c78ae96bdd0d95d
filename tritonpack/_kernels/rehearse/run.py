"""`rehearse`: the user's command on each GPU that is named, with each Triton."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import Listener
from ..._simulator.gpu_models import NamedGpu, describe_gpu
from ..._system.folders import scratch_folder
from ..._system.store import Store
from .baseline import apply_baseline, read_baseline
from .other_tritons import find_tritons, unpacked
from .rehearsal import Rehearsal, Rehearsed
from .results import rehearsed_gpu
from .schema import RehearsalReport
from .secrets import Secrets
from .user_command import Command

DEFAULT_TIMEOUT = 600
_SCRATCH_BYTES = 10**8


@dataclass(frozen=True, kw_only=True)
class RehearseOptions:
    """What `rehearse` was asked for."""

    gpus: Sequence[str]
    tritons: Sequence[str] = ()
    interpreter: str | None = None
    baseline: Path | None = None
    timeout: float | None = None
    index_url: str | None = None
    offline: bool = False


def rehearse(words: Sequence[str], options: RehearseOptions, listener: Listener) -> RehearsalReport:
    """Rehearse a command. GPUs take turns, since two runs of it may want one file or port."""
    gpus = named_gpus(options.gpus)
    baseline = None
    if options.baseline is not None:
        baseline = read_baseline(options.baseline)
    with rehearsal_of(words, options.interpreter, options.timeout, listener) as rehearsal:
        if options.tritons:
            results = list(_with_other_tritons(rehearsal, gpus, options))
        else:
            results = [rehearsal.on(gpu) for gpu in gpus]
    report = report_of(rehearsal.command, gpus, results)
    if baseline is None or options.baseline is None:
        return report
    # One that an earlier release wrote has the whole command, and may have secrets.
    baseline.command = Secrets(baseline.command, {}).command
    return apply_baseline(report, rehearsal.command.secrets.removed_from(baseline), options.baseline)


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
    words: Sequence[str],
    interpreter: str | None,
    timeout: float | None,
    listener: Listener,
    packing: bool = False,
) -> Iterator[Rehearsal]:
    """Get ready to rehearse a command, or raise if it cannot be."""
    if sys.platform != "linux":
        raise UsageError("Rehearsing needs Linux.", "Use WSL or a container.")
    if not words:
        raise UsageError("No command is given.", "Put it last, as in `-- pytest tests`.")
    command = Command(words, interpreter)
    store = Store()
    with scratch_folder(store.home, _SCRATCH_BYTES) as folder:
        yield Rehearsal(command, Catalog(), store, folder, timeout or DEFAULT_TIMEOUT, listener, packing)


def report_of(command: Command, gpus: Sequence[NamedGpu], results: Sequence[Rehearsed]) -> RehearsalReport:
    """The report of these results, with no secret in it."""
    runs = [result.run for result in results]
    variants = [variant for result in results for variant in result.variants]
    is_whole = not any(run.problem or run.broken_tests for run in runs)
    report = RehearsalReport(
        ok=is_whole and all(variant.status != "fail" for variant in variants),
        command=command.secrets.command,
        gpus=[rehearsed_gpu(gpu) for gpu in gpus],
        runs=runs,
        variants=variants,
    )
    for result in results:
        command.secrets.add_variables(result.findings.variables)
    return command.secrets.removed_from(report)


def _with_other_tritons(
    rehearsal: Rehearsal, gpus: Sequence[NamedGpu], options: RehearseOptions
) -> Iterator[Rehearsed]:
    fetcher = Fetcher(rehearsal.store, rehearsal.listener, options.index_url, options.offline)
    # All are found first, so that a misspelt one does not wait for the others' rehearsals.
    wheels = find_tritons(options.tritons, rehearsal.command.interpreter(), rehearsal.catalog, fetcher)
    for wheel in wheels:
        with unpacked(wheel, rehearsal.catalog, rehearsal.store) as triton:
            for gpu in gpus:
                yield rehearsal.on(gpu, triton)

"""Rehearsing the programs of `_guest/torch_check`, to see whether torch.compile works with a Triton."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import Catalog
from ..._events import Listener
from ..._kernels.rehearse.rehearsal import OtherTriton, Rehearsal, Rehearsed
from ..._kernels.rehearse.report.grouping import grouped
from ..._kernels.rehearse.schema import Variant
from ..._kernels.rehearse.secrets import errors_in
from ..._kernels.rehearse.user_command import Command
from ..._simulator.gpu_models import describe_gpu
from ..._system import parallel
from ..._system.probes import Outcome
from ..._system.store import Store
from ..._text import decode, listing, shorten
from ..._triton.platform import Gpu, gpu_list
from .sandbox import cause_of

OLDEST_TORCH = (2, 7)

# The current folder may have a `torch` or a `triton` of its own.
_START = "import sys; sys.path[:] = filter(None, sys.path); from _tritonpack_guest.torch_check import run; run.main()"
# As for users, Inductor's worker processes compile most kernels. Passing one to them can fail too.
_WORKERS = "2"
_CAUSES_SHOWN = 3
# Wheels are checked in parallel, and so are their GPUs. A rehearsal takes 2 GB.
_cores = threading.BoundedSemaphore(parallel.cpu_count())


class Failure(NamedTuple):
    """Why a program does not work on a GPU, and in which `kernel`, if it was in one."""

    program: str
    gpu: Gpu
    cause: str
    kernel: str = ""
    log: str = ""
    has_run: bool = True

    def is_like(self, other: "Failure") -> bool:
        """Whether the two differ in no more than numbers and paths."""
        variable = re.compile(r"\S*/\S+|\d+")
        return variable.sub("", self.cause) == variable.sub("", other.cause)


class TorchPrograms(NamedTuple):
    """Runs programs under a `python` with the variables `env`, and with its own Triton unless another is given."""

    python: str
    env: Mapping[str, str]
    catalog: Catalog
    scratch: Path
    timeout: float
    triton: OtherTriton | None = None

    def failures(self, names: Sequence[str], gpu: Gpu) -> list[Failure]:
        """The programs that fail on a GPU. Every kernel is compiled anew."""
        command = Command([self.python, "-c", _START, *names], None)
        command.env = {**self.env, "TORCHINDUCTOR_COMPILE_THREADS": _WORKERS, "PYTHONDONTWRITEBYTECODE": "1"}
        rehearsal = Rehearsal(command, self.catalog, Store(), self.scratch, self.timeout, Listener(), tests_triton=True)
        with _cores:
            rehearsed = rehearsal.on(describe_gpu(str(gpu), self.catalog), self.triton)
        log = str(rehearsed.run.log)
        failures = []
        for name in names:
            kernel, error = self._fault(name, rehearsed)
            if error:
                has_run = name in rehearsed.findings.tests
                failures.append(Failure(name, gpu, self._cause(error, log), kernel, log, has_run))
        return failures

    def _fault(self, name: str, rehearsed: Rehearsed) -> tuple[str, str]:
        """The kernel at which a program failed, and the error. Either may be empty."""
        for folder in rehearsed.findings.triton_folders:
            if self.triton is not None and not Path(folder).is_relative_to(self.triton.site):
                return "", f"Python imported {folder}, and not the wheel's Triton"
        test = rehearsed.findings.tests.get(name)
        if test is None:
            return "", rehearsed.run.problem or "it did not run"
        own = [variant for variant in rehearsed.variants if variant.test == name]
        # A variant's status is `fail` if it crashed the compiler. A worker does not know which program it works for.
        crashed = [each for each in rehearsed.variants if each.status == "fail" and each.test in (name, None)]
        blamed = [variant for variant in rehearsed.variants if variant.key == test.variant]
        if test.reason.startswith("NoValidChoicesError"):  # This does not say why no candidate was left.
            blamed += [variant for variant in own if variant.problem]
        for variant in [*blamed, *crashed]:
            return variant.kernel, _error_of(variant)
        if test.outcome == "whole" and not own:
            return "", "torch.compile launched no Triton kernel"
        return "", test.reason

    def _cause(self, error: str, log: str) -> str:
        """An error as one line, which is the same on every run."""
        outcome = Outcome(ok=False, error=error.partition("\n  at: ")[0])
        if error.startswith("CalledProcessError"):  # The C compiler's own message is only in the log.
            outcome = outcome._replace(log=errors_in(decode(Path(log).read_bytes())))
        cause = cause_of(outcome)
        if self.triton is not None:
            cause = cause.replace(f"{self.triton.site}/", "")
        return shorten(re.sub(r"\S+\.ptx, line \d+; |\S+/(?=\w+\.c:)", "", cause))


def describe_failures(failures: Iterable[Failure]) -> str:
    """Each cause once, after the GPUs, programs and kernels that it stops."""
    by_cause = grouped(failures, lambda failure: failure.cause)
    sentences = []
    for cause, alike in list(by_cause.items())[:_CAUSES_SHOWN]:
        programs = {failure.program: _with_kernel(failure) for failure in alike}
        gpus = gpu_list(sorted({failure.gpu for failure in alike}))
        sentences.append(f"on {gpus}, in {listing(programs.values(), 3)}: {cause}")
    if len(by_cause) > _CAUSES_SHOWN:
        sentences.append(f"and for {len(by_cause) - _CAUSES_SHOWN} more causes")
    return "; ".join(sentences)


def _with_kernel(failure: Failure) -> str:
    if failure.kernel:
        return f"{failure.program} (kernel {shorten(failure.kernel, 60)})"
    return failure.program


def _error_of(variant: Variant) -> str:
    assert variant.problem is not None
    return variant.problem.error

"""Turning a rehearsal's findings into the runs and variants of its report."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ..._errors import MissingProgramError
from ..._report.results import SourceLocation
from ..._simulator.gpu_models import NamedGpu
from .events import Request
from .findings import Findings
from .rounds import INTERRUPTED, ExitStatus
from .schema import Problem, RehearsedGpu, Run, StoppedTest, TestKernels, Variant
from .secrets import errors_in
from .user_command import output_tail

_MAX_FILES_NAMED = 100
_NO_TRITON = "No module named 'triton'"
_NO_C_COMPILER = re.compile(r"Failed to find C compiler|Python\.h: No such file|'Python\.h' file not found")

_HUNG_HINT = (
    "Kernels compute nothing here, so a loop that waits for a result never ends. "
    "Give such a loop a limit. If the command is only slow, raise --timeout."
)
_EARLY_HINT = (
    "The command must run to its end, and its output says why it did not. Kernels compute nothing in a rehearsal."
)
_ASSERTION_HINT = (
    "Kernels compute nothing in a rehearsal. If the assertion compares their results, "
    "write it with torch.testing.assert_close, which is let pass."
)
_MISSED_HINT = (
    "Pack this command again, and install that with --force-reinstall --no-deps. "
    "For a graph that is left out, or that torch does not cache, use TRITONPACK_PACKS=log."
)
_IMPORT_HINT = "If that module is in another environment, activate that one, or name it with --python."
_NO_TESTS_HINT = "Check the tests' paths and -k: pytest ran no test."
_BROKEN_TESTS_HINT = "Fix the tests that broke, which are listed below."
_SKIPPED_HINT = "No test launched a kernel. If all skip themselves on this GPU, leave it out of --gpu."
# pytest's exit codes for a usage error, and for no test collected.
_PYTESTS_CODES = (4, 5)
_NO_PYTHON_HINT = (
    "The command must start a Python that reads PYTHONPATH: one without -I, -E or -S, and in no container."
)
_NO_KERNEL_HINT = (
    "The command must launch a Triton kernel, of its own or by torch.compile, with TRITON_INTERPRET unset."
)


def rehearsed_gpu(gpu: NamedGpu, count: int) -> RehearsedGpu:
    """What the report says of a GPU."""
    return RehearsedGpu(
        name=gpu.name,
        product=gpu.description.name,
        target=str(gpu.gpu),
        multiprocessors=gpu.description.multiprocessors,
        shared_memory_limit=gpu.description.shared_memory_limit,
        count=count,
        typical=gpu.typical,
        guessed=gpu.guessed,
    )


def variants_of(findings: Findings, gpu: str, triton: str, limit: int | None) -> Iterator[Variant]:
    """Each variant, on a GPU whose blocks may have `limit` bytes of shared memory."""
    for key, found in findings.variants.items():
        source = found.source
        if source is not None and (found.generated or source.file in findings.origins):
            source = findings.origins.get(source.file) or found.launched_from
        elif source is not None and _is_temporary(source.file, findings):
            source = None
        variant = replace(
            found,
            gpu=gpu,
            triton=triton,
            shared_memory_limit=limit,
            source=_shortened(source),
            launched_from=_shortened(found.launched_from),
        )
        needs = variant.shared_memory or 0
        if limit is not None and needs > limit and not findings.was_loaded(key):
            error = f"it needs {needs:,} bytes of shared memory, of {limit:,}"
            problem = Problem(kind="resources", error=error, resource="shared memory", needs=needs, allowed=limit)
            variant = replace(variant, status="skipped", problem=problem)
        yield variant


def _is_temporary(file: str, findings: Findings) -> bool:
    """Whether the command has generated a file, as Helion does for each configuration. Its name tells nothing."""
    return not os.path.exists(file) or (findings.scratch is not None and Path(file).is_relative_to(findings.scratch))


def stopped_while_busy(findings: Findings, timeout: float) -> ExitStatus:
    """The end of a command that was using the GPU all along, yet got no further."""
    assert findings.round.last_busy is not None
    cause = f"it was stopped by the time limit: for {timeout:g} s it kept using the GPU, with no new kernel or test"
    if at := _shortened(findings.round.last_busy.at):
        cause += f", last at {at}"
    return ExitStatus(None, cause)


def run_of(findings: Findings, exit_status: ExitStatus, gpu: str, triton: str, log: Path) -> Run:
    """The command's own result. Raises if this environment could run no kernel at all."""
    run = Run(
        gpu=gpu,
        triton=triton,
        exit_code=exit_status.code,
        tests=len(findings.tests),
        stopped_tests=_tests(findings, "stopped", "kernel"),
        broken_tests=_tests(findings, "broken"),
        skipped_tests=_tests(findings, "skipped"),
        test_kernels=[TestKernels(test=name, kernels=test.kernels) for name, test in sorted(findings.tests.items())],
        notes=findings.notes,
        compiled=len(findings.compiled),
        log=str(log),
    )
    if exit_status.code == 0 and findings.round.uncaught:
        run.notes = [*run.notes, f"One of the command's processes ended early, at {findings.round.uncaught}"]
    tail = output_tail(log)
    errors = errors_in(tail)
    has_kernels = bool(findings.variants) or any(isinstance(event, Request) for event in findings.for_pack)
    if exit_status is INTERRUPTED:
        return replace(run, problem=exit_status.cause)
    if findings.missed_graph:
        return replace(run, problem=findings.missed_graph, hint=_MISSED_HINT)
    if not has_kernels:
        _require_tools([tail, *(test.reason for test in run.broken_tests)], log)
    if exit_status.code is None:
        return replace(run, problem=exit_status.cause, hint=_HUNG_HINT, output_tail=errors)
    if exit_status.code != 0:
        return replace(
            run,
            problem=_early_end(findings, exit_status),
            hint=_early_hint(findings, exit_status, tail),
            output_tail=errors,
        )
    if not findings.has_python:
        return replace(run, problem="no Python of it could be followed", hint=_NO_PYTHON_HINT, output_tail=errors)
    if not has_kernels:
        return replace(run, problem="it launched no kernel", hint=_no_kernel_hint(run), output_tail=errors)
    return run


def with_writes(run: Run, folder: Path, written: Sequence[str], refused: Sequence[str]) -> Run:
    """A run, with the files that it has `written`, which were kept aside in `folder`, and those that it could not."""
    names = [relative_path(path) for path in written]
    # What a person would look for comes before caches and temporary files.
    names.sort(key=lambda name: (name.startswith("/"), "/." in f"/{name}"))
    run = replace(run, written_files=names[:_MAX_FILES_NAMED], refused_writes=list(refused[:_MAX_FILES_NAMED]))
    if written:
        run.written = str(folder)
    return run


def _early_end(findings: Findings, exit_status: ExitStatus) -> str:
    """Why a command did not reach its end."""
    if findings.round.uncaught:
        return f"it ended early, at {findings.round.uncaught}"
    return exit_status.cause


def _early_hint(findings: Findings, exit_status: ExitStatus, output: str) -> str:
    if "ModuleNotFoundError" in findings.round.uncaught + output:
        return _IMPORT_HINT
    if findings.round.uncaught.startswith("AssertionError") and findings.variants:
        return _ASSERTION_HINT
    if exit_status.code in _PYTESTS_CODES and "pytest" in output and not findings.tests:
        return _NO_TESTS_HINT
    return _EARLY_HINT


def _no_kernel_hint(run: Run) -> str:
    if any(test.reason.startswith("ModuleNotFoundError") for test in run.broken_tests):
        return _IMPORT_HINT
    if run.broken_tests:
        return _BROKEN_TESTS_HINT
    if run.tests:
        return _SKIPPED_HINT
    return _NO_KERNEL_HINT


def _require_tools(texts: list[str], log: Path) -> None:
    if any(_NO_TRITON in text for text in texts):
        hint = (
            f"Install triton there, or name a release with --triton, or another environment with --python. See {log}."
        )
        raise MissingProgramError("The command's Python has no Triton.", hint)
    if any(_NO_C_COMPILER.search(text) for text in texts):
        hint = (
            f"Install gcc and Python's headers (Debian: apt install gcc python3-dev), or a standalone wheel. See {log}."
        )
        raise MissingProgramError("Triton cannot compile the C modules with which it launches kernels.", hint)


def _tests(findings: Findings, *outcomes: str) -> list[StoppedTest]:
    tests = [test for _, test in sorted(findings.tests.items()) if test.outcome in outcomes]
    return [StoppedTest(test=test.name, reason=test.reason, at=_shortened(test.at)) for test in tests]


def _shortened(location: SourceLocation | None) -> SourceLocation | None:
    if location is None:
        return None
    return SourceLocation(relative_path(location.file), location.line)


def relative_path(file: str) -> str:
    """A file as reports name it: from the current folder, if it lies in that."""
    if not Path(file).is_relative_to(Path.cwd()):
        return file
    return Path(file).relative_to(Path.cwd()).as_posix()

"""Reading a container build's log: its report, or its first real error."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..._errors import SourceBuildError
from ..._text import shorten

_REPORT = "tritonpack-report:"
_PREFLIGHT = "tritonpack-preflight: compiled "
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|(compiler error|execute command): Killed"
    r"|terminated with signal 9|virtual memory exhausted|out of memory allocating"
    r"|(code|status|Error) 137\b|<Signals\.SIGKILL"
)
_COMPILER_ERROR = re.compile(
    r":\d+(:\d+)?: (fatal )?error\b|undefined reference to|\bld(\.\w+)?: (error|cannot)|CMake Error"
)
_OTHER_ERROR = re.compile(r"^(\w+\.)*\w*(Error|Exception)\b.*: |^(\w+: )?error: |^ERROR:? |^Error: ")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class ContainerReport(NamedTuple):
    """The tools that the container used, and the wheel's files before auditwheel ran."""

    tools: dict[str, str]
    packaged: list[str]


def read_report(log: Path) -> ContainerReport:
    """Find the container's report in its log."""
    with log.open(errors="replace") as lines:
        reports = [line.removeprefix(_REPORT) for line in lines if line.startswith(_REPORT)]
    if not reports:
        message = "The container finished without its report."
        raise SourceBuildError(message, f"See {log}.", str(log))
    return ContainerReport(**json.loads(reports[-1]))


def preflight_file(log: Path) -> str | None:
    """The one file that a preflight compiled before it stopped the build, if it got that far."""
    with log.open(errors="replace") as lines:
        for line in lines:
            if _PREFLIGHT in line:
                _, _, filename = line.partition(_PREFLIGHT)
                return filename.strip()
    return None


def failure(log: Path, jobs: int) -> SourceBuildError:
    """The error for a failed compile, which quotes its first real error."""
    whole_log = f"The whole log is in {log}."
    compiler_error = None
    other_error = None
    last_line = "its log is empty"
    with log.open(errors="replace") as file:
        lines = _plain_lines(file)
        for line in lines:
            if _OUT_OF_MEMORY.search(line):
                return SourceBuildError(
                    f"The compiler ran out of memory and was killed, with {jobs} jobs: {shorten(line)}",
                    f"Lower --jobs, or give the engine more memory. {whole_log}",
                    str(log),
                )
            if compiler_error is None and _COMPILER_ERROR.search(line):
                compiler_error = line
                if line.startswith("CMake Error"):  # CMake puts the location first, and the cause on the next line.
                    compiler_error += " " + next(lines, "")
            if other_error is None and _OTHER_ERROR.search(line):
                other_error = line
            last_line = line
    # Compilers and CMake name the cause, while what follows them only reports the failure.
    cause = shorten(compiler_error or other_error or last_line, 500)
    return SourceBuildError(f"The source build failed: {cause}", whole_log, str(log))


def _plain_lines(log: Iterable[str]) -> Iterator[str]:
    """The lines that the build printed, without colours or blank lines."""
    for line in log:
        if line.strip() and not line.startswith(_REPORT):
            yield _COLOUR.sub("", line).strip()

"""The exceptions that Triton and Inductor raise, read from a log so that their own words can be quoted."""

import re
from itertools import accumulate
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from .log_reader import TRACEBACK_BYTES, is_quoted_source, line_at

# Libraries keep their kernels in folders named triton too, so Triton's is known by what it holds.
_TRITON = rb"triton[/\\]+(?:runtime|compiler|language|backends|tools|experimental|common|knobs|testing|_utils)"
_INDUCTOR = rb"torch[/\\]+_inductor|torchinductor_"
# What follows the path of a frame, in the tracebacks of Python, pytest, notebooks and rich.
_AFTER_PATH = rb'\.py(?:", line \d|[:\]]\S{1,100} in \w| in \w+\()'
_OWN_CLASS = rb"triton\.\w+\.errors\.|CompilationError: at |_inductor\.exc\.|InductorError: |backend=.inductor. raised"
_START = re2.compile(rb"(?:%s|%s)[\w/\\.-]*%s|%s" % (_TRITON, _INDUCTOR, _AFTER_PATH, _OWN_CLASS))
_EXCEPTION = re2.compile(rb"(?m)[\w.]*(?:\wError|Exception|OutOfResources|nFailure|eConstruct|rFailed)(?:: |:?$)")
# An error in Python's library, or in one that the compilers are built on, is its caller's.
_HELPER = re.compile(rb"(?i)[/\\](?:lib(?:64)?[/\\](?!.*-packages)|sympy[/\\]|torch[/\\]+(?:_dynamo|fx|utils)[/\\])")
_CHAINED = re.compile(rb"direct cause of the following|During handling of the above|occurred in a subprocess")
_FRONT_END = re.compile(r"(\w+): at \d+:\d+:")
_KERNEL = re.compile(r"\bdef (\w+)\(")
_INDUCTORS_KERNEL = re.compile(rb"(?:Name=|Triton compilation failed: )(\w+)")
# These lines only announce the error, which is in the next line, or is a C++ compiler's first.
_ANNOUNCEMENT = re.compile(r"(?:raised:|InductorError|Failed to import \S+|compile error)$")
_REASON = re.compile(r"Error\b|Exception\b|\berror(?: \w+)?: ")
_AFTER_MESSAGE = ("Traceback", "The above exception", "During handling", "Set TORCH", "You can suppress")
_MAX_LINES = 60


class Raised(NamedTuple):
    """An exception at `start` to `end` of a block, the rule that quotes it, and its source lines, innermost first."""

    rule_id: str
    start: int
    end: int
    message: str
    sources: tuple[str, ...] = ()


def raised_errors(data: bytes, limit: int) -> tuple[list[Raised], int]:
    """The errors of Triton's or Inductor's among a block's first `limit` exceptions, and how many were looked at."""
    errors: list[Raised] = []
    position = looked_at = 0
    while looked_at < limit and (entry := _START.search(data, position)):
        line_start = max(position, data.rfind(b"\n", position, entry.start()))
        candidates = (match.start() for match in _EXCEPTION.finditer(data, line_start))
        start = next((start for start in candidates if not is_quoted_source(data, start)), None)
        if start is None:
            break
        looked_at += 1
        position = max(start + 1, entry.end())
        # Python prints an exception in a destructor, and goes on.
        is_ignored = b"Exception ignored in" in data[max(0, line_start - 300) : line_start]
        if is_ignored or not (rule_id := _raiser(data, line_start, start)):
            continue
        error = _read(data, Raised(rule_id, start, start, "", _caller(data, line_start)))
        position = max(position, error.end)
        if errors and _CHAINED.search(data, errors[-1].end, min(start, errors[-1].end + 600)):
            error = _joined(errors.pop(), error)
        errors.append(error)
    return errors, looked_at


def _joined(inner: Raised, outer: Raised) -> Raised:
    """A chain is one error. The innermost exception has its reason, and a kernel's line says more than a launch's."""
    parts = [part for part in (inner, outer) if part.rule_id == "compile.kernel-rejected"] or [inner]
    sources = tuple(source for part in parts for source in part.sources)
    return Raised(parts[0].rule_id, inner.start, outer.end, inner.message or outer.message, sources)


def _raiser(data: bytes, entry: int, start: int) -> str | None:
    """The rule for an exception that is Triton's or Inductor's: by its class, or else by its innermost frame."""
    evidence = line_at(data, start).encode()
    if not re.search(_OWN_CLASS, evidence):
        above = data[max(entry, start - TRACEBACK_BYTES) : start].splitlines()[-_MAX_LINES:]
        frames = (line_at(line, 0).encode() for line in reversed(above) if re.search(_AFTER_PATH, line))
        evidence = next((frame for frame in frames if not _HELPER.search(frame)), b"")
        if not _START.search(evidence):
            return None
    return "raised.inductor" if re.search(rb"[_'h]inductor|InductorError", evidence) else "raised.triton"


def _caller(data: bytes, entry: int) -> tuple[str, ...]:
    """The source of the frame above the one that enters Triton or Inductor, unless that is torch's or Python's."""
    frame = data.rfind(b'File "', max(0, entry - 1000), entry)
    if frame < 0 or not 0 < data.count(b"\n", frame, entry) < 3:
        return ()
    path, source = _lines_from(data[: entry + 1], frame)[1][:2]
    return () if re.search(r"\Wtorch\W", path) or _HELPER.search(path.encode()) else (f"`{source}`",)


def _read(data: bytes, error: Raised) -> Raised:
    """Fill in an exception's message."""
    ends, lines = _lines_from(data, error.start)
    if "occurred in a subprocess" in lines[0]:
        return error  # The subprocess's traceback follows, as the rest of the chain.
    first = 0
    if _ANNOUNCEMENT.search(lines[0]):
        first = next((index for index in range(1, len(lines)) if _REASON.search(lines[index])), 0)
    if lines[first].endswith("raised:"):
        return error
    if header := _FRONT_END.search(lines[first]):
        above = _INDUCTORS_KERNEL.findall(data, max(0, error.start - TRACEBACK_BYTES), error.start)
        if above and not error.sources:
            error = error._replace(sources=(above[-1].decode(),))
        return _rejected_kernel(error, header[1], ends[first:], lines[first:])
    message = lines[first]
    assertion = data.rfind(b" assert ", max(0, error.start - 400), error.start)
    if message.rstrip(":").endswith("AssertionError") and assertion >= 0:
        message += f" from `{line_at(data, assertion)}`"
    return error._replace(end=ends[first], message=message)


def _rejected_kernel(error: Raised, kind: str, ends: list[int], lines: list[str]) -> Raised:
    """Triton's front end prints the source down to the faulty line, a caret, and then its reason, if it has one."""
    error = error._replace(rule_id="compile.kernel-rejected", end=ends[0])
    if "^" not in lines:
        return error
    caret = lines.index("^")
    named = _KERNEL.search("\n".join(lines[:caret]))
    source = f"`{lines[caret - 1]}`"
    # Triton quotes 12 lines, which seldom reach the kernel's name. Then its launch has to name it.
    error = error._replace(sources=(f"{source} in {named[1]}",) if named else (source, *error.sources))
    reason = "".join(lines[caret + 1 : caret + 2])
    if reason and not reason.startswith(_AFTER_MESSAGE):
        return error._replace(end=ends[caret + 1], message=reason)
    return error._replace(end=ends[caret], message=kind.removeprefix("CompilationError"))


def _lines_from(data: bytes, start: int) -> tuple[list[int], list[str]]:
    """Where each line from `start` on ends, and its text, less whatever a logger put before the first."""
    prefix = line_at(data[max(0, start - 400) : start].rpartition(b"\n")[2], 0)
    raw = data[start : start + TRACEBACK_BYTES].split(b"\n")[:_MAX_LINES]
    ends = list(accumulate((len(line) + 1 for line in raw), initial=start - 1))[1:]
    return ends, [line_at(line, 0).removeprefix(prefix).strip() for line in raw]

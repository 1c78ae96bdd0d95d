"""Wheels and their checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..._text import listing, size_text
from .layout import STATUS_WORDS, count, fields, one_line, table

if TYPE_CHECKING:
    from ..._model.report import BuildReport, BuiltWheel, Check, VerifyReport, WheelReport
    from ..._pipeline.index import IndexReport
    from ..._pipeline.rebuild import Rebuilt
    from ..._stages.diff import Change, Difference

_CORES = {"release": "upstream's published wheel", "source": "compiled from source", "wheel": "the wheel you named"}
_LEFT_OUT = {
    "static": "Nothing from the wheels was run: --check full also compiles kernels, and --check gpu launches them.",
    "full": "No kernel was launched: --check gpu does that.",
    "gpu": "Kernels were launched on this machine's first GPU only.",
}
_FILES_SHOWN = 15


def _checks(checks: Sequence[Check], verbose: bool) -> Iterator[str]:
    for check in checks:
        # A proof that was asked for and could not run must not pass unnoticed.
        missed = check.id in ("compile.kernel", "gpu.launch", "gpu.torch") and not check.message.startswith("needs --")
        if verbose or check.status in ("warn", "fail") or missed or check.id.startswith("release."):
            yield f"  {STATUS_WORDS[check.status]} {check.id}: {one_line(check.message)}"
            yield from table(filter(lambda row: row[1], [("users see:", check.symptom), ("fix:", check.hint)]), " " * 7)


def _tally(checks: Sequence[Check]) -> str:
    counts: Counter[str] = Counter(check.status for check in checks)
    words = {"fail": "failed", "warn": "warned", "pass": "passed", "skip": "skipped"}
    return ", ".join(f"{counts[status]} {word}" for status, word in words.items() if status in counts)


def _facts(wheel: WheelReport) -> list[tuple[str, object]]:
    newer = {gpu: driver for gpu, driver in wheel.drivers.items() if driver != wheel.oldest_driver}
    exceptions = f" ({max(newer.values())} for {', '.join(newer)})" if newer else ""
    installed = f", {size_text(wheel.unpacked_size)} installed" if wheel.unpacked_size else ""
    return [
        ("size", size_text(wheel.size) + installed),
        ("sha256", wheel.sha256),
        ("commit", wheel.commit),
        ("tools", ", ".join(f"{tool} {version}" for tool, version in wheel.tools.items())),
        ("GPUs", ", ".join(wheel.gpus)),
        ("driver", wheel.oldest_driver and f"{wheel.oldest_driver} or newer{exceptions}"),
    ]


def _wheel(wheel: WheelReport, title: str, extra: Sequence[tuple[str, object]], verbose: bool) -> Iterator[str]:
    yield f"{'ok' if wheel.ok else 'FAIL'} {one_line(title)}"
    yield from fields(*_facts(wheel), *extra, ("checks", _tally(wheel.checks)))
    yield from _checks(wheel.checks, verbose)


def built(report: BuildReport) -> Iterator[str]:
    for number, wheel in enumerate(report.wheels):
        yield from [""] * (number > 0)
        title = wheel.path or f"{wheel.file} (not kept)"
        yield from _wheel(wheel, title + " (up to date)" * wheel.reused, _against_upstream(wheel), False)
    if (asked := len(report.wheels) + len(report.errors)) > 1:
        yield f"\n{sum(wheel.ok for wheel in report.wheels)} of {asked} wheels are ready."
    if report.wheels and report.level == "static":
        yield "No kernel was compiled: leave out --check static for the proof."


def _against_upstream(wheel: BuiltWheel) -> list[tuple[str, object]]:
    from ..._model.catalog import Catalog

    toolkit = Catalog().toolkit
    gained, lost = (
        ", ".join(toolkit.describe(toolkit.parse_gpu(gpu)) for gpu in gpus)
        for gpus in (wheel.gpus_gained, wheel.gpus_lost)
    )
    return [
        ("gained", gained and f"{gained}, against upstream's wheel"),
        ("lost", lost and f"{lost}, against upstream's wheel"),
        ("core", _CORES[wheel.core]),
        ("symbols", wheel.debug_symbols),
        *(("note", note) for note in wheel.notes),
    ]


def verdict(report: VerifyReport) -> str:
    passed = f"{sum(wheel.ok for wheel in report.wheels)} of {count(len(report.wheels), 'wheel')} passed"
    release_failed = any(check.status == "fail" for check in report.checks)
    return f"{'Passed' if report.ok else 'Failed'}: {passed}{'; the release as a whole failed' * release_failed}."


def scope(report: VerifyReport) -> str:
    return _LEFT_OUT[report.level]


def verified(report: VerifyReport, verbose: bool) -> Iterator[str]:
    for wheel in report.wheels:
        yield from _wheel(wheel, wheel.file, [], verbose)
        yield ""
    if report.checks:
        yield "The release"
        yield from _checks(report.checks, verbose)
        yield ""
    yield verdict(report)
    yield scope(report)


def indexed(report: IndexReport) -> Iterator[str]:
    for wheel in report.rejected:
        yield from _wheel(wheel, wheel.file, [], False)
    if report.rejected:
        yield f"{count(len(report.rejected), 'wheel')} failed, so {report.site} was left as it was."
        return
    yield from table([*(("added", name) for name in report.added), *(("removed", name) for name in report.removed)])
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."


def rebuilt(result: Rebuilt) -> Iterator[str]:
    yield (
        f"ok {result.file} rebuilds to the same bytes"
        if result.identical
        else f"FAIL {result.file} rebuilds to other bytes"
    )
    differences = "" if result.identical else listing(result.differences, _FILES_SHOWN) or "only in how it is zipped"
    yield from fields(
        ("sha256", result.sha256),
        ("rebuilt", not result.identical and result.rebuilt_sha256),
        ("differs", differences),
        *(("note", note) for note in result.notes),
    )


def _change(change: Change) -> tuple[str, str]:
    old, new = (size_text(v) if isinstance(v, int) else v for v in (change.old, change.new))
    return change.name, f"{old or 'none'} -> {new or 'none'}"


def difference(found: Difference, verbose: bool) -> Iterator[str]:
    if found.identical:
        yield "The wheels hold the same files."
        return
    yield from (f"--- {one_line(found.old)}", f"+++ {one_line(found.new)}")
    yield from fields(
        *(_change(change) for change in (*found.summary, *found.tools)),
        ("GPUs gained", ", ".join(found.gpus_gained)),
        ("GPUs lost", ", ".join(found.gpus_lost)),
        *(("now requires", text) for text in found.requirements_added),
        *(("no longer requires", text) for text in found.requirements_removed),
    )
    groups = {
        "added": found.added,
        "removed": found.removed,
        "changed": found.changed,
        "with another mode": found.modes,
    }
    for label, changes in groups.items():
        if changes:
            largest = sorted(changes, key=lambda c: -max((v for v in (c.old, c.new) if isinstance(v, int)), default=0))
            shown = largest if verbose else largest[:_FILES_SHOWN]
            yield f"\n{count(len(changes), 'file')} {label}"
            yield from table(map(_change, shown), "  ")
            yield from [f"  and {len(changes) - len(shown)} smaller (--verbose lists them)"] * (shown != largest)

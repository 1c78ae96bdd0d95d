"""Wheels and their checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..._api.reports import conclusion, scope
from ..._text import count, listing, qualified, size_text
from ..._triton.features import FEATURES, feature_list
from .layout import STATUS_WORDS, fields, one_line, table

if TYPE_CHECKING:
    from ..._model.report import BuildReport, BuiltWheel, Check, KernelResult, VerifyReport, WheelReport
    from ..._pipeline.index import IndexReport
    from ..._pipeline.rebuild import Rebuilt
    from ..._stages.diff import Change, Difference

_CORES = {"release": "upstream's published wheel", "source": "compiled from source", "wheel": "the wheel you named"}
# A proof that was asked for is shown even when it could not run, which must not pass unnoticed.
_FULL_PROOFS = ("compile.kernel", "compile.launch")
_PROOFS = {"static": (), "full": _FULL_PROOFS, "gpu": (*_FULL_PROOFS, "gpu.launch", "gpu.torch")}
_ONE_BACKEND = {"nvidia": "NVIDIA only", "amd": "AMD only"}
_EMULATED = {"Wine": "not Windows", "QEMU": "not on that CPU"}
_FILES_SHOWN = 15


def _checks(checks: Sequence[Check], shown: Callable[[Check], bool]) -> Iterator[str]:
    for check in checks:
        if check.status in ("warn", "fail") or shown(check):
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
    losses = feature_list(wheel.losses)
    return [
        ("size", size_text(wheel.size) + installed),
        ("sha256", wheel.sha256),
        ("commit", wheel.commit),
        ("tools", ", ".join(f"{tool} {version}" for tool, version in wheel.tools.items())),
        ("GPUs", qualified(", ".join(wheel.gpus), wheel.estimated)),
        ("AMD", qualified(", ".join(wheel.amd_gpus), wheel.estimated)),
        ("backend", len(wheel.backends) == 1 and _ONE_BACKEND[wheel.backends[0]]),
        ("loses", qualified(losses and f"{losses}, which upstream's wheel has", wheel.estimated)),
        ("driver", wheel.oldest_driver and f"{wheel.oldest_driver} or newer{exceptions}"),
        ("needs", wheel.standalone and "only the driver: no C compiler, Python headers or ldconfig"),
        ("emulated", wheel.emulator and _emulation(wheel)),
        ("without", "; ".join(wheel.left_out)),
    ]


def _emulation(wheel: WheelReport) -> str:
    """Say what an emulated proof did otherwise, and what it left out."""
    untried = ", ".join(name for name in FEATURES if name not in wheel.features)
    skipped = [check.id for check in wheel.checks if check.status == "skip" and check.id.startswith("compile.")]
    left_out = ["any GPU", *skipped, *([f"the features {untried}"] if untried else [])]
    return f"the proof ran under {wheel.emulator}, {_EMULATED[str(wheel.emulator)]}; skipped: {'; '.join(left_out)}"


def _wheel(
    wheel: WheelReport, title: str, extra: Sequence[tuple[str, object]], level: str, verbose: bool = False
) -> Iterator[str]:
    yield f"{'ok' if wheel.ok else 'FAIL'} {one_line(title)}"
    yield from fields(*_facts(wheel), *extra, ("checks", _tally(wheel.checks)))
    yield from _checks(wheel.checks, lambda check: verbose or check.id in _PROOFS[level] or _was_asked_for(check))
    yield from _kernels(wheel.kernels)


def _was_asked_for(check: Check) -> bool:
    """Whether a check that passed answers something that the user asked by a flag."""
    return check.status == "pass" and check.id in ("fit.feature", "compile.user-kernels")


def _kernels(kernels: Sequence[KernelResult]) -> Iterator[str]:
    """The user's kernels by GPU, and then each distinct error once."""
    gpus = sorted(
        {gpu for kernel in kernels for gpu in (*kernel.gpus, *kernel.errors)}, key=lambda gpu: (len(gpu), gpu)
    )
    rows = [[k.name, *("FAIL" if gpu in k.errors else "ok" if gpu in k.gpus else "-" for gpu in gpus)] for k in kernels]
    yield from table([["kernel", *gpus], *rows] if rows else [], "    ")
    for kernel in kernels:
        for error in dict.fromkeys(kernel.errors.values()):
            failing = ", ".join(gpu for gpu in kernel.errors if kernel.errors[gpu] == error)
            yield one_line(f"    {kernel.name} for {failing}: {error}")


def job_annotations(wheels: Sequence[WheelReport], checks: Sequence[Check]) -> Iterator[tuple[str, str, str]]:
    """The level, title and message of each failure and warning, failures first: GitHub shows only the first ten."""
    found = [*((w.file, check) for w in wheels for check in w.checks), *(("the release", check) for check in checks)]
    for status, level in (("fail", "error"), ("warn", "warning")):
        for where, check in found:
            if check.status == status:
                yield level, f"{check.id} in {where}", f"{check.message}\nFix: {check.hint}"


def built(report: BuildReport) -> Iterator[str]:
    """Show each wheel of a build."""
    for tried in report.preflights:
        done = f"configured, and compiled {tried.compiled}" if tried.compiled else "built, with no C++ to compile"
        yield one_line(f"ok Python {tried.python} on {tried.arch}: {done}")
        yield one_line(f"  log  {tried.log}")
    if report.preflights:
        yield "Linking, packaging and the proof were not tried. Leave out --preflight for the wheel."
    for number, wheel in enumerate(report.wheels):
        if number > 0:
            yield ""
        title = wheel.path or f"{wheel.file} (not kept)"
        yield from _wheel(wheel, f"{title} (up to date)" if wheel.reused else title, _making(wheel), report.level)
    if not report.fleet and (asked := len(report.wheels) + len(report.errors)) > 1:
        yield f"\n{sum(wheel.ok for wheel in report.wheels)} of {asked} wheels are ready."
    if report.wheels and report.level == "static":
        yield "No kernel was compiled or called: leave out --check static for the proof."


def _making(wheel: BuiltWheel) -> list[tuple[str, object]]:
    """The rows that only a wheel just built has: where its core came from, and how it compares with upstream's."""
    from ..._model.catalog import Catalog

    toolkit = Catalog().toolkit
    gained, lost = (
        ", ".join(toolkit.describe(toolkit.parse_gpu(gpu)) for gpu in gpus)
        for gpus in (wheel.gpus_gained, wheel.gpus_lost)
    )
    against, altered = f"against upstream's {wheel.compared_with}", "; ".join(wheel.transforms)
    return [
        ("gained", qualified(gained and f"{gained}, {against}", wheel.estimated)),
        ("lost", qualified(lost and f"{lost}, {against}", wheel.estimated)),
        ("core", f"{_CORES[wheel.core]}, altered: {altered}" if altered else _CORES[wheel.core]),
        ("symbols", wheel.debug_symbols),
        *(("note", note) for note in wheel.notes),
    ]


def verified(report: VerifyReport, verbose: bool) -> Iterator[str]:
    """Show each wheel, the release, and the conclusion."""
    for wheel in report.wheels:
        yield from _wheel(wheel, wheel.file, [], report.level, verbose)
        yield ""
    if report.checks:
        yield "The release"
        yield from _checks(report.checks, lambda check: True)
        yield ""
    yield conclusion(report)
    yield scope(report)


def indexed(report: IndexReport) -> Iterator[str]:
    """Show what changed in a site, or the wheels that kept it from changing."""
    for wheel in report.rejected:
        yield from _wheel(wheel, wheel.file, [], "static")
    if report.rejected:
        yield f"{count(len(report.rejected), 'wheel')} failed, so {report.site} was left as it was."
        return
    yield from table([*(("added", name) for name in report.added), *(("removed", name) for name in report.removed)])
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."


def rebuilt(result: Rebuilt) -> Iterator[str]:
    """Show whether a wheel came out the same, and if not where it differs."""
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
    """Show what changed between two wheels, the largest files first."""
    if found.identical:
        yield "The wheels hold the same files."
        return
    yield from (f"--- {one_line(found.old)}", f"+++ {one_line(found.new)}")
    yield from fields(
        *(_change(change) for change in (*found.summary, *found.tools)),
        ("GPUs gained", qualified(", ".join(found.gpus_gained), found.estimated)),
        ("GPUs lost", qualified(", ".join(found.gpus_lost), found.estimated)),
        ("features gained", qualified(feature_list(found.features_gained), found.estimated)),
        ("features lost", qualified(feature_list(found.features_lost), found.estimated)),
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
            if shown != largest:
                yield f"  and {len(changes) - len(shown)} smaller (--verbose lists them)"

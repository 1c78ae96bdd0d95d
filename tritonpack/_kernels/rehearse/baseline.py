"""Telling a rehearsal's new failures from those that an earlier report has.

Cache keys, line numbers, folders and a GPU's spelling all change while a failure stays the same, so none is compared.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..._catalog.documents import require_known_schema
from ..._errors import UsageError
from ..._text import decode
from .rounds import INTERRUPTED
from .schema import RehearsalReport, Run, StoppedTest, TestKernels, Variant

_HOW_TO_MAKE = "Make one with `tritonpack rehearse --json ... > FILE`, and save a new report under another name."
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_EXCEPTION = re.compile(r"[\w.]+(?=:|$)")


class _Target(NamedTuple):
    """A GPU model and a Triton version. The Triton is empty where versions are not compared."""

    gpu_model: str
    triton: str


class _Kernel(NamedTuple):
    """A kernel on one target, with its file as the new report names it."""

    target: _Target
    name: str
    file: str


def read_baseline(path: Path) -> RehearsalReport:
    """Read an earlier `--json` report, whichever shell saved it."""
    document = _read_json(path)
    if not isinstance(document, dict):
        raise UsageError(f"The baseline {path} is not a report of rehearse.", _HOW_TO_MAKE)
    require_known_schema(document.get("schema"), f"The baseline {path}", newest=1)
    if document.keys() == {"schema", "ok", "errors"}:
        raise UsageError(f"The baseline {path} holds an error, and no report.", _HOW_TO_MAKE)
    try:
        report = msgspec.convert(document, RehearsalReport)
    except msgspec.ValidationError as error:
        raise UsageError(f"The baseline {path} is not a report of rehearse: {error}.", _HOW_TO_MAKE) from None
    if any(run.problem == INTERRUPTED.cause for run in report.runs):
        raise UsageError(f"The baseline {path} is of a rehearsal that was interrupted.", _HOW_TO_MAKE)
    return report


def _read_json(path: Path) -> object:
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}.", _HOW_TO_MAKE) from None
    if not text.strip():
        raise UsageError(f"The baseline {path} is empty.", _HOW_TO_MAKE)
    try:
        return json.loads(text)  # msgspec refuses the escapes of a file name that is not UTF-8.
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The baseline {path} is not JSON: {error}.", _HOW_TO_MAKE) from None


def apply_baseline(report: RehearsalReport, earlier: RehearsalReport, path: Path) -> RehearsalReport:
    """The report with its known failures marked, and `ok` if it has no other, no lost launch and no new spill.

    A run's own problem is never excused, since the kernels after it were not seen.
    """
    comparison = _Comparison(report, earlier)
    variants = [comparison.marked_variant(variant) for variant in report.variants]
    runs = [comparison.marked_run(run) for run in report.runs]
    known = [variant.in_baseline for variant in variants if variant.status == "fail"]
    known += [test.in_baseline for run in runs for test in run.broken_tests]
    is_excused = bool(known and variants) and all(known) and not any(run.problem for run in runs)
    fixed, unseen = comparison.former_failures(variants)
    is_worse = any(run.lost_launches for run in runs) or any(variant.starts_to_spill for variant in variants)
    return replace(
        report,
        ok=(report.ok or is_excused) and not is_worse,
        runs=runs,
        variants=variants,
        baseline=str(path),
        cured=fixed,
        unseen=unseen,
        cured_tests=comparison.fixed_tests(),
    )


class _Comparison:
    """A report and its baseline, with the kernels of each under the same names."""

    def __init__(self, report: RehearsalReport, earlier: RehearsalReport) -> None:
        self._report = report
        self._earlier = earlier
        self._by_triton = _has_several_tritons(report) or _has_several_tritons(earlier)
        self._now = self._by_kernel(report.variants)
        self._before: dict[_Kernel, list[Variant]] = defaultdict(list)
        moved = _moved_files(earlier.variants, report.variants)
        for variant in earlier.variants:
            file = moved.get((variant.kernel, _file(variant)), _file(variant))
            self._before[_Kernel(self._target(earlier, variant), variant.kernel, file)].append(variant)

    def marked_variant(self, variant: Variant) -> Variant:
        """A variant, with what the baseline says of it."""
        kernel = self._kernel(variant)
        before = self._before.get(kernel, [])
        if variant.status != "fail":
            return replace(variant, starts_to_spill=_starts_to_spill(variant, before))
        alike = [
            old
            for old in before
            if _problem_kind(old) == _problem_kind(variant) and _configuration(old) == _configuration(variant)
        ]
        if not _is_same_autotuner_failure(variant, before, self._now[kernel]):
            alike = [old for old in alike if old.status == "fail"]
        if not alike:
            return variant
        needed = max(old.needs for old in alike)
        if variant.needs > needed:
            return replace(variant, baseline_needs=needed)
        return replace(variant, in_baseline=True)

    def marked_run(self, run: Run) -> Run:
        """A run, with the broken tests that the baseline has marked, and with the launches that it has lost."""
        before = self._broken_tests(self._earlier, self._target(self._report, run))
        tests = []
        for test in run.broken_tests:
            errors = [_exception(old) for old in before if _is_same_test(old, test)]
            tests.append(replace(test, in_baseline=_exception(test) in errors))
        return replace(run, broken_tests=tests, lost_launches=list(self._lost_launches(run)))

    def _lost_launches(self, run: Run) -> Iterator[TestKernels]:
        """A test that was not collected has lost nothing, unless its folder, file or class skips or stops."""
        broken = {test.test for test in run.broken_tests}
        by_id = defaultdict(list)
        by_name = defaultdict(list)
        for test in run.test_kernels:
            if test.test not in broken:  # That is a failure of its own.
                by_id[test.test].append(test)
                by_name[test.test.partition("::")[2]].append(test)
        skipped = {test.test for test in (*run.skipped_tests, *run.stopped_tests)}
        skipped_files = [test for test in by_name[""] if test.test in skipped]
        # unittest names a class that stops "setUpClass (module.Tests)".
        groups = [test.test.rpartition("(")[2].rstrip(")") for test in skipped_files]
        skipped_groups = tuple(group + separator for group in groups for separator in "/.")
        target = self._target(self._report, run)
        runs = [earlier for earlier in self._earlier.runs if self._target(self._earlier, earlier) == target]
        for old in (test for earlier in runs for test in earlier.test_kernels if test.kernels):
            file, _, name = old.test.partition("::")
            candidates = by_id[old.test] or [*by_name[name], *skipped_files]
            same = [test for test in candidates if _is_same_file(file, test.test.partition("::")[0])]
            # Tests whose ids differ only in what was hidden as a secret have one id.
            launched = {kernel for test in same for kernel in test.kernels}
            if not same and old.test.startswith(skipped_groups):
                yield old
            elif same and (lost := [kernel for kernel in old.kernels if kernel not in launched]):
                yield TestKernels(test=old.test, kernels=lost)

    def former_failures(self, marked: Sequence[Variant]) -> tuple[list[Variant], list[Variant]]:
        """The baseline's failures that are fixed, and those of which this rehearsal shows nothing."""
        now = self._by_kernel(marked)
        runs = {self._target(self._report, run): run for run in self._report.runs}
        fixed = []
        unseen = []
        for kernel, before in self._before.items():
            if kernel.target not in runs:
                continue
            is_same_work = self._report.command == self._earlier.command and not runs[kernel.target].problem
            failing = [variant for variant in now[kernel] if variant.status == "fail"]
            if not all(variant.in_baseline for variant in failing):
                continue  # The kernel has traded one failure for another.
            statuses = {_configuration(variant): variant.status for variant in now[kernel]}
            statuses |= {_configuration(variant): "fail" for variant in failing}
            for old in before:
                status = statuses.get(_configuration(old))
                if old.status != "fail" or status == "fail" or (status == "skipped" and failing):
                    continue
                if status or (now[kernel] and is_same_work):
                    fixed.append(old)
                else:
                    unseen.append(old)
        return fixed, unseen

    def fixed_tests(self) -> list[str]:
        """The tests that were broken on one of these GPUs, and now are on none."""
        broken = [test for run in self._report.runs for test in run.broken_tests]
        fixed = set()
        for run in self._report.runs:
            if run.problem:
                continue
            for old in self._broken_tests(self._earlier, self._target(self._report, run)):
                if not any(_is_same_test(old, test) for test in broken):
                    fixed.add(old.test)
        return sorted(fixed)

    def _target(self, report: RehearsalReport, part: Variant | Run) -> _Target:
        gpu_model = next((gpu.product for gpu in report.gpus if gpu.name == part.gpu), part.gpu)
        if self._by_triton:
            return _Target(gpu_model, part.triton)
        return _Target(gpu_model, "")

    def _kernel(self, variant: Variant) -> _Kernel:
        return _Kernel(self._target(self._report, variant), variant.kernel, _file(variant))

    def _by_kernel(self, variants: Iterable[Variant]) -> dict[_Kernel, list[Variant]]:
        found = defaultdict(list)
        for variant in variants:
            found[self._kernel(variant)].append(variant)
        return found

    def _broken_tests(self, report: RehearsalReport, target: _Target) -> list[StoppedTest]:
        runs = [run for run in report.runs if self._target(report, run) == target]
        return [test for run in runs for test in run.broken_tests]


def _has_several_tritons(report: RehearsalReport) -> bool:
    return len({run.triton for run in report.runs if run.triton}) > 1


def _configuration(variant: Variant) -> tuple[object, ...]:
    """A variant's configuration, without what differs between processes or between Tritons."""
    constants = {name: _ADDRESS.sub("", value) for name, value in variant.constants.items()}
    # Only some Tritons list a constant among the arguments.
    arguments = {name: kind for name, kind in variant.arguments.items() if name not in constants}
    options = (variant.num_warps, variant.num_stages, variant.num_ctas or 1)
    return options, frozenset(constants.items()), frozenset(arguments.items())


def _starts_to_spill(variant: Variant, before: Sequence[Variant]) -> bool:
    """A new configuration is held to the whole kernel, since an autotuner may always have tried some that spill."""
    if variant.status != "ok" or not variant.spills:
        return False
    measured = [old for old in before if old.spills is not None]
    same = [old for old in measured if _configuration(old) == _configuration(variant)]
    return bool(measured) and not any(old.spills for old in same or measured)


def _problem_kind(variant: Variant) -> tuple[str, str | None] | None:
    if variant.problem is None:
        return None
    return variant.problem.kind, variant.problem.resource


def _is_same_autotuner_failure(variant: Variant, before: Sequence[Variant], now: Sequence[Variant]) -> bool:
    """Whether an autotuner that was left with nothing is now reported by another of its configurations."""
    if not variant.autotuned:
        return False
    blamed = {_configuration(old) for old in before if old.status == "fail" and old.arguments == variant.arguments}
    return any(new.status == "skipped" and _configuration(new) in blamed for new in now)


def _file(variant: Variant) -> str:
    if variant.source is None:
        return ""
    return variant.source.file


def _moved_files(before: Sequence[Variant], now: Sequence[Variant]) -> dict[tuple[str, str], str]:
    """For a kernel's name and old file, its new file: each path must end more like the other than any rival does."""
    old_files = _files_by_kernel(before)
    new_files = _files_by_kernel(now)
    moved = {}
    for kernel, files in old_files.items():
        pairs = [(_common_suffix(old, new), old == new, old, new) for old in files for new in new_files[kernel]]
        taken = set()
        for shared, _, old, new in sorted(pairs, reverse=True):
            if shared and new not in taken and (kernel, old) not in moved:
                moved[kernel, old] = new
                taken.add(new)
    return moved


def _files_by_kernel(variants: Sequence[Variant]) -> dict[str, set[str]]:
    files = defaultdict(set)
    for variant in variants:
        files[variant.kernel].add(_file(variant))
    return files


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]", path)


def _common_suffix(one: str, other: str) -> int:
    """How many of their last parts two paths share."""
    shared = 0
    for mine, theirs in zip(reversed(_parts(one)), reversed(_parts(other)), strict=False):
        if mine != theirs:
            break
        shared += 1
    return shared


def _is_same_test(one: StoppedTest, other: StoppedTest) -> bool:
    """Whether two ids name one test. An id starts at pytest's root folder, which may be higher up in one report."""
    file, _, name = one.test.partition("::")
    other_file, _, other_name = other.test.partition("::")
    return name == other_name and _is_same_file(file, other_file)


def _is_same_file(one: str, other: str) -> bool:
    return _common_suffix(one, other) == min(len(_parts(one)), len(_parts(other)))


def _exception(test: StoppedTest) -> str:
    """What a test raised, without the message, which may hold paths and values."""
    if found := _EXCEPTION.match(test.reason):
        return found[0]
    return ""

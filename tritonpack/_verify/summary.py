"""A wheel's section of a report, in `verify`, `build` and `index`: where it runs, what it holds, and its checks."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._catalog.pack_record import pack_summary
from .._catalog.toolkit import Toolkit
from .._report.console import Annotation, Field
from .._report.document import Block, Cell, Checks, Entry, Row, Section, Table, labelled
from .._report.results import Check, Level
from .._report.writers import section_text
from .._text import qualified, size_text
from .._triton.platform import FEATURES, feature_list
from .checks.register import NOT_SELECTED
from .results import KernelResult, WheelReport, title_among

# A proof that was asked for is shown even when it could not run, which must not pass unnoticed.
_PROOFS = {
    "static": (),
    "full": ("compile.kernel", "compile.launch"),
    "torch": ("compile.kernel", "compile.launch", "torch.compile"),
    "gpu": ("compile.kernel", "compile.launch", "gpu.launch", "gpu.torch"),
}
# These checks are shown even when they pass, since the user asked for them with a flag.
_ANSWERS = ("fit.feature", "compile.user-kernels")
# A pack gets these checks only if a flag asked for them, and always as skips.
_BEYOND_A_PACK = ("fit.driver", "fit.feature", "compile.user-kernels")
_ONE_BACKEND = {"nvidia": "NVIDIA only", "amd": "AMD only"}
_NOT_UNDER = {"Wine": "not Windows", "QEMU": "not on that CPU"}
_TALLY_WORDS = {"fail": "failed", "warn": "warned", "pass": "passed", "skip": "skipped"}


def wheel_section(wheel: WheelReport, title: str, facts: Sequence[Field], shown: Sequence[Check]) -> Section:
    """A wheel's facts, the checks that are `shown`, and the user's kernels."""
    status = "ok" if wheel.ok else "FAIL"
    described = labelled([*facts, ("checks", _tally(wheel.checks))])
    return Section(f"{status} {title}", [described, Checks(shown), *_kernels(wheel.kernels)])


def show_wheel(wheel: WheelReport, title: str, facts: Sequence[Field], shown: Sequence[Check]) -> Iterator[str]:
    """A wheel's section as lines of text."""
    return section_text(wheel_section(wheel, title, facts, shown))


def notable_checks(wheel: WheelReport, level: Level) -> list[Check]:
    """The checks that are worth a line without --verbose."""

    def is_notable(check: Check) -> bool:
        if check.status in ("warn", "fail") or check.id in _PROOFS[level]:
            return True
        if wheel.pack and check.id in _BEYOND_A_PACK:
            return check.message != NOT_SELECTED
        return check.status == "pass" and check.id in _ANSWERS

    return [check for check in wheel.checks if is_notable(check)]


def where_it_runs(wheel: WheelReport, toolkit: Toolkit) -> Iterator[Field]:
    """The fields that a user needs first: the GPUs, the driver, and the features that are lost."""
    if wheel.pack is not None:
        first, *rest = pack_summary(wheel.pack)
        yield "pack of", first
        yield from (("", line) for line in rest)
        return
    yield "GPUs", qualified(", ".join(wheel.gpus), wheel.estimated)
    yield "such as", ", ".join(_gpu_models(wheel.gpus, toolkit))
    yield "AMD GPUs", qualified(", ".join(wheel.amd_gpus), wheel.estimated)
    if len(wheel.backends) == 1:
        yield "backend", _ONE_BACKEND[wheel.backends[0]]
    if wheel.oldest_driver:
        yield "driver", _drivers(wheel)
    if wheel.standalone:
        yield "needs", "only the driver: no C compiler, Python headers or ldconfig"
    if wheel.losses:
        losses = f"{feature_list(wheel.losses)}, which upstream's wheel has"
        yield "lacks", qualified(losses, wheel.estimated)


def what_it_is(wheel: WheelReport) -> Iterator[Field]:
    """The fields that describe and identify the wheel: its tools, size, hash and commit."""
    yield "left out", "; ".join(wheel.left_out)
    yield "CUDA tools", ", ".join(f"{tool} {version}" for tool, version in wheel.tools.items())
    if wheel.unpacked_size:
        yield "size", f"{size_text(wheel.size)}, {size_text(wheel.unpacked_size)} installed"
    else:
        yield "size", size_text(wheel.size)
    yield "sha256", wheel.sha256 or ""
    yield "commit", wheel.commit or ""
    if wheel.emulator:
        yield "emulated", _emulation(wheel, wheel.emulator)


def job_annotations(wheels: Sequence[WheelReport], release: Sequence[Check]) -> Iterator[Annotation]:
    """The level, title and message of each failure and warning, failures first: GitHub shows only ten."""
    found = [(title_among(wheel, wheels), check) for wheel in wheels for check in wheel.checks]
    found += [("the release", check) for check in release]
    for status, level in (("fail", "error"), ("warn", "warning")):
        for where, check in found:
            if check.status == status:
                yield Annotation(level, f"{check.id} in {where}", f"{check.message}\nFix: {check.hint}")


def _gpu_models(gpus: Sequence[str], toolkit: Toolkit) -> list[str]:
    """One GPU model for each kind of GPU, for those who do not know them by number."""
    return [row.names[0] for row in toolkit.gpus if row.names and str(row.gpu) in gpus]


def _drivers(wheel: WheelReport) -> str:
    text = f"{wheel.oldest_driver} or newer"
    newer = {gpu: driver for gpu, driver in wheel.drivers.items() if driver != wheel.oldest_driver}
    if newer:
        text += f" ({max(newer.values())} for {', '.join(newer)})"
    return text


def _emulation(wheel: WheelReport, emulator: str) -> str:
    """Say which emulator the proof ran under, and what it skipped."""
    left_out = ["any GPU"]
    left_out += [check.id for check in wheel.checks if check.status == "skip" and check.id.startswith("compile.")]
    untried = [name for name in FEATURES if name not in wheel.features]
    if untried:
        left_out.append(f"the features {', '.join(untried)}")
    return f"the proof ran under {emulator}, {_NOT_UNDER[emulator]}; skipped: {'; '.join(left_out)}"


def _tally(checks: Sequence[Check]) -> str:
    counts: Counter[str] = Counter(check.status for check in checks)
    return ", ".join(f"{counts[status]} {word}" for status, word in _TALLY_WORDS.items() if counts[status])


def _kernels(kernels: Sequence[KernelResult]) -> Iterator[Block]:
    """The user's kernels by GPU, and then each distinct error once."""
    if not kernels:
        return
    tried = {gpu for kernel in kernels for gpu in (*kernel.gpus, *kernel.errors)}
    gpus = sorted(tried, key=lambda gpu: (len(gpu), gpu))  # sm_90 comes before sm_100.
    rows: list[Row] = []
    for kernel in kernels:
        rows.append([Cell(kernel.name, style="code"), *(_result_on(gpu, kernel) for gpu in gpus)])
    yield Table(["kernel", *gpus], rows, key_columns=1)
    for kernel in kernels:
        gpus_by_error: dict[str, list[str]] = {}
        for gpu, error in kernel.errors.items():
            gpus_by_error.setdefault(error, []).append(gpu)
        for error, failing in gpus_by_error.items():
            yield Entry("fail", f"{kernel.name} for {', '.join(failing)}: {error}")


def _result_on(gpu: str, kernel: KernelResult) -> Cell:
    if gpu in kernel.errors:
        return Cell("FAIL", "fail")
    if gpu in kernel.gpus:
        return Cell("ok", "pass")
    return Cell("-", "dim")

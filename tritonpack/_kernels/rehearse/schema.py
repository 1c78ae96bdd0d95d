"""The result of `rehearse`. It is the JSON that `--json` prints, so fields may be added but not changed."""

import json
from typing import Literal

import msgspec

from ..._report.results import SourceLocation

VariantStatus = Literal["ok", "skipped", "fail"]
ProblemKind = Literal["resources", "launch", "compile", "crash"]


class Problem(msgspec.Struct, kw_only=True):
    """Why a variant cannot run. `error` is what the program is told, in Triton's words.

    Triton found too few `resources`, the driver refused the `launch`, the `compile` raised, or it ended in a `crash`.
    Where a limit was passed, `resource` names it, such as "shared memory" or "grid y".
    """

    kind: ProblemKind
    error: str
    resource: str | None = None
    needs: int | None = None
    allowed: int | None = None


class FewerStages(msgspec.Struct, kw_only=True):
    """The most stages with which a variant fits, and the shared memory that it then took when compiled.

    For flex attention, `kernel_options` are those with which it did so. They may make its blocks smaller too.
    """

    num_stages: int
    shared_memory: int
    kernel_options: dict[str, int] = {}

    def __str__(self) -> str:
        if self.kernel_options:
            return f"kernel_options={json.dumps(self.kernel_options)}"
        return f"num_stages={self.num_stages}"


class Variant(msgspec.Struct, kw_only=True):
    """One compiled form of a kernel on one GPU with one Triton, however often it was launched.

    It is `skipped` if its problem was handled: by the autotuner if it is `autotuned`, or else by the program.
    Figures are null where it did not get far enough to have them. `key` is its key in Triton's cache.
    If torch.compile `generated` it, its `source` is the line of the program that it came from.
    `baseline_needs` is what a failure needed in the baseline, if it needs more now.
    It `starts_to_spill` if it spills registers, and in the baseline this configuration or the whole kernel did not.
    """

    kernel: str
    gpu: str
    triton: str
    status: VariantStatus
    key: str = ""
    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None
    shared_memory: int | None = None
    shared_memory_limit: int | None = None
    registers: int | None = None
    spills: int | None = None
    constants: dict[str, str] = {}
    arguments: dict[str, str] = {}
    autotuned: bool = False
    generated: bool = False
    source: SourceLocation | None = None
    launched_from: SourceLocation | None = None
    test: str | None = None
    problem: Problem | None = None
    fits_with: FewerStages | None = None
    tried_fewer_stages: bool = False
    in_baseline: bool = False
    baseline_needs: int | None = None
    starts_to_spill: bool = False

    @property
    def needs(self) -> int:
        """How much it needs of the resource whose limit it passed, or 0."""
        if self.problem is None:
            return 0
        return self.problem.needs or 0


class RehearsedGpu(msgspec.Struct, kw_only=True):
    """A GPU as the user named it, and the GPU model (`product`) that was simulated for it.

    That model is only a `typical` one where an architecture was named.
    `guessed` lists the model's properties that have no published source.
    """

    name: str
    product: str
    target: str
    multiprocessors: int
    shared_memory_limit: int
    count: int = 1
    typical: bool = False
    guessed: list[str] = []


class StoppedTest(msgspec.Struct, kw_only=True):
    """A test that was skipped or stopped early, so that its later kernels were not launched."""

    test: str
    reason: str
    at: SourceLocation | None = None
    in_baseline: bool = False


class TestKernels(msgspec.Struct, kw_only=True):
    """A test, and the names of kernels that it launches. Those that torch.compile generates count as one."""

    test: str
    kernels: list[str]


class UnlaunchedKernel(msgspec.Struct, kw_only=True):
    """A kernel that was launched on no GPU."""

    kernel: str
    source: SourceLocation


class Coverage(msgspec.Struct, kw_only=True):
    """How many `kernels` a package has, and those that were never launched. `unread` files may have more."""

    package: str
    kernels: int
    unlaunched: list[UnlaunchedKernel]
    unread: list[str] = []


class Run(msgspec.Struct, kw_only=True):
    """The command on one GPU with one Triton. `triton` is empty if it never imported one.

    `problem` says why the run fails, apart from its variants: it ended early, it hung, or it launched no kernel.
    It has no `exit_code` if the time limit stopped it, and a negative one if it crashed.
    `stopped_tests` failed an assertion of their own, which is no failure.
    `broken_tests` raised something else, which is. A file that skips itself is one of the `skipped_tests`.
    `test_kernels` has every test, and `lost_launches` the kernels that a test launched only in the baseline.
    `log` holds all of its output, and `output_tail` the errors at the end of it, if there is a problem.
    The files that it wrote are in the folder `written`, each under its full path. `written_files` names the first 100.
    `refused_writes` names the files that it tried to change in a way that could not be diverted.
    `compiled` counts the variants that were not already cached. `notes` name what was not seen or not supported.
    """

    gpu: str
    triton: str
    problem: str | None = None
    hint: str = ""
    exit_code: int | None = None
    tests: int = 0
    stopped_tests: list[StoppedTest] = []
    broken_tests: list[StoppedTest] = []
    skipped_tests: list[StoppedTest] = []
    test_kernels: list[TestKernels] = []
    lost_launches: list[TestKernels] = []
    notes: list[str] = []
    compiled: int = 0
    log: str | None = None
    output_tail: str = ""
    written: str | None = None
    written_files: list[str] = []
    refused_writes: list[str] = []


class RehearsalReport(msgspec.Struct, kw_only=True):
    """The result of `rehearse`. With a `baseline`, a failure that is `in_baseline` leaves `ok` true.

    The baseline's other failures on these GPUs are fixed (`cured`), or `unseen` if this run cannot tell.
    In `command`, `***` stands for each argument that is not known to be harmless.
    `cured_tests` were broken in the baseline, and now are not, or did not run.
    `coverage` has each package of --cover.
    """

    schema: Literal[1] = 1
    ok: bool
    command: list[str]
    gpus: list[RehearsedGpu]
    runs: list[Run]
    variants: list[Variant]
    baseline: str | None = None
    cured: list[Variant] = []
    unseen: list[Variant] = []
    cured_tests: list[str] = []
    coverage: list[Coverage] = []
    cover_fail_under: float | None = None

    @property
    def percent_covered(self) -> float:
        """The share of the packages' kernels that were launched."""
        total = sum(package.kernels for package in self.coverage)
        missed = sum(len(package.unlaunched) for package in self.coverage)
        return 100 * (total - missed) / max(total, 1)

    @property
    def lacks_coverage(self) -> bool:
        """Whether --cover-fail-under is not met. A package with no kernel, or an unread file, never meets it."""
        if self.cover_fail_under is None:
            return False
        is_known = all(package.kernels and not package.unread for package in self.coverage)
        return self.percent_covered < self.cover_fail_under or not is_known

"""The proof: import the wheel, call a kernel for NVIDIA's GPUs, and compile one for AMD's.

The extras are what a Triton offers besides one plain call of a kernel. Each is used once, in a step of its own.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from ..._simulator.machine import DriverDescription
from ..._system import parallel
from ..._system.probes import Outcome
from ..._text import listing
from ..._triton.measurements import Abilities
from ..._triton.platform import Gpu, Vendor
from .sandbox import Sandbox

_HOPPER = Gpu.sm(90)

_MAX_PROCESSES = 4  # Each process pays for importing Triton and hashing libtriton.
_FOREIGN_PTXAS = "a cubin came out, but the wheel's own ptxas was not asked for this GPU"
# How Triton reports a crash status such as 0xC0000005 on Windows, where no script wraps ptxas.
_WINDOWS_CRASH = re.compile(r"error code (32212\d{5}|-10737\d{5})")
_HEADER_NOT_FOUND = re.compile(r"(?<![\w/])cuda\.h'?(: No such file| file not found)")


class Extra(StrEnum):
    """The extras, in the order in which they run. The last two leave their process unable to compile."""

    ARGUMENTS = "arguments"
    DESCRIPTORS = "descriptors"
    AOT = "aot"
    GLUON = "gluon"
    LIBDEVICE = "libdevice"
    PROFILER = "profiler"
    INTERPRETER = "interpreter"


_NEED_NO_GPU = (Extra.PROFILER, Extra.INTERPRETER)


class ExtraResult(NamedTuple):
    """The result of one extra. `message` says what was done, why nothing was, or what failed."""

    status: Literal["pass", "skip", "fail"]
    message: str


@dataclass
class Proof:
    """A proof's results. An error is empty where a step passed, and absent where it did not run."""

    import_error: str = ""
    # The packages that the import got stubs for.
    stubbed: Sequence[str] = ()
    kernel_errors: dict[Gpu, str] = field(default_factory=dict)
    # The GPUs whose error is a crash or a hang of the compiler's, or a crash of ptxas's.
    compiler_died: set[Gpu] = field(default_factory=set)
    assembler_died: set[Gpu] = field(default_factory=set)
    # Whether the driver module was tried. A wheel that has no slot for cuda.h has none.
    header_tried: bool = False
    header_error: str = ""
    launch_errors: dict[Gpu, str] = field(default_factory=dict)
    # The driver API functions that the launches called.
    launch_calls: set[str] = field(default_factory=set)
    # Only the extras that no earlier failure kept from running.
    extra_results: dict[Extra, ExtraResult] = field(default_factory=dict)
    features: dict[str, frozenset[Gpu]] = field(default_factory=dict)

    @property
    def compiled(self) -> list[Gpu]:
        """The GPUs for which the kernel compiled."""
        return [gpu for gpu, error in self.kernel_errors.items() if not error]

    @property
    def abilities(self) -> Abilities:
        """The GPUs and features that the proof showed to work."""
        return Abilities(frozenset(self.compiled), self.features)

    @property
    def first_launch_error(self) -> str:
        """The error of the first launch that failed, or an empty string."""
        for error in self.launch_errors.values():
            if error:
                return error
        return ""

    def error_of(self, extra: Extra) -> str:
        """An extra's error, or an empty string."""
        result = self.extra_results.get(extra)
        if result is None or result.status != "fail":
            return ""
        return result.message


def prove(
    sandbox: Sandbox,
    gpus: Sequence[Gpu],
    features: Collection[str] = (),
    wanted_extras: Collection[Extra] = (),
) -> Proof:
    """Prove a wheel for these GPUs, use each extra once, and try features on the GPUs that pass."""
    header = sandbox.triton.slots.get("header")
    steps = ["driver"] if header else []
    steps += [_kernel_step(gpu) for gpu in gpus]
    # The extras share these processes, so their GPU is chosen before it is known to work.
    steps += _extra_steps(wanted_extras, gpus, sandbox.driver).values()
    outcomes = _run(sandbox, steps or ["import"])
    if not outcomes["import"].ok:
        return Proof(import_error=sandbox.error_of(outcomes["import"]))

    kernels = {gpu: outcomes[_kernel_step(gpu)] for gpu in gpus}
    proof = Proof(stubbed=outcomes["import"].value)
    _add_kernel_errors(proof, sandbox, kernels)
    if header:
        proof.header_tried = True
        proof.header_error = _driver_module_error(sandbox, header.path, outcomes["driver"])
    if proof.header_error:
        return proof

    launches = {gpu: kernels[gpu] for gpu in proof.compiled if gpu.vendor is Vendor.NVIDIA}
    proof.launch_errors = {gpu: sandbox.error_of(launch) for gpu, launch in launches.items()}
    proof.launch_calls = {launch.value for launch in launches.values() if launch.ok}
    if proof.first_launch_error:
        return proof

    proof.features = _try_features(sandbox, proof.compiled, features)
    if not any(outcome.hung for outcome in kernels.values()):
        proof.extra_results = _extra_results(sandbox, wanted_extras, proof.compiled, outcomes)
    return proof


def _extra_steps(
    wanted: Collection[Extra],
    gpus: Sequence[Gpu],
    driver: DriverDescription,
) -> dict[Extra, str]:
    """The probe's step for each extra that can be used with one of these GPUs."""
    in_order = [extra for extra in Extra if extra in wanted]
    nvidia_gpus = [gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA]
    if not nvidia_gpus:
        return {extra: f"use_{extra}" for extra in in_order if extra in _NEED_NO_GPU}
    gpu = _best_gpu(nvidia_gpus, driver)
    return {extra: f"use_{extra}:{gpu}" for extra in in_order}


def _best_gpu(gpus: Sequence[Gpu], driver: DriverDescription) -> Gpu:
    """Hopper, if the driver can make its tensor maps. Else the nearest GPU, an older one first."""
    if _HOPPER in gpus and "cuTensorMapEncodeTiled" in driver.exports:
        return _HOPPER
    older = [gpu for gpu in gpus if gpu < _HOPPER]
    return max(older, default=min(gpus))


def _extra_result(outcome: Outcome, sandbox: Sandbox) -> ExtraResult:
    """Read the outcome of an extra's step."""
    if not outcome.ok:
        return ExtraResult("fail", sandbox.error_of(outcome))
    if "not_tried" in outcome.value:
        return ExtraResult("skip", outcome.value["not_tried"])
    return ExtraResult("pass", outcome.value["done"])


def _kernel_step(gpu: Gpu) -> str:
    if gpu.vendor is Vendor.NVIDIA:
        return f"call:{gpu}"
    return f"compile:{gpu}"


def _run(sandbox: Sandbox, steps: Sequence[str]) -> dict[str, Outcome]:
    """Share the steps among a few processes, each of which first imports the wheel."""
    count = min(parallel.cpu_count(), _MAX_PROCESSES, len(steps))
    probe = sandbox.simulated_probe("proof.compile")
    shares = [["import", *steps[start::count]] for start in range(count)]
    outcomes: dict[str, Outcome] = {}
    for outcomes_of_share in parallel.run_all(probe.run, shares, count):
        outcomes |= outcomes_of_share
    return outcomes


def _add_kernel_errors(proof: Proof, sandbox: Sandbox, kernels: Mapping[Gpu, Outcome]) -> None:
    """Note, for each GPU, why the wheel's own tools did not compile the kernel."""
    # A call that failed may still have compiled. A compile alone, without the driver module, shows whether it did.
    retries = [
        f"compile:{gpu}"
        for gpu, outcome in kernels.items()
        if gpu.vendor is Vendor.NVIDIA and not outcome.ok and not outcome.hung
    ]
    retried = _run(sandbox, retries)
    assembled = sandbox.watcher.take_assembled_gpus()
    crashes = sandbox.watcher.assembler_crashes()
    for gpu, first_try in kernels.items():
        outcome = retried.get(f"compile:{gpu}", first_try)
        error = sandbox.error_of(outcome)
        if not error and gpu.vendor is Vendor.NVIDIA and gpu not in assembled:
            error = _FOREIGN_PTXAS
        if outcome.died:
            proof.compiler_died.add(gpu)
        if error and (gpu in crashes or _WINDOWS_CRASH.search(outcome.error)):
            proof.assembler_died.add(gpu)
        proof.kernel_errors[gpu] = crashes.get(gpu, error) if error else ""


def _driver_module_error(sandbox: Sandbox, header: str, outcome: Outcome) -> str:
    """Why the driver module is unusable. Raises if the fault is with this machine's compiler."""
    if sandbox.triton.standalone:
        return sandbox.error_of(outcome)
    error = _header_error(sandbox, header, sandbox.error_of(outcome))
    if error:
        sandbox.require_working_compiler()
    return error


def _header_error(sandbox: Sandbox, header: str, compile_error: str) -> str:
    """Why the driver module did not compile against the wheel's own cuda.h, if it did not."""
    bundled = (sandbox.site / header).resolve()
    included = sandbox.watcher.included_cuda_headers()
    if outside := included - {bundled}:
        return f"the compiler took cuda.h from {listing(sorted(outside))}, not from {header}"
    # A compile that stops lists no headers, so only its message can show that cuda.h was not found.
    has_other_cause = bool(compile_error) and not _HEADER_NOT_FOUND.search(compile_error)
    if bundled.is_file() and not included and not has_other_cause:
        return f"{header} is shipped, but the wheel's code never passes it to the compiler"
    return compile_error


def _try_features(
    sandbox: Sandbox,
    gpus: Sequence[Gpu],
    features: Collection[str],
) -> dict[str, frozenset[Gpu]]:
    """For each feature, the GPUs for which its kernel compiles."""
    outcomes = _run(sandbox, [f"{feature}:{gpu}" for feature in features for gpu in gpus])
    having = {}
    for feature in features:
        having[feature] = frozenset(gpu for gpu in gpus if outcomes[f"{feature}:{gpu}"].value)
    return having


def _extra_results(
    sandbox: Sandbox,
    wanted: Collection[Extra],
    working: Sequence[Gpu],
    earlier: dict[str, Outcome],
) -> dict[Extra, ExtraResult]:
    """The result of each extra. If its GPU turned out not to work, the extra is run again on one that does."""
    steps = _extra_steps(wanted, working, sandbox.driver)
    not_yet_run = [step for step in steps.values() if step not in earlier]
    outcomes = earlier | _run(sandbox, not_yet_run)
    return {extra: _extra_result(outcomes[step], sandbox) for extra, step in steps.items()}

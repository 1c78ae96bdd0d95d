"""The checks that run a wheel's code."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._catalog.build_record import BuildRecord
from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._simulator.machine import DriverDescription, newest_driver
from ..._system.emulators import QEMU
from ..._system.interpreters import Interpreter
from ..._triton import amd
from ..._triton.features import FEATURES
from ..._triton.fit import COMMON_GPU, Compatibility
from ..._triton.measurements import Abilities
from ..._triton.nvidia.versions import Cuda
from ..._triton.optional_parts import PROFILER
from ..._triton.payload import PTXAS
from ..._triton.platform import Gpu, Vendor
from ..._triton.verdict import Verdict, gpus_in_question
from ..._wheels.dist_info import installed_path
from ..._wheels.tags import WheelTarget
from ..criteria import Criteria
from ..proof import zig
from ..proof.extras import Extra
from ..proof.run import prove
from ..proof.sandbox import Sandbox, UnpackedTriton, require_c_compiler
from ..proof.user_kernels import UserKernels
from ..results import KernelResult
from ..runners import find_interpreter, is_slow
from . import compile, fit
from . import gpu as gpu_checks
from .register import skipped


class RunResult(NamedTuple):
    """The checks that ran a wheel, what they saw it serve, and the user's kernels' results."""

    checks: list[Check]
    abilities: Abilities
    kernels: list[KernelResult]


def require_programs(criteria: Criteria, targets: Iterable[WheelTarget]) -> None:
    """Raise now if running such wheels would lack a program later."""
    if criteria.level == "gpu":
        gpu_checks.require_gpu()
    for target in targets:
        interpreter = find_interpreter(target, criteria.interpreter)
        if isinstance(interpreter, Interpreter):
            require_c_compiler(interpreter)


def unpacked_triton(wheel: Contents, catalog: Catalog) -> UnpackedTriton:
    """What a sandbox needs to know of a wheel."""
    slots = {}
    for name, slot in wheel.slots.items():
        slots[name] = slot._replace(path=installed_path(slot.path))
    return UnpackedTriton(
        package=wheel.code.import_name,
        slots=slots,
        stand_ins=wheel.packages_to_stub(catalog),
        standalone=bool(wheel.code.prebuilt_modules),
    )


def oldest_driver(compatibility: Compatibility, lines: Collection[Cuda], catalog: Catalog) -> DriverDescription:
    """The oldest driver that a Triton claims to work with, given assemblers of these lines."""
    line = min(lines, default=max(catalog.toolkit.cuda_versions))
    version = compatibility.oldest_driver(line) or newest_driver(catalog).version
    return DriverDescription(version, catalog.driver_exports.of(version), Cuda(line.major, 0))


def cross_compiler(catalog: Catalog, fetcher: Fetcher | None) -> Path:
    """The pinned compiler's file."""
    assert fetcher is not None
    return fetcher.get(zig.for_this_machine(catalog.c_compiler))


def run_wheel(
    wheel: Contents,
    record: BuildRecord | None,
    criteria: Criteria,
    folder: Path,
    interpreter: Interpreter,
) -> RunResult:
    """Run the wheel that is unpacked in `folder`, as far as the level of checking goes."""
    catalog = criteria.catalog
    compatibility = catalog.compatibility(fit.triton_in(wheel, record))
    expected = compatibility.verdict(wheel.cuda_versions, seen=fit.earlier_proof(wheel, record))
    driver = oldest_driver(compatibility, wheel.cuda_versions.values(), catalog)
    sandbox = Sandbox(
        folder,
        unpacked_triton(wheel, catalog),
        driver,
        interpreter,
        criteria.timeout,
        partial(cross_compiler, catalog, criteria.fetcher),
    )

    promised = _promised_gpus(wheel, expected, criteria)
    gpus = _gpus_to_try(wheel, expected, promised)
    features = _features_to_try(expected, criteria, interpreter)
    left_out = _extras_left_out(record, interpreter)
    proof = prove(sandbox, gpus, features, set(Extra) - left_out.keys())
    likely = set(expected.worth_proving)
    checks = list(compile.check_proof(proof, wheel, driver.version, promised, likely))
    checks += compile.check_extras(proof, left_out)

    kernels: list[KernelResult] = []
    if not criteria.kernels:
        checks.append(skipped("compile.user-kernels", "needs --kernels"))
    elif proof.compiled:
        asked = gpus_in_question(criteria.machine.gpus, proof.abilities.gpus)
        user_kernels = UserKernels(sandbox, wheel.contents_digest, catalog)
        sources = [user_kernels.rehearse(source, asked) for source in criteria.kernels]
        checks.append(compile.check_user_kernels(sources, asked))
        kernels = [kernel for source in sources for kernel in source.kernels]

    if criteria.level == "gpu":
        checks += _check_on_gpu(sandbox, wheel, interpreter)
    return RunResult(checks, proof.abilities, kernels)


def _promised_gpus(wheel: Contents, expected: Verdict, criteria: Criteria) -> set[Gpu]:
    """The GPUs for which the proof must pass."""
    promised = {*criteria.machine.gpus, *criteria.promised}
    if expected.measured:
        promised.update(expected.supported)
    assemblers = [wheel.code.needs.assembler_for(gpu) for gpu in expected.supported_of(Vendor.NVIDIA)]
    if PTXAS not in assemblers:
        # The main ptxas is missing or unfit: show the error that a user would get.
        promised.add(COMMON_GPU)
    return promised


def _gpus_to_try(wheel: Contents, expected: Verdict, promised: set[Gpu]) -> list[Gpu]:
    can_compile = {Vendor.NVIDIA: bool(wheel.slots), Vendor.AMD: wheel.code.needs.amd}
    candidates = {*promised, *expected.worth_proving, *amd.GPUS}
    return sorted(gpu for gpu in candidates if can_compile[gpu.vendor])


def _features_to_try(
    expected: Verdict,
    criteria: Criteria,
    interpreter: Interpreter,
) -> Sequence[str]:
    # What was measured of this very release stands. Only what is required of it is tried again.
    if expected.measured or is_slow(interpreter):
        return criteria.machine.features
    return list(FEATURES)


def _extras_left_out(record: BuildRecord | None, interpreter: Interpreter) -> dict[Extra, str]:
    """The extras that are not to be used, and why."""
    reasons: dict[Extra, str] = {}
    if is_slow(interpreter):
        too_slow = f"it is not tried under {QEMU}, which is too slow"
        # The profiler is only imported there, which is quick.
        reasons = {extra: too_slow for extra in Extra if extra is not Extra.PROFILER}
    if record and PROFILER in record.left_out:
        reasons[Extra.PROFILER] = f"--minimal left out {PROFILER}"
    return reasons


def _check_on_gpu(sandbox: Sandbox, wheel: Contents, interpreter: Interpreter) -> list[Check]:
    if interpreter.emulator is not None:
        reason = f"no GPU can be reached under {interpreter.emulator.name}"
        return [skipped(f"gpu.{what}", reason) for what in ("launch", "torch", "ptxas")]
    if not wheel.slots:
        return []
    return list(gpu_checks.check_on_gpu(sandbox, wheel.triton_version))

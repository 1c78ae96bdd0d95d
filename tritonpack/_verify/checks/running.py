"""Running a wheel's code: the proof, and the `gpu.*` checks, which launch kernels on a real GPU."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._catalog.build_record import BuildRecord
from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._errors import MissingProgramError
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._simulator.machine import DriverDescription, newest_driver
from ..._system import interpreters
from ..._system.interpreters import QEMU, Interpreter
from ..._system.machine import find_gpus
from ..._triton.compatibility import COMMON_GPU, Compatibility, Verdict, gpus_in_question
from ..._triton.measurements import Abilities
from ..._triton.payload import AMD_GPUS, PROFILER, PTXAS
from ..._triton.platform import FEATURES, LINUX, WINDOWS, Gpu, Platform, Vendor
from ..._triton.versions import Cuda, series
from ..._wheels.dist_info import installed_path
from ..._wheels.tags import WheelTarget
from ..proof import zig
from ..proof.run import Extra, prove
from ..proof.sandbox import Sandbox, UnpackedTriton, require_c_compiler, users_package_variables
from ..proof.user_kernels import UserKernels
from ..results import KernelResult, ProgramResult
from . import compile, fit
from .criteria import Criteria
from .register import failed, passed, skipped

# Which GPU to use and where its driver lies describe the machine, not a toolkit.
_MACHINE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "TRITON_LIBCUDA_PATH", "LIBRARY_PATH", "CC")
_MODEL_TIMEOUT = 900


class CannotRun(NamedTuple):
    """Why a wheel's code cannot be run here."""

    reason: str


class RunResult(NamedTuple):
    """The checks that ran a wheel, the GPUs and features that worked, and each kernel's and program's result."""

    checks: list[Check]
    abilities: Abilities
    kernels: list[KernelResult]
    programs: Sequence[ProgramResult] = ()


def find_interpreter(
    target: WheelTarget,
    named: Interpreter | None = None,
    standalone: bool = False,
) -> Interpreter | CannotRun:
    """An interpreter that can load the wheel. If one is `named`, no other is looked for."""
    if target.python is None:
        return CannotRun("this is not a CPython wheel")
    if named is not None:
        if named.platform != target.platform:
            return CannotRun(f"--interpreter is for {named.platform}, not {target.platform}")
        if not target.supports(named.python):
            return CannotRun(f"--interpreter is Python {named.python}, not {target.python}")
        return named
    if target.platform != Platform.running() or target.platform.system not in (LINUX, WINDOWS):
        return CannotRun(f"this machine cannot run a wheel for {target.platform} by itself")
    found = interpreters.find(*target.python, target.platform.arch, target.stable_abi)
    if found is not None and (found.has_headers or standalone or found == interpreters.running()):
        return found
    missing = f"no Python {target.python} with its C headers was found"
    return CannotRun(f"{missing}; name one with --interpreter")


def is_slow(interpreter: Interpreter) -> bool:
    """Whether each compile takes so long that features are tried only when they are asked for."""
    return interpreter.emulator is not None and interpreter.emulator.name == QEMU


def require_programs(criteria: Criteria, targets: Iterable[WheelTarget]) -> None:
    """Raise now if running such wheels would lack a program later."""
    if criteria.level == "gpu":
        _require_gpu()
    for target in targets:
        interpreter = find_interpreter(target, criteria.interpreter)
        if isinstance(interpreter, Interpreter):
            require_c_compiler(interpreter)


def unpacked_triton(wheel: Contents, catalog: Catalog) -> UnpackedTriton:
    """The facts about a wheel that a sandbox needs."""
    slots = {}
    for name, slot in wheel.slots.items():
        slots[name] = slot._replace(path=installed_path(slot.path))
    return UnpackedTriton(
        package=wheel.code.import_name,
        slots=slots,
        stub_packages=wheel.packages_to_stub(catalog),
        standalone=bool(wheel.code.prebuilt_modules),
    )


def oldest_driver(compatibility: Compatibility, cuda_versions: Collection[Cuda], catalog: Catalog) -> DriverDescription:
    """The oldest driver that a Triton claims to work with, given assemblers of these CUDA versions."""
    cuda = min(cuda_versions, default=max(catalog.toolkit.cuda_versions))
    version = compatibility.oldest_driver(cuda) or newest_driver(catalog).version
    return DriverDescription(version, catalog.driver_exports.of(version), Cuda(cuda.major, 0))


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
    if criteria.level != "torch" or not wheel.slots:
        return RunResult(checks, proof.abilities, kernels)
    from .torch_compile import TorchCheck  # Only this level needs it, and it is slow to import.

    cuda = record.cuda_version if record else Cuda.of_wheel(wheel.version)
    # If the proof compiled nothing, torch is still run, to show what its users would see.
    tried = [gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA]
    supported = [gpu for gpu in tried if gpu in proof.abilities.gpus] or tried
    with_torch = TorchCheck(wheel, cuda, supported, sandbox, interpreter, criteria).run()
    return RunResult([*checks, with_torch.check], proof.abilities, kernels, with_torch.programs)


def _require_gpu() -> None:
    """Raise unless this machine has an NVIDIA GPU."""
    gpus = find_gpus()
    if not gpus.machine.gpus:
        message = f"--check gpu needs an NVIDIA GPU, but {gpus.why_none}."
        raise MissingProgramError(message, "Use --check full here.")


def _launch_on_gpu(sandbox: Sandbox, version: str) -> Iterator[Check]:
    """Launch the proof kernel and a compiled model, and see that the wheel's ptxas made both."""
    ptxas = sandbox.triton.slots[PTXAS].path
    used_own_ptxas = {}

    launch = _check_launch(sandbox)
    yield launch
    assembled = sandbox.watcher.take_assembled_gpus()
    if launch.status == "pass":
        used_own_ptxas["the launch"] = bool(assembled)

    model = _check_torch(sandbox, ptxas, version)
    yield model
    assembled = sandbox.watcher.take_assembled_gpus()
    if model.status == "pass":
        used_own_ptxas["torch.compile"] = bool(assembled)

    if borrowed := [work for work, is_own in used_own_ptxas.items() if not is_own]:
        yield failed("gpu.ptxas", f"{' and '.join(borrowed)} worked without ever running {ptxas}")
    elif used_own_ptxas:
        yield passed("gpu.ptxas", f"the wheel's ptxas assembled for {' and '.join(used_own_ptxas)}")


def _launch_variables(sandbox: Sandbox) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _MACHINE_VARIABLES if name in os.environ}
    variables["TRITON_CACHE_DIR"] = str(sandbox.folder / "launch-cache")
    variables["CUDA_HOME"] = str(sandbox.folder / "home")
    return variables


def _check_launch(sandbox: Sandbox) -> Check:
    probe = sandbox.probe("proof.launch", isolated=True, **_launch_variables(sandbox))
    launch = probe.run(["launch"])["launch"]
    if not launch.ok:
        return failed("gpu.launch", sandbox.error_of(launch))
    message = "on {device}, within {error:.1e} of the CPU".format(**launch.value)
    return passed("gpu.launch", message)


def _check_torch(sandbox: Sandbox, ptxas: str, version: str) -> Check:
    variables = {
        **_launch_variables(sandbox),
        **users_package_variables(),
        # Without this, Inductor uses torch's own ptxas and hides a broken one.
        "TRITON_PTXAS_PATH": str(sandbox.site / ptxas),
        "TORCHINDUCTOR_CACHE_DIR": str(sandbox.folder / "inductor-cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    probe = sandbox.probe("proof.launch", isolated=False, **variables)
    patient_probe = probe._replace(timeout=max(probe.timeout, _MODEL_TIMEOUT))
    model = patient_probe.run(["torch"])["torch"]
    if not model.ok:
        pinned = probe.run(["torch-pin"])["torch-pin"].value
        if pinned and series(pinned) != series(version):
            reason = f"the installed torch is for Triton {pinned}, and does not work with this one"
            return skipped("gpu.torch", reason)
        return failed("gpu.torch", sandbox.error_of(model))
    if model.value is None:
        return skipped("gpu.torch", "torch with CUDA is not installed")
    message = "{model} under torch {torch} is within {error:.1e} of eager".format(**model.value)
    return passed("gpu.torch", message)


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
    candidates = {*promised, *expected.worth_proving, *AMD_GPUS}
    return sorted(gpu for gpu in candidates if can_compile[gpu.vendor])


def _features_to_try(
    expected: Verdict,
    criteria: Criteria,
    interpreter: Interpreter,
) -> Sequence[str]:
    # This release's measurements are trusted. Only the required features are tried again.
    if expected.measured or is_slow(interpreter):
        return criteria.machine.features
    return list(FEATURES)


def _extras_left_out(record: BuildRecord | None, interpreter: Interpreter) -> dict[Extra, str]:
    """The extras that are not to be used, and why."""
    reasons: dict[Extra, str] = {}
    if is_slow(interpreter):
        too_slow = f"this is not tried under {QEMU}, which is too slow"
        # Under QEMU the profiler is only imported, which is quick.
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
    return list(_launch_on_gpu(sandbox, wheel.triton_version))

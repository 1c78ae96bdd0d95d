"""The checks that run a wheel's code, and whether this machine can."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._model.build_record import BuildRecord
from ..._model.catalog import Catalog
from ..._model.checks import failed, passed, skipped
from ..._model.report import Check, KernelResult
from ..._system import interpreters
from ..._system.emulators import QEMU
from ..._system.interpreters import Interpreter
from ..._text import listing
from ..._triton import amd
from ..._triton.features import FEATURES
from ..._triton.fit import COMMON_GPU
from ..._triton.measurements import Abilities
from ..._triton.optional_parts import PROFILER
from ..._triton.payload import PTXAS
from ..._triton.platform import LINUX, WINDOWS, Gpu, Platform, Vendor, gpu_list
from ..._triton.verdict import Verdict, gpus_in_question
from ..._wheels.tags import WheelTarget
from ..fetch import Fetcher
from ..proof import zig
from ..proof.extras import Extra
from ..proof.run import prove
from ..proof.sandbox import Sandbox, require_c_compiler
from ..proof.user_kernels import Compiled, compile_kernels
from . import compile_checks, fit_checks, gpu_checks
from .contents import Contents
from .criteria import Criteria


class Ran(NamedTuple):
    """The checks that ran a wheel, what they saw it serve, and what became of the user's kernels."""

    checks: list[Check]
    seen: Abilities
    kernels: list[KernelResult]


def require_programs(criteria: Criteria, targets: Iterable[WheelTarget]) -> None:
    """Raise now if running such wheels would lack a program later."""
    if criteria.level == "gpu":
        gpu_checks.require_gpu()
    for target in targets:
        if not isinstance(interpreter := find_interpreter(target, criteria.interpreter), str):
            require_c_compiler(interpreter)


def find_interpreter(
    target: WheelTarget, named: Interpreter | None = None, standalone: bool = False
) -> Interpreter | str:
    """An interpreter that can load the wheel, or why there is none. If one is `named`, no other is looked for."""
    if target.python is None:
        return "it is not a CPython wheel"
    if named is not None and named.platform != target.platform:
        return f"--interpreter is for {named.platform}, not {target.platform}"
    if named is not None:
        return named if target.serves(named.python) else f"--interpreter is Python {named.python}, not {target.python}"
    if target.platform != Platform.running() or target.platform.system not in (LINUX, WINDOWS):
        return f"this machine cannot run a wheel for {target.platform} by itself"
    found = interpreters.find(*target.python, target.platform.arch, target.stable_abi)
    if found is not None and (found.has_headers or standalone or found == interpreters.running()):
        return found
    return f"no Python {target.python} with its C headers was found; name one with --interpreter"


def is_slow(interpreter: Interpreter) -> bool:
    """Whether each compile takes so long that features are tried only when they are asked for."""
    return interpreter.emulator is not None and interpreter.emulator.name == QEMU


def cross_compiler(catalog: Catalog, fetcher: Fetcher | None) -> Path:
    """The pinned compiler's file."""
    assert fetcher is not None
    return fetcher.get(zig.for_this_machine(catalog.c_compiler))


def run_wheel(
    wheel: Contents, record: BuildRecord | None, criteria: Criteria, folder: Path, interpreter: Interpreter
) -> Ran:
    """Run the wheel that is unpacked in `folder`, as far as the level of checking goes."""
    catalog, machine = criteria.catalog, criteria.machine
    judge = catalog.judge(fit_checks.triton_in(wheel, record))
    expected = judge.verdict(wheel.lines, seen=fit_checks.earlier_proof(wheel, record))
    subject = compile_checks.subject_of(wheel, judge, wheel.lines.values(), catalog)
    sandbox = Sandbox(
        folder, subject, interpreter, criteria.timeout, partial(cross_compiler, catalog, criteria.fetcher)
    )
    promised, tried = _gpus_to_try(wheel, expected, [*machine.gpus, *criteria.promised])
    # What was measured of this very release stands, and only what is required of it is tried again.
    features = machine.features if expected.measured or is_slow(interpreter) else FEATURES
    left_out = _extras_left_out(record, interpreter)
    proof = prove(sandbox, sorted(tried), features, set(Extra) - left_out.keys())
    checks = list(compile_checks.check_proof(proof, wheel, subject.driver, promised, set(expected.worth_proving)))
    checks += compile_checks.check_extras(proof, left_out)
    compiled = []
    if not criteria.kernels:
        checks.append(skipped("compile.user-kernels", "needs --kernels"))
    elif gpus := gpus_in_question(machine.gpus, proof.seen.gpus) if proof.compiled else []:
        compiled = [compile_kernels(sandbox, source, gpus) for source in criteria.kernels]
        checks.append(_check_user_kernels(compiled, gpus))
    if criteria.level == "gpu" and interpreter.emulator is not None:
        reason = f"no GPU can be reached under {interpreter.emulator.name}"
        checks += [skipped(f"gpu.{what}", reason) for what in ("launch", "torch", "ptxas")]
    elif criteria.level == "gpu" and wheel.slots:
        checks += gpu_checks.check_on_gpu(sandbox, subject.slots[PTXAS].path, wheel.version)
    return Ran(checks, proof.seen, [kernel for source in compiled for kernel in source.kernels])


def _extras_left_out(record: BuildRecord | None, interpreter: Interpreter) -> dict[Extra, str]:
    """The extras that are not to be used, and why."""
    reasons: dict[Extra, str] = {}
    if is_slow(interpreter):
        # The profiler is only imported there, which is quick.
        slow_ones = [extra for extra in Extra if extra is not Extra.PROFILER]
        reasons = dict.fromkeys(slow_ones, f"it is not tried under {QEMU}, which is too slow")
    if record and PROFILER in record.left_out:
        reasons[Extra.PROFILER] = f"--minimal left out {PROFILER}"
    return reasons


def _gpus_to_try(wheel: Contents, expected: Verdict, required: Iterable[Gpu]) -> tuple[set[Gpu], set[Gpu]]:
    """Those for which the proof must pass, and all for which it is run."""
    needs = wheel.code.needs
    can_compile = {Vendor.NVIDIA: bool(wheel.slots), Vendor.AMD: needs.amd}
    promised = {*required, *(expected.served if expected.measured else ())}
    if not any(needs.assembler_for(gpu) == PTXAS for gpu in expected.served_of(Vendor.NVIDIA)):
        promised.add(COMMON_GPU)  # The main ptxas is missing or unfit: show the error that a user would get.
    tried = {*promised, *expected.worth_proving, *amd.GPUS}
    return promised, {gpu for gpu in tried if can_compile[gpu.vendor]}


def _check_user_kernels(compiled: list[Compiled], gpus: list[Gpu]) -> Check:
    check_id, kernels = "compile.user-kernels", [kernel for source in compiled for kernel in source.kernels]
    if broken := [kernel for kernel in kernels if kernel.errors]:
        where = listing(f"{kernel.name} for {', '.join(kernel.errors)}" for kernel in broken)
        return failed(check_id, f"{len(broken)} of {len(kernels)} kernels do not compile: {where}")
    for source, found, stopped in compiled:
        for gpu, reason in stopped.items():
            hint = "Make the script run to its end under --interpreter, which must have the packages that it imports."
            return failed(check_id, f"{source.path} stopped early for {gpu}: {reason}", hint)
        if not found:
            hint = "A script must launch its kernels when run; a cache folder must come from a run that compiled some."
            return failed(check_id, f"no kernel was found in {source.path}", hint)
    return passed(check_id, f"{len(kernels)} kernels compiled for {gpu_list(gpus)}")

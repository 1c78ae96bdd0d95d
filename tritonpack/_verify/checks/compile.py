"""The `compile.*` checks: what the proof saw of a wheel on a machine with no toolkit and no GPU."""

from collections.abc import Iterator, Mapping, Sequence

from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import count, listing
from ..._triton.platform import Gpu, Vendor, gpu_list
from ..proof.run import Extra, Proof
from ..proof.user_kernels import CompiledSource
from .register import failed, passed, skipped, warned

_NEEDS_NO_COMPILER = "the prebuilt driver module loads, with no compiler within reach"
_UNDECLARED_HINT = "Install that too. Wheels that tritonpack builds declare all but torch."
_STOPPED_HINT = "Make the script run to its end under --interpreter, which must have the packages that it imports."
_NO_KERNEL_HINT = "A script must launch its kernels when run; a cache folder must come from a run that compiled some."
_CHECK_OF_VENDOR = {Vendor.NVIDIA: "compile.kernel", Vendor.AMD: "compile.amd"}
# The other extras are part of compile.kernel and compile.launch.
_CHECK_OF_EXTRA = {
    Extra.AOT: "compile.aot",
    Extra.INTERPRETER: "compile.interpreter",
    Extra.GLUON: "compile.gluon",
    Extra.DESCRIPTORS: "compile.descriptors",
    Extra.PROFILER: "compile.profiler",
}


def check_proof(
    proof: Proof,
    wheel: Contents,
    driver: str,
    promised: set[Gpu],
    likely: set[Gpu],
) -> Iterator[Check]:
    """Turn a proof into checks.

    A GPU that is `promised` must work. One that is only `likely` to may fail with a warning, and
    any other silently. But a ptxas crash always fails, and so does a compiler crash for a `likely` GPU.
    """
    if proof.import_error:
        yield failed("compile.import", proof.import_error)
        return
    yield _check_imports(proof, wheel)
    for vendor in _CHECK_OF_VENDOR:
        yield _check_kernel(proof, wheel, vendor, promised, likely)
    if proof.header_tried:
        yield _check_header(proof, wheel)
    else:
        yield _not_tried("compile.header", Vendor.NVIDIA, wheel)
        yield _not_tried("compile.launch", Vendor.NVIDIA, wheel)
    yield from _check_launch(proof, wheel, driver)


def _check_imports(proof: Proof, wheel: Contents) -> Check:
    needed = {name.partition(".")[0] for name in proof.stubbed}
    undeclared = sorted(needed - wheel.requirements)
    if not undeclared:
        return passed("compile.import")
    condition = f"{listing(undeclared)} is installed beside it"
    message = f"like upstream's release, the wheel imports only if {condition}"
    return warned("compile.import", message, _UNDECLARED_HINT)


def _check_kernel(
    proof: Proof,
    wheel: Contents,
    vendor: Vendor,
    promised: set[Gpu],
    likely: set[Gpu],
) -> Check:
    check_id = _CHECK_OF_VENDOR[vendor]
    errors = {gpu: error for gpu, error in proof.kernel_errors.items() if gpu.vendor is vendor}
    if not errors:
        return _not_tried(check_id, vendor, wheel)
    libdevice_error = proof.error_of(Extra.LIBDEVICE)
    if vendor is Vendor.NVIDIA and libdevice_error:
        return failed(check_id, libdevice_error)
    working = [gpu for gpu, error in errors.items() if not error]
    if not working:
        return failed(check_id, _by_error(errors))
    # Upstream's own compiler aborts for some GPUs that it has never supported.
    must_work = promised | proof.assembler_died | (proof.compiler_died & likely)
    broken = {gpu: error for gpu, error in errors.items() if error and gpu in must_work | likely}
    if not broken:
        return passed(check_id, f"compiled for {gpu_list(working)}")
    if must_work & broken.keys():
        return failed(check_id, _by_error(broken))
    message = f"compiled for {gpu_list(working)}, but not {_by_error(broken)}"
    return warned(check_id, message, "Nothing, unless you need those GPUs.")


def _check_header(proof: Proof, wheel: Contents) -> Check:
    if proof.header_error:
        return failed("compile.header", proof.header_error)
    if wheel.code.prebuilt_modules:
        return passed("compile.header", _NEEDS_NO_COMPILER)
    return passed("compile.header")


def _check_launch(proof: Proof, wheel: Contents, driver: str) -> Iterator[Check]:
    """`compile.launch`, unless no launch was tried."""
    broken = {gpu: error for gpu, error in proof.launch_errors.items() if error}
    if broken:
        yield failed("compile.launch", f"on simulated driver {driver}, {_by_error(broken)}")
    elif error := proof.error_of(Extra.ARGUMENTS):
        yield failed("compile.launch", f"with an argument of every type, {error}")
    elif proof.launch_errors:
        calls = " and ".join(sorted(proof.launch_calls))
        message = f"the grid and arguments reached {calls} on simulated driver {driver}"
        if wheel.code.prebuilt_modules:
            message += ", with no C compiler"
        yield passed("compile.launch", message)


def check_extras(proof: Proof, left_out: Mapping[Extra, str]) -> Iterator[Check]:
    """A check for each extra that was used, or that was left out for the reason given."""
    for extra, check_id in _CHECK_OF_EXTRA.items():
        result = proof.extra_results.get(extra)
        if extra in left_out:
            yield skipped(check_id, left_out[extra])
        elif result is None:
            continue
        elif result.status == "fail":
            yield failed(check_id, result.message)
        else:
            yield Check(check_id, result.status, result.message)


def check_user_kernels(sources: Sequence[CompiledSource], gpus: Sequence[Gpu]) -> Check:
    """Whether every source ran to its end, had kernels, and could launch them on these GPUs."""
    check_id = "compile.user-kernels"
    kernels = [kernel for compiled in sources for kernel in compiled.kernels]
    if broken := [kernel for kernel in kernels if kernel.errors]:
        where = listing(f"{kernel.name} for {', '.join(kernel.errors)}" for kernel in broken)
        return failed(check_id, f"{len(broken)} of {len(kernels)} kernels do not compile or fit: {where}")
    for compiled in sources:
        path = compiled.source.path
        for gpu, reason in compiled.stopped.items():
            return failed(check_id, f"{path} stopped early for {gpu}: {reason}", _STOPPED_HINT)
        if not compiled.kernels:
            return failed(check_id, f"no kernel was found in {path}", _NO_KERNEL_HINT)
    return passed(check_id, f"{count(len(kernels), 'kernel')} compiled for {gpu_list(gpus)}")


def _not_tried(check_id: str, vendor: Vendor, wheel: Contents) -> Check:
    if vendor in wheel.code.vendors:
        return skipped(check_id, "the AMD backend has no linker or no code generator of its own")
    return skipped(check_id, f"the wheel has no {vendor} backend")


def _by_error(errors: Mapping[Gpu, str]) -> str:
    """The first error with every GPU that has it, and then only the names of the other GPUs."""
    first_error = next(iter(errors.values()))
    alike = [gpu for gpu, error in errors.items() if error == first_error]
    others = [gpu for gpu in errors if gpu not in alike]
    text = f"for {gpu_list(alike)}: {first_error}"
    if others:
        text += f" (also fails for {gpu_list(others)})"
    return text

"""The `compile.*` checks: what the proof saw of a wheel on a machine with no toolkit and no GPU."""

from collections.abc import Collection, Iterator, Mapping

from ..._model.catalog import Catalog
from ..._model.checks import failed, passed, skipped, warned
from ..._model.report import Check
from ..._text import listing
from ..._triton.fit import Judge
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Gpu, Vendor, gpu_list
from ..._triton.versions import numbers
from ..._wheels.dist_info import installed_path
from ..proof.extras import Extra
from ..proof.run import Proof
from ..proof.sandbox import Subject
from .contents import Contents

_NEEDS_NO_COMPILER = "its prebuilt driver module loads, with no compiler within reach"
# The other extras are part of compile.kernel and compile.launch.
_CHECK_OF_EXTRA = {
    Extra.AOT: "compile.aot",
    Extra.INTERPRETER: "compile.interpreter",
    Extra.GLUON: "compile.gluon",
    Extra.DESCRIPTORS: "compile.descriptors",
    Extra.PROFILER: "compile.profiler",
}


def subject_of(wheel: Contents, judge: Judge, lines: Collection[Cuda], catalog: Catalog) -> Subject:
    """Describe a wheel for the sandbox, over the oldest driver that it claims with assemblers of these lines."""
    line = min(lines, default=max(catalog.toolkit.cuda_lines))
    driver = judge.oldest_driver(line) or max(catalog.toolkit.drivers.values(), key=numbers)
    return Subject(
        package=wheel.code.import_name,
        slots={name: slot._replace(path=installed_path(slot.path)) for name, slot in wheel.slots.items()},
        stand_ins=sorted(wheel.requirements | catalog.known_undeclared(wheel.version)),
        driver=driver,
        exports=catalog.driver_exports.of(driver),
        cuda=Cuda(line.major, 0),
        standalone=bool(wheel.code.prebuilt_modules),
    )


def check_proof(proof: Proof, wheel: Contents, driver: str, promised: set[Gpu], expected: set[Gpu]) -> Iterator[Check]:
    """Turn a proof into checks. A GPU that is only `expected` may fail with a warning, and any other in silence."""
    if proof.import_error:
        yield failed("compile.import", proof.import_error)
        return
    if undeclared := sorted({name.partition(".")[0] for name in proof.stood_in} - wheel.requirements):
        message = f"like upstream's release, it imports only if {listing(undeclared)} is installed beside it"
        yield warned(
            "compile.import", message, "Install that too. Wheels that tritonpack builds declare all but torch."
        )
    else:
        yield passed("compile.import")
    for check_id, vendor in (("compile.kernel", Vendor.NVIDIA), ("compile.amd", Vendor.AMD)):
        errors = {gpu: error for gpu, error in proof.kernel_errors.items() if gpu.vendor is vendor}
        if not errors:
            yield _not_tried(check_id, vendor, wheel)
        elif vendor is Vendor.NVIDIA and (error := proof.error_of(Extra.LIBDEVICE)):
            yield failed(check_id, error)
        else:
            yield _check_kernel(check_id, errors, promised, expected)
    if proof.header_error is None:
        yield from (_not_tried(check_id, Vendor.NVIDIA, wheel) for check_id in ("compile.header", "compile.launch"))
    elif proof.header_error:
        yield failed("compile.header", proof.header_error)
    else:
        yield passed("compile.header", _NEEDS_NO_COMPILER) if wheel.code.prebuilt_modules else passed("compile.header")
    if broken := {gpu: error for gpu, error in proof.launch_errors.items() if error}:
        yield failed("compile.launch", f"over a stand-in for driver {driver}, {_by_error(broken)}")
    elif error := proof.error_of(Extra.ARGUMENTS):
        yield failed("compile.launch", f"with an argument of every type, {error}")
    elif proof.launch_errors:
        alone = ", with no C compiler" if wheel.code.prebuilt_modules else ""
        calls = " and ".join(sorted(proof.calls))
        message = f"the grid and arguments reached {calls} in a stand-in for driver {driver}{alone}"
        yield passed("compile.launch", message)


def check_extras(proof: Proof, left_out: Mapping[Extra, str]) -> Iterator[Check]:
    """A check for each extra that was used, or that was left out for the reason given."""
    for extra, check_id in _CHECK_OF_EXTRA.items():
        use = proof.uses.get(extra)
        if extra in left_out:
            yield skipped(check_id, left_out[extra])
        elif use is None:
            continue
        elif use.status == "fail":
            yield failed(check_id, use.message)
        else:
            yield Check(check_id, use.status, use.message)


def _not_tried(check_id: str, vendor: Vendor, wheel: Contents) -> Check:
    if vendor in wheel.code.vendors:
        return skipped(check_id, "its AMD backend has no linker or no code generator of its own")
    return skipped(check_id, f"it has no {vendor} backend")


def _check_kernel(check_id: str, errors: Mapping[Gpu, str], promised: set[Gpu], expected: set[Gpu]) -> Check:
    working = [gpu for gpu, error in errors.items() if not error]
    broken = {gpu: error for gpu, error in errors.items() if error and (gpu in promised | expected or not working)}
    if not broken:
        return passed(check_id, f"compiled for {gpu_list(working)}")
    if promised & broken.keys() or not working:
        return failed(check_id, _by_error(broken))
    message = f"compiled for {gpu_list(working)}, but not {_by_error(broken)}"
    return warned(check_id, message, "Nothing, unless you need those GPUs.")


def _by_error(errors: Mapping[Gpu, str]) -> str:
    groups: dict[str, list[Gpu]] = {}
    for gpu, error in errors.items():
        groups.setdefault(error, []).append(gpu)
    first, *others = groups.items()
    rest = [gpu for _, gpus in others for gpu in gpus]
    return f"for {gpu_list(first[1])}: {first[0]}" + (f" (also fails for {gpu_list(rest)})" if rest else "")

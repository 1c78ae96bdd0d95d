"""The `fit.*` checks: whether a wheel's pieces suit each other, and the GPUs and driver wanted."""

from collections.abc import Iterator

from ..._catalog.build_record import BuildRecord
from ..._catalog.catalog import Catalog
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import shorten
from ..._triton.compatibility import Cause, Triton, Verdict, gpus_in_question
from ..._triton.measurements import Abilities
from ..._triton.platform import Gpu, Machine, Vendor, gpu_list
from ..._triton.vendor_files import CudaHeader
from ..._triton.versions import Cuda
from .criteria import Criteria
from .payload import assembler_damage
from .register import failed, passed, skipped, unless_any, warned

_PROOF_DECIDES = "Run with --check full on a machine that can load the wheel."
_FOR_AMD = "Triton compiles for AMD without ROCm from 3.5 on, if `payload.backend` and `payload.amd` pass."


def triton_in(wheel: Contents, record: BuildRecord | None) -> Triton:
    """The Triton that a wheel holds."""
    name = wheel.metadata.get("Name")
    if record is not None and record.core.origin == "release":
        # A published base wheel keeps its own name, whatever `build --name` called the wheel.
        name = record.core.artifact.filename.partition("-")[0]
    return Triton(name, wheel.triton_version, wheel.target.platform, wheel.needs)


def wheel_compatibility(
    wheel: Contents,
    record: BuildRecord | None,
    catalog: Catalog,
    machine: Machine = Machine(),
    proven: Abilities | None = None,
) -> Verdict:
    """The verdict on a wheel with its own assemblers. `proven` is from a proof that just ran."""
    abilities = _both_proofs(earlier_proof(wheel, record), proven)
    compatibility = catalog.compatibility(triton_in(wheel, record))
    cuda_versions = {
        name: cuda for name, cuda in wheel.cuda_versions.items() if not assembler_damage(wheel, name, catalog)
    }
    return compatibility.verdict(cuda_versions, machine, abilities)


def _both_proofs(earlier: Abilities | None, latest: Abilities | None) -> Abilities | None:
    """The latest proof, with what the earlier one knows of features that were not tried again."""
    if earlier is None:
        return latest
    if latest is None or not latest.gpus:
        return earlier
    earlier_features = earlier.only(latest.gpus).features
    return Abilities(latest.gpus, {**earlier_features, **latest.features})


def earlier_proof(wheel: Contents, record: BuildRecord | None) -> Abilities | None:
    """The proof results in the build record, as long as the wheel's files have not changed since."""
    if record is None or record.proven is None:
        return None
    if record.contents != wheel.contents_digest:
        return None
    return record.proven.seen


def check_fit(wheel: Contents, record: BuildRecord | None, verdict: Verdict, criteria: Criteria) -> Iterator[Check]:
    """Every `fit.*` check that has something to look at."""
    machine = criteria.machine
    if wheel.assemblers:
        yield _check_ptxas(wheel, verdict)
        yield _check_label(wheel, record)
    facts = wheel.in_slot("header")
    if facts and facts.header and facts.header.version and facts.header.whole:
        yield _check_header(wheel, facts.header)
    yield _check_gpus(verdict, {*machine.gpus, *criteria.promised}, bool(criteria.required_gpus))
    yield _check_driver(verdict, machine)
    yield _check_features(verdict, machine)


def _check_ptxas(wheel: Contents, verdict: Verdict) -> Check:
    if cause := verdict.incompatibility(Cause.ASSEMBLER):
        tool = f"{cause.assembler} {wheel.assemblers[cause.assembler]}"
        message = f"{tool} does not work with Triton {wheel.triton_version}: {cause.reason}"
        if cause.certain:
            return failed("fit.ptxas", message)
        return failed("fit.ptxas", message, _PROOF_DECIDES)
    tools = " and ".join(f"{name} {version}" for name, version in wheel.assemblers.items())
    if not verdict.measured:
        message = f"this very Triton has not been measured with {tools}, so its GPUs are an estimate"
        return warned("fit.ptxas", message, _PROOF_DECIDES)
    return passed("fit.ptxas", f"{tools}, for {gpu_list(verdict.supported_of(Vendor.NVIDIA))}")


def _check_label(wheel: Contents, record: BuildRecord | None) -> Check:
    cuda = Cuda.of_wheel(wheel.version)
    if cuda is not None:
        claim = f"the wheel is labelled {cuda.label}"
    elif record is not None:
        cuda = record.cuda_version
        claim = f"the wheel's record says CUDA {shorten(record.cuda, 20)}"
    else:
        return skipped("fit.label", "the wheel's version has no CUDA label")
    mismatched = []
    for name, version in wheel.assemblers.items():
        if wheel.cuda_versions[name] != cuda:
            mismatched.append(f"{name} is {version}")
    return unless_any("fit.label", mismatched, f"{claim}, but")


def _check_header(wheel: Contents, header: CudaHeader) -> Check:
    name = f"cuda.h {header.version}"
    if wheel.code.needs.tensor_map and not header.has_tensor_map:
        message = f"{name} lacks CUtensorMap, which {wheel.code.driver_source} uses"
        return failed("fit.header", message)
    return passed("fit.header", name)


def _check_gpus(verdict: Verdict, required: set[Gpu], needs_evidence: bool) -> Check:
    if not required:
        return skipped("fit.gpu", "needs --require-gpu")
    if lacking := required - verdict.abilities.gpus:
        message = f"the wheel does not support {gpu_list(lacking)}; it supports {gpu_list(verdict.supported)}"
        if not verdict.measured:
            message = f"by estimate, {message}"
        lacks_amd = any(gpu.vendor is Vendor.AMD for gpu in lacking)
        if lacks_amd and not verdict.supported_of(Vendor.AMD):
            return failed("fit.gpu", message, _FOR_AMD)
        return failed("fit.gpu", message)
    names = gpu_list(required)
    if not verdict.measured and needs_evidence:
        return failed("fit.gpu", f"support for {names} is only an estimate", _PROOF_DECIDES)
    if not verdict.measured:
        return warned("fit.gpu", f"the wheel should support {names}, by estimate", _PROOF_DECIDES)
    return passed("fit.gpu", f"the wheel supports {names}")


def _check_driver(verdict: Verdict, machine: Machine) -> Check:
    if machine.driver is None:
        return skipped("fit.driver", "needs --max-driver")
    if machine.gpus and all(gpu.vendor is Vendor.AMD for gpu in machine.gpus):
        return skipped("fit.driver", "--max-driver is NVIDIA's driver, and only AMD's GPUs are required")
    gpus = verdict.supported_of(Vendor.NVIDIA)
    if machine.gpus:
        gpus = [gpu for gpu in gpus if gpu in machine.gpus]
    if not gpus:
        return failed("fit.driver", "the wheel supports none of the GPUs in question, on any driver")
    if too_old := verdict.incompatibility(Cause.DRIVER):
        return failed("fit.driver", too_old.reason)
    message = f"driver {machine.driver} loads and launches kernels for {gpu_list(gpus)}"
    return passed("fit.driver", message)


def _check_features(verdict: Verdict, machine: Machine) -> Check:
    if not machine.features:
        return skipped("fit.feature", "needs --require-feature")
    gpus = gpus_in_question(machine.gpus, verdict.abilities.gpus)
    if not gpus:
        return failed("fit.feature", "the wheel supports no GPU, with or without any feature")
    lacks = [incompatibility for incompatibility in verdict.incompatibilities if incompatibility.cause is Cause.FEATURE]
    if lacks:
        message = "; ".join(lack.reason for lack in lacks)
        if all(lack.certain for lack in lacks):
            return failed("fit.feature", message)
        return failed("fit.feature", message, _PROOF_DECIDES)
    features = f"{', '.join(machine.features)} on {gpu_list(gpus)}"
    if not verdict.measured:
        return failed("fit.feature", f"that the wheel has {features} is only an estimate", _PROOF_DECIDES)
    return passed("fit.feature", f"the wheel has {features}")

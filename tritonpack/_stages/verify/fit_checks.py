"""The `fit.*` checks: the verdict on a wheel's pieces, and on the GPUs and driver that it is wanted for."""

from collections.abc import Iterator, Sequence

from ..._model.build_record import BuildRecord
from ..._model.catalog import Catalog
from ..._model.checks import failed, passed, skipped, unless_any, warned
from ..._model.report import Check
from ..._triton.fit import Triton
from ..._triton.measurements import Abilities
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Gpu, Machine, Vendor, gpu_list
from ..._triton.verdict import Obstacle, Verdict, gpus_in_question
from .contents import Contents

_PROOF_DECIDES = "Run with --check full on a machine that can load the wheel."
_FOR_AMD = "Triton compiles for AMD without ROCm from 3.5 on, if `payload.backend` and `payload.amd` pass."


def triton_in(wheel: Contents, record: BuildRecord | None) -> Triton:
    """The Triton that a wheel holds. A core keeps its own name, whatever `build --name` called the wheel."""
    renamed = record is not None and record.core.origin == "release"
    name = record.core.artifact.filename.partition("-")[0] if record and renamed else wheel.metadata.get("Name")
    return Triton(name, wheel.version, wheel.target.platform, wheel.needs)


def judge_wheel(
    wheel: Contents,
    record: BuildRecord | None,
    catalog: Catalog,
    machine: Machine = Machine(),
    seen: Abilities | None = None,
) -> Verdict:
    """The verdict on a wheel with the assemblers that it holds. `seen` is what a proof has just seen."""
    if earlier := earlier_proof(wheel, record):
        seen = (
            Abilities(seen.gpus, {**earlier.only(seen.gpus).features, **seen.features})
            if seen and seen.gpus
            else earlier
        )
    return catalog.judge(triton_in(wheel, record)).verdict(wheel.lines, machine, seen)


def earlier_proof(wheel: Contents, record: BuildRecord | None) -> Abilities | None:
    """What the record says was proven, as long as the wheel's files are those that it was about."""
    return record.proven.seen if record and record.proven and record.contents == wheel.contents_digest else None


def check_fit(wheel: Contents, verdict: Verdict, machine: Machine, promised: Sequence[Gpu]) -> Iterator[Check]:
    """Every `fit.*` check that has something to look at."""
    if wheel.assemblers:
        yield _check_ptxas(wheel, verdict)
        yield _check_label(wheel)
    facts = wheel.in_slot("header")
    if facts and facts.header and facts.header.version and facts.header.whole:
        if wheel.code.needs.tensor_map and not facts.header.has_tensor_map:
            message = f"cuda.h {facts.header.version} lacks CUtensorMap, which {wheel.code.driver_source} uses"
            yield failed("fit.header", message)
        else:
            yield passed("fit.header", f"cuda.h {facts.header.version}")
    yield _check_gpus(verdict, Machine(tuple({*machine.gpus, *promised})))
    yield _check_driver(verdict, machine)
    yield _check_features(verdict, machine)


def _check_ptxas(wheel: Contents, verdict: Verdict) -> Check:
    if refusal := verdict.objection(Obstacle.ASSEMBLER):
        tool = f"{refusal.assembler} {wheel.assemblers[refusal.assembler]}"
        message = f"{tool} does not work with Triton {wheel.version}: {refusal.reason}"
        return failed("fit.ptxas", message, "" if refusal.certain else _PROOF_DECIDES)
    tools = " and ".join(f"{name} {version}" for name, version in wheel.assemblers.items())
    if not verdict.measured:
        message = f"{tools} has not been measured with this very Triton, so its GPUs are an estimate"
        return warned("fit.ptxas", message, _PROOF_DECIDES)
    return passed("fit.ptxas", f"{tools}, for {gpu_list(verdict.served_of(Vendor.NVIDIA))}")


def _check_label(wheel: Contents) -> Check:
    label = Cuda.of_wheel(wheel.version)
    if label is None:
        return skipped("fit.label", "its version names no CUDA line")
    others = [f"{name} is {version}" for name, version in wheel.assemblers.items() if Cuda.parse(version) != label]
    return unless_any("fit.label", others, f"it is labelled {label.label}, but")


def _check_gpus(verdict: Verdict, machine: Machine) -> Check:
    if not machine.gpus:
        return skipped("fit.gpu", "needs --require-gpu")
    if lacking := set(machine.gpus) - verdict.abilities.gpus:
        basis = "" if verdict.measured else "by estimate, "
        message = f"{basis}it does not serve {gpu_list(lacking)}; it serves {gpu_list(verdict.served)}"
        needs_rocm = any(gpu.vendor is Vendor.AMD for gpu in lacking) and not verdict.served_of(Vendor.AMD)
        return failed("fit.gpu", message, _FOR_AMD if needs_rocm else "")
    if not verdict.measured:
        return warned("fit.gpu", f"it should serve {gpu_list(machine.gpus)}, by estimate", _PROOF_DECIDES)
    return passed("fit.gpu", f"it serves {gpu_list(machine.gpus)}")


def _check_driver(verdict: Verdict, machine: Machine) -> Check:
    if machine.driver is None:
        return skipped("fit.driver", "needs --max-driver")
    if machine.gpus and all(gpu.vendor is Vendor.AMD for gpu in machine.gpus):
        return skipped("fit.driver", "it is NVIDIA's driver, and only AMD's GPUs are required")
    gpus = [gpu for gpu in verdict.served_of(Vendor.NVIDIA) if gpu in machine.gpus or not machine.gpus]
    if not gpus:
        return failed("fit.driver", "it serves none of the GPUs in question, on any driver")
    if too_old := verdict.objection(Obstacle.DRIVER):
        return failed("fit.driver", too_old.reason)
    return passed("fit.driver", f"driver {machine.driver} loads and launches kernels for {gpu_list(gpus)}")


def _check_features(verdict: Verdict, machine: Machine) -> Check:
    if not machine.features:
        return skipped("fit.feature", "needs --require-feature")
    gpus = gpus_in_question(machine.gpus, verdict.abilities.gpus)
    if not gpus:
        return failed("fit.feature", "it serves no GPU, with or without any feature")
    if lacks := [objection for objection in verdict.objections if objection.obstacle is Obstacle.FEATURE]:
        message = "; ".join(lack.reason for lack in lacks)
        return failed("fit.feature", message, "" if all(lack.certain for lack in lacks) else _PROOF_DECIDES)
    having = f"{', '.join(machine.features)} on {gpu_list(gpus)}"
    if not verdict.measured:
        return warned("fit.feature", f"it should have {having}, by estimate", _PROOF_DECIDES)
    return passed("fit.feature", f"it has {having}")

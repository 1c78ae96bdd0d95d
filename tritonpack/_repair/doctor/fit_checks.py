"""`fit.*`: whether the assemblers that Triton will call suit it, the GPUs and the driver."""

import shutil
from collections.abc import Iterable, Iterator

from ..._catalog.choice import compatible_cuda_versions
from ..._explain.remedies.actions import Note, Remedy, UnsetVariable, wheel_of
from ..._triton.compatibility import Cause, Verdict
from ..._triton.payload import PTXAS
from ..._triton.platform import Gpu, Machine, Vendor, feature_list
from ..._triton.versions import Cuda
from . import reinstall
from .cache_checks import compiled_graphs
from .environment import Environment
from .results import NO_DRIVER, NO_GPU, CheckResult, passed, problem, skipped
from .toolchain import Assembler, activate, environment_program, inspect_ptxas, is_taken_from_path


def check_fit(env: Environment, assemblers: dict[str, Assembler]) -> Iterator[CheckResult]:
    """Check each assembler that runs against Triton, the GPUs and the driver."""
    cuda_versions = {name: assembler.cuda for name, assembler in assemblers.items() if assembler.cuda}
    if not cuda_versions:
        for check_id in ("fit.ptxas", "fit.gpu", "fit.driver"):
            yield skipped(check_id, "no ptxas runs")
        return
    verdict = _verdict(env, cuda_versions)
    yield _check_ptxas(env, verdict, assemblers)
    yield _check_gpus(env, verdict, assemblers)
    yield _check_driver(env, verdict, assemblers)


def why_incompatible(env: Environment, name: str, cuda: Cuda) -> str | None:
    """Why an assembler of this CUDA version is incompatible with this Triton, GPU or driver, if it is."""
    verdict = _verdict(env, {name: cuda})
    if verdict.fits:
        return None
    return verdict.incompatibilities[0].reason


def _verdict(env: Environment, cuda_versions: dict[str, Cuda]) -> Verdict:
    """The verdict on these assemblers, for the machine's GPUs whose kernels they assemble."""
    assembler_for = env.code.needs.assembler_for
    gpus = [gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.AMD or assembler_for(gpu) in cuda_versions]
    if not gpus:
        # The driver need then only suit the main assembler, so use the first GPU that it supports.
        supported = env.compatibility.verdict(cuda_versions).supported_of(Vendor.NVIDIA)
        gpus = [gpu for gpu in supported if assembler_for(gpu) == PTXAS][:1]
    return env.compatibility.verdict(cuda_versions, Machine(tuple(gpus), env.machine.driver))


def _check_ptxas(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> CheckResult:
    triton = f"Triton {env.compatibility.triton.version}"
    if incompatibility := verdict.incompatibility(Cause.ASSEMBLER):
        name = incompatibility.assembler
        assembler = assemblers[name]
        message = f"CUDA {assembler.cuda}'s {name} does not work with {triton}: {incompatibility.reason}"
        return problem("fit.ptxas", message, _replace_assembler(env, name, assembler))
    cuda_versions = {assembler.cuda for assembler in assemblers.values() if assembler.cuda}
    shown = " and ".join(str(cuda) for cuda in sorted(cuda_versions))
    if verdict.measured:
        return passed("fit.ptxas", f"{triton} works with CUDA {shown}")
    return passed("fit.ptxas", f"{triton} is not known to fail with CUDA {shown}")


def _check_gpus(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> CheckResult:
    if incompatibility := verdict.incompatibility(Cause.GPU, Cause.MATMUL):
        if incompatibility.assembler in assemblers:
            remedy = _replace_assembler(env, incompatibility.assembler, assemblers[incompatibility.assembler])
        else:
            remedy = reinstall.with_new_toolchain(env)
        is_unusable = incompatibility.certain and incompatibility.cause is Cause.GPU
        return problem("fit.gpu", incompatibility.reason, remedy, fatal=is_unusable)
    gpus = env.machine.gpus
    if not gpus:
        return skipped("fit.gpu", NO_GPU)
    supported = [gpu for gpu in gpus if gpu in verdict.supported]
    if supported:
        return _check_supported_gpus(env, verdict, supported)
    if compatible_cuda_versions(env.catalog, env.compatibility, Machine(gpus)):
        return skipped("fit.gpu", "fix ptxas first")
    triton = f"Triton {env.compatibility.triton.version}"
    message = f"{triton} does not support {_describe(env, gpus)} with any CUDA version"
    return problem("fit.gpu", message, reinstall.with_new_toolchain(env))


def _check_supported_gpus(env: Environment, verdict: Verdict, gpus: list[Gpu]) -> CheckResult:
    """Pass supported GPUs, but warn if they lose a feature or their support is only an estimate."""
    shown = _describe(env, gpus)
    if losses := verdict.losses_on(gpus):
        message = f"this Triton supports {shown}, but lacks {feature_list(losses)}, which upstream's wheel has"
        if not verdict.measured:
            message += " (an estimate)"
        advice = Note("A newer driver would allow a newer CUDA version.")
        return problem("fit.gpu", message, (advice,), fatal=False)
    if verdict.measured:
        return passed("fit.gpu", f"this Triton supports {shown}")
    estimate = f"this Triton should support {shown}, by estimate"
    if env.triton_is_from_conda:
        return passed("fit.gpu", f"{estimate} from upstream's wheel")
    message = f"{estimate}: it has not been measured with this ptxas"
    required = ",".join(str(gpu) for gpu in gpus)
    advice = Note(f"To find out: tritonpack verify WHEEL --check full --require-gpu {required}")
    return problem("fit.gpu", message, (advice,), fatal=False)


def _describe(env: Environment, gpus: Iterable[Gpu]) -> str:
    return ", ".join(env.catalog.toolkit.describe(gpu) for gpu in gpus)


def _check_driver(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> CheckResult:
    driver = env.machine.driver
    if driver is None:
        return skipped("fit.driver", NO_DRIVER)
    if too_old := verdict.incompatibility(Cause.DRIVER):
        remedy = _replace_assembler(env, too_old.assembler, assemblers[too_old.assembler])
        return problem("fit.driver", too_old.reason, remedy)
    return passed("fit.driver", f"driver {driver} loads and launches these kernels")


def _replace_assembler(env: Environment, name: str, assembler: Assembler) -> Remedy:
    """Replace an incompatible assembler. Dropping an override is enough if Triton's own would do."""
    unset: Remedy = ()
    if assembler.variable:
        unset = (UnsetVariable(assembler.variable),)

    own = env.payload(name)
    back_to_own = unset
    if is_taken_from_path(env, name):
        own = environment_program(env, name)
        if shutil.which(name) != str(own):
            back_to_own = (*unset, *activate(own))
    if back_to_own:
        cuda = inspect_ptxas(own, None).cuda
        if cuda is not None and why_incompatible(env, name, cuda) is None:
            return back_to_own

    remedy = reinstall.restore_file(env, name)
    if wheel_of(remedy):
        remedy += compiled_graphs(env)
    return (*remedy, *unset)

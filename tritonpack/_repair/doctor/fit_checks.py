"""`fit.*`: whether the assemblers that Triton will call suit it, the GPUs and the driver."""

import shutil
from collections.abc import Iterable, Iterator

from ..._catalog.choice import compatible_cuda_versions
from ..._explain.remedies.actions import Note, Remedy, UnsetVariable, wheel_of
from ..._triton.features import feature_list
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import PTXAS
from ..._triton.platform import Gpu, Machine, Vendor
from ..._triton.verdict import Cause, Verdict
from . import reinstall
from .cache_checks import compiled_graphs
from .environment import Environment
from .observation import Observation, fine, problem, skip
from .toolchain import Assembler, activate, environments_own, inspect_ptxas, leaves_to_path


def check_fit(env: Environment, assemblers: dict[str, Assembler]) -> Iterator[Observation]:
    """Judge those of the assemblers that run."""
    lines = {name: assembler.cuda for name, assembler in assemblers.items() if assembler.cuda}
    if not lines:
        for check_id in ("fit.ptxas", "fit.gpu", "fit.driver"):
            yield skip(check_id, "no ptxas runs")
        return
    verdict = _verdict(env, lines)
    yield _check_pair(env, verdict, assemblers)
    yield _check_gpus(env, verdict, assemblers)
    yield _check_driver(env, verdict, assemblers)


def objection_to(env: Environment, name: str, cuda: Cuda) -> str | None:
    """Why an assembler of this CUDA line would not do for this Triton, GPU and driver."""
    verdict = _verdict(env, {name: cuda})
    if verdict.fits:
        return None
    return verdict.incompatibilities[0].reason


def _verdict(env: Environment, lines: dict[str, Cuda]) -> Verdict:
    """The verdict on these assemblers, for those of the machine's GPUs that go to them."""
    assembler_for = env.code.needs.assembler_for
    gpus = [gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.AMD or assembler_for(gpu) in lines]
    if not gpus:
        # The driver need then only suit the main assembler, whose first GPU stands in.
        supported = env.compatibility.verdict(lines).supported_of(Vendor.NVIDIA)
        gpus = [gpu for gpu in supported if assembler_for(gpu) == PTXAS][:1]
    return env.compatibility.verdict(lines, Machine(tuple(gpus), env.machine.driver))


def _check_pair(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> Observation:
    triton = f"Triton {env.compatibility.triton.version}"
    if refusal := verdict.incompatibility(Cause.ASSEMBLER):
        name = refusal.assembler
        assembler = assemblers[name]
        message = f"CUDA {assembler.cuda}'s {name} does not work with {triton}: {refusal.reason}"
        return problem("fit.ptxas", message, _replace_assembler(env, name, assembler))
    lines = {assembler.cuda for assembler in assemblers.values() if assembler.cuda}
    shown = " and ".join(str(line) for line in sorted(lines))
    if verdict.measured:
        return fine("fit.ptxas", f"{triton} works with CUDA {shown}")
    return fine("fit.ptxas", f"{triton} is not known to fail with CUDA {shown}")


def _check_gpus(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> Observation:
    if lack := verdict.incompatibility(Cause.GPU, Cause.MATMUL):
        if lack.assembler in assemblers:
            remedy = _replace_assembler(env, lack.assembler, assemblers[lack.assembler])
        else:
            remedy = reinstall.with_new_toolchain(env)
        is_unusable = lack.certain and lack.cause is Cause.GPU
        return problem("fit.gpu", lack.reason, remedy, fatal=is_unusable)
    gpus = env.machine.gpus
    if not gpus:
        return skip("fit.gpu", "no GPU here; name one with --gpu")
    supported = [gpu for gpu in gpus if gpu in verdict.supported]
    if supported:
        return _check_served_gpus(env, verdict, supported)
    if compatible_cuda_versions(env.catalog, env.compatibility, Machine(gpus)):
        return skip("fit.gpu", "mend ptxas first")
    triton = f"Triton {env.compatibility.triton.version}"
    message = f"{triton} does not serve {_describe(env, gpus)} with any CUDA line"
    return problem("fit.gpu", message, reinstall.with_new_toolchain(env))


def _check_served_gpus(env: Environment, verdict: Verdict, gpus: list[Gpu]) -> Observation:
    """Pass GPUs that are served, unless they lose a feature or that is only an estimate."""
    shown = _describe(env, gpus)
    if losses := _losses_on(verdict, gpus):
        message = f"it serves {shown}, but lacks {feature_list(losses)}, which upstream's wheel has"
        if not verdict.measured:
            message += " (an estimate)"
        advice = Note("A newer driver would allow a newer CUDA line.")
        return problem("fit.gpu", message, (advice,), fatal=False)
    if verdict.measured:
        return fine("fit.gpu", f"it serves {shown}")
    estimate = f"it should serve {shown}, by estimate"
    if env.conda_distribution("triton") is not None:
        return fine("fit.gpu", f"{estimate} from upstream's wheel")
    message = f"{estimate}: this very Triton has not been measured with its ptxas"
    required = ",".join(str(gpu) for gpu in gpus)
    advice = Note(f"To find out: tritonpack verify WHEEL --check full --require-gpu {required}")
    return problem("fit.gpu", message, (advice,), fatal=False)


def _losses_on(verdict: Verdict, gpus: list[Gpu]) -> dict[str, list[Gpu]]:
    """Each feature that some of these GPUs have only with upstream's wheel, and those GPUs."""
    losses = {}
    for feature, losing in verdict.losses.items():
        affected = [gpu for gpu in losing if gpu in gpus]
        if affected:
            losses[feature] = affected
    return losses


def _describe(env: Environment, gpus: Iterable[Gpu]) -> str:
    return ", ".join(env.catalog.toolkit.describe(gpu) for gpu in gpus)


def _check_driver(env: Environment, verdict: Verdict, assemblers: dict[str, Assembler]) -> Observation:
    driver = env.machine.driver
    if driver is None:
        return skip("fit.driver", "no driver here; name one with --driver")
    if too_old := verdict.incompatibility(Cause.DRIVER):
        remedy = _replace_assembler(env, too_old.assembler, assemblers[too_old.assembler])
        return problem("fit.driver", too_old.reason, remedy)
    return fine("fit.driver", f"driver {driver} loads and launches these kernels")


def _replace_assembler(env: Environment, name: str, assembler: Assembler) -> Remedy:
    """Replace an unfit assembler. Dropping an override is enough if Triton's own would do."""
    unset: Remedy = ()
    if assembler.variable:
        unset = (UnsetVariable(assembler.variable),)

    own = env.payload(name)
    back_to_own = unset
    if leaves_to_path(env, name):
        own = environments_own(env, name)
        if shutil.which(name) != str(own):
            back_to_own = (*unset, *activate(own))
    if back_to_own:
        line = inspect_ptxas(own, None).cuda
        if line is not None and objection_to(env, name, line) is None:
            return back_to_own

    remedy = reinstall.bring_back(env, name)
    if wheel_of(remedy):
        remedy += compiled_graphs(env)
    return (*remedy, *unset)

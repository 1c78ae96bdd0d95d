"""`ptxas.*`, `payload.*` and `fit.*`: the NVIDIA files that will really be used, and whether they suit."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._model.choice import fitting_lines
from ..._system.conda import CondaPrefix
from ..._system.folders import allows_programs
from ..._triton.code import Behaviour
from ..._triton.features import feature_list
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import HEADER_FILE, LIBDEVICE_FILE, PTXAS
from ..._triton.platform import Machine, Vendor, gpu_list
from ..._triton.verdict import Obstacle, Verdict
from ..._wheels.file_facts import gather_file
from ..cures.actions import AddToPath, Cure, MakeExecutable, Note, Run, SetVariable, UnsetVariable, wheel_of
from . import conda_cures, cures
from .cache_checks import compiled_graphs
from .environment import Environment
from .observation import Observation, fine, problem, skip
from .toolchain import (
    Assembler,
    Trouble,
    condas_header,
    environments_own,
    find_assembler,
    find_header,
    inspect_ptxas,
    leaves_to_path,
)

_VARIABLES = (
    "TRITON_PTXAS_PATH",
    "TRITON_PTXAS_BLACKWELL_PATH",
    "TRITON_PTXAS-BLACKWELL_PATH",
    "TRITON_PTXAS.EXE_PATH",
    "TRITON_LIBDEVICE_PATH",
)


def check_toolchain(env: Environment) -> Iterator[Observation]:
    """Check each of NVIDIA's files that will be used, and then their fit."""
    chosen = {name: find_assembler(env, name) for name in env.code.needs.assemblers}
    for name, assembler in chosen.items():
        yield _check_assembler(env, name, assembler)
    yield _check_variables(env)
    yield _check_inductor(env, chosen[PTXAS])
    yield _check_libdevice(env)
    yield _check_header(env)
    yield from _check_fit(env, chosen)


def _check_assembler(env: Environment, name: str, assembler: Assembler) -> Observation:
    check_id, path = f"{name}.used", assembler.path
    if assembler.variable is None and env.conda is not None and leaves_to_path(env, name):
        return _check_condas_assembler(env, env.conda, name, assembler)
    source = _source(env, name, assembler)
    if assembler.trouble is None:
        return fine(check_id, f"CUDA {assembler.cuda}, {source}: {path}")
    if assembler.variable:
        way: Cure = (UnsetVariable(assembler.variable),)
    elif assembler.trouble is Trouble.SPACE_IN_PATH:
        copy = f"/var/tmp/ptxas-{env.user}-{env.version}"
        way = (Run(("cp", str(path), copy)), SetVariable("TRITON_PTXAS_PATH", copy))
    elif path.is_file() and not allows_programs(path.parent):
        way = (Note("That file system is mounted noexec: make the environment on another."),)
    elif assembler.trouble is Trouble.NOT_EXECUTABLE:
        way = (MakeExecutable(str(path)),)
    else:
        way = _bring_back(env, name)
    return problem(check_id, f"{path} ({source}) {assembler.trouble.value}", way)


def _source(env: Environment, name: str, assembler: Assembler) -> str:
    if assembler.variable:
        return f"from {assembler.variable}"
    if assembler.path == env.payload(name):
        return "bundled"
    if leaves_to_path(env, name):
        return "from PATH"
    return "a toolkit's"


def _check_condas_assembler(env: Environment, prefix: CondaPrefix, name: str, assembler: Assembler) -> Observation:
    """Check an assembler that conda's Triton takes from PATH. The environment's own is in another package."""
    check_id = f"{name}.used"
    own = environments_own(env, name)
    is_own = os.path.realpath(assembler.path) == os.path.realpath(own)
    if name != PTXAS and assembler.trouble is Trouble.MISSING:
        return _check_absent_second(env, name)
    if not is_own and own.is_file():
        message = f"PATH leads to {assembler.path} before the environment's own {own}"
        return problem(check_id, message, _activate(own), fatal=assembler.trouble is not None)
    if assembler.trouble is Trouble.NOT_EXECUTABLE:
        return problem(check_id, f"{own} {assembler.trouble.value}", (MakeExecutable(str(own)),))
    if assembler.trouble is not None:
        way = conda_cures.bring(prefix, own, "cuda-nvcc-tools")
        return problem(check_id, f"{assembler.path} (from PATH) {assembler.trouble.value}", way)
    if shutil.which(name) is None:
        return problem(check_id, f"this Triton takes its {name} from PATH, which lacks {own.parent}", _activate(own))
    return fine(check_id, f"CUDA {assembler.cuda}, from PATH: {assembler.path}")


def _activate(own: Path) -> Cure:
    advice = Note("Activate the environment. An editor, a notebook or a service that starts its Python needs this:")
    return (advice, AddToPath("PATH", str(own.parent)))


def _check_absent_second(env: Environment, name: str) -> Observation:
    """conda has no program of the second assembler's name, which only the newest GPUs go to."""
    check_id = f"{name}.used"
    nvidia = (gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.NVIDIA)
    gpus = [gpu for gpu in nvidia if env.code.needs.assembler_for(gpu) == name]
    if not gpus:
        return skip(check_id, f"there is none, and only sm_{env.code.needs.second_ptxas_from} and later need one")
    way = (
        Note("The environment's ptxas can stand in. Run doctor again afterwards, to have it judged."),
        Run(("ln", "-sf", PTXAS, str(environments_own(env, name)))),
    )
    return problem(check_id, f"{gpu_list(gpus)} goes to {name}, which conda does not install", way)


def _bring_back(env: Environment, slot: str) -> Cure:
    """Bring a file back. If the wheel never had it, or had it like this, installing that again cannot help."""
    damaged = any(env.slots[slot].path in env.damage(owner) for owner in env.owners)
    return cures.restore(env) if damaged else cures.new_wheel(env)


def _check_variables(env: Environment) -> Observation:
    """Warn of variables that this Triton ignores without a word."""
    read = {env.code.ptxas_variable(name) for name in env.code.needs.assemblers}
    read |= {"TRITON_LIBDEVICE_PATH"} if env.code.has(Behaviour.READS_LIBDEVICE_PATH) else set()
    ignored, gpus = {}, env.machine.gpus
    for variable in filter(os.environ.get, _VARIABLES):
        if variable not in read:
            ignored[variable] = "this Triton does not read it"
        elif "PTXAS" in variable and not os.path.isfile(os.environ[variable]):
            ignored[variable] = f"{os.environ[variable]} is not a file"
        elif variable == "TRITON_PTXAS_PATH" and gpus and PTXAS not in map(env.code.needs.assembler_for, gpus):
            ignored[variable] = f"{gpu_list(gpus)} goes to the second assembler, which has its own variable"
    if not ignored:
        return fine("ptxas.variables", "no variable is being ignored")
    message = "; ".join(f"{variable} is ignored in silence: {reason}" for variable, reason in ignored.items())
    return problem("ptxas.variables", message, tuple(map(UnsetVariable, ignored)), fatal=False)


def _verdict(env: Environment, lines: dict[str, Cuda]) -> Verdict:
    """The verdict on these assemblers, for those of the machine's GPUs that go to them."""
    gpus = tuple(
        gpu for gpu in env.machine.gpus if gpu.vendor is Vendor.AMD or env.code.needs.assembler_for(gpu) in lines
    )
    if gpus:
        return env.judge.verdict(lines, Machine(gpus, env.machine.driver))
    # With no GPU to go by, the driver need only suit the main assembler, whose first GPU then stands in.
    usual = [
        gpu for gpu in env.judge.verdict(lines).served_of(Vendor.NVIDIA) if env.code.needs.assembler_for(gpu) == PTXAS
    ][:1]
    return env.judge.verdict(lines, Machine(tuple(usual), env.machine.driver))


def _objection(env: Environment, name: str, cuda: Cuda) -> str | None:
    """Why this assembler would not do for this Triton, GPU and driver."""
    verdict = _verdict(env, {name: cuda})
    return None if verdict.fits else verdict.objections[0].reason


def _check_inductor(env: Environment, own: Assembler) -> Observation:
    """Judge the ptxas that torch carries, which `torch.compile` prefers to Triton's."""
    if env.torch is None:
        return skip("ptxas.inductor", "torch is not installed")
    chosen = env.run_probe("environment", "torch-ptxas", torch=str(env.torch))
    if not chosen.ok:
        return skip("ptxas.inductor", f"torch's choice of a ptxas could not be followed: {chosen.error}")
    torchs = inspect_ptxas(Path(chosen.value or os.devnull), None)
    if "TRITON_PTXAS_PATH" in os.environ or torchs.cuda is None:
        return fine("ptxas.inductor", "torch.compile uses the same ptxas as Triton")
    message = f"torch.compile uses torch's own CUDA {torchs.cuda} ptxas, {torchs.path}"
    if objection := _objection(env, PTXAS, torchs.cuda):
        way = (SetVariable("TRITON_PTXAS_PATH", str(own.path)),)
        return problem("ptxas.inductor", f"{message}, which does not suit: {objection}", way)
    hides = own.cuda is None or _objection(env, PTXAS, own.cuda)
    return fine("ptxas.inductor", message + (", and so hides the problem with Triton's" if hides else ""))


def _check_libdevice(env: Environment) -> Observation:
    named = os.environ.get("TRITON_LIBDEVICE_PATH") if env.code.has(Behaviour.READS_LIBDEVICE_PATH) else None
    path = Path(named) if named else env.payload("libdevice")
    readable = path.is_file() and os.access(path, os.R_OK)
    trouble = gather_file(path, LIBDEVICE_FILE).bitcode_problem if readable else "is missing"
    if trouble is None:
        return fine("payload.libdevice", str(path))
    way = (UnsetVariable("TRITON_LIBDEVICE_PATH"),) if named else _bring_back(env, "libdevice")
    return problem("payload.libdevice", f"{path} {trouble}", way)


def _check_header(env: Environment) -> Observation:
    path = find_header(env)
    header = gather_file(path, HEADER_FILE).header if path.is_file() and os.access(path, os.R_OK) else None
    if header is None or not (header.whole and header.version):
        return problem("payload.header", f"{path} is missing or damaged", _bring_header(env))
    if env.code.needs.tensor_map and not header.has_tensor_map:
        return problem(
            "payload.header", f"{path} is CUDA {header.version}'s, which lacks CUtensorMap", cures.new_wheel(env)
        )
    return fine("payload.header", f"CUDA {header.version}: {path}")


def _bring_header(env: Environment) -> Cure:
    header = condas_header(env)
    if env.conda is None or header is None:
        return _bring_back(env, "header")
    why = Note("Triton compiles against cuda.h before its first launch, and conda keeps that in another package.")
    return (why, *conda_cures.bring(env.conda, header, "cuda-cudart-dev"))


def _replace(env: Environment, name: str, assembler: Assembler) -> Cure:
    """Replace an unfit assembler. Dropping an override is enough if Triton's own would do."""
    unset = (UnsetVariable(assembler.variable),) if assembler.variable else ()
    own = env.payload(name)
    back_to_own: Cure = unset
    if leaves_to_path(env, name):
        own = environments_own(env, name)
        if shutil.which(name) != str(own):
            back_to_own = (*unset, *_activate(own))
    if back_to_own and (line := inspect_ptxas(own, None).cuda) and _objection(env, name, line) is None:
        return back_to_own
    way = _bring_back(env, name)
    return (*way, *(compiled_graphs(env) if wheel_of(way) else ()), *unset)


def _check_fit(env: Environment, chosen: dict[str, Assembler]) -> Iterator[Observation]:
    lines = {name: assembler.cuda for name, assembler in chosen.items() if assembler.cuda}
    if not lines:
        yield from (skip(f"fit.{what}", "no ptxas runs") for what in ("ptxas", "gpu", "driver"))
        return
    verdict = _verdict(env, lines)
    yield _check_pair(env, verdict, chosen)
    yield _check_gpus(env, verdict, chosen)
    yield _check_driver(env, verdict, chosen)


def _check_pair(env: Environment, verdict: Verdict, chosen: dict[str, Assembler]) -> Observation:
    version = env.judge.triton.version
    if refusal := verdict.objection(Obstacle.ASSEMBLER):
        name, assembler = refusal.assembler, chosen[refusal.assembler]
        message = f"CUDA {assembler.cuda}'s {name} does not work with Triton {version}: {refusal.reason}"
        return problem("fit.ptxas", message, _replace(env, name, assembler))
    lines = " and ".join(map(str, sorted({assembler.cuda for assembler in chosen.values() if assembler.cuda})))
    return fine(
        "fit.ptxas", f"Triton {version} {'works' if verdict.measured else 'is not known to fail'} with CUDA {lines}"
    )


def _check_gpus(env: Environment, verdict: Verdict, chosen: dict[str, Assembler]) -> Observation:
    if lack := verdict.objection(Obstacle.GPU, Obstacle.MATRIX_PRODUCT):
        fatal = lack.certain and lack.obstacle is Obstacle.GPU
        way = (
            _replace(env, lack.assembler, chosen[lack.assembler]) if lack.assembler in chosen else cures.new_wheel(env)
        )
        return problem("fit.gpu", lack.reason, way, fatal=fatal)
    gpus = [gpu for gpu in env.machine.gpus if gpu in verdict.served]
    if not gpus and env.machine.gpus and not fitting_lines(env.catalog, env.judge, Machine(env.machine.gpus)):
        shown = ", ".join(map(env.catalog.toolkit.describe, env.machine.gpus))
        message = f"Triton {env.judge.triton.version} does not serve {shown} with any CUDA line"
        return problem("fit.gpu", message, cures.new_wheel(env))
    if not gpus:
        return skip("fit.gpu", "mend ptxas first" if env.machine.gpus else "no GPU here; name one with --gpu")
    shown = ", ".join(map(env.catalog.toolkit.describe, gpus))
    if losses := {
        name: lost for name, all_lost in verdict.losses.items() if (lost := [g for g in all_lost if g in gpus])
    }:
        message = f"it serves {shown}, but lacks {feature_list(losses)}, which upstream's wheel has"
        return problem(
            "fit.gpu",
            message + ("" if verdict.measured else " (an estimate)"),
            (Note("A newer driver would allow a newer CUDA line."),),
            fatal=False,
        )
    if verdict.measured:
        return fine("fit.gpu", f"it serves {shown}")
    if env.conda_distribution("triton") is not None:
        return fine("fit.gpu", f"it should serve {shown}, by estimate from upstream's wheel")
    message = f"it should serve {shown}, by estimate: this very Triton has not been measured with its ptxas"
    advice = Note(f"To find out: tritonpack verify WHEEL --check full --require-gpu {','.join(map(str, gpus))}")
    return problem("fit.gpu", message, (advice,), fatal=False)


def _check_driver(env: Environment, verdict: Verdict, chosen: dict[str, Assembler]) -> Observation:
    driver = env.machine.driver
    if driver is None:
        return skip("fit.driver", "no driver here; name one with --driver")
    if too_old := verdict.objection(Obstacle.DRIVER):
        return problem("fit.driver", too_old.reason, _replace(env, too_old.assembler, chosen[too_old.assembler]))
    return fine("fit.driver", f"driver {driver} loads and launches these kernels")

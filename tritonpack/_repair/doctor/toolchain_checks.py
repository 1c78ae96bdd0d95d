"""`ptxas.*` and `payload.*`: whether the NVIDIA files that will really be used are intact."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._explain.remedies.actions import MakeExecutable, Note, Remedy, Run, SetVariable, UnsetVariable
from ..._system.conda import CondaPrefix
from ..._system.folders import allows_programs
from ..._triton.code import Behaviour
from ..._triton.payload import HEADER_FILE, LIBDEVICE_FILE, PTXAS
from ..._triton.platform import gpu_list
from ..._wheels.file_facts import gather_file
from . import conda_remedies, reinstall
from .environment import Environment
from .fit_checks import check_fit, why_incompatible
from .results import CheckResult, passed, problem, skipped
from .toolchain import (
    Assembler,
    Trouble,
    activate,
    condas_header,
    environment_program,
    find_assembler,
    find_header,
    inspect_ptxas,
    is_taken_from_path,
)

_LIBDEVICE_VARIABLE = "TRITON_LIBDEVICE_PATH"
_VARIABLES = (
    "TRITON_PTXAS_PATH",
    "TRITON_PTXAS_BLACKWELL_PATH",
    "TRITON_PTXAS-BLACKWELL_PATH",
    "TRITON_PTXAS.EXE_PATH",
    _LIBDEVICE_VARIABLE,
)


def check_toolchain(env: Environment) -> Iterator[CheckResult]:
    """Check each of NVIDIA's files that will be used, and then their compatibility."""
    if not env.slots or not env.torch_is_for_nvidia:
        yield _check_without_backend(env)
        return
    assemblers = {name: find_assembler(env, name) for name in env.code.needs.assemblers}
    for name, assembler in assemblers.items():
        yield _check_assembler(env, name, assembler)
    yield _check_variables(env)
    yield _check_inductor(env, assemblers[PTXAS])
    yield _check_libdevice(env)
    yield _check_header(env)
    yield from check_fit(env, assemblers)


def _check_without_backend(env: Environment) -> CheckResult:
    """The one result where NVIDIA's backend is absent or unused. Only a need for it is a fault."""
    if env.triton is None:
        return skipped("ptxas.used", "this check needs Triton")
    has_only_other_gpus = bool(env.machine.gpus) and not env.nvidia_gpus
    if not env.torch_is_for_nvidia or (env.code.amd_backend and has_only_other_gpus):
        return skipped("ptxas.used", "this environment is for another vendor's GPUs")
    message = f"the Triton in {env.triton} has no NVIDIA backend"
    return problem("ptxas.used", message, reinstall.restore(env))


def _check_assembler(env: Environment, name: str, assembler: Assembler) -> CheckResult:
    if assembler.variable is None and env.conda is not None and is_taken_from_path(env, name):
        return _check_condas_assembler(env, env.conda, name, assembler)
    check_id = f"{name}.used"
    source = _source(env, name, assembler)
    if assembler.trouble is None:
        return passed(check_id, f"CUDA {assembler.cuda}, {source}: {assembler.path}")
    message = f"{assembler.path} ({source}) {assembler.trouble.value}"
    return problem(check_id, message, _make_it_run(env, name, assembler))


def _source(env: Environment, name: str, assembler: Assembler) -> str:
    if assembler.variable:
        return f"from {assembler.variable}"
    if assembler.path == env.payload(name):
        return "bundled"
    if is_taken_from_path(env, name):
        return "from PATH"
    return "a toolkit's"


def _make_it_run(env: Environment, name: str, assembler: Assembler) -> Remedy:
    path = assembler.path
    if assembler.variable:
        return (UnsetVariable(assembler.variable),)
    if assembler.trouble is Trouble.SPACE_IN_PATH:
        copy = f"/var/tmp/ptxas-{env.user}-{env.version}"
        return (Run(("cp", str(path), copy)), SetVariable("TRITON_PTXAS_PATH", copy))
    if path.is_file() and not allows_programs(path.parent):
        return (Note("That file system is mounted noexec: make the environment on another."),)
    if assembler.trouble is Trouble.NOT_EXECUTABLE:
        return (MakeExecutable(str(path)),)
    return reinstall.restore_file(env, name)


def _check_condas_assembler(env: Environment, prefix: CondaPrefix, name: str, assembler: Assembler) -> CheckResult:
    """Check an assembler that conda's Triton takes from PATH, and that another package installs."""
    check_id = f"{name}.used"
    own = environment_program(env, name)
    is_own = os.path.realpath(assembler.path) == os.path.realpath(own)
    if name != PTXAS and assembler.trouble is Trouble.MISSING:
        return _check_absent_second(env, name)
    if not is_own and own.is_file():
        message = f"PATH leads to {assembler.path} before the environment's own {own}"
        return problem(check_id, message, activate(own), fatal=assembler.trouble is not None)
    if assembler.trouble is Trouble.NOT_EXECUTABLE:
        return problem(check_id, f"{own} {assembler.trouble.value}", (MakeExecutable(str(own)),))
    if assembler.trouble is not None:
        remedy = conda_remedies.install_file(prefix, own, "cuda-nvcc-tools")
        return problem(check_id, f"{assembler.path} (from PATH) {assembler.trouble.value}", remedy)
    if shutil.which(name) is None:
        message = f"this Triton takes its {name} from PATH, which lacks {own.parent}"
        return problem(check_id, message, activate(own))
    return passed(check_id, f"CUDA {assembler.cuda}, from PATH: {assembler.path}")


def _check_absent_second(env: Environment, name: str) -> CheckResult:
    """Check for ptxas-blackwell, which conda does not install and only the newest GPUs need."""
    check_id = f"{name}.used"
    needs = env.code.needs
    gpus = [gpu for gpu in env.nvidia_gpus if needs.assembler_for(gpu) == name]
    if not gpus:
        reason = f"there is none, and only sm_{needs.second_ptxas_from} and later need one"
        return skipped(check_id, reason)
    remedy = (
        Note("The environment's ptxas can be used instead. Run doctor again afterwards, to check it."),
        Run(("ln", "-sf", PTXAS, str(environment_program(env, name)))),
    )
    return problem(check_id, f"{gpu_list(gpus)} goes to {name}, which conda does not install", remedy)


def _check_variables(env: Environment) -> CheckResult:
    """Warn of variables that this Triton silently ignores."""
    complaints = []
    unset = []
    for variable in _VARIABLES:
        if reason := _why_ignored(env, variable):
            complaints.append(f"{variable} is ignored in silence: {reason}")
            unset.append(UnsetVariable(variable))
    if not complaints:
        return passed("ptxas.variables", "no variable is being ignored")
    return problem("ptxas.variables", "; ".join(complaints), tuple(unset), fatal=False)


def _why_ignored(env: Environment, variable: str) -> str | None:
    """Why a variable has no effect, if it is set and has none."""
    value = os.environ.get(variable)
    if not value:
        return None
    if variable == _LIBDEVICE_VARIABLE and env.code.has(Behaviour.READS_LIBDEVICE_PATH):
        return None
    needs = env.code.needs
    if variable not in [env.code.ptxas_variable(name) for name in needs.assemblers]:
        return "this Triton does not read it"
    if not os.path.isfile(value):
        return f"{value} is not a file"
    gpus = env.machine.gpus
    main_is_unused = bool(gpus) and all(needs.assembler_for(gpu) != PTXAS for gpu in gpus)
    if variable == "TRITON_PTXAS_PATH" and main_is_unused:
        return f"{gpu_list(gpus)} goes to the second assembler, which has its own variable"
    return None


def _check_inductor(env: Environment, tritons: Assembler) -> CheckResult:
    """Check the ptxas that torch carries, which `torch.compile` prefers to Triton's."""
    if env.torch is None:
        return skipped("ptxas.inductor", "torch is not installed")
    chosen = env.run_probe("doctor.environment", "torch-ptxas", torch=str(env.torch))
    if not chosen.ok:
        reason = f"torch's choice of a ptxas could not be followed: {chosen.error}"
        return skipped("ptxas.inductor", reason)
    same_ptxas = passed("ptxas.inductor", "torch.compile uses the same ptxas as Triton")
    if "TRITON_PTXAS_PATH" in os.environ or not chosen.value:
        return same_ptxas
    torchs = inspect_ptxas(Path(chosen.value), None)
    if torchs.cuda is None:
        return same_ptxas
    message = f"torch.compile uses torch's own CUDA {torchs.cuda} ptxas, {torchs.path}"
    if incompatibility := why_incompatible(env, PTXAS, torchs.cuda):
        remedy = (SetVariable("TRITON_PTXAS_PATH", str(tritons.path)),)
        return problem("ptxas.inductor", f"{message}, which does not suit: {incompatibility}", remedy)
    if tritons.cuda is None or why_incompatible(env, PTXAS, tritons.cuda):
        message += ", and so hides the problem with Triton's"
    return passed("ptxas.inductor", message)


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def _check_libdevice(env: Environment) -> CheckResult:
    named = ""
    if env.code.has(Behaviour.READS_LIBDEVICE_PATH):
        named = os.environ.get(_LIBDEVICE_VARIABLE, "")
    path = Path(named) if named else env.payload("libdevice")
    trouble = _trouble_with_libdevice(path)
    if trouble is None:
        return passed("payload.libdevice", str(path))
    message = f"{path} {trouble}"
    if named:
        return problem("payload.libdevice", message, (UnsetVariable(_LIBDEVICE_VARIABLE),))
    return problem("payload.libdevice", message, reinstall.restore_file(env, "libdevice"))


def _trouble_with_libdevice(path: Path) -> str | None:
    if not _is_readable(path):
        return "is missing"
    return gather_file(path, LIBDEVICE_FILE).bitcode_problem


def _check_header(env: Environment) -> CheckResult:
    path = find_header(env)
    header = None
    if _is_readable(path):
        header = gather_file(path, HEADER_FILE).header
    if header is None or not header.whole or not header.version:
        return problem("payload.header", f"{path} is missing or damaged", _bring_header(env))
    if env.code.needs.tensor_map and not header.has_tensor_map:
        message = f"{path} is CUDA {header.version}'s, which lacks CUtensorMap"
        return problem("payload.header", message, reinstall.with_new_toolchain(env))
    return passed("payload.header", f"CUDA {header.version}: {path}")


def _bring_header(env: Environment) -> Remedy:
    header = condas_header(env)
    if env.conda is None or header is None:
        return reinstall.restore_file(env, "header")
    why = Note("Triton compiles against cuda.h before its first launch, and conda keeps that in another package.")
    return (why, *conda_remedies.install_file(env.conda, header, "cuda-cudart-dev"))

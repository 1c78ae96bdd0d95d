"""`pack.*`: whether the installed packs can be used. An unusable pack costs only a compile, so it is a warning."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..._catalog.pack_record import PackRecord, gpus_of, requirement_of, requires, why_stale
from ..._explain.remedies.actions import Note
from ..._report.results import all_passed
from ..._system.probes import Outcome
from ..._text import count, listing, shorten
from ..._triton.platform import gpu_list, gpu_names
from .environment import SMALL_PACKAGES, Environment
from .installed import FoundPack, damaged_files
from .results import NO_SAFE_TRITON, CheckResult, Diagnosis, passed, problem, skipped

_INSTALL_AGAIN = "Install the pack's wheel again, with `pip install --force-reinstall --no-deps`."
_FOR_THIS_TRITON = (
    "Make the pack again in an environment with this very Triton and its variables, "
    "or install the Triton that it was made with."
)
_STUBBED_PACKAGES = ("torch", *SMALL_PACKAGES)


def check_packs(env: Environment, gpu_models: Sequence[str]) -> list[CheckResult]:
    """Check every pack. `gpu_models` are the names of the machine's GPUs, where those are known."""
    if not env.packs:
        return [skipped("pack.files", "no pack is installed")]
    records = [pack.record for pack in env.packs if pack.record is not None]
    if not records:
        return [_check_files(env)]
    return [
        _check_files(env),
        _check_current(records),
        _check_triton(env, records),
        _check_gpus(env, records),
        _check_measured(env, records, gpu_models),
    ]


def with_pack_required(diagnosis: Diagnosis) -> Diagnosis:
    """For `--require-pack`: the same diagnosis, in which a missing or unusable pack is a failure."""
    checks = []
    for check in diagnosis.checks:
        if check.id == "pack.files" and not diagnosis.packs:
            checks.append(replace(check, status="fail", hint="Install the wheel that `tritonpack pack` made."))
        elif check.id.startswith("pack.") and check.status == "warn":
            checks.append(replace(check, status="fail"))
        else:
            checks.append(check)
    return replace(diagnosis, checks=checks, ok=all_passed(checks))


def _warning(check_id: str, problems: Sequence[str], advice: str) -> CheckResult:
    return problem(check_id, "; ".join(problems), (Note(advice),), fatal=False)


def _check_files(env: Environment) -> CheckResult:
    started = env.run_probe("doctor.packs", "started", packs=[pack.folder.name for pack in env.packs])
    problems = []
    advice = []
    for pack in env.packs:
        if fault := _fault_of(pack, started):
            problems.append(f"{pack}: {fault.message}")
            advice.append(fault.advice)
    if problems:
        return _warning("pack.files", problems, "\n".join(dict.fromkeys(advice)))
    return passed("pack.files", f"every file of {listing(env.packs)} is as it was installed")


class _Fault(NamedTuple):
    message: str
    advice: str = _INSTALL_AGAIN


def _fault_of(pack: FoundPack, started: Outcome) -> _Fault | None:
    if pack.owner is None:
        return _Fault("no installer has a record of the pack, so its files cannot be checked")
    if damage := damaged_files(pack.owner, pack.folder.name):
        return _Fault(listing((f"{name} {fault}" for name, fault in damage.items()), 2))
    if pack.error is not None:
        return _Fault(pack.error.message, pack.error.hint)
    if started.ok and pack.folder.name not in started.value:
        advice = "Install the pack in the environment itself: Python reads no .pth file from PYTHONPATH."
        return _Fault(f"Python does not start the pack from {pack.folder.parent}", advice)
    return None


def _check_current(records: Sequence[PackRecord]) -> CheckResult:
    if stale := [why_stale(record) for record in records if record.may_be_stale]:
        advice = "Make the pack again with `tritonpack pack`. Until then, uninstall it or set TRITONPACK_PACKS=off."
        return problem("pack.current", "; ".join(stale), (Note(advice),))
    return passed("pack.current", f"the loader of {_names(records)} never returns a stale kernel")


def _check_triton(env: Environment, records: Sequence[PackRecord]) -> CheckResult:
    problems = []
    comparable = []
    for record in records:
        if env.triton is None:
            problems.append(f"{record.name} is for {requirement_of(record)}, and there is no Triton")
        elif env.owners and not any(requires(record, owner.name, owner.version) for owner in env.owners):
            problems.append(f"{record.name} is for {requirement_of(record)}, and this is {listing(env.owners)}")
        else:
            comparable.append(record)

    not_compared = None
    if comparable and not env.can_import:
        not_compared = NO_SAFE_TRITON
    elif comparable:
        targets = sorted({target for record in comparable for target in _targets_in_use(env, record)})
        digests = env.probe("doctor.packs").run(["triton", *targets], stub_packages=_STUBBED_PACKAGES)
        for record in comparable:
            problems += _other_builds(env, record, digests)
        for outcome in digests.values():
            if not outcome.ok:
                not_compared = f"this Triton could not be compared with the packs' Triton: {shorten(outcome.error)}"
    if problems:
        return _warning("pack.triton", problems, _FOR_THIS_TRITON)
    if not_compared:
        return skipped("pack.triton", not_compared)
    return passed("pack.triton", f"this is the Triton that {_names(records)} came from")


def _targets_in_use(env: Environment, record: PackRecord) -> list[str]:
    """The pack's targets that the machine has, or all if its GPUs are unknown."""
    return gpu_names(gpu for gpu in gpus_of(record) if gpu in env.machine.gpus or not env.machine.gpus)


def _other_builds(env: Environment, record: PackRecord, digests: dict[str, Outcome]) -> Iterator[str]:
    if not digests["triton"].ok:
        return
    if digests["triton"].value != record.triton.digest:
        made_with = f"{record.triton.distribution} {record.triton.version}"
        yield f"{record.name} is for another build of {made_with} than this {listing(env.owners) or 'Triton'}"
        return
    assemblers = {(gpu.target, gpu.assembler) for gpu in record.gpus}
    others = []
    for target in _targets_in_use(env, record):
        if not digests[target].ok or (target, digests[target].value) in assemblers:
            continue
        if (target, _digest_with_torchs_ptxas(env, target)) not in assemblers:
            others.append(target)
    if others:
        yield f"{record.name} was made with another ptxas for {', '.join(others)}"


def _digest_with_torchs_ptxas(env: Environment, target: str) -> str | None:
    """The assembler digest with torch's own ptxas, which a program that uses torch.compile may get for all kernels."""
    if env.torch is None:
        return None
    chosen = env.run_probe("doctor.environment", "torch-ptxas", torch=str(env.torch))
    if not chosen.value:
        return None
    probe = env.probe("doctor.packs")
    probe = probe._replace(env={**probe.env, "TRITON_PTXAS_PATH": chosen.value})
    digest: str | None = probe.run([target], stub_packages=_STUBBED_PACKAGES)[target].value
    return digest


def _check_gpus(env: Environment, records: Sequence[PackRecord]) -> CheckResult:
    here = set(env.machine.gpus)
    if not here:
        return skipped("pack.gpu", "there is no GPU here; name the one that the pack is for with --gpu")
    problems = []
    for record in records:
        if lacking := here - gpus_of(record):
            problems.append(f"{record.name} is for {gpu_list(gpus_of(record))}, and not for {gpu_list(lacking)}")
    if problems:
        return _warning("pack.gpu", problems, "Make the pack again, and name this GPU too.")
    return passed("pack.gpu", f"there are variants for {gpu_list(here)} in {_names(records)}")


def _check_measured(env: Environment, records: Sequence[PackRecord], gpu_models: Sequence[str]) -> CheckResult:
    measured = [record for record in records if _for_one_model(record)]
    if not measured:
        return skipped("pack.measured", "no pack holds choices or a cache of torch's")
    problems = []
    for record in measured:
        for what, models in _for_one_model(record).items():
            if gpu_models and not set(models) & set(gpu_models):
                held = f"{record.name} has {what} for the {listing(models)}"
                problems.append(f"{held}, and not for the {listing(gpu_models)}")
        if record.models_with_graphs and record.torch != env.torch_version:
            held = f"{record.name} has torch.compile's cache for torch {record.torch}"
            problems.append(f"{held}, and torch is {env.torch_version or 'not installed'}")
    if problems:
        return _warning(
            "pack.measured",
            problems,
            "Make the pack again, with this torch, and give --gpu every model that you deploy on.",
        )
    if not gpu_models:
        return skipped("pack.measured", "the GPU model is unknown; give --gpu its name as nvidia-smi prints it")
    return passed("pack.measured", f"this GPU model suits {_names(measured)}")


def _for_one_model(record: PackRecord) -> dict[str, list[str]]:
    """What a pack holds for some GPU models alone, and those models."""
    held = {}
    if record.choices and record.measured_on:
        held[count(record.choices, "choice")] = [record.measured_on]
    if record.timings and record.measured_on:
        held[count(record.timings, "timing")] = [record.measured_on]
    if record.models_with_graphs:
        held["torch.compile's cache"] = record.models_with_graphs
    return held


def _names(records: Sequence[PackRecord]) -> str:
    return listing(record.name for record in records)
